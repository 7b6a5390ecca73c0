import * as z from "zod";
import type { PlanCause } from "../policy/cluster-plan.ts";
import type { Role } from "../policy/pools.ts";

// Why the decision acts, as values with their numbers. `explain.ts` words them. They are stored, and the API
// gives them out, so a kind keeps its name and its fields.

/** What the work asks for. A machine is launched when its pool has fewer than this, within the bounds below. */
export type DemandCause =
  /** The size with the least time × bill for this work, given how long a boot takes. */
  | ({ kind: "tasks"; machines: number; doneInMs?: number; bootMs: number } & Work & Basis)
  /** Beyond the tasks in sight, the work that a client which keeps its queue short is expected to submit. */
  | { kind: "refilling-queue"; workMs: number }
  | { kind: "shuffle-data"; bytes: number; machines: number }
  | ({ kind: "target-duration"; withinMs: number } & Work)
  | ({ kind: "restricted-tasks"; tasks: number; resources: string[]; taskMs: number } & Basis)
  | { kind: "data"; heldBytes: number; machines: number }
  | { kind: "custom-logic"; name: string; workers: number }
  | { kind: "seceded-tasks" | "stuck-tasks"; tasks: number }
  | { kind: "foreign-workers" | "scheduler-worker"; threads: number }
  /** The scheduler's worker runs the first tasks, and their duration is about to be known. */
  | { kind: "measuring"; tasks: number }
  | { kind: "overflow" | "no-usable-worker" | "no-tasks" | "no-tasks-for-pool" };

type Work = { ready: number; waiting: number; workMs: number };

/** Where a duration was given. Without the plugin, Dask's `estimate` does not show which setting it rests on. */
export const toldBySchema = z.enum([
  "annotation",
  "default-task-durations",
  "unknown-task-duration",
  "estimate",
]);
export type ToldBy = z.infer<typeof toldBySchema>;

/** A duration is measured, unless it is `guessed` or the user's word. */
export type Basis = { guessed: boolean; toldBy?: ToldBy };

export type BudgetCause =
  | { kind: "budget-per-hour" | "budget-left-today" | "budget-spent"; dollars: number }
  | { kind: "price-unknown" };

/** What sets the target instead of the work, or delays the launch that it calls for. */
type LimitCause =
  | { kind: "fixed-size" | "minimum" | "maximum"; machines: number }
  | BudgetCause
  | PlanCause
  | { kind: "paused" | "pool-removed" | "scheduler-changed" | "deleting" | "deleting-by-force" }
  | { kind: "conflict"; owner: string; deployment?: string }
  | { kind: "unreachable" | "launch-refused"; error: string }
  | { kind: "shuffle-waits" }
  | { kind: "launch-backoff"; until: number; error: string }
  | { kind: "untried-image"; machines: number }
  | { kind: "failed-boots"; machine: string; error: string; nextAt?: number };

/** Why one machine is replaced, drained or terminated, or how it ended. */
type MachineCause =
  | { kind: "unused" | "no-workers"; forMs: number }
  | { kind: "thin-load" | "still-booting" | "needed-again" | "drain-undone" | "unstarted-tasks" }
  | { kind: "successor"; machine: string }
  | { kind: "replaced" | "outdated" | "lost-workers" | "spot-notice" | "spot-reclaimed" }
  | { kind: "unusable"; trouble: Trouble }
  | { kind: "boot-timeout"; role: Role; withinMs: number }
  | { kind: "ended-while-booting"; role: Role }
  | { kind: "drain-timeout"; tasks: number }
  | { kind: "adopted" | "retired" | "retired-by-others" | "stopped" | "ended" | "deleted-by-force" }
  | { kind: "worker-died"; worker: string; tasks: string[]; exit?: ExitReason }
  | { kind: "booted"; seconds: number; steps: BootStep[] }
  /** What the machine's console, or the cloud, says of its end. */
  | { kind: "diagnostics"; text: string };

export const bootStepSchema = z.object({ name: z.string().max(60), seconds: z.number() });
export type BootStep = z.infer<typeof bootStepSchema>;

/** Why a worker takes no tasks. A silent one is `frozen` if it has no task, and else `unresponsive`. */
export const troubleSchema = z.enum(["cordoned", "paused", "frozen", "unresponsive"]);
export type Trouble = z.infer<typeof troubleSchema>;

export type ExitReason = { kind: "memory-limit" | "no-heartbeat" } | { kind: "closed"; reason: string };

type SchedulerCause =
  | { kind: "scheduler-wanted" | "scheduler-launching" | "scheduler-paused" | "scheduler-stopped" }
  | { kind: "scheduler-outdated" | "scheduler-duplicate" | "scheduler-gone" | "scheduler-deleting" }
  | { kind: "scheduler-starting"; machine: string }
  | { kind: "scheduler-unused"; forMs: number };

export type Cause = DemandCause | LimitCause | MachineCause | SchedulerCause;

/** Why a machine stays that could otherwise go. `holds.ts` has the rule for each. */
export type Hold =
  | { kind: "unreachable"; machines: number; deleting: boolean }
  | { kind: "paused" | "custom-logic" | "busy" | "only-machine" | "unpriced-successor" | "may-join" }
  | { kind: "pinned" | "last-copy" | "last-workers" | "refused" | "running-tasks" }
  | { kind: "idle-timeout" | "paid-for" | "workers-may-return" | "may-run-code"; forMs: number }
  | { kind: "work-may-follow"; bootMs: number }
  | { kind: "work-came-back"; afterMs: number };

/** What someone should mend. */
export type Alert =
  | { kind: "custom-logic-not-in-force"; name: string; error?: string }
  | { kind: "retired-by-others" | "no-plugin" | "shuffle-without-plugin" | "scheduler-outdated" }
  | { kind: "no-scheduler-worker"; machine: string }
  /** `machines` has the first few ids. */
  | { kind: "unusable-machines"; trouble: Trouble; count: number; machines: string[] }
  | { kind: "idle-data"; since: number; heldBytes: number }
  | { kind: "missing-workers"; tasks: number }
  | { kind: "missing-resources"; tasks: number; resources: Record<string, number> }
  | { kind: "budget-outranked"; by: "size" | "minimum"; budget: BudgetCause }
  | { kind: "budget-blocks-work"; pool: string; budget: BudgetCause }
  | { kind: "budget-exceeded"; budget: BudgetCause };

const tagged = <Value>(description: string) =>
  z.looseObject({ kind: z.string() }).describe(description) as z.ZodType as z.ZodType<Value>;

export const holdSchema = tagged<Hold>("Why a machine stays, with its numbers.");
export const alertSchema = tagged<Alert>("What someone should mend, with its numbers.");

/** Causes, the most direct first, and their sentence. What 0.2.0 stored has only the sentence. */
export const whySchema = z.object({
  reason: z.string(),
  causes: z.array(tagged<Cause>("One clause of `reason`, with its numbers.")).optional(),
});
export type Why = z.infer<typeof whySchema>;
