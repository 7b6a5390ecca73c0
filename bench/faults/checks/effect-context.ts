import { SECOND } from "../../../src/policy/units.ts";
import type { Dask } from "../world/dask.ts";
import type { Machine } from "../world/machine.ts";
import type { CheckedWorld } from "./checked-world.ts";
import type { TrackedCluster } from "./tracker.ts";

/** A tick that no fault holds up is over within this long. */
export const TICK_MS = 10 * SECOND;

/** What was true of a scheduler when it answered a run. */
export interface Poll {
  dask: Dask;
  at: number;
  /** When the answer reached the run. */
  arrivedAt: number;
  work?: "gpu" | "other";
  hasPlugin: boolean;
  holdsData: boolean;
  /** It has a client or a worker. */
  inUse: boolean;
}

/** All that an effect is judged by, at the moment that a run starts it. */
export interface EffectContext {
  world: CheckedWorld;
  tracked: TrackedCluster;
  /** The earliest time whose policy, bounds and budget the run may still be acting on. */
  since: number;
  policyReadAt: number;
  pinsReadAt: number;
  /** Absent where the run's last poll failed. */
  poll?: Poll;
  /** Whether the run cannot be blamed for missing what happened then: it came after a poll that is still fresh. */
  isNews(time: number): boolean;
}

/** The machine of a scheduler that we launched, by its address. */
export const machineAt = ({ world }: EffectContext, address?: string): Machine | undefined =>
  world.cloud.machines.find(({ listensAt }) => `tcp://${listensAt}` === address);

/** No client can know a scheduler of ours before the status has shown it ready. */
export function isUnannounced(context: EffectContext, address?: string): boolean {
  const machine = machineAt(context, address);
  return machine !== undefined && !context.tracked.shown.get(machine.id)?.were.has("ready");
}
