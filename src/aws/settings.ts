import * as z from "zod";
import { PRIVATE_RANGES } from "../dask/allowed-addresses.ts";
import { checkLimits, commaList, limitsSchema, switchField } from "../policy/limits.ts";
import { idField, machineSchema, regionField, roleField } from "../policy/machine.ts";
import { isObject } from "../policy/merge-patch.ts";
import { parseInput } from "../policy/parse-input.ts";
import { InvalidInputError } from "../policy/problems.ts";
import { workerSchema } from "../policy/worker.ts";
import { hasDualStackEndpoints } from "./dual-stack.ts";

/** What the stack tells its functions about itself. */
const wiringSchema = z.object({
  /** Tells this deployment's machines from those of any other, in any account. */
  deployment: z.string(),
  region: regionField(),
  table: z.string(),
  /** It holds synced environments. */
  bucket: z.string(),
  scheduleGroup: z.string(),
  scheduleRoleArn: z.string(),
  reconcileFunctionArn: z.string(),
  launchRoleArn: roleField(),
  instanceProfile: z.string(),
  /** Where machines send their output. It has this name in every account and region. */
  logGroup: z.string(),
});

/** What the operator chooses, as stage parameters. */
export const choicesSchema = z.object({
  subnets: commaList(idField("subnet", "a subnet's id")),
  securityGroups: commaList(idField("sg", "a security group's id")),
  functionSecurityGroups: commaList(idField("sg", "a security group's id")),
  /** `subnets` have no NAT gateway: the reconcile function reaches AWS over IPv6, and machines take a public address. */
  dualStack: switchField.optional(),
  image: workerSchema.shape.image.unwrap(),
  instanceTypes: commaList(z.string()).pipe(machineSchema.shape.instanceTypes.unwrap()),
  secretPrefix: z
    .string()
    .regex(/^[\w.-]+(\/[\w.-]+)*\/$/, 'must be a path that ends with "/", like "dask/"'),
  ...limitsSchema.omit({ allowedSecrets: true }).shape,
});

const settingsSchema = wiringSchema.extend(choicesSchema.shape);

export const variableOf = (setting: string): string =>
  `DASK_AUTOSCALER_${setting.replace(/[A-Z]/g, "_$&").toUpperCase()}`;

function parseVariables<Schema extends z.ZodObject>(schema: Schema, variables: Record<string, unknown>) {
  const entries = Object.keys(schema.shape).map((name) => {
    const value = variables[variableOf(name)];
    return [name, value === "" ? null : (value ?? null)];
  });
  return parseInput(schema, Object.fromEntries(entries));
}

/** The SDK does not fall back to IPv4, so a run would never reach such a region. */
function checkDualStackRegions({
  dualStack,
  region,
  allowedRegions = [],
}: Partial<z.output<typeof settingsSchema>>): void {
  if (!dualStack) return;
  const refuse = (field: string, regions: string[], cure: string) => {
    const lacking = regions.filter((each) => !hasDualStackEndpoints(each));
    const message = `EC2 has no IPv6 endpoint in ${lacking.join(", ")}, so a dual-stack deployment cannot launch there; ${cure} a NAT gateway (npm run setup -- --network nat)`;
    if (lacking.length > 0) throw new InvalidInputError([{ field, message }]);
  };
  refuse("dualStack", region ? [region] : [], "use");
  refuse("allowedRegions", allowedRegions, "take that off the list, or use");
}

/** Checks a template's settings before they are deployed, but for those that CloudFormation has yet to fill in. */
export function checkChoices(variables: Record<string, unknown>): void {
  const known = Object.entries(variables).filter(([, value]) => !isObject(value));
  const schema = choicesSchema.extend({ region: wiringSchema.shape.region }).partial();
  const given = parseVariables(schema, Object.fromEntries(known));
  checkLimits(given);
  checkDualStackRegions(given);
}

/** The one place that reads a function's environment: `launchRoleArn` is `DASK_AUTOSCALER_LAUNCH_ROLE_ARN`. */
export function readSettings(environment = process.env) {
  const given = parseVariables(settingsSchema, environment);
  checkLimits(given);
  checkDualStackRegions(given);
  // Whatever could widen a policy's privileges is closed until the operator opens it.
  return {
    ...given,
    /** Such as an emulator's. The SDK refuses to be given one and to choose a dual-stack endpoint too. */
    hasCustomEndpoint: Boolean(environment.AWS_ENDPOINT_URL),
    allowedRoles: given.allowedRoles ?? [],
    allowedInstanceProfiles: [given.instanceProfile, ...(given.allowedInstanceProfiles ?? [])],
    allowedLaunchTemplates: given.allowedLaunchTemplates ?? [],
    allowedRegions: [...new Set([given.region, ...(given.allowedRegions ?? [])])],
    allowedSecrets: [`secretsmanager:${given.secretPrefix}*`, `ssm:/${given.secretPrefix}*`],
    allowedSchedulerRanges: given.allowedSchedulerRanges ?? PRIVATE_RANGES,
  };
}

export type Settings = ReturnType<typeof readSettings>;
