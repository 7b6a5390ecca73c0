import { shortHash } from "../../policy/hash.ts";
import { MINUTE } from "../../policy/units.ts";
import type { PrefixView, SchedulerView } from "../observation.ts";
import { type Burst, type Experience, type LearnedPrefix, type State, sum } from "../state.ts";
import { DURATIONS, IDLE, LEARNING } from "../tuning.ts";

type Run = NonNullable<LearnedPrefix["run"]>;

/** A long name is cut, and ends in a hash of the whole. */
export function keyOf({ name }: PrefixView): string {
  if (name.length <= LEARNING.longestName) return name;
  const hash = `~${shortHash(name)}`;
  return name.slice(0, LEARNING.longestName - hash.length) + hash;
}

/** The tasks that hold a thread. Only a running worker starts what it is given. */
export const runningTasksOf = ({ workers }: SchedulerView): number =>
  sum(workers, ({ status, assignedTasks, runningTasks, secededTasks, threads }) =>
    Math.min(
      (status === "running" ? assignedTasks : Math.min(assignedTasks, runningTasks)) - secededTasks,
      threads,
    ),
  );

/** The time since the last poll that was answered. */
export interface Elapsed {
  ms: number;
  /** It was short enough to know what the workers did. */
  isWatched: boolean;
  /** A poll failed in it, or the scheduler is a new one. */
  wasUnreachable: boolean;
  /** Tasks started or ended in it. */
  workedUnseen: boolean;
}

export function elapsedSince(
  state: State,
  scheduler: SchedulerView,
  intervalMs: number,
  now: number,
): Elapsed {
  const ms = now - (state.experience.lastLook?.at ?? now);
  const { intervals, ms: leastMs } = LEARNING.longestStep;
  return {
    ms,
    isWatched: ms <= Math.max(leastMs, intervals * Math.min(intervalMs, MINUTE)),
    wasUnreachable: state.sightedSince === undefined,
    workedUnseen: scheduler.idleSince !== state.schedulerIdleSince,
  };
}

/** Time that we did not watch, or in which a shuffle waited for us, teaches nothing: it is taken out of the record. */
function without(ms: number, experience: Experience, scheduler: SchedulerView, outage: boolean): Experience {
  const views = new Map(scheduler.prefixes.map((view) => [keyOf(view), view]));
  const kinds = experience.kinds.map(({ run, ...prefix }) => {
    const view = views.get(prefix.name);
    return run && view
      ? { ...prefix, run: { ...run, since: run.since + ms, finished: view.finished } }
      : prefix;
  });
  // An idle cluster is polled seldom, and its gaps are real all the same.
  if (!outage) return { ...experience, kinds };
  const bursts = experience.bursts.map((each) => ({
    ...each,
    start: each.start + ms,
    end: each.end && each.end + ms,
  }));
  return { ...experience, kinds, bursts };
}

/** A new scheduler has none of the old one's tasks, so runs that were cut off give no figure. */
export function forNewScheduler({ kinds, bursts, lastLook }: Experience): Experience {
  return {
    kinds: kinds.map(({ run, ...prefix }) => prefix),
    bursts: bursts.filter(({ end }) => end !== undefined),
    lastLook: lastLook && { at: lastLook.at, readyTasks: 0, running: 0 },
  };
}

/** Adds one poll of the scheduler to what is known of the cluster's work. */
export function learn(
  known: Experience,
  scheduler: SchedulerView,
  elapsed: Elapsed,
  bootMs: number,
  now: number,
): Experience {
  const { ms, isWatched, wasUnreachable, workedUnseen } = elapsed;
  const teaches = isWatched && scheduler.shuffle?.state !== "waiting";
  const before = teaches ? known : without(ms, known, scheduler, wasUnreachable);
  const stepMs = teaches ? Math.max(0, ms) : 0;
  const running = runningTasksOf(scheduler);
  const cameBack = scheduler.readyTasks > 0 && known.lastLook?.readyTasks === 0;
  const kinds = cameBack ? afterGap(before.kinds, bootMs, now) : before.kinds;
  const prefixes = learnPrefixes(kinds, scheduler, { now, stepMs, running });
  const starts = prefixes.flatMap(({ run }) => run?.since ?? []);
  return {
    kinds: prefixes,
    step: starts.length > 0 ? { since: Math.max(...starts), seenAt: now } : before.step,
    bursts: learnBursts(before, scheduler, { now, stepMs, running }, workedUnseen),
    lastLook: { at: now, readyTasks: scheduler.readyTasks, running },
  };
}

/** Marks the prefix that ended last, if the gap since was one that a machine could have waited through. */
function afterGap(prefixes: LearnedPrefix[], bootMs: number, now: number): LearnedPrefix[] {
  const endedAt = Math.max(...prefixes.map(({ measuredAt = 0 }) => measuredAt));
  if (now - endedAt <= IDLE.betweenCallsMs || now - endedAt > bootMs) return prefixes;
  return prefixes.map((each) => (each.measuredAt === endedAt ? { ...each, workCameBack: true } : each));
}

interface Interval {
  now: number;
  stepMs: number;
  running: number;
}

/** A task's mean duration is the thread time spent on its prefix, over the tasks done. Unfinished ones count half. */
export const measuredMs = ({ busyMs, done, running, daskMs, timedMs }: Run): number | undefined =>
  timedMs ?? (done > 0 && busyMs > 0 ? busyMs / (done + running / 2) : daskMs);

export const widthIn = ({ width, tasks = 0 }: Run): Pick<LearnedPrefix, "width" | "wasAllReady"> => ({
  width: width || undefined,
  wasAllReady: width >= tasks || undefined,
});

/**
 * Where a client releases each result at once, we count none. Dask's figure then serves, once it is below the
 * run's age: until a task has finished, it is twice that age.
 */
function averagedByDask({ since, daskMs }: Run, { taskMs }: SchedulerView, now: number): number | undefined {
  if (taskMs === undefined || now - since < Math.max(taskMs, DURATIONS.resolutionMs)) return daskMs;
  return Math.ceil((1 - LEARNING.daskWeight) * (daskMs ?? taskMs) + LEARNING.daskWeight * taskMs);
}

/** A measured duration replaces the user's word, until the user says something new of that very prefix. */
function asTold(prefix: LearnedPrefix, view: PrefixView | undefined): LearnedPrefix {
  const told = view?.told;
  const namesIt = told?.by === "annotation" || told?.by === "default-task-durations";
  return namesIt && told.ms !== prefix.toldMs ? { ...prefix, taskMs: undefined, toldMs: told.ms } : prefix;
}

function learnPrefixes(
  known: LearnedPrefix[],
  scheduler: SchedulerView,
  { now, stepMs, running }: Interval,
): LearnedPrefix[] {
  const views = new Map(scheduler.prefixes.map((view) => [keyOf(view), view]));
  const active = scheduler.workers.length > 0 ? sum(scheduler.prefixes, (view) => view.active) : 0;
  const hasRun = (view?: PrefixView) => view && ((active > 0 && view.active > 0) || view.detail?.timed);
  const names = new Set(known.map(({ name }) => name));
  const unknown = [...views].filter(([name, view]) => hasRun(view) && !names.has(name));
  const prefixes = [
    ...known,
    ...unknown.slice(0, LEARNING.mostPrefixes).map(([name]): LearnedPrefix => ({ name })),
  ].map((before): LearnedPrefix => {
    const view = views.get(before.name);
    const prefix = asTold(before, view);
    const share = view && active > 0 ? (running * view.active) / active : 0;
    if (!prefix.run && share === 0 && !view?.detail?.timed) return prefix;
    const { ready = view?.active ?? 0, timed } = view?.detail ?? {};
    const last: Run = prefix.run ?? {
      since: now,
      busyMs: 0,
      done: 0,
      width: 0,
      finished: view?.finished ?? 0,
      running: 0,
    };
    const finished = view?.finished ?? 0;
    const run = {
      since: last.since,
      busyMs: Math.round(last.busyMs + last.running * stepMs),
      done: last.done + Math.max(0, finished - last.finished),
      width: share > 0 ? Math.max(last.width, scheduler.readyTasks) : last.width,
      tasks: Math.max(last.tasks ?? 0, (view?.waiting ?? 0) + (view?.detail ? ready : scheduler.readyTasks)),
      timedMs: timed ? Math.ceil(timed.meanMs) : last.timedMs,
      finished,
      running: Math.round(share * 100) / 100,
      daskMs: share > 0 ? averagedByDask(last, scheduler, now) : last.daskMs,
    };
    if (view && ready + view.waiting > 0) return { ...prefix, run };
    // Results that were released between two polls were never counted. With none counted out of many, the
    // scheduler forgets them as they finish.
    const done = Math.max(run.done, last.done + last.running);
    const counted = run.timedMs !== undefined || run.done > 0 || run.width <= Math.ceil(last.running);
    const taskMs = counted ? measuredMs({ ...run, done }) : run.daskMs;
    const tasks = view?.detail ? run.done : Math.round(run.busyMs / (taskMs || run.busyMs || 1));
    return {
      name: prefix.name,
      workCameBack: prefix.workCameBack,
      spread: timed && Math.round(100 * timed.spread) / 100,
      refilledTo: tasks > 2 * run.tasks ? tasks : undefined,
      taskMs: taskMs === undefined ? prefix.taskMs : Math.ceil(taskMs),
      ...widthIn(run),
      measuredAt: taskMs === undefined ? prefix.measuredAt : now,
      toldMs: prefix.toldMs,
    };
  });
  return [...prefixes.filter(({ run }) => run), ...prefixes.filter(({ run }) => !run)].slice(
    0,
    LEARNING.mostPrefixes,
  );
}

function learnBursts(
  { bursts, lastLook }: Experience,
  scheduler: SchedulerView,
  step: Interval,
  workedUnseen: boolean,
): Burst[] {
  const { readyTasks, workers, prefixes } = scheduler;
  const { now, stepMs } = step;
  const tasks = readyTasks + sum(prefixes, ({ waiting }) => waiting);
  const busiest = prefixes.reduce<PrefixView | undefined>(
    (most, view) => (view.active > (most?.active ?? 0) ? view : most),
    undefined,
  );
  const begun: Burst = {
    kind: busiest ? keyOf(busiest) : "",
    start: now,
    busyMs: 0,
    width: Math.max(1, readyTasks),
    tasks,
  };
  const last = bursts.at(-1);
  if (!last || last.end !== undefined) {
    const arrived = readyTasks > (lastLook?.readyTasks ?? 0);
    // The last tasks of a burst outlast its end, and are no new one.
    const cameAndWent =
      workedUnseen &&
      readyTasks + (lastLook?.readyTasks ?? 0) === 0 &&
      workers.length > 0 &&
      scheduler.idleSince !== undefined &&
      now - (last?.end ?? 0) > LEARNING.unseenBurstPolls * stepMs;
    return arrived || cameAndWent ? [...bursts, begun].slice(-LEARNING.mostBursts) : bursts;
  }
  const earlier = bursts.slice(0, -1);
  const open = { ...last, busyMs: last.busyMs + (lastLook?.running ?? 0) * stepMs };
  if (tasks > last.tasks && readyTasks > LEARNING.newBurstWidth * last.width)
    return [...earlier, { ...open, end: now }, begun].slice(-LEARNING.mostBursts);
  // It ends when half of the threads that it could use have nothing to do.
  const threads = sum(workers, (worker) => worker.threads);
  const end = tasks === readyTasks && readyTasks <= Math.min(last.width, threads) / 2 ? now : undefined;
  return [
    ...earlier,
    { ...open, end, width: Math.max(last.width, readyTasks), tasks: Math.max(last.tasks, tasks) },
  ];
}
