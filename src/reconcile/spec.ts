import { type ClusterPlan, type PoolPlans, planAt, planCluster } from "../policy/cluster-plan.ts";
import { shortHash } from "../policy/hash.ts";
import { schedulerIdleMs } from "../policy/launched-scheduler.ts";
import type { Limits } from "../policy/limits.ts";
import { changesBetween } from "../policy/merge-patch.ts";
import { DEFAULT_POOL } from "../policy/pools.ts";
import { describeProblem } from "../policy/problems.ts";
import { MINUTE, SECOND } from "../policy/units.ts";
import { isTrusted } from "../scaling/machines/first-boots.ts";
import type { MachineTiming, PoolSpec, Spec } from "../scaling/spec.ts";
import { entryOf, type State } from "../scaling/state.ts";
import type { DeploymentRoom } from "./deployment-limits.ts";
import type { Cluster, ScriptRun, Signals } from "./records.ts";

/** Machines for a window are launched this many boots, and this much more, before it opens. */
const LEAD = { boots: 1.25, ms: 5 * SECOND };
/** A dormant cluster's runs can be this far apart. */
const LONGEST_REST_MS = 2 * MINUTE;

/** One pool of a cluster, as providers and launches see it. */
export interface PlannedPool extends PoolPlans {
  /** The cluster, with this pool's policy and hardware in place of its own. */
  cluster: Cluster;
  specHash: string;
  /** What the deployment's other clusters leave it. */
  allowance: number;
  prices?: Record<string, number>;
  /** The provider's key for it. */
  image?: string;
  untried?: PoolSpec["untried"];
}

export interface PlannedCluster extends Pick<ClusterPlan, "warnings"> {
  pools: PlannedPool[];
  scheduler?: PlannedPool;
  /** Both of those: all that machines are launched for. */
  all: PlannedPool[];
  breaches: string[];
}

/** A cluster's pools under today's limits, which may be lower than when the policy was set. */
export function plannedClusterOf(cluster: Cluster, limits: Limits, room?: DeploymentRoom): PlannedCluster {
  const plan = planCluster(cluster, limits);
  const allow = (pool: PoolPlans, allowance: number): PlannedPool => {
    const { policy, hardware } = pool;
    return { ...pool, cluster: { ...cluster, policy, hardware }, specHash: specHashOf(pool), allowance };
  };
  const scheduler = plan.scheduler && allow(plan.scheduler, room?.machines ?? 1);
  let left = (room?.machines ?? Number.POSITIVE_INFINITY) - (scheduler ? 1 : 0);
  const pools = plan.pools.map((pool) => {
    const planned = allow(pool, Math.max(0, left));
    left -= pool.peak;
    return planned;
  });
  const breaches = [...plan.problems.map(describeProblem), ...(room ? [room.why] : [])];
  const all = scheduler ? [...pools, scheduler] : pools;
  return { pools, scheduler, all, warnings: plan.warnings, breaches };
}

/** Only what the policy itself says, so that a new default image or AMI replaces no running machine. */
function specHashOf({ role, policy, hardware, usual: { shape } }: PoolPlans): string {
  const { processes, threads, memory, image, command, environment, ...anywhere } = policy.worker ?? {};
  const { externalId, ...machine } = policy.machine ?? {};
  const onEc2 = hardware.ec2 && { image, command, machine };
  // New code is sent to running workers, so only new packages replace a machine.
  const packages = environment && { packages: environment.packages };
  const fields = changesBetween(undefined, {
    ...anywhere,
    ...onEc2,
    ...packages,
    tls: policy.scheduler?.tls,
    hasWorker: role === "scheduler" ? policy.scheduler?.worker : undefined,
  });
  return shortHash(JSON.stringify([shape.processes, shape.threads, shape.memoryBytes, ...fields]));
}

interface Moment {
  signals: Signals;
  state: State;
  script?: ScriptRun;
  timing: MachineTiming;
  now: number;
}

/** What the policy asks of the decision now. */
export function specFor(cluster: Cluster, planned: PlannedCluster, moment: Moment): Spec {
  const { signals, state, timing, now } = moment;
  const { policy, deleting, lastChange } = cluster;
  const leadOf = ({ name }: PlannedPool) => {
    // Never under the usual time: a quick boot would shorten the lead, and drain the machine that it brought.
    const learnedMs = (name === DEFAULT_POOL ? state : entryOf(state.pools, name))?.bootMs ?? 0;
    return LEAD.boots * Math.max(learnedMs, timing.usualBootMs) + LEAD.ms;
  };
  const opensSoon = (pool: PlannedPool) =>
    pool.windows.length > 0 &&
    planAt(pool, now, leadOf(pool) + LONGEST_REST_MS).plan.minimum >
      planAt(pool, now, leadOf(pool)).plan.minimum;
  function specOf(pool: PlannedPool): PoolSpec {
    const { name, specHash, prices, allowance } = pool;
    const { plan, cause } = planAt(pool, now, leadOf(pool));
    const bounds = { minimum: Math.min(plan.minimum, allowance), maximum: Math.min(plan.maximum, allowance) };
    const untried = pool.untried && !isTrusted(pool, state) ? pool.untried : undefined;
    return { name, plan: { ...plan, ...bounds }, planCause: cause, specHash, prices, untried };
  }
  const [first, ...others] = planned.pools.map(specOf);
  if (!first) throw new Error("a cluster always has its default pool");
  if (first.plan.mode === "paused")
    for (const { plan } of others) Object.assign(plan, { mode: "paused", minimum: 0, maximum: 0 });
  const { address } = policy.scheduler ?? {};
  const moved = address !== undefined && state.scheduler !== undefined && state.scheduler.address !== address;
  return {
    pools: [first, ...others],
    scheduler: planned.scheduler && {
      ...specOf(planned.scheduler),
      idleTimeoutMs: schedulerIdleMs(planned.scheduler.policy),
      hasWorker: planned.scheduler.policy.scheduler?.worker,
      script: cluster.script && (moment.script ? "started" : "waits"),
    },
    timing,
    budget: policy.budget,
    touchedAt: Math.max(lastChange.at, signals.wokenAt ?? 0),
    windowOpensSoon: planned.pools.some(opensSoon),
    interrupted: signals.interrupted,
    leaving: deleting ? (deleting.force ? "forced-delete" : "delete") : moved ? "move" : undefined,
    deletedAt: deleting && lastChange.at,
  };
}
