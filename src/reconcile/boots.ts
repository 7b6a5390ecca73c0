import { SECOND } from "../policy/units.ts";
import { because } from "../scaling/explain.ts";
import { groupByMachine, type SchedulerView } from "../scaling/observation.ts";
import { poolOf, type State, sum, withoutScheduler } from "../scaling/state.ts";
import type { Journal } from "./journal.ts";

const tenths = (seconds: number) => Math.max(0, Math.round(seconds * 10) / 10);

/** Notes where the time went, for each machine that has joined since `before` and whose workers tell. */
export function noteBoots(journal: Journal, view: SchedulerView, before: State): void {
  const booting = new Set(before.machines.flatMap(({ id, joinedAt }) => (joinedAt === undefined ? id : [])));
  const joined = withoutScheduler(journal.state).machines.filter(
    ({ id, joinedAt }) => joinedAt !== undefined && booting.has(id),
  );
  if (joined.length === 0) return;
  const { byMachine } = groupByMachine(view.workers, booting);
  // Machines of a pool that join in one poll boot alike, so they share an event.
  for (const pool of new Set(joined.map(poolOf))) {
    const machines = joined.filter((machine) => poolOf(machine) === pool);
    const [{ id, launchedAt, joinedAt = 0 }] = machines as [(typeof machines)[number]];
    const told = byMachine.get(id)?.[0]?.bootSteps;
    if (!told) continue;
    const seconds = tenths((joinedAt - launchedAt) / SECOND);
    const rest = tenths(seconds - sum(told, (step) => step.seconds));
    const boot = { seconds, steps: [...told, { name: "the launch and Dask's start", seconds: rest }] };
    const why = because({ kind: "booted", ...boot });
    journal.note(journal.state, [
      { type: "booted", ...why, pool, machines: machines.map((each) => each.id) },
    ]);
    journal.update({ lastBoot: { machine: id, pool, ...boot } });
  }
}
