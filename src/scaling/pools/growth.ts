import type { Result } from "../decision.ts";
import type { SchedulerView } from "../observation.ts";
import type { Spec } from "../spec.ts";
import type { State } from "../state.ts";
import { MACHINES } from "../tuning.ts";
import { servingSize } from "./counts.ts";
import { bootMsOf, type Pool, workerPoolsOf } from "./pool.ts";

/** A shuffle fixes the workers of its output when it starts. This tells the plugin whether a new one should wait. */
export interface Growth {
  /** There is room for more machines, so it waits for the next decision. */
  mayGrow: boolean;
  /** The next poll, which brings that decision, is due within this long. */
  intervalMs: number;
  /** Machines are on their way, and are due within this long. */
  waitMs: number;
  /** No shuffle waits longer than this: one boot, and a margin. */
  longestMs: number;
  /** The name that a worker on the scheduler's own machine has. */
  schedulerWorker?: string;
}

export function growthOf(spec: Spec, state: State, now: number): Growth {
  // After a failed launch or boot, nothing is worth waiting for.
  const isGrowing = ({ plan, memory, specHash, leaving }: Pool, at: number) =>
    !leaving &&
    (at === 0 || !plan.resources) &&
    now >= (memory.backoff?.until ?? 0) &&
    memory.broken?.build !== specHash;
  const pools = workerPoolsOf(spec, { ...state }, now).filter(isGrowing);
  const { boots, leastMs } = MACHINES.shuffleWait;
  const longestOf = (pool: Pool) => bootMsOf(pool) + Math.max(leastMs, boots * bootMsOf(pool));
  const dueAt = pools.flatMap((pool) => {
    const booting = pool.machines.filter((machine) => machine.state === "booting");
    const began = [
      ...booting.map(({ launchedAt }) => launchedAt),
      ...pool.launches.map(({ triedAt }) => triedAt),
    ];
    return began.map((at) => at + longestOf(pool));
  });
  return {
    mayGrow: pools.some((pool) => servingSize(pool) < pool.plan.maximum),
    intervalMs: spec.pools[0].plan.intervalMs,
    waitMs: Math.max(now, ...dueAt) - now,
    longestMs: Math.max(0, ...pools.map(longestOf)),
    schedulerWorker: state.scheduler?.machine,
  };
}

/** What the status says of a shuffle. */
export function noteShuffle({ shuffle }: SchedulerView, pools: Pool[]): Result {
  const isBooting = pools.some(({ machines }) => machines.some(({ state }) => state === "booting"));
  if (shuffle?.state === "waiting" && isBooting) return { delay: { kind: "shuffle-waits" } };
  const canGrow = isBooting || pools.some(({ plan }) => plan.minimum < plan.maximum && plan.maximum > 1);
  return shuffle?.state === "cannot-wait" && canGrow ? { alert: { kind: "shuffle-without-plugin" } } : {};
}
