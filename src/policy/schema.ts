import * as z from "zod";
import { parseAddress, spellAddress } from "./address.ts";
import {
  dollarsField,
  durationField,
  durationOrNeverField,
  mapField,
  patternField,
  reading,
} from "./fields.ts";
import { instanceTypeField, machineSchema } from "./machine.ts";
import { parseInput } from "./parse-input.ts";
import { InvalidInputError, quote } from "./problems.ts";
import { scalingSchema } from "./scaling.ts";
import { secretField } from "./secrets.ts";
import { workerSchema } from "./worker.ts";

const MOST_POOLS = 8;

export const CLUSTER_NAME = /^[a-z0-9][a-z0-9-]{0,39}$/;

const tls = z.strictObject({
  ca: secretField().describe(
    "The cluster's CA certificate, in PEM, as `secretsmanager:NAME`, `ssm:/PATH` or, in local mode, `file:/PATH`.",
  ),
  cert: secretField().describe("The certificate that the autoscaler and the workers show, likewise."),
  key: secretField().describe("That certificate's private key, likewise."),
});

export const schedulerSchema = z.strictObject({
  address: z
    .string()
    .transform(reading((text) => spellAddress(parseAddress(text))))
    .optional()
    .describe(
      "A running scheduler's own address, such as `tcp://10.0.1.5:8786`. The port defaults to 8786. Without it, the autoscaler launches a scheduler.",
    ),
  tls: tls
    .optional()
    .describe(
      "References to the certificates that a `tls://` address needs. A launched scheduler uses TLS where they are given. Default: none.",
    ),
  instanceType: instanceTypeField()
    .optional()
    .describe(
      "The instance type of a launched scheduler. Default: the operator's, or `m7i.large`; beside Arm, `m7g.large`.",
    ),
  worker: z
    .boolean({ error: "must be true or false" })
    .optional()
    .describe(
      "Whether a launched scheduler's machine also runs a small worker. Default: the operator's, or false.",
    ),
  idleTimeout: durationOrNeverField(1000)
    .optional()
    .describe(
      "Stop a launched scheduler that has been unused this long, until `wake`; or `never`. Default: the operator's, or `never`.",
    ),
  plugin: z
    .boolean({ error: "must be true or false" })
    .optional()
    .describe(
      "Whether to install and use the autoscaler's plugin on the scheduler. Without it, shuffles do not wait for new machines, and resources, custom logic, `worker` and `idleTimeout` do not work. Default: true.",
    ),
});

const pool = z.strictObject({
  worker: workerSchema.omit({ environment: true }).optional(),
  machine: machineSchema.omit({ role: true, externalId: true, region: true }).optional(),
  scaling: scalingSchema.omit({ interval: true, custom: true }).optional(),
});

const dollars = (what: string) =>
  dollarsField(0.0001).optional().describe(`${what}, in US dollars. Default: none.`);

const budget = z.strictObject({
  perHour: dollars("The greatest hourly rate"),
  perDay: dollars("The most to spend in a UTC day"),
});

export const policySchema = z.strictObject({
  scheduler: schedulerSchema.optional(),
  worker: workerSchema.optional(),
  machine: machineSchema.optional(),
  scaling: scalingSchema.optional(),
  pools: mapField(
    /^(?!default$)[a-z][a-z0-9-]{0,19}$/,
    'use up to 20 lower-case letters, digits and hyphens, from a letter; "default" is the top level',
    pool,
    MOST_POOLS,
  )
    .optional()
    .describe(
      "Named groups of machines, each with its own `worker`, `machine` and `scaling`. Default: none.",
    ),
  budget: budget.optional(),
  ttl: durationField(1000)
    .optional()
    .describe("Delete the cluster this long after its creation. Default: never."),
  workload: patternField(CLUSTER_NAME, "a name of 1 to 40 lower-case letters, digits and hyphens", "nightly")
    .optional()
    .describe(
      "Clusters of one workload share the boot times and task durations that they learn, for 90 days. Default: the cluster's name.",
    ),
});

/** What the user set, in canonical spelling, without defaults. */
export type Policy = z.output<typeof policySchema>;

export const parsePolicy = (input: unknown): Policy => parseInput(policySchema, input);

export function parseClusterName(name: string): string {
  if (CLUSTER_NAME.test(name)) return name;
  const message = `${quote(name)} will not do; use 1 to 40 lower-case letters, digits and hyphens, not starting with a hyphen`;
  throw new InvalidInputError([{ field: "name", message }]);
}
