import { HOUR, MINUTE, SECOND } from "../../../src/policy/units.ts";
import type { Cluster } from "../../../src/reconcile/records.ts";
import { sum } from "../../../src/scaling/state.ts";
import { BROKEN_IMAGE, FIRST_BOOTS, PRICES, TIMINGS } from "../world/cloud.ts";
import type { Machine } from "../world/machine.ts";
import type { Order } from "../world/order.ts";
import { type Bounds, boundsAt } from "./bounds.ts";
import { type EffectContext, isUnannounced } from "./effect-context.ts";
import { wasUnusable } from "./useless.ts";

const OWNERSHIP_MS = 10 * MINUTE;
const MOST_BROKEN_AN_HOUR = 10;

/** Every bound that the run may be acting on, with the record that it is of. */
function boundsInPlay(
  { world, tracked, since, policyReadAt }: EffectContext,
  pool: string,
): [Bounds, Cluster][] {
  const { usualBootMs, bootTimeoutMs } = TIMINGS[world.script.cloud];
  const longestLeadMs = 1.25 * (usualBootMs + bootTimeoutMs) + 5 * SECOND;
  const until = world.time.now + world.tracker.skewMs;
  const times = [until];
  for (let time = since; time < until; time += 10 * SECOND) times.push(time);
  return world.tracker
    .recordsSince(tracked, policyReadAt)
    .filter(({ deleting }) => !deleting)
    .flatMap((cluster) =>
      times.map((time): [Bounds, Cluster] => [boundsAt(cluster.policy, pool, time, longestLeadMs), cluster]),
    );
}

export const sizeOf = (machines: Machine[], { inWorkers, processes }: Bounds) =>
  inWorkers ? sum(machines, ({ order }) => order.processes) / processes : machines.length;

/** As a run sends a launch. */
export function checkLaunch(context: EffectContext, order: Order, isRepeat: boolean): undefined {
  const { world, tracked, poll } = context;
  if (!order.scheduler) return;
  if (!poll && isUnannounced(context, order.scheduler)) {
    world.count("checked", "launches beside a scheduler's boot");
    return isRepeat ? undefined : void checkCause(context, order);
  }
  if (!poll) return world.fail("unknown is not zero", "workers were launched without the scheduler's word");
  const ownership = world.tracker.ownerships.get(poll.dask.id) ?? { setAt: new Map<string, number>() };
  const owner = world.tracker.clusters.get(ownership.owner ?? "");
  if (owner && owner !== tracked) {
    const hasStayed = owner.past.every(
      ({ cluster }) =>
        !cluster.deleting && world.schedulers.get(cluster.policy.scheduler?.address ?? "") === poll.dask,
    );
    if (hasStayed && world.time.now - (ownership.setAt.get(owner.cluster.id) ?? 0) < OWNERSHIP_MS)
      world.fail("one policy", `${tracked.cluster.name} launched for the scheduler of ${owner.cluster.name}`);
  }
  world.tracker.ownerships.set(poll.dask.id, { ...ownership, owner: tracked.cluster.id });
  if (!isRepeat) checkCause(context, order);
}

/** Above the minimum, only work that the pool can run, data or custom logic may ask for a machine. */
function checkCause(context: EffectContext, { pool, gpu, count, clusterId, image, processes }: Order): void {
  const { world, tracked, poll } = context;
  const hasPlugin = poll?.hasPlugin && tracked.cluster.policy.pools;
  const hasWork = poll?.work === (gpu ? "gpu" : "other") || (poll?.work && !gpu && !hasPlugin);
  if (hasWork || poll?.holdsData) return;
  const sound = world.cloud.billed(clusterId, pool).filter((machine) => {
    const { order, interrupted, workers, id } = machine;
    const isCurrent = order.image === image && order.processes === processes;
    return (
      isCurrent &&
      !interrupted &&
      !wasUnusable(tracked, machine) &&
      workers.length === processes &&
      tracked.shown.get(id)?.state === "ready"
    );
  });
  world.count("checked", "launches without work");
  const isAsked = boundsInPlay(context, pool).some(
    ([{ least }, { policy }]) =>
      sound.length + count <= least || (pool === "default" && policy.scaling?.custom),
  );
  if (!isAsked) world.fail("no launch without cause", `pool ${pool} got ${count} more with no work for it`);
}

/** As the cloud makes a launch's machines. */
export function checkArrival(context: EffectContext, order: Order): void {
  const { world } = context;
  const machines = world.cloud.billed(order.clusterId, order.pool);
  const fitting = boundsInPlay(context, order.pool).filter(
    ([bounds]) => sizeOf(machines, bounds) <= bounds.most,
  );
  world.count("effects", "machine", machines.filter((each) => each.order.token === order.token).length);
  if (fitting.length === 0)
    world.fail(
      "no launch past the maximum",
      `pool ${order.pool} has ${machines.map(({ id }) => id).join(" ")}`,
    );
  else if (
    order.scheduler &&
    !fitting.some(([bounds, cluster]) => isAffordable(context, cluster, bounds, machines))
  )
    world.fail("within the budget", `pool ${order.pool} grew above its minimum, past the budget`);
  if (order.image === BROKEN_IMAGE) checkBrokenImage(context, order);
}

function isAffordable(
  { world, tracked, since }: EffectContext,
  { id, policy }: Cluster,
  bounds: Bounds,
  pool: Machine[],
) {
  if (!policy.budget) return true;
  world.count("checked", "launches under a budget");
  const { perHour = Number.POSITIVE_INFINITY, perDay = Number.POSITIVE_INFINITY } = policy.budget;
  const rate = sum(world.cloud.billed(id), ({ offer }) => PRICES[offer] as number);
  const spent = Math.min(
    ...[since, world.time.now + world.tracker.skewMs].map((time) => world.tracker.spentToday(tracked, time)),
  );
  return sizeOf(pool, bounds) <= bounds.least || (rate <= perHour && spent < perDay);
}

function checkBrokenImage(
  { world, tracked }: EffectContext,
  { clusterId, pool, processes, count }: Order,
): void {
  if (world.script.cloud !== "local" && count > FIRST_BOOTS)
    world.fail("a broken image costs little", `one launch tried it on ${count} machines`);
  const all = world.cloud.machines.filter(
    ({ order }) => order.clusterId === clusterId && order.pool === pool && order.image === BROKEN_IMAGE,
  );
  const ofSpec = all.slice(all.findLastIndex(({ order }) => order.processes !== processes) + 1);
  const lastHour = ofSpec.filter(({ id, order, launchedAt }) => {
    const { leavingSince = Number.POSITIVE_INFINITY, wasSuspect } = tracked.shown.get(id) ?? {};
    // A boot that is called off before any has failed would have cost as much with a sound image.
    const wasCalledOff = !wasSuspect && leavingSince < launchedAt + TIMINGS[world.script.cloud].bootTimeoutMs;
    return order.token !== ofSpec[0]?.order.token && !wasCalledOff && world.time.now - launchedAt < HOUR;
  });
  if (lastHour.length > MOST_BROKEN_AN_HOUR)
    world.fail(
      "a broken image costs little",
      `${lastHour.length} machines in an hour, after the first launch`,
    );
}
