import type { Cause, Hold } from "./causes.ts";
import type { Result, Standing } from "./decision.ts";
import { because } from "./explain.ts";
import { hasDrainTimedOut } from "./holds.ts";
import { noteJoin } from "./machines/failed-boots.ts";
import { transition } from "./machines/life-cycle.ts";
import { giveUpBoot, terminate, terminateAtOnce } from "./machines/terminate.ts";
import type { SchedulerView, Worker } from "./observation.ts";
import { servingSize } from "./pools/counts.ts";
import { launch, repeatLaunches } from "./pools/grow.ts";
import { type Pool, poolInTick, workerPoolsOf } from "./pools/pool.ts";
import { hasFinished, standDownFor } from "./scheduler-worker.ts";
import type { Spec } from "./spec.ts";
import {
  type Machine,
  machinesInDoubt,
  type State,
  schedulerMachineOf,
  whyOf,
  withoutScheduler,
} from "./state.ts";
import { MACHINES } from "./tuning.ts";

type SchedulerResult = { results: Result[]; standing?: Standing };

const standingOf = (phase: Standing["phase"], cause: Cause, quiet = false): Standing => ({
  phase,
  ...because(cause),
  quiet,
});

/** Launches, watches and stops a scheduler of our own. `earlier` is what this tick has decided for the workers. */
export function runScheduler(
  spec: Spec,
  state: State,
  view: SchedulerView | undefined,
  earlier: Result[],
  now: number,
): SchedulerResult {
  if (!spec.scheduler) return { results: [] };
  const pool = poolInTick(spec.scheduler, spec, state, now);
  const results = terminateAtOnce(pool.machines, spec);
  const machine = schedulerMachineOf(state);
  for (const other of pool.machines)
    if (other !== machine) results.push(terminate(other, whyOf(other, { kind: "scheduler-duplicate" })));
  if (spec.leaving === "forced-delete") return { results };

  const workers = withoutScheduler(state);
  // The provider has said that their scheduler's machine is gone, and a new one gets another address.
  const isGone = state.scheduler && state.scheduler.machine !== machine?.id;
  // Its address was never given out, so no work can be on it or on them.
  const isUnneeded = spec.leaving && machine && machine.joinedAt === undefined && !view;
  if (isGone || isUnneeded) {
    const why = because({ kind: isGone ? "scheduler-gone" : "deleting" });
    results.push(...workers.machines.map((each) => terminate(each, why)));
    for (const pending of workers.launches) pending.abandoned = true;
  }
  const hasWorkers = workers.machines.length + workers.launches.length > 0;
  const worker = view?.workers.find(({ name }) => name === machine?.id);
  if (spec.leaving) {
    if (machine && worker) results.push(standDownFor({ kind: "deleting" }, machine, worker));
    if (machine) machine.hold = holdInDelete(spec, machine, view, worker, now);
    if (machine && !hasWorkers && !machine.hold)
      results.push(terminate(machine, because({ kind: "deleting" })));
    const standing = view || hasWorkers ? undefined : standingOf("deleting", { kind: "scheduler-deleting" });
    return { results, standing };
  }

  if (machine) state.stoppedAfter = undefined;
  if (machine && view && !isGone) {
    if (machine.joinedAt === undefined) {
      if (spec.scheduler.hasWorker && !worker && isWorkerDue(pool, machine, state))
        return { results, standing: starting(machine) };
      transition(machine, { to: "ready" });
      noteJoin(machine, pool.memory, now);
    }
    const isOutdated = machine.build !== pool.specHash;
    // An outdated one would run tasks with the earlier policy's packages.
    if (worker) results.push(standDownFor(isOutdated ? { kind: "outdated" } : undefined, machine, worker));
    else if (spec.scheduler.hasWorker && !isOutdated)
      results.push({ alert: { kind: "no-scheduler-worker", machine: machine.id } });
    const isWanted =
      spec.scheduler.script || hasWorkers || wantsWorkers(spec) || earlier.some(({ action }) => action);
    const isFree = !isWanted && isUnused(view, worker);
    if (isFree && worker?.heldBytes) machine.hold = { kind: "last-copy" };
    return { results: [...results, stopIfUnused(spec, state, machine, isFree && !machine.hold, now)] };
  }
  state.unusedSince = undefined;
  const next = machine ? awaitAnswer(pool, machine, spec, state) : start(pool, spec, state);
  return { results: [...results, ...next.results], standing: next.standing };
}

const starting = ({ id }: Machine) => standingOf("pending", { kind: "scheduler-starting", machine: id });

/** Clients are let in once the scheduler's worker has joined, or a small job would launch a machine after all. */
function isWorkerDue({ timing, now }: Pool, { launchedAt }: Machine, { sightedSince = now }: State): boolean {
  const dueAt = Math.max(launchedAt + timing.usualBootMs, sightedSince);
  return now < Math.min(dueAt + MACHINES.lateJoin.leastMs, launchedAt + timing.bootTimeoutMs);
}

/** A delete waits for the tasks of the scheduler's worker, as for any other's. */
function holdInDelete(
  spec: Spec,
  { joinedAt }: Machine,
  view: SchedulerView | undefined,
  worker: Worker | undefined,
  now: number,
): Hold | undefined {
  if (joinedAt === undefined) return undefined;
  if (!view && spec.scheduler?.hasWorker) return { kind: "unreachable", machines: 1, deleting: true };
  const isOverdue = hasDrainTimedOut({ plan: spec.pools[0].plan, now }, spec.deletedAt);
  return worker && !hasFinished(worker) && !isOverdue ? { kind: "running-tasks" } : undefined;
}

const wantsWorkers = ({ pools }: Spec): boolean => pools.some(({ plan }) => plan.minimum > 0);
const isPaused = ({ pools: [{ plan }] }: Spec): boolean => plan.mode === "paused";

/** Only the plugin knows of clients, and unknown is not zero. */
const isUnused = ({ workers, readyTasks, report }: SchedulerView, own?: Worker): boolean =>
  workers.every((each) => each === own) && readyTasks === 0 && report?.clients === 0;

function start(pool: Pool, spec: Spec, { stoppedAfter }: State): SchedulerResult {
  if (stoppedAfter !== undefined && spec.touchedAt <= stoppedAfter && !wantsWorkers(spec))
    return { results: [], standing: standingOf("dormant", { kind: "scheduler-stopped" }, true) };
  if (spec.scheduler?.script === "started")
    return { results: [], standing: standingOf("pending", { kind: "scheduler-gone" }) };
  if (isPaused(spec))
    return { results: [], standing: standingOf("pending", { kind: "scheduler-paused" }, true) };
  const ceiling = pool.plan.maximum;
  return {
    results: [...repeatLaunches(pool, ceiling), ...launch(pool, 1, ceiling, [{ kind: "scheduler-wanted" }])],
    standing: standingOf("pending", { kind: "scheduler-launching" }),
  };
}

function awaitAnswer(pool: Pool, machine: Machine, spec: Spec, state: State): SchedulerResult {
  if (machine.joinedAt !== undefined) return { results: [] };
  // Its address was never given out, so no work can be on it.
  const results = giveUpBoot(pool, machine, "scheduler");
  for (const each of state.machines) each.hold = undefined;
  // After a failed boot, workers would most likely be billed for nothing.
  const isLikely = state.scheduler?.machine === machine.id && pool.memory.broken?.build !== pool.specHash;
  if (isLikely && results.length === 0)
    results.push(...workerPoolsOf(spec, state, pool.now).flatMap(bootBeside));
  return { results, standing: starting(machine) };
}

/** The machines that a pool has whatever its work, so that they need not wait for the scheduler's boot. */
function bootBeside(pool: Pool): Result[] {
  const { mode, minimum, maximum } = pool.plan;
  const missing = Math.ceil(minimum - servingSize(pool));
  if (missing <= 0) return [];
  const cause: Cause = { kind: mode === "fixed" ? "fixed-size" : "minimum", machines: minimum };
  const causes = pool.planCause ? [cause, pool.planCause] : [cause];
  return [
    ...repeatLaunches(pool, maximum),
    ...launch(pool, missing - machinesInDoubt(pool), maximum, causes),
  ];
}

function stopIfUnused(spec: Spec, state: State, machine: Machine, unused: boolean, now: number): Result {
  const isOutdated = machine.build !== spec.scheduler?.specHash;
  state.unusedSince = unused && !isPaused(spec) ? (state.unusedSince ?? now) : undefined;
  if (state.unusedSince === undefined) return isOutdated ? { alert: { kind: "scheduler-outdated" } } : {};
  if (isOutdated) return terminate(machine, because({ kind: "scheduler-outdated" }));
  const forMs = now - Math.max(state.unusedSince, spec.touchedAt);
  if (forMs < (spec.scheduler?.idleTimeoutMs ?? Number.POSITIVE_INFINITY)) return {};
  state.stoppedAfter = spec.touchedAt;
  return terminate(machine, because({ kind: "scheduler-unused", forMs }));
}
