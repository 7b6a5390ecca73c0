import { otherSoftwareIn } from "./environment.ts";
import type { Limits } from "./limits.ts";
import type { Hardware } from "./plan.ts";
import type { Problem } from "./problems.ts";
import type { Policy } from "./schema.ts";

/** The top level of a policy. Machines and launches that name no pool are of this one. */
export const DEFAULT_POOL = "default";
/** A scheduler that we launch is stored and tagged as a pool of one machine, under a name that no policy can give. */
export const SCHEDULER_POOL = "_scheduler";

export type Role = "workers" | "scheduler";
/** For the edges, where a stored or tagged name is read. Plans and specs keep the scheduler apart. */
export const roleOf = (pool?: string): Role => (pool === SCHEDULER_POOL ? "scheduler" : "workers");

export const launchesScheduler = ({ scheduler }: Policy): boolean => scheduler?.address === undefined;

export const workerPoolsOf = ({ pools = {} }: Policy): string[] => [DEFAULT_POOL, ...Object.keys(pools)];

export const poolsOf = (policy: Policy): string[] =>
  workerPoolsOf(policy).concat(launchesScheduler(policy) ? [SCHEDULER_POOL] : []);

/**
 * One pool as a policy of its own, so that nothing that plans or launches machines needs to know of pools.
 * It takes its software, its network and its habits from the top level, but not its shape or its size.
 */
export function policyOfPool(
  policy: Policy,
  pool: string,
  defaultHardware?: Hardware,
  limits?: Limits,
): Policy {
  const { pools, ...top } = policy;
  if (pool === DEFAULT_POOL) return top;
  const { processes, threads, memory, gpus, resources, ...software } = top.worker ?? {};
  if (roleOf(pool) === "scheduler") {
    const { args, ...withoutArgs } = software;
    // It runs the workers' image, so it has their architecture.
    const isArm = defaultHardware?.ec2?.architecture === "arm64";
    const usual = isArm ? "m7g.large" : (limits?.defaultSchedulerInstanceType ?? "m7i.large");
    const type = top.scheduler?.instanceType ?? (defaultHardware?.ec2 && usual);
    return {
      scheduler: top.scheduler,
      worker: top.scheduler?.worker ? software : withoutArgs,
      machine: { ...top.machine, market: "on-demand", instanceTypes: type ? [type] : undefined },
      scaling: { mode: "fixed", size: "1 machine" },
    };
  }
  const { worker, machine, scaling } = pools?.[pool] ?? {};
  const { priority, interval, targetDuration, idleTimeout, drainTimeout } = top.scaling ?? {};
  if (otherSoftwareIn(worker).length > 0) delete software.environment;
  const merged = <Map extends object>(a?: Map, b?: Map) => (a && b ? { ...a, ...b } : (a ?? b));
  return {
    scheduler: top.scheduler,
    worker: { ...software, ...worker, env: merged(software.env, worker?.env) },
    machine: { ...top.machine, ...machine, tags: merged(top.machine?.tags, machine?.tags) },
    scaling: { priority, interval, targetDuration, idleTimeout, drainTimeout, ...scaling },
  };
}

/** Where the user would mend a field of `policyOfPool`. */
export function fieldInPool(pool: string, field: string): string {
  if (roleOf(pool) === "scheduler") return field.replace(/^machine\.instanceTypes/, "scheduler.instanceType");
  return pool === DEFAULT_POOL ? field : field.replace(/^(worker|machine|scaling)\b/, `pools.${pool}.$1`);
}

/** The same for each `machine` field that a cure names. */
export const fieldsInPool = (pool: string, cure: string): string =>
  cure.replace(/machine\.\w+/g, (field) => fieldInPool(pool, field));

export const problemsInPool = (pool: string, problems: Problem[]): Problem[] =>
  problems.map(({ field, message }) => ({ field: fieldInPool(pool, field), message }));
