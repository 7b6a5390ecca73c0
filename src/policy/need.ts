import * as z from "zod";
import type { Limits } from "./limits.ts";
import type { Policy } from "./schema.ts";
import { aboutBytes, count, parseBytes } from "./units.ts";

/** What all the workers of one machine ask for. Zero is no wish. */
const needSchema = z.object({ vcpus: z.number(), memoryBytes: z.number(), gpus: z.number() });
export type Need = z.infer<typeof needSchema>;

/** Why instance types were chosen for a pool. */
export const choiceSchema = z.object({
  need: needSchema.describe("What one machine's workers ask for. Zero is no wish."),
  rankedBy: z
    .enum(["price", "estimate"])
    .describe("With `estimate`, a price was unknown, and the type's size stood in for it."),
  perHour: z.record(z.string(), z.number()).describe("The on-demand prices known then, in US dollars."),
  limitedBy: z.array(z.enum(["allowedInstanceTypes", "free-plan"])),
});
export type Choice = z.infer<typeof choiceSchema>;

/** Absent where the policy says nothing of its workers' size. */
export function needOf({ worker = {} }: Policy, { minWorkerMemory }: Limits): Need | undefined {
  const { processes = 1, threads = 1, memory = minWorkerMemory ?? 0, gpus = 0 } = worker;
  if (!(worker.processes ?? worker.threads ?? worker.memory ?? worker.gpus)) return undefined;
  return { vcpus: processes * threads, memoryBytes: processes * parseBytes(memory), gpus: processes * gpus };
}

export function describeNeed({ vcpus, memoryBytes, gpus }: Need): string {
  const parts = [count(vcpus, "vCPU"), memoryBytes && aboutBytes(memoryBytes), gpus && count(gpus, "GPU")];
  return new Intl.ListFormat("en-GB").format(parts.filter((part) => typeof part === "string"));
}
