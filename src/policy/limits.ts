import * as z from "zod";
import { bytesField, dollarsField, durationField, integerField, mapField } from "./fields.ts";
import { instanceTypeField, regionField, roleField } from "./machine.ts";
import { parseInput } from "./parse-input.ts";
import { InvalidInputError, quote } from "./problems.ts";
import { parseBytes } from "./units.ts";

/** A stage parameter is always text, so a list may also be written with commas. */
export const commaList = <Item extends z.ZodType>(item: Item) =>
  z.preprocess(
    (value) => (typeof value === "string" ? value.split(/[\s,]+/).filter(Boolean) : value),
    z.array(item),
  );

export const switchField = z.preprocess(
  (value) => (typeof value === "string" && /^(true|false)$/i.test(value) ? /^t/i.test(value) : value),
  z.boolean(),
);

const range = z.union([z.cidrv4(), z.cidrv6(), z.ipv4(), z.ipv6()], {
  error: ({ input }) => `${quote(input)} is not an address range; write it like "10.0.0.0/16"`,
});

/** As a stage parameter, it is written `m7i.large=0.1,spot m7i.large=0.04`. */
const pricesField = z.preprocess(
  (value) =>
    typeof value === "string"
      ? Object.fromEntries(value.split(",").map((pair) => pair.split("=").map((part) => part.trim())))
      : value,
  mapField(
    /^(local|(spot )?[a-z0-9-]+\.[a-z0-9-]+)$/,
    'write it like "m7i.large", "spot m7i.large" or "local"',
    dollarsField(0),
    200,
  ),
);

const most = (what: string) => integerField(1, 1_000_000).optional().describe(`${what}. Default: no limit.`);
const bytes = (what: string) => bytesField(1000).optional().describe(`${what}. Default: no limit.`);
const patterns = (description: string) => commaList(z.string().trim()).optional().describe(description);

export const limitsSchema = z.strictObject({
  autoscaling: switchField
    .optional()
    .describe("With `false`, every cluster holds its `size`, or else `defaultWorkers`. Default: `true`."),
  defaultWorkers: integerField(1, 1_000_000)
    .optional()
    .describe("The `maximum` or `size`, in workers, of a policy that gives none. Default: none."),
  syncByDefault: switchField
    .optional()
    .describe(
      "With `true`, Python's `Cluster` syncs the caller's environment unless the call names an image, a command or packages. Default: `false`.",
    ),
  defaultSchedulerWorker: switchField
    .optional()
    .describe("The `scheduler.worker` of a policy that does not say. Default: `false`."),
  defaultSchedulerIdleTimeout: durationField(1000)
    .optional()
    .describe("The `scheduler.idleTimeout` of a policy that gives none. Default: none."),
  defaultSchedulerInstanceType: instanceTypeField()
    .optional()
    .describe("The `scheduler.instanceType` of a policy that gives none, unless its workers are Arm."),
  maxWorkers: most("The most workers in one cluster"),
  maxClusterMemory: bytes("The most worker memory in one cluster, such as `2TiB`"),
  minWorkerMemory: bytes("The least memory of one worker, such as `1GiB`"),
  maxWorkerMemory: bytes("The most memory of one worker, such as `64GiB`"),
  maxWorkerThreads: most("The most threads of one worker"),
  maxClusters: most("The most clusters"),
  maxMachines: most("The most machines of all clusters together"),
  prices: pricesField
    .optional()
    .describe(
      "US dollars an hour that stand in for AWS's prices: by instance type, by `spot TYPE`, or `local` for local mode's machines. Default: none.",
    ),
  allowedInstanceTypes: patterns("Instance types, with `*` for any text, such as `m7i.*`. Default: any."),
  allowedAmis: patterns("Ids that `machine.ami` may name. Default: any."),
  allowedSubnets: patterns("Ids that `machine.subnets` may name. Default: any."),
  allowedSecurityGroups: patterns("Ids that `machine.securityGroups` may name. Default: any."),
  allowedInstanceProfiles: patterns(
    "Names or ARNs that `machine.instanceProfile` may give. Default on AWS: none.",
  ),
  allowedLaunchTemplates: patterns("Names that `machine.launchTemplate` may give. Default on AWS: none."),
  allowedRoles: commaList(roleField())
    .optional()
    .describe("ARNs that `machine.role` may name. Default on AWS: none."),
  allowedRegions: commaList(regionField())
    .optional()
    .describe("Regions that `machine.region` may name. Default on AWS: the deployment's own."),
  allowedSecrets: patterns(
    "Secret references, such as `ssm:/dask/*`. Default: any file in local mode; on AWS, those under `secretPrefix`.",
  ),
  allowedSchedulerRanges: commaList(range)
    .optional()
    .describe(
      "Address ranges that a scheduler may be in, such as `10.0.0.0/16`. Default: the private ranges, and loopback in local mode.",
    ),
});

/** What the operator allows. Sizes are checked after rounding, and a list that is absent allows anything. */
export type Limits = z.output<typeof limitsSchema>;

/** Refuses limits that no policy could meet. */
export function checkLimits({ minWorkerMemory, maxWorkerMemory, defaultWorkers, maxWorkers }: Limits): void {
  const refuse = (field: string, other: string) => {
    throw new InvalidInputError([{ field, message: `is above ${other}; lower one or raise the other` }]);
  };
  if (minWorkerMemory && maxWorkerMemory && parseBytes(minWorkerMemory) > parseBytes(maxWorkerMemory))
    refuse("minWorkerMemory", "maxWorkerMemory");
  if (defaultWorkers && maxWorkers && defaultWorkers > maxWorkers) refuse("defaultWorkers", "maxWorkers");
}

export function parseLimits(input: unknown): Limits {
  const limits = parseInput(limitsSchema, input);
  checkLimits(limits);
  return limits;
}
