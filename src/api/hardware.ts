import * as z from "zod";
import type { PoolPlans } from "../policy/cluster-plan.ts";
import { choiceSchema } from "../policy/need.ts";
import { fieldInPool } from "../policy/pools.ts";

export const hardwareViewSchema = z
  .record(
    z.string(),
    z.object({
      instanceTypes: z.array(z.string()),
      source: z
        .enum(["policy", "default", "need"])
        .describe("The policy names them, they are the operator's, or they were chosen to fit the workers."),
      choice: choiceSchema.optional().describe("Only for `need`. The cheapest type then comes first."),
    }),
  )
  .optional()
  .describe("By pool: its instance types, and why. Absent in local mode.");

export function hardwareView(pools: PoolPlans[]): z.infer<typeof hardwareViewSchema> {
  const entries = pools.flatMap(({ name, policy, hardware: { ec2 } }) => {
    if (!ec2) return [];
    const { instanceTypes, choice } = ec2;
    const source = choice ? "need" : policy.machine?.instanceTypes ? "policy" : "default";
    return [[name, { instanceTypes, source, choice }] as const];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export const hardwareWarnings = (pools: PoolPlans[]): string[] =>
  pools
    .filter(({ policy, hardware }) => policy.worker?.gpus && !hardware.ec2)
    .map(
      ({ name }) =>
        `${fieldInPool(name, "worker.gpus")} reserves no GPU in local mode: workers get the GPU resource, and all machines share what this host has`,
    );
