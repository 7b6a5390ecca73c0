import * as z from "zod";
import type { Cluster } from "../reconcile/records.ts";
import { sum } from "../scaling/state.ts";
import { type Estimate, estimateSchema } from "../usage/estimates.ts";
import type { Job } from "../usage/records.ts";
import { tasksOf, threadMsOf } from "../usage/stages.ts";
import { billOf, billSchema, inSeconds } from "../usage/totals.ts";
import { instant, toInstant } from "./views.ts";

const PREFIXES_SHOWN = 5;

export const receiptSchema = z.object({
  cluster: z.string(),
  clusterId: z.string(),
  createdBy: z.string().describe("Who made the cluster."),
  startedAt: instant,
  endedAt: instant.describe("When its last task ended."),
  seconds: z.number(),
  ...billSchema.shape,
  settled: z.boolean().describe("False while machines that it left are still being billed to it."),
  priority: estimateSchema.shape.priority.optional(),
  peakMachines: z.number(),
  pools: z.array(billSchema.extend({ name: z.string() })).describe("A launched scheduler is `_scheduler`."),
  time: z
    .object({ waitingForBoots: z.number(), held: z.number(), running: z.number() })
    .describe("Where `seconds` went."),
  heldBy: z.enum(["maximum", "budget"]).optional(),
  bill: z
    .object({ booting: z.number(), busy: z.number(), idle: z.number() })
    .describe("Where `machineSeconds` went."),
  prefixes: z
    .array(z.object({ name: z.string(), tasks: z.number(), threadSeconds: z.number() }))
    .describe("The task prefixes that took the most time."),
  peakMemory: z
    .object({ bytes: z.number(), limitBytes: z.number().describe("Zero where it has no limit.") })
    .optional()
    .describe("Of the worker that came closest to its limit."),
  workersLost: z.number(),
  estimates: z
    .array(estimateSchema)
    .optional()
    .describe(
      "A replay under the other two priorities, and then under twice the maximum. Empty where there can be none.",
    ),
});
export type Receipt = z.infer<typeof receiptSchema>;

export function receiptOf(cluster: Cluster, job: Job, estimates?: Estimate[]): Receipt {
  const { timeMs, billMs, pools, unpriced } = job;
  const ms = job.endedAt - job.startedAt;
  const machineMs = sum(pools, (pool) => pool.machineMs);
  const prefixes = job.stages.toSorted((a, b) => threadMsOf(b) - threadMsOf(a)).slice(0, PREFIXES_SHOWN);
  return {
    ...{ cluster: cluster.name, clusterId: cluster.id, createdBy: cluster.createdBy },
    ...{ startedAt: toInstant(job.startedAt), endedAt: toInstant(job.endedAt), seconds: inSeconds(ms) },
    ...billOf(
      machineMs,
      sum(pools, ({ dollars }) => dollars),
      unpriced,
    ),
    ...{ settled: job.state === "settled", priority: job.terms?.priority, peakMachines: job.peakMachines },
    pools: pools.map(({ name, ...pool }) => ({ name, ...billOf(pool.machineMs, pool.dollars, unpriced) })),
    time: {
      waitingForBoots: inSeconds(timeMs.boots),
      held: inSeconds(timeMs.held),
      running: inSeconds(ms - timeMs.boots - timeMs.held),
    },
    heldBy: job.heldBy,
    bill: {
      booting: inSeconds(billMs.booting),
      busy: inSeconds(billMs.busy),
      idle: inSeconds(machineMs - billMs.booting - billMs.busy),
    },
    prefixes: prefixes.map((stage) => ({
      name: stage.name,
      tasks: tasksOf(stage),
      threadSeconds: inSeconds(threadMsOf(stage)),
    })),
    ...{ peakMemory: job.peakMemory, workersLost: job.workersLost, estimates },
  };
}
