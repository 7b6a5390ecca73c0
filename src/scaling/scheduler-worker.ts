import type { Cause } from "./causes.ts";
import type { Result } from "./decision.ts";
import { because } from "./explain.ts";
import type { Worker } from "./observation.ts";
import type { Machine } from "./state.ts";

// The worker on a launched scheduler's machine counts as capacity, as others' workers do, and is never retired.

/**
 * With a cause, it takes no more tasks, and keeps its data for others to read. Without one, it takes tasks again.
 * As in a drain, a shuffle or a seceded task that needs it comes first.
 */
export function standDownFor(cause: Cause | undefined, machine: Machine, worker: Worker): Result {
  const order = (kind: "stand-down" | "resume", why: Cause): Result => ({
    action: { kind, machine: machine.id, workers: [worker.address], ...because(why) },
  });
  const isCordoned = worker.status === "cordoned";
  if (cause && !worker.pinned) {
    machine.stoodDown = true;
    return isCordoned && worker.assignedTasks <= worker.runningTasks ? {} : order("stand-down", cause);
  }
  // Someone else's cordon is not ours to lift.
  if (machine.stoodDown && isCordoned) return order("resume", { kind: "drain-undone" });
  machine.stoodDown = undefined;
  return {};
}

/** Only a worker that takes no new task is sure to have none when its machine ends. */
export const hasFinished = ({ status, assignedTasks, silent }: Worker): boolean =>
  assignedTasks === 0 && (status === "cordoned" || silent === true);
