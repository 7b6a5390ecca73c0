import * as z from "zod";
import { DEFAULT_POOL, SCHEDULER_POOL } from "../policy/pools.ts";
import { HOUR, SECOND } from "../policy/units.ts";
import type { Learned } from "../scaling/learned.ts";
import { sum } from "../scaling/state.ts";
import { PRIORITIES } from "../scaling/tuning.ts";
import { stepsUnderAutoscaler } from "../simulation/autoscaler.ts";
import { SAME_JOB_MS } from "./jobs.ts";
import { type Job, type Terms, termsSchema } from "./records.ts";
import { type Scale, submissionsOf } from "./replay.ts";
import { tasksOf, threadMsOf } from "./stages.ts";
import { billOf, billSchema, inSeconds } from "./totals.ts";

export const estimateSchema = billSchema.extend({
  priority: termsSchema.shape.priority,
  maximum: z.number().describe("In machines."),
  seconds: z.number(),
});
export type Estimate = z.infer<typeof estimateSchema>;

type Setting = Pick<Terms, "priority" | "maximum">;
type Replayable = Job & { terms: Terms };

/** The sizes that keep a replay quick. A longer job is first polled less often, and then shortened. */
const MOST = { machines: 40, threads: 8, ticks: 300, intervalMs: 10 * SECOND };

const isReplayable = (job: Job): job is Replayable => job.terms !== undefined && job.stages.length > 0;

/**
 * What each job would have taken under the other priorities, and with twice the maximum. The jobs are one cluster's,
 * and came closely in a row, since the machines that one leaves serve the next.
 */
export function* estimatesFor(jobs: Job[]): Generator<void, Estimate[][]> {
  const [first] = jobs;
  if (!first) return [];
  if (!isReplayable(first)) return [[], ...(yield* estimatesFor(jobs.slice(1)))];
  const { priority, maximum, threads } = first.terms;
  const isAlike = (job: Job): job is Replayable =>
    isReplayable(job) &&
    job.terms.priority === priority &&
    job.terms.maximum === maximum &&
    job.terms.threads === threads;
  const end = jobs.findIndex((job) => !isAlike(job));
  const row = jobs.slice(0, end < 0 ? undefined : end).filter(isAlike);
  const others = (Object.keys(PRIORITIES) as Setting["priority"][]).filter((each) => each !== priority);
  const doubled = { priority, maximum: 2 * maximum };
  // A maximum that the fleet never came near changes nothing.
  const cameNear = row.some(({ heldBy, peakMachines }) => heldBy === "maximum" || 2 * peakMachines > maximum);
  const bySetting: Estimate[][] = [];
  for (const other of others) bySetting.push(yield* replay(row, { priority: other, maximum }));
  bySetting.push(cameNear ? yield* replay(row, doubled) : row.map((job) => estimateOf(job, doubled)));
  const estimates = row.map((_, at) => bySetting.flatMap((each) => each[at] ?? []));
  return [...estimates, ...(yield* estimatesFor(jobs.slice(row.length)))];
}

function* replay(row: Replayable[], setting: Setting): Generator<void, Estimate[]> {
  const [first, last] = [row[0], row.at(-1)] as [Replayable, Replayable];
  const { minimum, threads, otherThreads, bootMs, minimumBillMs, idleTimeoutMs, targetDurationMs } =
    last.terms;
  const peak = Math.max(...row.map(({ peakMachines }) => peakMachines));
  const maximum = row.some(({ heldBy }) => heldBy === "budget")
    ? Math.min(peak, setting.maximum)
    : setting.maximum;

  const perMachine = Math.max(1, peak / MOST.machines);
  const ownThreads = Math.min(threads, MOST.threads);
  const spanMs =
    last.endedAt - first.startedAt + Math.min(idleTimeoutMs ?? 0, last.pauseMs ?? Number.POSITIVE_INFINITY);
  const scale: Scale = {
    width: (perMachine * threads) / ownThreads,
    time: Math.max(1, spanMs / MOST.ticks / MOST.intervalMs),
  };
  const machines = (count: number) => Math.ceil(count / perMachine);
  const shortened = (ms?: number) => ms && ms / scale.time;

  const parts = row.map((job) => {
    const submissions = submissionsOf(job, scale);
    const pause = (job.pauseMs ?? 0) / SECOND / scale.time;
    return submissions.map((each, at) => (at === submissions.length - 1 ? { ...each, pause } : each));
  });
  const sizes: { seconds: number; machines: number }[] = [];
  const plan = {
    priority: setting.priority,
    minimum: machines(minimum),
    intervalMs: Math.max(SECOND, Math.floor(spanMs / scale.time / MOST.ticks)),
    ...{
      idleTimeoutMs: shortened(idleTimeoutMs && Math.min(idleTimeoutMs, spanMs + bootMs)),
      targetDurationMs: shortened(targetDurationMs),
    },
  };
  const cloud = {
    threads: ownThreads,
    maximum: Math.max(1, Math.min(machines(maximum), 5 * MOST.machines)),
    bootSeconds: bootMs / SECOND / scale.time,
    minimumBilledSeconds: minimumBillMs / SECOND / scale.time,
  };
  const { spans } = yield* stepsUnderAutoscaler(parts.flat(), cloud, {
    plan,
    given: {
      machines: machines(first.warm),
      otherThreads: Math.ceil(otherThreads / scale.width),
      prefixes: knownOf(row, scale),
    },
    onTick: ({ state }, seconds) => sizes.push({ seconds, machines: state.machines.length }),
  });

  return row.map((job, at) => {
    const own = spans.splice(0, parts[at]?.length);
    const [from, to] = [own[0]?.from ?? 0, own.at(-1)?.to ?? 0];
    const next = to + (job.pauseMs ?? Number.POSITIVE_INFINITY) / SECOND / scale.time;
    const settled = sizes.find(
      (size) => size.seconds > to + SAME_JOB_MS / SECOND && size.machines <= plan.minimum,
    );
    const until = Math.min(next, settled?.seconds ?? next);
    // As in a receipt, a tick's machines are billed for the time since the tick before.
    const machineSeconds = sum(
      [...sizes.entries()],
      ([tick, { seconds, machines }]) =>
        machines * Math.max(0, Math.min(seconds, until) - Math.max(from, sizes[tick - 1]?.seconds ?? from)),
    );
    const inMs = SECOND * scale.time;
    return estimateOf(job, setting, {
      ms: (to - from) * inMs,
      workerMs: machineSeconds * inMs * perMachine + job.leadMs,
    });
  });
}

/** The durations that the decision knew before it met these jobs. */
function knownOf(row: Job[], scale: Scale): Learned["prefixes"] {
  const firsts = new Map(
    row
      .flatMap(({ stages }) => stages)
      .reverse()
      .map((stage) => [stage.name, stage]),
  );
  return [...firsts.values()]
    .filter(({ wasKnown }) => wasKnown)
    .map((stage) => ({
      name: stage.name,
      taskMs: threadMsOf(stage) / tasksOf(stage) / scale.time,
      width: Math.ceil(stage.width / scale.width),
      spread: stage.spread,
      measuredAt: 0,
    }));
}

/** At the prices that the job paid. A scheduler's machine runs for as much longer as the job does. */
function estimateOf(
  job: Replayable,
  setting: Setting,
  replayed?: { ms: number; workerMs: number },
): Estimate {
  const poolOf = (name: string) =>
    job.pools.find((pool) => pool.name === name) ?? { machineMs: 0, dollars: 0 };
  const [workers, scheduler] = [poolOf(DEFAULT_POOL), poolOf(SCHEDULER_POOL)];
  const ownMs = job.endedAt - job.startedAt;
  const { ms, workerMs } = replayed ?? { ms: ownMs, workerMs: workers.machineMs };
  const schedulerMs = scheduler.machineMs && Math.max(0, scheduler.machineMs + ms - ownMs);
  const rate = workers.dollars > 0 ? workers.dollars / workers.machineMs : (job.terms.hourly ?? 0) / HOUR;
  const dollars = workerMs * rate + (schedulerMs && (schedulerMs * scheduler.dollars) / scheduler.machineMs);
  const lacksPrice =
    job.unpriced || (workerMs > 0 && workers.machineMs === 0 && job.terms.hourly === undefined);
  return { ...setting, seconds: inSeconds(ms), ...billOf(workerMs + schedulerMs, dollars, lacksPrice) };
}
