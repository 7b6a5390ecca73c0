import type { Basis } from "../causes.ts";
import type { PrefixDetail, PrefixView } from "../observation.ts";
import type { ReadonlyPool } from "../pools/pool.ts";
import { type LearnedPrefix, sum } from "../state.ts";
import { DURATIONS } from "../tuning.ts";
import { Around, Between, type Distribution } from "./distribution.ts";
import { measuredMs } from "./learning.ts";

/** Running tasks that started at about the same time. */
export interface Started {
  tasks: number;
  ageMs: number;
}

/** What is believed of one task prefix's durations. */
export interface Belief extends Basis {
  /** What the mean duration may be. */
  mean: Distribution;
  /** It is at least this, since tasks have run as long and none has finished. */
  leastMs: number;
  /** How its tasks differ from each other, as a deviation of the logarithm. */
  spread: number;
  /** The tasks that have finished in this run. */
  done: number;
  /** The oldest first. */
  started: Started[];
  /** What a task takes if nothing is known of it. */
  prior: Distribution;
}

/** A prefix with its unfinished tasks. */
export interface Tasks {
  view: PrefixView;
  known?: LearnedPrefix;
  ready: number;
  running: number;
  /** No other prefix has ready tasks. */
  isAlone: boolean;
  /** What Dask has measured of such tasks before. */
  daskMs?: number;
  leastGuessMs: number;
}

/** One prior, narrowed by an earlier run or the user's word, by the tasks that have finished, and by those that run. */
export function beliefOf(pool: ReadonlyPool, tasks: Tasks): Belief {
  const { view, known, ready } = tasks;
  const prior = priorFor(ready + view.waiting + view.finished, tasks.leastGuessMs);
  const finished = finishedOf(pool, tasks);
  const started = startedOf(pool, tasks, finished?.meanMs);
  const earlierMs = known?.taskMs ?? view.told?.ms ?? (finished ? undefined : tasks.daskMs);
  const earlierSpread = known?.spread ?? DURATIONS.spread.usual;
  const done = view.detail ? (known?.run?.done ?? 0) : (finished?.count ?? 0);
  const belief = { done, prior, started, leastMs: 0, spread: earlierSpread, guessed: false };

  if (!finished) {
    const oldestMs = started[0]?.ageMs ?? 0;
    if (earlierMs !== undefined) {
      const earlier = { ...belief, mean: new Around(earlierMs, DURATIONS.earlierSpread) };
      const toldBy = known?.taskMs === undefined ? view.told?.by : undefined;
      if (chanceOfOutlier(earlier, earlierMs, oldestMs) < 0.5) return { ...earlier, toldBy };
    }
    return { ...belief, mean: prior, leastMs: oldestMs, guessed: true };
  }

  // The first tasks to finish are the quickest. An earlier figure stands in for the rest, unless it is far off.
  const { count, meanMs, spread } = finished;
  const trust = count / (count + tasks.running);
  const soFarMs =
    trust * meanMs + (1 - trust) * Math.min(earlierMs ?? meanMs, DURATIONS.staleFactor * meanMs);
  belief.spread = Math.sqrt(((count - 1) * spread ** 2 + earlierSpread ** 2) / count);
  const runningMs = sum(started, (each) => each.tasks * oneTask(belief, soFarMs).quantile(0.5, each.ageMs));
  const median = (count * meanMs + runningMs) / (count + tasks.running);
  return {
    ...belief,
    mean: new Around(median, Math.max(DURATIONS.spread.least, belief.spread) / Math.sqrt(count)),
  };
}

/** The more tasks a prefix has, the shorter they tend to be. */
function priorFor(tasks: number, leastMs: number): Distribution {
  const { mostMs, reach } = DURATIONS.prior;
  const longestMs = mostMs / Math.sqrt(Math.max(1, tasks));
  return new Between(Math.min(leastMs, longestMs / reach), longestMs, reach);
}

/**
 * The prior's lower end. Where the measured prefixes were slower or quicker than its middle, the unseen ones tend to
 * be too, so the end moves the middle by about as much. Any prefix can still be a long one.
 */
export function leastGuessMsOf(prefixes: LearnedPrefix[]): number {
  const { leastMs } = DURATIONS.prior;
  const errors = prefixes.flatMap(({ run, taskMs, width = 1 }) => {
    const ms = run?.timedMs ?? taskMs;
    return ms ? Math.log(Math.max(ms, leastMs) / priorFor(run?.tasks ?? width, leastMs).quantile(0.5)) : [];
  });
  // The usual prior counts as one prefix with no error.
  return leastMs * Math.exp((2 * sum(errors, (error) => error)) / (errors.length + 1));
}

/** The plugin times each task. Without it, the figures are our own count of busy threads and of results. */
function finishedOf(
  { scheduler }: ReadonlyPool,
  { view: { detail, told }, known, isAlone }: Tasks,
): PrefixDetail["timed"] {
  if (detail) return detail.timed && { ...detail.timed, meanMs: Math.max(1, detail.timed.meanMs) };
  const run = known?.run;
  const meanMs = run && measuredMs(run);
  // Until a task has finished, the figure is Dask's, which knows nothing of annotations.
  if (!meanMs || (run.done === 0 && told?.by === "annotation")) return undefined;
  // Ours is too high where some results vanish before they are counted, and Dask's where one task straggles.
  const leastMs = Math.max(
    1,
    Math.min(meanMs, (isAlone && run.done > 0 && !told && scheduler.taskMs) || meanMs),
  );
  return {
    count: Math.max(1, run.done, run.busyMs / leastMs - run.running),
    meanMs: leastMs,
    spread: DURATIONS.spread.usual,
  };
}

function startedOf({ now }: ReadonlyPool, { view, known, running }: Tasks, meanMs?: number): Started[] {
  if (running === 0) return [];
  const agesMs = view.detail?.agesMs ?? [meanMs ? meanMs / 2 : now - (known?.run?.since ?? now)];
  const upTo = (at: number) => Math.ceil((running * at) / agesMs.length);
  return agesMs.map((ageMs, at) => ({ ageMs, tasks: upTo(at + 1) - upTo(at) })).filter(({ tasks }) => tasks);
}

type Shape = Pick<Belief, "spread" | "prior">;

function oneTask({ spread }: Shape, meanMs: number): Distribution {
  const deviation = Math.max(DURATIONS.spread.least, spread);
  return new Around(meanMs * Math.exp(-(deviation ** 2) / 2), deviation);
}

/** That a task of this age is unlike the others of its prefix, or that the figure for them is stale. */
function chanceOfOutlier(shape: Shape, meanMs: number, ageMs: number): number {
  const outlier = DURATIONS.outliers * shape.prior.chanceAbove(ageMs);
  return outlier / (outlier + oneTask(shape, meanMs).chanceAbove(ageMs));
}

/** A quantile of the whole duration of a task that has run for `ageMs`, where its prefix has that mean. */
export function taskMsOf(shape: Shape, meanMs: number, share: number, ageMs = 0): number {
  const usual = ageMs > 0 ? 1 - chanceOfOutlier(shape, meanMs, ageMs) : 1;
  return share < usual
    ? oneTask(shape, meanMs).quantile(share / usual, ageMs)
    : shape.prior.quantile((share - usual) / (1 - usual), ageMs);
}

export const meanMsOf = ({ mean, leastMs }: Belief, share: number): number => mean.quantile(share, leastMs);
