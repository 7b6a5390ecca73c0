import * as z from "zod";
import { measuredMs, widthIn } from "./demand/learning.ts";
import { copyOf, type LearnedPrefix, memoryOf, prefixSchema, type State } from "./state.ts";
import { LEARNING } from "./tuning.ts";

/** What one cluster has measured that is of use to the next. Both lists have the newest first. */
export const learnedSchema = z.object({
  boots: z.array(z.object({ key: z.string(), pool: z.string(), bootMs: z.number(), measuredAt: z.number() })),
  prefixes: z.array(prefixSchema.omit({ run: true }).required({ taskMs: true, measuredAt: true })),
});
export type Learned = z.infer<typeof learnedSchema>;

/** Pools with one `bootKey` boot alike, in whichever cluster. By default it is the spec hash. */
export interface BootingPool {
  name: string;
  specHash: string;
  bootKey?: string;
}

export function learnedIn(state: State, pools: readonly BootingPool[]): Learned {
  const { kinds, lastLook } = state.experience;
  const boots = pools.flatMap(({ name: pool, specHash, bootKey: key = specHash }) => {
    const { bootMs, bootMeasured } = memoryOf({ ...state }, pool);
    const isOwn = bootMs !== undefined && bootMeasured?.build === specHash;
    return isOwn ? [{ key, pool, bootMs, measuredAt: bootMeasured.at }] : [];
  });
  const prefixes = kinds.flatMap(({ run, ...last }) => {
    // A scheduler that closes with its job is never seen to finish the last stage.
    const soFarMs = run?.done ? measuredMs(run) : undefined;
    const soFar = run && soFarMs && { taskMs: Math.ceil(soFarMs), ...widthIn(run), measuredAt: lastLook?.at };
    const { taskMs, measuredAt, ...rest } = { ...last, ...soFar };
    return taskMs === undefined || measuredAt === undefined ? [] : [{ ...rest, taskMs, measuredAt }];
  });
  return { boots: newestFirst(boots), prefixes: newestFirst(prefixes) };
}

/** The state with the figures of earlier clusters, wherever it has none of its own. */
export function withLearned(before: State, learned: Learned, pools: readonly BootingPool[]): State {
  const state = copyOf(before);
  for (const { name, specHash, bootKey = specHash } of pools) {
    const boot = learned.boots.find(({ key }) => key === bootKey);
    if (!boot) continue;
    const memory = memoryOf(state, name);
    if (memory.bootMeasured?.build === specHash) continue;
    memory.bootMs = boot.bootMs;
    memory.bootMeasured = { at: boot.measuredAt };
  }
  const own = state.experience.kinds.filter(({ run, taskMs }) => run || taskMs !== undefined);
  const names = new Set(own.map(({ name }) => name));
  const added: LearnedPrefix[] = learned.prefixes.filter(({ name }) => !names.has(name));
  const kinds = [...own, ...added].slice(0, LEARNING.mostPrefixes);
  return { ...state, experience: { ...state.experience, kinds } };
}

/** The state without what was measured until `clearedAt`. Tasks that are running go on being timed. */
export function withoutLearned(before: State, clearedAt: number): State {
  const state = copyOf(before);
  for (const memory of [state, ...Object.values(state.pools ?? {})])
    if ((memory.bootMeasured?.at ?? 0) <= clearedAt)
      Object.assign(memory, { bootMs: undefined, bootMeasured: undefined });
  const kinds = state.experience.kinds.flatMap((prefix) => {
    const { name, run, toldMs, measuredAt = 0 } = prefix;
    return measuredAt > clearedAt ? [prefix] : run ? [{ name, run, toldMs }] : [];
  });
  const bursts = state.experience.bursts.filter(({ end }) => end === undefined || end > clearedAt);
  return { ...state, experience: { ...state.experience, kinds, bursts } };
}

export const newestFirst = <Figure extends { measuredAt: number }>(figures: Figure[]): Figure[] =>
  figures.toSorted((a, b) => b.measuredAt - a.measuredAt);
