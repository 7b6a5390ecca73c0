import * as z from "zod";
import { hardwareSchema } from "../policy/plan.ts";
import { policySchema, schedulerSchema } from "../policy/schema.ts";
import { bootStepSchema, holdSchema, whySchema } from "../scaling/causes.ts";
import { summarySchema } from "../scaling/decision.ts";
import { learnedSchema } from "../scaling/learned.ts";
import { stateSchema } from "../scaling/state.ts";
import { timeKey } from "../shared/time-key.ts";
import { usageSchema } from "../usage/records.ts";

/** A name can be used again after a delete. An id never is. */
export const clusterRefSchema = z.object({ name: z.string(), id: z.string() });
export type ClusterRef = z.infer<typeof clusterRefSchema>;

export const eventSchema = whySchema.extend({
  /** Orders events, and makes writing one twice harmless. */
  key: z.string(),
  at: z.number(),
  type: z.string(),
  hold: holdSchema.optional().describe("What undid a drain."),
  pool: z.string().optional().describe("The pool of its machines."),
  machines: z.array(z.string()).optional(),
  output: z.string().optional().describe("The end of the first machine's console output."),
  actor: z.string().optional(),
  client: z.string().optional(),
  version: z.number().optional(),
  changes: z
    .array(z.object({ field: z.string(), from: z.unknown().optional(), to: z.unknown().optional() }))
    .optional(),
});
export type ClusterEvent = z.infer<typeof eventSchema>;

export const eventKey = (at: number, tieBreaker: string): string => `${timeKey(at)}-${tieBreaker}`;

/** Where machines run. What is absent is the deployment's own. */
export const accountRegionSchema = z.object({
  role: z.string().optional(),
  externalId: z.string().optional(),
  region: z.string().optional(),
});
export type AccountRegion = z.infer<typeof accountRegionSchema>;

/** What the policy function writes. */
export const clusterSchema = clusterRefSchema.extend({
  version: z.number(),
  /** New at every write, for compare-and-swap. */
  revision: z.string(),
  policy: policySchema,
  hardware: hardwareSchema,
  /** Of each pool but the default one, the scheduler's included. */
  poolHardware: z.record(z.string(), hardwareSchema).optional(),
  /** Where earlier policies may have left machines, until the sweep finds none there. */
  earlierPlaces: z.array(z.object({ place: accountRegionSchema, leftAt: z.number() })).optional(),
  earlierSchedulers: z.array(schedulerSchema.extend({ place: accountRegionSchema })).optional(),
  createdAt: z.number(),
  createdBy: z.string(),
  /** Where `submit` made it. The script itself is an item of its own, since this one is read every second. */
  script: z.object({ name: z.string(), token: z.string() }).optional(),
  deleting: z.object({ force: z.boolean() }).optional(),
  /** The change that led here. It is copied to the history after the write, and again by whoever comes next. */
  lastChange: eventSchema,
});
export type Cluster = z.infer<typeof clusterSchema>;

const packagesSchema = z.record(z.string(), z.string());

/** The software that was last seen on the scheduler, and on one worker of each pool. */
export const versionsSchema = z.object({
  schedulerId: z.string(),
  scheduler: packagesSchema,
  workers: z.array(z.object({ pool: z.string(), build: z.string(), packages: packagesSchema })),
});
export type Versions = z.infer<typeof versionsSchema>;

export const lastBootSchema = z.object({
  machine: z.string(),
  pool: z.string(),
  seconds: z.number().describe("From its launch until its workers had joined."),
  steps: z.array(bootStepSchema),
});

export const scriptEndSchema = z.object({
  at: z.number(),
  kind: z.enum(["exited", "scheduler-lost", "boot-failed", "cancelled", "ttl"]),
  exitCode: z
    .number()
    .optional()
    .describe("Only where it exited. After a signal, 128 and the signal's number."),
  lines: z.number().optional().describe("How many lines it printed, once it has exited."),
  reason: z.string(),
});
export type ScriptEnd = z.infer<typeof scriptEndSchema>;

/** What has become of a submitted script. */
export const scriptRunSchema = z.object({
  /** The id of the one scheduler that may start it. */
  scheduler: z.string().optional(),
  machine: z.string().optional(),
  startedAt: z.number().optional(),
  end: scriptEndSchema.optional(),
});
export type ScriptRun = z.infer<typeof scriptRunSchema>;

/** What stays of a deleted cluster, beside its events and logs. */
export const endedClusterSchema = z.object({
  cluster: clusterSchema,
  endedAt: z.number(),
  cost: summarySchema.shape.cost,
  script: scriptRunSchema.optional(),
});
export type EndedCluster = z.infer<typeof endedClusterSchema>;

/** What runs write, always under the lease's fence. */
export const memorySchema = z.object({
  state: stateSchema,
  status: summarySchema.extend({ observedAt: z.number(), observedVersion: z.number() }).optional(),
  script: scriptRunSchema.optional(),
  versions: versionsSchema.optional(),
  lastBoot: lastBootSchema.optional(),
  /** Whose figures the state has. */
  workload: z.string().optional(),
  usage: usageSchema.optional(),
  /** Events that are stored with the state that they tell of, until they are in the history. */
  outbox: z.array(eventSchema),
});
export type Memory = z.infer<typeof memorySchema>;

export const leaseSchema = z.object({
  /** Grows by one with each new holder. */
  fence: z.number(),
  /** Grows with each write of one holder, so that a late write cannot replace a newer one. */
  sequence: z.number(),
  holder: z.string(),
  acquiredAt: z.number(),
  /** Zero once released. */
  expiresAt: z.number(),
  memory: memorySchema,
});
export type LeaseRecord = z.infer<typeof leaseSchema>;

/** What others tell the run that holds the lease. */
export const signalsSchema = z.object({
  wokenAt: z.number().optional(),
  /** The figures of the cluster's workload were cleared. */
  learnedClearedAt: z.number().optional(),
  /** A successor waits for the lease with this fence. */
  handOverFence: z.number().optional(),
  /** Machines that the cloud is about to take back. */
  interrupted: z.preprocess((ids) => (ids instanceof Set ? [...ids] : ids), z.array(z.string())).optional(),
});
export type Signals = z.infer<typeof signalsSchema>;

/** What the clusters of one workload have learned. It outlives them. */
export const workloadSchema = learnedSchema.extend({
  /** New at every write, for compare-and-swap. */
  revision: z.string(),
  /** Nothing that was measured until then counts. */
  clearedAt: z.number().optional(),
});
export type Workload = z.infer<typeof workloadSchema>;

export const claimSchema = clusterRefSchema.extend({ at: z.number() });
export type Claim = z.infer<typeof claimSchema>;

/** A point of the cluster's size over time. All but `workers` count machines. */
export const sampleSchema = z.object({
  at: z.number(),
  demand: z.number().nullable().describe("Null while the scheduler does not answer."),
  target: z.number(),
  machines: z.number(),
  ready: z.number(),
  workers: z.number(),
});
export type Sample = z.infer<typeof sampleSchema>;
