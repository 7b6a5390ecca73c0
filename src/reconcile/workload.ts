import { DAY } from "../policy/units.ts";
import { type Learned, newestFirst } from "../scaling/learned.ts";
import { LEARNING } from "../scaling/tuning.ts";
import type { Cluster, Workload } from "./records.ts";

/** From a figure's last measurement. */
export const LEARNED_RETENTION_MS = 90 * DAY;
const MOST_BOOTS = 20;
/** Writes are billed, so a figure is stored again only once it has moved by this share, or is this old. */
const REWRITE = { share: 0.1, afterMs: DAY };

export const workloadOf = ({ name, policy }: Cluster): string => policy.workload ?? name;

/** The newest measurement of each figure, unless that has expired or been cleared. The table expires items late. */
export function figuresOf(stored: Workload | undefined, now: number, added?: Learned): Learned {
  const since = Math.max(stored?.clearedAt ?? 0, now - LEARNED_RETENTION_MS);
  function newest<Figure extends { measuredAt: number }>(
    lists: (Figure[] | undefined)[],
    keyOf: (figure: Figure) => string,
    most: number,
  ): Figure[] {
    const byKey = new Map<string, Figure>();
    for (const figure of newestFirst(lists.flatMap((list) => list ?? [])))
      if (figure.measuredAt > since && !byKey.has(keyOf(figure))) byKey.set(keyOf(figure), figure);
    return [...byKey.values()].slice(0, most);
  }
  return {
    boots: newest([stored?.boots, added?.boots], ({ key }) => key, MOST_BOOTS),
    // What follows a prefix is learned after its measurement, so of two that tie, ours knows more.
    prefixes: newest([added?.prefixes, stored?.prefixes], ({ name }) => name, LEARNING.mostPrefixes),
  };
}

export function isWorthStoring({ boots, prefixes }: Learned, stored: Workload | undefined): boolean {
  const isNear = (ms: number, storedMs: number) => Math.abs(ms - storedMs) <= REWRITE.share * storedMs;
  const isRecent = (figure: { measuredAt: number }, old: { measuredAt: number }) =>
    figure.measuredAt - old.measuredAt < REWRITE.afterMs;
  const hasBoots = boots.every((boot) => {
    const old = stored?.boots.find(({ key }) => key === boot.key);
    return old && isNear(boot.bootMs, old.bootMs) && isRecent(boot, old);
  });
  const hasPrefixes = prefixes.every((prefix) => {
    const old = stored?.prefixes.find(({ name }) => name === prefix.name);
    if (!old || old.toldMs !== prefix.toldMs || (prefix.workCameBack && !old.workCameBack)) return false;
    const figures = ["taskMs", "width", "refilledTo"] as const;
    return figures.every((name) => isNear(prefix[name] ?? 0, old[name] ?? 0)) && isRecent(prefix, old);
  });
  return !hasBoots || !hasPrefixes;
}

export const expiryOfWorkload = ({ clearedAt = 0, boots, prefixes }: Workload): number =>
  Math.max(clearedAt, ...[...boots, ...prefixes].map(({ measuredAt }) => measuredAt)) + LEARNED_RETENTION_MS;
