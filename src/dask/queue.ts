import { SECOND } from "../policy/units.ts";
import type { SchedulerView } from "../scaling/observation.ts";

const AN_INSTANT_MS = 1e-3;
const FOR_EVER_MS = 1e15;
/** A scheduler with no worker has time for enough probes to get from Dask's 500 ms to days. */
const MOST_PROBES = { busy: 6, withoutWorkers: 12 };
const GOOD_PRECISION = 1.15;
const USABLE_PRECISION = 1.7;
/** How far a probe reaches out while the work has only one bound. */
const REACH = 8;

/**
 * A stock scheduler tells of its queue only through `adaptive_target(duration)`: the ready work over the
 * duration, capped by the number of ready tasks. It counts threads while there is no worker, and workers
 * after that. So an instant gives the number of tasks, and longer durations close in on the work.
 */
export async function readQueue(
  target: (durationMs: number) => Promise<number>,
  { workers, threads, assigned }: Record<"workers" | "threads" | "assigned", number>,
  lastTaskMs = SECOND / 2,
): Promise<Pick<SchedulerView, "readyTasks" | "taskMs">> {
  const unit = workers > 0 ? threads / workers : 1;
  const ceiling = await target(AN_INSTANT_MS);
  if (ceiling <= workers) return { readyTasks: assigned };
  // No answer up to the floor says anything of the work. Full memory raises it to twice the workers.
  const floor = workers > 0 ? Math.max(workers, await target(FOR_EVER_MS)) : 1;
  if (ceiling <= floor) return { readyTasks: workers > 0 ? assigned : ceiling };

  const readyTasks = Math.max(assigned, Math.round(ceiling * unit));
  const aim = Math.max(floor, Math.floor(0.7 * ceiling));
  let [least, most, guess] = [0, Number.POSITIVE_INFINITY, lastTaskMs * readyTasks];
  const probes = workers > 0 ? MOST_PROBES.busy : MOST_PROBES.withoutWorkers;
  for (let probe = 0; probe < probes && most > least * GOOD_PRECISION; probe++) {
    const durationMs = guess / (aim * unit);
    const answer = await target(durationMs);
    if (answer > floor) least = Math.max(least, (Math.min(answer, ceiling) - 1) * unit * durationMs);
    if (answer < ceiling) most = Math.min(most, Math.max(answer, floor) * unit * durationMs);
    guess = least === 0 ? most / REACH : Number.isFinite(most) ? Math.sqrt(least * most) : least * REACH;
  }
  return { readyTasks, taskMs: most <= least * USABLE_PRECISION ? guess / readyTasks : undefined };
}
