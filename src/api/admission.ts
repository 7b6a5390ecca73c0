import { planCluster } from "../policy/cluster-plan.ts";
import { changesBetween } from "../policy/merge-patch.ts";
import { forbiddenIn } from "../policy/objections.ts";
import { ceilingFieldOf, type Hardware, planFor } from "../policy/plan.ts";
import { DEFAULT_POOL, launchesScheduler, policyOfPool, poolsOf, problemsInPool } from "../policy/pools.ts";
import { InvalidInputError } from "../policy/problems.ts";
import type { Policy } from "../policy/schema.ts";
import { aboutDuration, count, MINUTE, SECOND } from "../policy/units.ts";
import { hasSharedLimits, otherClusters, reservedBy } from "../reconcile/deployment-limits.ts";
import { expiryOf } from "../reconcile/expiry.ts";
import { takeClaim } from "../reconcile/ownership/claims.ts";
import type { Cluster } from "../reconcile/records.ts";
import { entryOf, sum } from "../scaling/state.ts";
import { checkEnvironment } from "./environments.ts";
import type { ApiServices } from "./services.ts";

/** Whoever sets a `ttl` that has only just passed means the cluster to go. */
const JUST_PASSED_MS = 10 * MINUTE;
const NEEDS_NO_LOOKUP = /^(scaling\.|budget\.|ttl$)/;
const TURN = "admission";
/** As long as an API call can last. */
const LONGEST_TURN_MS = 30 * SECOND;

/** A launched scheduler holds the cluster's work, and cannot follow these changes. */
function checkSchedulerStays({ policy: before }: Cluster, policy: Policy): void {
  if (!launchesScheduler(before) && !launchesScheduler(policy)) return;
  const fixed = /^(scheduler\.(address|tls)|machine\.(role|region))\b/;
  const change = changesBetween(before, policy).find(({ field }) => fixed.test(field));
  if (!change) return;
  const message = launchesScheduler(before)
    ? "cannot change in a cluster that launches its own scheduler; delete the cluster, and create it again"
    : "is required, since this cluster scales a running scheduler; to have one launched, delete the cluster and create it again";
  const field = launchesScheduler(before) ? change.field : "scheduler.address";
  throw new InvalidInputError([{ field, message }]);
}

/** A `ttl` counts from the cluster's creation, so one that is added later could delete it on the spot. */
function checkTimeIsLeft(current: Cluster, policy: Policy, now: number): void {
  if (policy.ttl === current.policy.ttl) return;
  if (now < (expiryOf({ ...current, policy }) ?? Number.POSITIVE_INFINITY) + JUST_PASSED_MS) return;
  const message = `counts from the cluster's creation, ${aboutDuration(now - current.createdAt)} ago, and so has passed; give a longer one, or delete the cluster`;
  throw new InvalidInputError([{ field: "ttl", message }]);
}

/** Refuses a policy that the limits on one cluster do not allow. */
export async function checkedHardware(services: ApiServices, policy: Policy, current?: Cluster) {
  if (current) checkSchedulerStays(current, policy);
  if (current) checkTimeIsLeft(current, policy, services.clock.now());
  const hardware = await hardwareOfPool(services, policy, DEFAULT_POOL, current);
  const others: [string, Hardware][] = [];
  for (const pool of poolsOf(policy).slice(1))
    others.push([pool, await hardwareOfPool(services, policy, pool, current, hardware)]);
  const resolved = { hardware, poolHardware: others.length > 0 ? Object.fromEntries(others) : undefined };
  const { problems } = planCluster({ policy, ...resolved }, services.limits);
  if (problems.length > 0) throw new InvalidInputError(problems);
  await checkEnvironment(services, { policy, ...resolved }, current?.policy);
  return resolved;
}

async function hardwareOfPool(
  services: ApiServices,
  whole: Policy,
  pool: string,
  current?: Cluster,
  ofTop?: Hardware,
) {
  const policy = policyOfPool(whole, pool, ofTop, services.limits);
  try {
    // First, so that no role is assumed and no secret is read for a policy that may not name it.
    const forbidden = forbiddenIn(policy, services.limits);
    if (forbidden.length > 0) throw new InvalidInputError(forbidden);
    // A cluster can be resized or paused without a look-up, even when its AMI or its secrets are gone.
    const known = pool === DEFAULT_POOL ? current?.hardware : entryOf(current?.poolHardware, pool);
    const before = current && policyOfPool(current.policy, pool, current.hardware, services.limits);
    const own = entryOf(whole.pools, pool);
    const inheritsTypes = own !== undefined && !own.machine?.instanceTypes;
    // Chosen types are chosen again once the operator forbids one, or the pool itself names others.
    const isOutdated =
      known?.ec2?.choice &&
      (forbiddenIn(policy, services.limits, known).length > 0 || own?.machine?.instanceTypes);
    if (
      known &&
      !isOutdated &&
      changesBetween(before, policy).every(({ field }) => NEEDS_NO_LOOKUP.test(field))
    )
      return known;
    const earlier = known && before && { policy: before, hardware: known };
    return await services.hardwareFor(policy, { earlier, inheritsTypes });
  } catch (error) {
    if (error instanceof InvalidInputError) throw new InvalidInputError(problemsInPool(pool, error.problems));
    throw error;
  }
}

async function checkRoom(services: ApiServices, cluster: Cluster, isNew: boolean): Promise<void> {
  const { limits } = services;
  const others = (await otherClusters(services, cluster)).filter(({ deleting }) => !deleting);
  if (isNew && limits.maxClusters && others.length >= limits.maxClusters) {
    const message = `one more cluster is over the operator's maxClusters of ${limits.maxClusters}; delete one first`;
    throw new InvalidInputError([{ field: "name", message }]);
  }
  if (!limits.maxMachines) return;
  const { plan } = planFor(cluster.policy, cluster.hardware, limits);
  const left = Math.max(0, limits.maxMachines - sum(others, (other) => reservedBy(other, limits)));
  const reserved = reservedBy(cluster, limits);
  if (reserved <= left) return;
  const message = `comes to ${count(reserved, "machine")}, but other clusters leave ${left} of the operator's maxMachines of ${limits.maxMachines}; lower it, or theirs`;
  throw new InvalidInputError([{ field: ceilingFieldOf(plan), message }]);
}

/** Writes if the deployment has room. Calls that ask for more take turns, so that two cannot get the same room. */
export async function withinRoom(
  services: ApiServices,
  cluster: Cluster,
  current: Cluster | undefined,
  write: () => Promise<boolean>,
): Promise<boolean> {
  const { limits, clock, store } = services;
  const grows = !current || reservedBy(cluster, limits) > reservedBy(current, limits);
  if (!hasSharedLimits(limits) || !grows) return write();
  const turn = { name: cluster.name, id: cluster.revision };
  if (await takeClaim(services, TURN, turn, async ({ at }) => clock.now() - at < LONGEST_TURN_MS))
    return false;
  try {
    await checkRoom(services, cluster, !current);
    return await write();
  } finally {
    await store.releaseClaim(TURN, turn.id);
  }
}
