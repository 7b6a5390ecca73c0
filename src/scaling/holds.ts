import type { BudgetCause, Hold } from "./causes.ts";
import { gapWorthWaitingFor, leastWaitMs } from "./demand/idle-gaps.ts";
import { runningTasksOf } from "./demand/learning.ts";
import { standingRefusal } from "./machines/backoff.ts";
import { hasWaitingTasks, takesTasks, type Worker } from "./observation.ts";
import { sizeOf } from "./pools/counts.ts";
import { bootMsOf, type Pool, type ReadonlyPool } from "./pools/pool.ts";
import { highestOf, isUnpriced } from "./pools/spend.ts";
import type { Spec } from "./spec.ts";
import { isServing, type Machine, mustGo } from "./state.ts";
import { IDLE, MACHINES, TROUBLE } from "./tuning.ts";

/**
 * A machine stays while its pool's target needs it. One that is not needed takes some of these steps, and before
 * each a rule can keep it. One above the maximum or the budget, or with a spot notice, starts at `drain`. A paused
 * pool has no target, so it picks none. A launched scheduler's machine has its own rules, in `launched-scheduler.ts`.
 */
type Step =
  /** It is picked as surplus: while it has tasks, after a timeout that was set, or by our own judgement. */
  | ("release-busy" | "release-on-timeout" | "release-idle")
  /** It is picked because it is outdated. */
  | "replace"
  /** Its workers are cordoned, stay so on each later tick, and are closed. */
  | ("drain" | "keep-draining" | "close")
  /** It is terminated with no worker: before its boot has ended, or after waiting for its workers in vain. */
  | ("cancel-boot" | "give-up");

/** Every rule that keeps a machine, with the steps that it stands before. The first that applies is reported. */
const HOLDS: [Rule, ...Step[]][] = [
  [paused, "keep-draining"],
  [notNamedByCustomLogic, "release-busy", "release-on-timeout", "release-idle"],
  [busy, "release-busy"],
  [idleTimeout, "release-on-timeout"],
  [paidFor, "release-idle"],
  [workMayFollow, "release-idle"],
  [workCameBack, "release-idle"],
  [idleOneCanGo, "keep-draining"],
  [onlyMachine, "replace"],
  [unpricedSuccessor, "replace"],
  [pinned, "drain", "keep-draining"],
  [lastCopyOfData, "drain", "keep-draining"],
  [refused, "drain"],
  [lastWorkersAtWork, "drain", "keep-draining"],
  [runningTasks, "close"],
  [mayRunCode, "close"],
  [mayJoin, "cancel-boot"],
  [workersMayReturn, "give-up"],
];

interface Candidate {
  pool: ReadonlyPool;
  machine: Readonly<Machine>;
  workers: Worker[];
  /** How long it has been unused, or without workers, and how long the policy lets it be. */
  elapsedMs: number;
  timeoutMs: number;
  /** Its place in the fleet: the last machine to go is 1. */
  rank: number;
  /** The addresses of the workers that custom logic lets go. */
  mayClose?: string[];
  /** What the budget says, where nothing else would bring a successor. */
  budget?: BudgetCause;
  /** The most machines that the pool may have now. */
  ceiling?: number;
}
type Rule = (candidate: Candidate) => Hold | false;

/** Why the machine does not take this step now, if anything stands in its way. */
export function holdBefore(step: Step, pool: ReadonlyPool, machine: Machine, details?: Partial<Candidate>) {
  const candidate = { pool, machine, workers: pool.workersOf(machine), elapsedMs: 0, timeoutMs: 0, rank: 1 };
  Object.assign(candidate, details);
  for (const [rule, ...steps] of HOLDS) {
    const hold = steps.includes(step) && rule(candidate);
    if (hold) return hold;
  }
  return undefined;
}

/** Before all rules: while the scheduler is unreachable, no machine takes any step. */
export function holdAll(machines: Machine[], { leaving }: Spec): void {
  const kept = machines.filter(({ state }) => state !== "terminating");
  for (const machine of kept)
    machine.hold = { kind: "unreachable", machines: kept.length, deleting: !!leaving };
}

/** A pause undoes a drain, unless its workers are closing already. Those that were restarted are not. */
function paused({ pool, machine, workers }: Candidate): Hold | false {
  if (pool.plan.mode !== "paused" || pool.leaving) return false;
  const isClosing = machine.drain?.closing && workers.every(({ status }) => status === "cordoned");
  return !isClosing && { kind: "paused" };
}

function notNamedByCustomLogic({ workers, mayClose }: Candidate): Hold | false {
  return !mayAllClose(workers, mayClose) && { kind: "custom-logic" };
}

/** A machine with tasks goes only once the whole pool has been at work, yet too large, for a while. */
function busy({ pool: { memory, now, scheduler } }: Candidate): Hold | false {
  const isGraph = hasWaitingTasks(scheduler);
  const waitMs = isGraph ? IDLE.thinLoadMs.graph : IDLE.thinLoadMs.stream;
  return now - (memory.thinSince ?? now) < waitMs && { kind: "busy" };
}

function idleTimeout({ elapsedMs, timeoutMs }: Candidate): Hold | false {
  return elapsedMs < timeoutMs && { kind: "idle-timeout", forMs: timeoutMs };
}

/** The cloud bills a machine's first minute whatever we do. */
function paidFor({ pool: { timing, now }, machine }: Candidate): Hold | false {
  const forMs = timing.minimumBillMs;
  return now - machine.launchedAt < forMs - IDLE.drainMs && { kind: "paid-for", forMs };
}

/** A program may be about to submit its next step, and a new machine would take a whole boot. */
function workMayFollow({ pool, rank, elapsedMs }: Candidate): Hold | false {
  const waits = elapsedMs < leastWaitMs(pool, rank, elapsedMs);
  return waits && { kind: "work-may-follow", bootMs: bootMsOf(pool) };
}

/** This cluster's earlier idle gaps say that waiting costs less than booting again. */
function workCameBack({ pool, rank, elapsedMs }: Candidate): Hold | false {
  const afterMs = gapWorthWaitingFor(pool, rank, elapsedMs);
  return afterMs !== undefined && { kind: "work-came-back", afterMs };
}

/** It was drained while busy, and its tasks have outlasted another machine's, which can go in its place. */
function idleOneCanGo({ pool, machine: { drain, causes }, workers }: Candidate): Hold | false {
  if (causes?.[0]?.kind !== "thin-load" || drain?.closing || drain?.replaced) return false;
  const isIdle = (other: Machine) => isServing(other) && !other.trouble && other.idleSince !== undefined;
  return (
    workers.some(({ runningTasks }) => runningTasks > 0) && pool.machines.some(isIdle) && { kind: "busy" }
  );
}

/** With no room for a successor, the tasks would have to wait for a boot. */
function onlyMachine({ pool }: Candidate): Hold | false {
  return pool.machines.length === 1 && pool.scheduler.readyTasks > 0 && { kind: "only-machine" };
}

/** A budget allows no launch while a price is unknown. Ending this machine helps only if the price is its own. */
function unpricedSuccessor({ pool, machine, budget }: Candidate): Hold | false {
  const isCure = isUnpriced(machine) && highestOf(pool.prices) !== undefined;
  return budget?.kind === "price-unknown" && !isCure && { kind: "unpriced-successor" };
}

/** A cordon would hang a shuffle, a seceded task or a task that can run nowhere else. */
function pinned({ pool, workers }: Candidate): Hold | false {
  const isOverdue = pool.leaving === "delete" && hasDrainTimedOut(pool, pool.deletedAt);
  return !isOverdue && workers.some((worker) => worker.pinned) && { kind: "pinned" };
}

/** Its data needs a running worker to move to. Only a delete discards data. */
function lastCopyOfData({ pool, machine, workers }: Candidate): Hold | false {
  const keepsData = pool.leaving !== "delete" && holdsData(workers);
  return keepsData && !othersTakeTasks(pool, machine) && { kind: "last-copy" };
}

/** One bad worker makes its machine unusable. A drain would stop its other workers too, until its tasks end. */
function lastWorkersAtWork({ pool, machine, workers, ceiling = 0 }: Candidate): Hold | false {
  const { unusable, interrupted, drain } = machine;
  if (!unusable || interrupted || drain?.closing || sizeOf(pool.plan, pool.machines) > ceiling) return false;
  const mayRun = ({ runningTasks, assignedTasks, silent }: Worker) =>
    (silent ? assignedTasks : runningTasks) > 0;
  const wouldStall = workers.some(mayRun) && workers.some(({ silent }) => !silent);
  return wouldStall && !othersTakeTasks(pool, machine) && { kind: "last-workers" };
}

/** The scheduler's refusal stands until its wait is over, the data is released, or another machine joins. */
function refused({ pool, machine, workers }: Candidate): Hold | false {
  const refusal = standingRefusal(machine, pool.now);
  if (!refusal || pool.leaving === "delete") return false;
  if (pool.allMachines.some(({ joinedAt = 0 }) => joinedAt > refusal.at)) return false;
  // New data shows only with the next heartbeat, so at first its absence proves nothing.
  return (refusal.isFresh || holdsData(workers)) && { kind: "refused" };
}

/** Closing a worker would run its tasks again. Only the user's own `drainTimeout` ends the wait. */
function runningTasks({ pool, machine: { drain }, workers }: Candidate): Hold | false {
  const isFresh = (drain?.heartbeats?.rounds ?? 0) >= MACHINES.trustedHeartbeat;
  const mayRun = (worker: Worker) => worker.runningTasks > 0 || (worker.assignedTasks > 0 && !isFresh);
  const isOverdue = hasDrainTimedOut(pool, drain?.since) || hasDrainTimedOut(pool, pool.deletedAt);
  return !isOverdue && workers.some(mayRun) && { kind: "running-tasks" };
}

/** `client.run` and a plugin's set-up stop a worker's heartbeats too, most often on all workers at once. */
function mayRunCode({ pool, machine: { unusable, trouble, interrupted } }: Candidate): Hold | false {
  const { wholeScheduler: view, plan, now } = pool;
  const isSurplus = pool.leaving || sizeOf(plan, pool.machines) > plan.maximum;
  if (unusable !== "frozen" || interrupted || isSurplus || view.readyTasks > runningTasksOf(view))
    return false;
  const forMs = view.workers.some(takesTasks) ? TROUBLE.loneSilenceMs : TROUBLE.longestSilenceMs;
  return now - (trouble?.since ?? now) < forMs && { kind: "may-run-code", forMs };
}

/** A termination takes a moment. A machine that joined in it would be given a task, and lose it. */
function mayJoin({ pool, machine }: Candidate): Hold | false {
  const { wholeScheduler: view, now } = pool;
  const lateMs = now - machine.launchedAt - bootMsOf(pool);
  const margin = ({ boots, leastMs }: typeof MACHINES.lateJoin) => Math.max(leastMs, boots * bootMsOf(pool));
  if (lateMs < -margin(MACHINES.earlyJoin) || lateMs > margin(MACHINES.lateJoin)) return false;
  const hasWork = view.readyTasks > runningTasksOf(view) || hasWaitingTasks(view);
  return hasWork && { kind: "may-join" };
}

/** `client.restart()` and a restarted scheduler both leave machines without workers for a moment. */
function workersMayReturn({ elapsedMs }: Candidate): Hold | false {
  const graceMs = MACHINES.workerlessGraceMs;
  return elapsedMs < graceMs && { kind: "workers-may-return", forMs: graceMs };
}

export const mayAllClose = (workers: Worker[], mayClose?: string[]): boolean =>
  mayClose === undefined || workers.every(({ address }) => mayClose.includes(address));

function othersTakeTasks(pool: ReadonlyPool, machine: Machine): boolean {
  const isAtWork = (other: Machine) =>
    other !== machine && other.state === "ready" && !mustGo(other) && pool.workersOf(other).some(takesTasks);
  return pool.foreignWorkers.some(takesTasks) || pool.allMachines.some(isAtWork);
}

const holdsData = (workers: Worker[]) => workers.some(({ heldBytes }) => heldBytes > 0);

export const hasDrainTimedOut = ({ plan, now }: Pick<Pool, "plan" | "now">, since?: number): boolean =>
  since !== undefined && now - since >= (plan.drainTimeoutMs ?? Number.POSITIVE_INFINITY);
