import type { Cause } from "../causes.ts";
import type { Pool } from "../pools/pool.ts";
import { machinesInDoubt, memoryOf, type State, schedulerMachineOf } from "../state.ts";

export const bootedIn = (state: State): string[] =>
  [state, ...Object.values(state.pools ?? {})].flatMap(({ bootedImage }) => bootedImage || []);

/** Whether the cluster's own past speaks for a pool's image. */
export function isTrusted({ name, image = "" }: { name: string; image?: string }, state: State): boolean {
  const { provenAt, bootedImage } = memoryOf({ ...state }, name);
  // An earlier release noted that a pool had booted, but not from what.
  if (provenAt !== undefined && bootedImage === undefined) return true;
  // A scheduler of ours counts from its first answer, before the decision has noted it.
  const answered = state.scheduler?.id === undefined ? undefined : schedulerMachineOf(state);
  return bootedIn(state).includes(image) || answered?.image === image;
}

/** Until an image has booted, how many of `wanted` may be launched now. A typo then bills only a few machines. */
export function firstBootsAllowed(pool: Pool, wanted: number): { most: number; delay: Cause } | undefined {
  const { untried, memory, machines } = pool;
  if (!untried || memory.bootedImage === untried.image) return undefined;
  const trying = machines.filter(({ image, state }) => image === untried.image && state !== "terminating");
  const most = untried.machines - trying.length - machinesInDoubt(pool);
  return wanted > most ? { most, delay: { kind: "untried-image", machines: untried.machines } } : undefined;
}
