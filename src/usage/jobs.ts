import { DEFAULT_POOL } from "../policy/pools.ts";
import { capacityOf } from "../policy/size.ts";
import { MINUTE, SECOND } from "../policy/units.ts";
import type { Cause } from "../scaling/causes.ts";
import { runningTasksOf } from "../scaling/demand/learning.ts";
import { groupByMachine, type SchedulerView } from "../scaling/observation.ts";
import { highestOf } from "../scaling/pools/spend.ts";
import { machinesInDoubt, sum, withoutScheduler } from "../scaling/state.ts";
import { billLead, billStep } from "./bill.ts";
import type { Job, Terms } from "./records.ts";
import { noteStages } from "./stages.ts";
import type { Tick } from "./tick.ts";

/** Tasks that come this soon after the last are the same job's next step. */
export const SAME_JOB_MS = 5 * SECOND;
/** Further apart than this, neither a job nor a launch has a bearing on the next job. */
const UNRELATED_MS = 10 * MINUTE;
/** Jobs that follow each other closely are replayed together, up to this many. */
export const MOST_IN_A_ROW = 8;

const HOLDS: Partial<Record<Cause["kind"], Job["heldBy"]>> = {
  maximum: "maximum",
  "fixed-size": "maximum",
  "budget-per-hour": "budget",
  "budget-left-today": "budget",
  "budget-spent": "budget",
  "price-unknown": "budget",
};

/** The jobs after one more tick. Only the last of them can change, or be followed by a new one. */
export function noteJobs(jobs: Job[], tick: Tick): Job[] {
  const { view, now } = tick;
  const earlier = jobs.slice(0, -1);
  const last = structuredClone(jobs.at(-1));
  if (last && last.state !== "settled") billStep(last, tick);
  // Its scheduler has been away for so long that any tasks now are new ones.
  if (last?.state === "running" && now - last.endedAt > UNRELATED_MS) last.state = "billing";
  const goesOn =
    last?.state === "running" || (last?.state === "billing" && now - last.endedAt <= SAME_JOB_MS);
  if (last && last.state !== "settled") noteWorkers(last, tick);

  if (!view || !(last?.state === "running" || hasWorked(view, tick))) {
    if (last?.state === "billing" && !goesOn && isAtMinimum(tick)) last.state = "settled";
    return last ? [...earlier, last] : [];
  }
  const job = last && goesOn ? last : begin(last, tick);
  if (job === last) noteTime(job, view, tick);
  else noteWorkers(job, tick);
  noteStages(job, view, tick);
  job.terms = termsOf(job, view, tick);
  job.state = view.readyTasks > 0 ? "running" : "billing";
  job.endedAt = now;
  if (!last || job === last) return [...earlier, job];
  return [...earlier, { ...last, state: "settled", pauseMs: now - last.endedAt }, job];
}

/** Only the plugin tells of tasks that came and went between two polls. */
const hasWorked = (view: SchedulerView, { before }: Tick): boolean =>
  view.readyTasks > 0 ||
  (view.idleSince !== before.schedulerIdleSince && view.prefixes.some(({ detail }) => detail?.timed));

const isAtMinimum = ({ spec, decision }: Tick): boolean =>
  !spec.leaving &&
  withoutScheduler(decision.state).machines.length <= sum(spec.pools, ({ plan }) => plan.minimum);

function begin(last: Job | undefined, tick: Tick): Job {
  const { now, decision } = tick;
  const job: Job = {
    ...{ startedAt: now, endedAt: now, billedUntil: now, state: "running" },
    follows: last && now - last.endedAt < UNRELATED_MS ? (last.follows + 1) % MOST_IN_A_ROW : 0,
    ...{ timeMs: { boots: 0, held: 0 }, billMs: { booting: 0, busy: 0 }, pools: [] },
    warm: withoutScheduler(decision.state).machines.filter(({ state }) => state === "ready").length,
    ...{ leadMs: 0, peakMachines: 0, workersLost: 0, busyMs: 0, hasWaitingTasks: false, stages: [] },
  };
  billLead(job, tick, Math.max(last?.billedUntil ?? 0, now - UNRELATED_MS));
  return job;
}

/** While tasks wait for a thread, the share of the machines that are still booting is time lost to boots. */
function noteTime(job: Job, view: SchedulerView, { before, decision, stepMs }: Tick): void {
  if (view.readyTasks <= runningTasksOf(view)) return;
  const fleet = withoutScheduler(before);
  const booting = fleet.machines.filter(({ state }) => state === "booting").length + machinesInDoubt(fleet);
  const holds = decision.summary.causes?.flatMap(({ kind }) => HOLDS[kind] ?? []) ?? [];
  const heldBy = holds.includes("budget") ? "budget" : holds[0];
  const share =
    booting > 0
      ? booting / Math.max(booting, fleet.machines.length)
      : Number(!heldBy && view.workers.length === 0);
  const bootsMs = Math.round(share * stepMs);
  job.timeMs.boots += bootsMs;
  if (!heldBy) return;
  job.timeMs.held += stepMs - bootsMs;
  if (job.heldBy !== "budget") job.heldBy = heldBy;
}

function noteWorkers(job: Job, { view, decision }: Tick): void {
  job.peakMachines = Math.max(job.peakMachines, withoutScheduler(decision.state).machines.length);
  if (job.state !== "running") return;
  const losses = decision.events.filter(({ type }) => type === "worker-lost");
  job.workersLost += sum(losses, ({ machines }) => machines?.length ?? 1);
  const shareOf = ({ bytes, limitBytes }: NonNullable<Job["peakMemory"]>) => bytes / (limitBytes || 2 ** 60);
  for (const { processBytes: bytes = 0, memoryLimitBytes: limitBytes } of view?.workers ?? [])
    if (shareOf({ bytes, limitBytes }) > (job.peakMemory ? shareOf(job.peakMemory) : 0))
      job.peakMemory = { bytes, limitBytes };
}

function termsOf(job: Job, view: SchedulerView, { spec, decision: { state } }: Tick): Terms | undefined {
  const [{ plan, prices }, ...others] = spec.pools;
  // A delete ends the job, and says nothing of how it was sized.
  if (spec.leaving) return job.terms;
  const usedOthers = others.some(({ name }) => job.pools.some((pool) => pool.name === name));
  if (plan.mode !== "adaptive" || plan.custom || plan.maximum === 0 || usedOthers) return undefined;
  const { priority, minimum, maximum, idleTimeoutMs, targetDurationMs, shape } = plan;
  const ids = withoutScheduler(state).machines.map(({ id }) => id);
  const hasOthers = view.workers.length !== ids.length * shape.processes || spec.scheduler?.hasWorker;
  const foreign = hasOthers ? groupByMachine(view.workers, ids).foreign : [];
  const isPaid = job.pools.some(({ name, dollars }) => name === DEFAULT_POOL && dollars > 0);
  return {
    ...{ priority, minimum, maximum, idleTimeoutMs, targetDurationMs },
    threads: capacityOf(1, shape).cores,
    otherThreads: sum(foreign, ({ threads }) => threads),
    bootMs: Math.round(state.bootMs ?? spec.timing.usualBootMs),
    minimumBillMs: spec.timing.minimumBillMs,
    hourly: isPaid ? undefined : highestOf(prices),
  };
}
