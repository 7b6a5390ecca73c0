import type { Elapsed } from "../demand/learning.ts";
import { type Departure, machineOf, type Worker } from "../observation.ts";
import type { Poll } from "../pools/pool.ts";
import type { MachineTiming } from "../spec.ts";
import {
  type Machine,
  memoryOf,
  type PoolMemory,
  type State,
  sinceWhen,
  whyOf,
  withoutScheduler,
} from "../state.ts";
import { LEARNING } from "../tuning.ts";
import { noteBooted, noteJoin } from "./failed-boots.ts";
import { transition } from "./life-cycle.ts";
import { trackTrouble } from "./unusable.ts";

/** Notes what the scheduler shows of each machine: joined, idle, short of workers, or empty. */
export function trackMachines(
  state: State,
  poll: Poll,
  timing: MachineTiming,
  { workedUnseen, isWatched }: Pick<Elapsed, "workedUnseen" | "isWatched">,
  now: number,
): void {
  const { sightedSince = now } = state;
  const { machines } = withoutScheduler(state);
  for (const machine of machines) {
    const workers = poll.workersOf(machine);
    const isOverdue = now - machine.launchedAt > timing.bootTimeoutMs;
    const hasJoined = workers.length >= (isOverdue ? 1 : machine.shape.processes);
    if (machine.joinedAt === undefined && workers.length > 0) {
      const memory = memoryOf(state, machine.pool);
      noteBooted(machine, memory);
      // A boot that we did not watch to its end says nothing of boot time.
      const wasWatched = isWatched && sightedSince <= machine.launchedAt && !isOverdue;
      if (hasJoined) join(machine, memory, wasWatched, now);
    }
    trackTrouble(machine, workers, sightedSince, now);
    track(machine, workers, sightedSince, now);
  }

  // We cannot tell where work between two polls was done, so one machine gets the credit.
  const ready = machines.filter((machine) => machine.state === "ready");
  if (workedUnseen && ready[0] && ready.every(({ idleSince }) => idleSince !== undefined))
    ready[0].idleSince = now;
  if (workedUnseen) state.quietSince = undefined;
  state.schedulerIdleSince = poll.scheduler.idleSince;
}

function track(machine: Machine, workers: Worker[], watchedSince: number, now: number): void {
  const isShort = machine.joinedAt !== undefined && workers.length < machine.shape.processes;
  const isIdle = workers.length > 0 && workers.every(({ assignedTasks }) => assignedTasks === 0);
  machine.emptySince = sinceWhen(workers.length === 0, machine.emptySince, now);
  // After an outage, workers rejoin one by one, so only the time that we watched counts.
  machine.shortSince = isShort ? Math.max(machine.shortSince ?? now, watchedSince) : undefined;
  machine.idleSince = sinceWhen(isIdle, machine.idleSince, now);
  if (machine.state === "terminating" && workers.length > 0)
    transition(machine, { to: "draining", why: whyOf(machine), replaced: true, since: now });
}

function join(machine: Machine, memory: PoolMemory, wasWatched: boolean, now: number): void {
  if (machine.state === "booting") transition(machine, { to: "ready" });
  noteJoin(machine, memory, now);
  if (!wasWatched || (machine.emptySince === undefined && machine.idleSince === undefined)) return;
  const took = now - machine.launchedAt;
  // The figure of another cluster, or of another kind of machine, yields at once.
  const weight = memory.bootMeasured?.build === machine.build ? LEARNING.bootWeight : 1;
  memory.bootMeasured = { at: now, build: machine.build };
  memory.bootMs = Math.round(took * weight + (memory.bootMs ?? took) * (1 - weight));
}

/** A worker can join and be crashed by its first task between two polls. Its machine has booted all the same. */
export function noteShortLived(state: State, departures: Departure[], now: number): void {
  if (departures.length === 0) return;
  const machines = new Map(state.machines.map((each) => [each.id, each]));
  const memories = [state, ...Object.values(state.pools ?? {})];
  const blamed = new Map(
    memories.flatMap((memory) => (memory.broken ? [[memory.broken.machine, memory]] : [])),
  );
  for (const { name, tasks } of departures) {
    const [machine, memory] = [machineOf(name, machines), machineOf(name, blamed)];
    if (memory) memory.broken = undefined;
    if (!machine) continue;
    // The wait for its workers starts anew, unless they keep dying with no task to blame.
    if (machine.joinedAt === undefined || tasks.length > 0) machine.emptySince = undefined;
    if (machine.joinedAt === undefined) join(machine, memoryOf(state, machine.pool), false, now);
  }
}
