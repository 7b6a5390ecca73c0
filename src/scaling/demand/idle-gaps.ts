import { DEFAULT_POOL } from "../../policy/pools.ts";
import { capacityOf } from "../../policy/size.ts";
import { bootMsOf, type ReadonlyPool } from "../pools/pool.ts";
import { sum } from "../state.ts";
import { IDLE, PRIORITIES } from "../tuning.ts";

// Whether more work is to be expected for an unused machine. `rank` is its place in the fleet.

/** How long it waits in any idle gap. */
export function leastWaitMs(pool: ReadonlyPool, rank: number, unusedMs: number): number {
  const { plan, experience, now } = pool;
  const { step, kinds } = experience;
  // A step that began after the machine fell idle shows a program that is going on, likely to a wide step again.
  const goesOn = step && step.since >= now - unusedMs && now - step.seenAt <= IDLE.betweenCallsMs;
  const hasGaps = kinds.some(({ workCameBack }) => workCameBack);
  const spares = Math.max(PRIORITIES[plan.priority].spares, hasGaps ? 1 : 0);
  const boots = goesOn ? 1 : IDLE.spareBoots * Math.min(1, (spares / rank) ** 2);
  return Math.max(IDLE.betweenCallsMs, boots * bootMsOf(pool));
}

interface Gap {
  lengthMs: number;
  /** What having the machine ready at its end would have saved, in machine time. */
  worthMs: number;
  /** It followed the same task prefix as this one. */
  isAlike: boolean;
}

/** The gaps between bursts that were wide enough to use the machine. */
function pastGaps(pool: ReadonlyPool, rank: number): Gap[] {
  // The bursts on record are those of the whole cluster, which say little of what a special pool is for.
  if (pool.name !== DEFAULT_POOL) return [];
  const { cores } = capacityOf(1, pool.plan.shape);
  const { timeWeight } = PRIORITIES[pool.plan.priority];
  const bursts = pool.experience.bursts.filter(({ width }) => width > (rank - 1) * cores);
  return bursts.slice(1).map((next, at) => {
    const before = bursts[at];
    // A boot's bill and a boot's wait at most, and less where little work came back.
    const sharedMs = rank > 1 ? (timeWeight * next.busyMs) / cores / (rank - 1) : Number.POSITIVE_INFINITY;
    return {
      lengthMs: next.start - (before?.end ?? next.start),
      worthMs: Math.min((1 + timeWeight) * bootMsOf(pool), sharedMs),
      isAlike: before?.kind === bursts.at(-1)?.kind,
    };
  });
}

/** The length of a past gap such that waiting for as long, from here, would have paid over all on record. */
export function gapWorthWaitingFor(pool: ReadonlyPool, rank: number, unusedMs: number): number | undefined {
  const { factor, ms } = IDLE.slack;
  const longer = pastGaps(pool, rank).filter(({ lengthMs }) => factor * lengthMs + ms > unusedMs);
  const waitFor = ({ lengthMs }: Gap) => Math.max(0, lengthMs - unusedMs);
  const weightOf = ({ isAlike }: Gap) => (isAlike ? 1 : IDLE.otherPrefixWeight);
  const gainOf = (limitMs: number) =>
    sum(longer, (gap) => weightOf(gap) * (waitFor(gap) <= limitMs ? gap.worthMs - waitFor(gap) : -limitMs)) -
    IDLE.noReturnWeight * limitMs;
  return longer.find((gap) => gainOf(waitFor(gap)) > 0)?.lengthMs;
}
