import type { Basis } from "../causes.ts";
import { type Need, type PrefixView, type SchedulerView, takesTasks } from "../observation.ts";
import type { ReadonlyPool } from "../pools/pool.ts";
import { slotsFor, tasksOf } from "../pools/work.ts";
import { entryOf, hasIdled, sum } from "../state.ts";
import { DURATIONS, SIZING } from "../tuning.ts";
import { beliefOf, leastGuessMsOf, meanMsOf } from "./durations.ts";
import { keyOf, runningTasksOf } from "./learning.ts";
import { expectedOf, type Part, workMsOf } from "./stages.ts";

/** The figures are those of the middle case, and the basis is that of the ready tasks. */
export interface Backlog extends Basis {
  parts: Part[];
  running: number;
  queued: number;
  /** A ready task's mean duration. */
  taskMs: number;
  /** Thread time: of what has been submitted, and of what a queue that refills is expected to bring. */
  workMs: number;
  expectedMs: number;
  /** Tasks that wait although threads are free: no worker can run them. */
  stuck: number;
}

/** A prefix, with its share of the ready tasks. */
interface Share {
  view: PrefixView;
  weight: number;
  daskMs?: number;
}

export function backlogOf(pool: ReadonlyPool): Backlog {
  const { scheduler } = pool;
  const { workers } = scheduler;
  const seceded = sum(workers, (worker) => worker.secededTasks);
  const assigned = sum(workers, (worker) => worker.assignedTasks) - seceded;
  const running = runningTasksOf(scheduler);
  // Dask fills a free thread from its queue at once, and from another worker's tasks within seconds.
  const hasFreeThread = workers.some(
    (worker) => takesTasks(worker) && worker.assignedTasks - worker.secededTasks < worker.threads,
  );
  const hasIdleMachine = pool.machines.some(
    (machine) => machine.state === "ready" && !machine.trouble && hasIdled(machine, pool.now),
  );
  const offered = Math.max(running, scheduler.readyTasks - seceded);
  const ready = !hasFreeThread
    ? offered
    : hasIdleMachine
      ? running
      : Math.max(running, Math.min(offered, assigned));

  return { ...divided(pool, sharesOf(pool.scheduler), ready, running), stuck: offered - ready };
}

const unnamed = (name = ""): PrefixView => ({ name, active: 0, waiting: 0, finished: 0 });

function sharesOf({ prefixes, workers, taskMs = DURATIONS.daskDefault.ms }: SchedulerView): Share[] {
  const all = prefixes.map((view) => ({ view, weight: view.detail?.ready ?? view.active }));
  const shares = all.filter(({ view, weight }) => weight + view.waiting > 0);
  if (shares.length > SIZING.mostPrefixes) {
    // The smallest count as one, which bounds a forecast's cost.
    const tasksIn = ({ weight, view }: Share) => weight + view.waiting;
    const rest = shares.sort((a, b) => tasksIn(b) - tasksIn(a)).splice(SIZING.mostPrefixes);
    const view = { ...unnamed(), waiting: sum(rest, (each) => each.view.waiting) };
    shares.push({ view, weight: sum(rest, ({ weight }) => weight) });
  }
  if (!shares.some(({ weight }) => weight > 0)) shares.push({ view: unnamed(), weight: 1 });
  // With no worker, Dask's figure for the ready tasks is a measured one, unless it is its default.
  const { ms, distance } = DURATIONS.daskDefault;
  const daskKnows = workers.length === 0 && Math.abs(Math.log(taskMs / ms)) > distance;
  return shares.map((share) => (daskKnows && share.weight > 0 ? { ...share, daskMs: taskMs } : share));
}

/** Tasks that need resources. One that leaves threads of its worker unusable counts as that many. */
export function backlogOfNeeds(pool: ReadonlyPool, all: Need[]): Backlog | undefined {
  const { plan } = pool;
  const needs = all.filter((need) => tasksOf(need) > 0);
  if (needs.length === 0) return undefined;
  const slotsOf = (need: Need) => plan.shape.threads / slotsFor(need, plan);
  const views = new Map(pool.wholeScheduler.prefixes.map((view) => [view.name, view]));
  const shares = needs.flatMap((need) =>
    Object.entries(need.ready).map(([name, tasks]) => ({
      view: { ...(views.get(name) ?? unnamed(name)), waiting: 0 },
      weight: tasks * slotsOf(need),
      daskMs: need.taskMs,
    })),
  );
  // Tasks that need different resources run side by side, so the scarcest resource sets the size.
  const needing = (name: string) =>
    sum(needs, (need) => (entryOf(need.resources, name) === undefined ? 0 : tasksOf(need) * slotsOf(need)));
  const tasks = Math.round(Math.max(sum(needs, tasksOf), ...Object.keys(plan.resources ?? {}).map(needing)));
  const atWork = pool.machines.flatMap(pool.workersOf).filter(({ assignedTasks }) => assignedTasks > 0);
  const threads = sum(atWork, (worker) => worker.threads);
  return { ...divided(pool, shares, tasks, Math.min(tasks, threads)), stuck: 0 };
}

/** Whole numbers that add up to the total, in proportion to the weights. */
function apportion(total: number, weights: number[]): number[] {
  const all = sum(weights, (weight) => weight) || 1;
  let before = 0;
  return weights.map((weight) => {
    const from = Math.round((total * before) / all);
    before += weight;
    return Math.round((total * before) / all) - from;
  });
}

/** Shares the ready and the running tasks out among the prefixes. */
function divided(pool: ReadonlyPool, shares: Share[], ready: number, running: number) {
  const learned = new Map(pool.experience.kinds.map((prefix) => [prefix.name, prefix]));
  const leastGuessMs = leastGuessMsOf(pool.experience.kinds);
  const readies = apportion(
    ready,
    shares.map(({ weight }) => weight),
  );
  const runnings = apportion(running, readies);
  const parts = shares.flatMap(({ view, daskMs }, at): Part | [] => {
    const [own = 0, { detail }] = [readies[at], view];
    if (own + view.waiting === 0) return [];
    const started = detail ? Math.round((own * detail.running) / (detail.ready || 1)) : (runnings[at] ?? 0);
    const known = learned.get(keyOf(view));
    const tasks = {
      view,
      known,
      ready: own,
      running: Math.min(own, started),
      isAlone: own === ready,
      daskMs,
      leastGuessMs,
    };
    return { ...tasks, belief: beliefOf(pool, tasks) };
  });
  const beliefs = parts.flatMap(({ ready, belief }) => (ready > 0 ? belief : []));
  return {
    parts,
    running,
    queued: ready - running,
    taskMs: sum(parts, (part) => part.ready * meanMsOf(part.belief, 0.5)) / (ready || 1),
    workMs: sum(parts, workMsOf),
    expectedMs: sum(parts, (part) => expectedOf(part, 0.5) * meanMsOf(part.belief, 0.5)),
    guessed: beliefs.every(({ guessed }) => guessed),
    toldBy: beliefs.find(({ toldBy }) => toldBy)?.toldBy,
  };
}
