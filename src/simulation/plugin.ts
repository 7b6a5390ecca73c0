import type { PrefixDetail, PrefixView, SchedulerView, Worker } from "../scaling/observation.ts";
import { assignedTo, type SimWorker, threadsOf } from "./placement.ts";
import type { SimScheduler } from "./scheduler.ts";
import type { SimPrefix } from "./tasks.ts";

const workerView = (worker: SimWorker, now: number): Worker => ({
  address: worker.name,
  name: worker.name,
  threads: worker.threads,
  memoryLimitBytes: 0,
  heldBytes: 0,
  unmanagedBytes: 0,
  status: worker.cordoned ? "cordoned" : "running",
  assignedTasks: assignedTo(worker),
  runningTasks: worker.running.length,
  secededTasks: 0,
  heartbeatAt: now,
  pinned: false,
});

/** As in the plugin. */
const MOST_AGES = 8;

/** What the plugin has counted of a prefix. One with no task left is given one last time, and then starts anew. */
interface Totals {
  count: number;
  seconds: number;
  squares: number;
}
const NONE: Totals = { count: 0, seconds: 0, squares: 0 };

function timedSince(earlier: Totals, { totals }: SimPrefix): PrefixDetail["timed"] {
  const count = totals.count - earlier.count;
  if (count === 0) return undefined;
  const mean = (totals.seconds - earlier.seconds) / count;
  const relative = (totals.squares - earlier.squares) / count / mean ** 2;
  return { count, meanMs: 1000 * mean, spread: relative > 1 ? Math.sqrt(Math.log(relative)) : 0 };
}

function detailOf(prefix: SimPrefix, ages: number[], earlier: Totals): PrefixDetail {
  const picks = Math.min(ages.length, MOST_AGES);
  ages.sort((a, b) => b - a);
  const after: string[] = [];
  if (prefix.counts.waiting > 0)
    for (const { name, ready, counts } of prefix.dependencies)
      if (ready + counts.waiting > 0) after.push(name);
  const agesMs: number[] = [];
  for (let at = 0; at < picks; at++)
    agesMs.push(1000 * (ages[Math.floor((at * ages.length) / picks)] as number));
  return { ready: prefix.ready, running: ages.length, agesMs, timed: timedSince(earlier, prefix), after };
}

/** Gives a function that polls the scheduler. It tells what our plugin would, and no more exactly. */
export function pollerOf(scheduler: SimScheduler, hasPlugin = true): () => SchedulerView {
  const earlier = new Map<SimPrefix, Totals>();
  return () => {
    scheduler.relieveCordoned();
    const { id, workers, tasks, idleSince, now } = scheduler;
    const ages = scheduler.agesAtHeartbeat();
    const prefixes: PrefixView[] = [];
    for (const prefix of tasks.prefixes.values()) {
      const { waiting, queued, processing, memory } = prefix.counts;
      const before = earlier.get(prefix) ?? NONE;
      const finished = hasPlugin ? prefix.totals.count - before.count : memory;
      const left = waiting + prefix.ready;
      if (left + finished === 0) continue;
      if (left === 0) earlier.set(prefix, { ...prefix.totals });
      prefixes.push({
        name: prefix.name,
        active: workers.length > 0 ? processing : queued,
        waiting,
        finished,
        detail: hasPlugin ? detailOf(prefix, ages.get(prefix) ?? [], before) : undefined,
      });
    }
    const { ready, seconds } = tasks.backlog();
    return {
      id,
      workers: workers.map((worker) => workerView(worker, now)),
      prefixes,
      readyTasks: ready,
      taskMs: ready > Math.max(1, threadsOf(workers)) ? (1000 * seconds) / ready : undefined,
      idleSince,
      // Only tasks with restrictions make the decision read `needs`, and no job here has any.
      report: hasPlugin ? { needs: [], clients: 1 } : undefined,
    };
  };
}
