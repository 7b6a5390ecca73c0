import type { Alert } from "../causes.ts";
import { eventOn, type Result } from "../decision.ts";
import { because } from "../explain.ts";
import { type Departure, machineOf } from "../observation.ts";
import type { Poll } from "../pools/pool.ts";
import { type State, sum, withoutScheduler } from "../state.ts";
import { ALERTS } from "../tuning.ts";

/** Tells of our workers that have left without our asking. `earlier` is what this tick's listing showed. */
export function noteDepartures(
  state: State,
  departures: Departure[],
  earlier: Result[],
  now: number,
): Result[] {
  const byId = new Map(departures.length > 0 ? state.machines.map((machine) => [machine.id, machine]) : []);
  // A crash while the nanny still starts ends the whole machine, and one tick may learn of both.
  const losses = earlier.flatMap(({ event }) => (event?.type === "machine-lost" ? event : []));
  const justLost = new Map(losses.map(({ pool, machines: [id = ""] = [] }) => [id, { id, pool }]));
  const results = departures.flatMap(({ name, how, tasks, exit }): Result | [] => {
    const machine = machineOf(name, byId);
    const its = machine ?? (tasks.length > 0 ? machineOf(name, justLost) : undefined);
    if (!its || machine?.state === "terminating") return [];
    if (how === "died") {
      const why = because({
        kind: "worker-died",
        worker: name,
        tasks: tasks.slice(0, ALERTS.tasksNamed),
        exit,
      });
      return eventOn(its, "worker-lost", why);
    }
    if (!machine || machine.drain) return [];
    state.retiredByOthersAt = now;
    return eventOn(machine, "retired-by-others", because({ kind: "retired-by-others" }));
  });
  if (now - (state.retiredByOthersAt ?? now) > ALERTS.retiredByOthersMs) state.retiredByOthersAt = undefined;
  return state.retiredByOthersAt === undefined
    ? results
    : [...results, { alert: { kind: "retired-by-others" } }];
}

/** Whether machines above the minimum have stayed for hours with nothing to do but hold data. */
export function watchIdleData(
  state: State,
  poll: Poll,
  minimum: number,
  workedUnseen: boolean,
  now: number,
): Alert | undefined {
  const { machines } = withoutScheduler(state);
  const holders = machines.length > minimum ? machines.flatMap(poll.workersOf) : [];
  // With no client, only such data keeps a scheduler of ours from stopping.
  if (poll.schedulerWorker && poll.scheduler.report?.clients === 0) holders.push(poll.schedulerWorker);
  const isIdle = poll.scheduler.readyTasks === 0 && !workedUnseen;
  const heldBytes = isIdle ? sum(holders, (worker) => worker.heldBytes) : 0;
  state.hoardingSince = heldBytes > 0 ? (state.hoardingSince ?? now) : undefined;
  const since = state.hoardingSince ?? now;
  return now - since < ALERTS.idleDataMs ? undefined : { kind: "idle-data", since, heldBytes };
}
