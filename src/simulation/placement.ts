import { sum } from "../scaling/state.ts";
import type { SimTask } from "./tasks.ts";

// Which worker Dask gives a task to, and which takes it from there, under its default configuration.

const WORKER_SATURATION = 1.1;
/** A group that depends on this many tasks is not one of root tasks. */
const ROOTISH_DEPENDENCIES = 5;
/** A task with inputs is not worth moving if it is thought to be shorter than this. */
const LEAST_STOLEN_SECONDS = 0.1 / 2 ** 8.5;

export interface SimWorker {
  name: string;
  threads: number;
  cordoned: boolean;
  running: SimTask[];
  /** Assigned to it but not started, the first in priority last. */
  unstarted: SimTask[];
  /** The results that it has computed or fetched. */
  results: Set<SimTask>;
}

type Move = (task: SimTask, victim: SimWorker, thief: SimWorker) => void;

export const assignedTo = ({ running, unstarted }: SimWorker): number => running.length + unstarted.length;

export const threadsOf = (workers: SimWorker[]): number => sum(workers, ({ threads }) => threads);

const estimateOf = ({ prefix }: SimTask) => prefix.seconds;
const occupancyOf = ({ running, unstarted }: SimWorker) =>
  sum(running, estimateOf) + sum(unstarted, estimateOf);
const stackSeconds = (worker: SimWorker) => occupancyOf(worker) / worker.threads;

function leastBy(workers: SimWorker[], figure: (worker: SimWorker) => number): SimWorker | undefined {
  let [best, least]: [SimWorker | undefined, number] = [undefined, Number.POSITIVE_INFINITY];
  for (const worker of workers) {
    const value = figure(worker);
    if (value < least) [best, least] = [worker, value];
  }
  return best;
}

/** Such a task stays in the scheduler's queue until a worker has room. Any other is assigned at once. */
export const isRootish = ({ prefix }: SimTask, workers: SimWorker[]): boolean =>
  prefix.size > 2 * threadsOf(workers) &&
  sum([...prefix.dependencies], ({ size }) => size) < ROOTISH_DEPENDENCIES;

export const workerWithRoom = (workers: SimWorker[]): SimWorker | undefined =>
  leastBy(workers, (worker) =>
    worker.cordoned || assignedTo(worker) >= Math.ceil(WORKER_SATURATION * worker.threads)
      ? Number.POSITIVE_INFINITY
      : assignedTo(worker) / worker.threads,
  );

/** The least occupied of those that hold an input, however idle the others are. */
export function workerFor({ parents }: SimTask, workers: SimWorker[]): SimWorker | undefined {
  const open = workers.filter(({ cordoned }) => !cordoned);
  const holders = open.filter(({ results }) => parents.some((parent) => results.has(parent)));
  return leastBy(holders.length > 0 ? holders : open, stackSeconds);
}

/** One round of Dask's work stealing, which goes by its estimates and not by free threads alone. */
export function steal(workers: SimWorker[], move: Move): void {
  const loaded = workers.filter(({ unstarted, cordoned }) => unstarted.length > 0 && !cordoned);
  if (loaded.length === 0) return;
  const mean = sum(workers, occupancyOf) / threadsOf(workers);
  const isIdle = (worker: SimWorker) =>
    !worker.cordoned && (assignedTo(worker) < worker.threads || stackSeconds(worker) < mean / 2);
  let thieves = workers.filter(isIdle);
  if (thieves.length === 0) return;
  const saturated = loaded.filter(
    (worker) =>
      (stackSeconds(worker) * worker.unstarted.length) / assignedTo(worker) > Math.max(0.4, 1.9 * mean),
  );
  const victims = (saturated.length > 0 ? saturated : loaded)
    .filter((worker) => occupancyOf(worker) > 0.2 && !thieves.includes(worker))
    .sort((a, b) => occupancyOf(b) - occupancyOf(a));
  for (const victim of saturated.length > 0 ? victims : victims.slice(0, 10)) {
    // The tasks that are cheapest to move for their length go first.
    for (const task of victim.unstarted.toSorted((a, b) => estimateOf(b) - estimateOf(a))) {
      const [thief, seconds] = [leastBy(thieves, stackSeconds), estimateOf(task)];
      if (!thief) return;
      if (task.parents.length > 0 && seconds < LEAST_STOLEN_SECONDS) continue;
      if (occupancyOf(thief) + seconds > occupancyOf(victim) - seconds / 2) continue;
      move(task, victim, thief);
      if (!isIdle(thief)) thieves = thieves.filter((each) => each !== thief);
    }
  }
}

/** Dask leaves a cordoned worker the tasks that it has not started. Our plugin moves them to free threads. */
export function relieveCordoned(workers: SimWorker[], move: Move): void {
  for (const victim of workers.filter(({ cordoned }) => cordoned)) {
    for (const task of [...victim.unstarted]) {
      const thief = workers.find((each) => !each.cordoned && assignedTo(each) < each.threads);
      if (thief) move(task, victim, thief);
    }
  }
}
