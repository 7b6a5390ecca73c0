import type { Limits } from "./limits.ts";
import type { Hardware } from "./plan.ts";
import { SCHEDULER_POOL } from "./pools.ts";
import type { Policy } from "./schema.ts";
import type { Shape } from "./size.ts";
import { durationOf, parseBytes } from "./units.ts";

/** A policy, and what was looked up for each of its pools when it was set. */
export interface ResolvedPolicy {
  policy: Policy;
  hardware: Hardware;
  poolHardware?: Record<string, Hardware>;
}

/** The worker on a scheduler's machine leaves half of that machine to the scheduler. */
export const schedulerWorkerShape = ({ threads, memoryBytes }: Omit<Shape, "processes">): Shape => ({
  processes: 1,
  threads: Math.max(1, Math.floor(threads / 2)),
  memoryBytes: Math.floor(memoryBytes / 2),
});

export const schedulerIdleMs = ({ scheduler: { idleTimeout } = {} }: Policy): number | undefined =>
  idleTimeout === "never" ? undefined : durationOf(idleTimeout);

/** `dask cuda worker` does not start without a GPU, and its arguments suit no other worker. */
export const startsCudaWorkers = ({ worker }: Policy): boolean =>
  /\bdask[ _-]cuda\b/.test(worker?.command?.join(" ") ?? "");

/** Tasks that were written for GPUs or for much memory would fail on a small worker. */
function fitsSchedulerWorker({ policy: { worker = {} }, hardware }: ResolvedPolicy, own: Hardware): boolean {
  const { memoryBytes } = schedulerWorkerShape({ ...own, threads: own.vcpus });
  return !hardware.ec2?.gpu && !worker.resources && parseBytes(worker.memory ?? 0) <= memoryBytes;
}

/** A policy whose scheduler is launched, with what the operator's defaults and its admission have settled. */
export function withSchedulerDefaults(resolved: ResolvedPolicy, limits: Limits): Policy {
  const { policy } = resolved;
  const { scheduler = {} } = policy;
  const own = resolved.poolHardware?.[SCHEDULER_POOL];
  const instanceType = scheduler.instanceType ?? own?.ec2?.instanceTypes[0];
  const byDefault = limits.defaultSchedulerWorker && fitsSchedulerWorker(resolved, own ?? resolved.hardware);
  const hasPlugin = scheduler.plugin !== false;
  const worker = (hasPlugin && !startsCudaWorkers(policy) && (scheduler.worker ?? byDefault)) || undefined;
  const idleTimeout = scheduler.idleTimeout ?? (hasPlugin ? limits.defaultSchedulerIdleTimeout : undefined);
  return { ...policy, scheduler: { ...scheduler, instanceType, worker, idleTimeout } };
}
