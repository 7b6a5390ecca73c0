import * as z from "zod";
import { DAY } from "../policy/units.ts";
import { timeKey } from "../shared/time-key.ts";

// These are stored, and the newest are part of every write of the lease, so they stay small.

export const JOB_RETENTION_MS = 60 * DAY;
export const DAY_RETENTION_MS = 400 * DAY;

/** What one task prefix did in a job. */
const stageSchema = z.object({
  name: z.string(),
  /** When it first and last had tasks that could run, from the job's start. */
  fromMs: z.number(),
  toMs: z.number(),
  /** It was submitted earlier, and waited for other tasks. */
  waited: z.boolean(),
  /** The decision knew its duration before it began. */
  wasKnown: z.boolean(),
  finished: z.number(),
  /** The scheduler's count of those at the last poll. */
  counted: z.number(),
  /** The most tasks that were ready at once, and the most that were unfinished. */
  width: z.number(),
  most: z.number(),
  /** Thread time, as polls saw it. */
  busyMs: z.number(),
  /** Only the plugin tells these. `spread` is a deviation of the logarithm. */
  meanMs: z.number().optional(),
  spread: z.number().optional(),
  slowestMs: z.number().optional(),
});
export type Stage = z.infer<typeof stageSchema>;

/** What a replay needs beside the stages. */
export const termsSchema = z.object({
  priority: z.enum(["cost", "balanced", "speed"]),
  minimum: z.number(),
  maximum: z.number(),
  idleTimeoutMs: z.number().optional(),
  targetDurationMs: z.number().optional(),
  /** Of one machine, and of all workers that are not on our worker machines. */
  threads: z.number(),
  otherThreads: z.number(),
  bootMs: z.number(),
  minimumBillMs: z.number(),
  hourly: z.number().optional(),
});
export type Terms = z.infer<typeof termsSchema>;

export const jobSchema = z.object({
  startedAt: z.number(),
  /** While it is `running`, when its tasks were last seen. */
  endedAt: z.number(),
  /** After its tasks, it is `billing` for the machines that stay above the minimum. */
  state: z.enum(["running", "billing", "settled"]),
  billedUntil: z.number(),
  /** How many jobs came closely before it, and how soon the next one came, or the cluster's end. */
  follows: z.number(),
  pauseMs: z.number().optional(),
  timeMs: z.object({ boots: z.number(), held: z.number() }),
  /** What has held its size down. */
  heldBy: z.enum(["maximum", "budget"]).optional(),
  billMs: z.object({ booting: z.number(), busy: z.number() }),
  pools: z.array(z.object({ name: z.string(), machineMs: z.number(), dollars: z.number() })),
  /** Some of its machine time had no price. */
  unpriced: z.boolean().optional(),
  /** The worker machines that were ready at its start, and what those launched for it had run by then. */
  warm: z.number(),
  leadMs: z.number(),
  peakMachines: z.number(),
  peakMemory: z.object({ bytes: z.number(), limitBytes: z.number() }).optional(),
  workersLost: z.number(),
  /** The thread time of all stages, those that were dropped from the list included. */
  busyMs: z.number(),
  hasWaitingTasks: z.boolean(),
  stages: z.array(stageSchema),
  /** Absent where the built-in decision did not size one pool alone. */
  terms: termsSchema.optional(),
});
export type Job = z.infer<typeof jobSchema>;

/** What all of a cluster's machines used on one day, in UTC, in jobs or not. */
const daySchema = z.object({
  day: z.string(),
  machineMs: z.number(),
  dollars: z.number(),
  unpriced: z.boolean().optional(),
  /** Those that started on it. */
  jobs: z.number(),
});
export type Day = z.infer<typeof daySchema>;

export const clusterDaySchema = daySchema.extend({
  name: z.string(),
  id: z.string(),
  createdBy: z.string(),
  tags: z.record(z.string(), z.string()),
});
export type ClusterDay = z.infer<typeof clusterDaySchema>;

/** Both lists have the newest last. All but those are complete, and wait to be copied to the history. */
export const usageSchema = z.object({ at: z.number(), jobs: z.array(jobSchema), days: z.array(daySchema) });
export type Usage = z.infer<typeof usageSchema>;

export const dayOf = (at: number): string => new Date(at).toISOString().slice(0, 10);
export const jobKeyOf = ({ startedAt }: Pick<Job, "startedAt">): string => timeKey(startedAt);
export const dayKeyOf = ({ day, id }: ClusterDay): string => `${day}-${id}`;
