import { DEFAULT_POOL } from "../../policy/pools.ts";
import { capacityOf } from "../../policy/size.ts";
import type { DemandCause } from "../causes.ts";
import { servingSize } from "../pools/counts.ts";
import { bootMsOf, type ReadonlyPool } from "../pools/pool.ts";
import { mustGo, sinceWhen, sum } from "../state.ts";
import { IDLE, SIZING } from "../tuning.ts";
import type { Backlog } from "./backlog.ts";

/** The machines whose memory is needed for the held data, and for that of a shuffle that is about to start. */
export function forData(pool: ReadonlyPool, backlog?: Backlog) {
  const { foreignWorkers, plan, memory, now } = pool;
  const { workers, shuffle } = pool.scheduler;
  const heldBytes = sum(workers, (worker) => worker.heldBytes);
  const bytes = shuffle?.state === "waiting" && pool.name === DEFAULT_POOL ? shuffle.bytes : 0;

  // What Dask does not manage stays on each worker however many there are, and leaves less room for data.
  const limited = workers.filter(({ memoryLimitBytes }) => memoryLimitBytes > 0);
  const unmanaged =
    sum(limited, (each) => each.unmanagedBytes / each.memoryLimitBytes) / (limited.length || 1);
  const { full: spillsAt, paused, least } = SIZING.memory;
  const fullShare = Math.max(least, Math.min(spillsAt, paused - unmanaged));
  // A worker without a limit never spills, so what it holds needs no room elsewhere.
  const unlimitedBytes = sum(foreignWorkers, (each) => (each.memoryLimitBytes === 0 ? each.heldBytes : 0));
  const machinesAt = (share: number) => {
    const ownBytes =
      (heldBytes + bytes - unlimitedBytes) / share - sum(foreignWorkers, (each) => each.memoryLimitBytes);
    return Math.max(0, Math.ceil(ownBytes / capacityOf(1, plan.shape).memoryBytes));
  };
  const present = Math.ceil(servingSize(pool));
  const roomy = machinesAt(SIZING.memory.roomy * (fullShare / spillsAt));
  const full = machinesAt(fullShare) > present;
  const fullSince = sinceWhen(full, memory.fullSince, now);
  // A job that ends within a boot may take its data with it, so it gets that long to do so.
  const bootMs = bootMsOf(pool);
  const endsSoon = hasJustEnded(pool) || (backlog && backlog.workMs < backlog.running * bootMs);
  const mayPass = endsSoon && bytes === 0 && !pool.machines.some(mustGo) && now - (fullSince ?? now) < bootMs;
  const cause: DemandCause =
    bytes > 0
      ? { kind: "shuffle-data", bytes, machines: roomy }
      : { kind: "data", heldBytes, machines: roomy };
  return { machines: full && !mayPass ? roomy : Math.min(roomy, present), cause, fullSince };
}

/** The client may be about to release its results. */
const hasJustEnded = ({ wholeScheduler, experience: { step }, now }: ReadonlyPool): boolean =>
  wholeScheduler.readyTasks === 0 && step !== undefined && now - step.seenAt <= IDLE.betweenCallsMs;
