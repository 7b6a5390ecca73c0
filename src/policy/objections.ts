import { parseAddress } from "./address.ts";
import { environmentClashesIn } from "./environment.ts";
import type { Limits } from "./limits.ts";
import { type Problem, quote } from "./problems.ts";
import type { Policy } from "./schema.ts";
import type { Shape } from "./size.ts";
import { aboutBytes, parseBytes } from "./units.ts";

/** The instance types that were looked up for a policy, defaults included. */
type ResolvedTypes = { ec2?: { instanceTypes: string[]; choice?: object } };
type AllowList = Exclude<Extract<keyof Limits, `allowed${string}`>, "allowedSchedulerRanges">;

const matches = (pattern: string, value: string): boolean =>
  new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, ".*")}$`).test(value);

export const isAllowed = (value: string, patterns: string[] | undefined): boolean =>
  patterns?.some((pattern) => matches(pattern, value)) ?? true;

/** A name in the list allows that profile's ARN too. An ARN in the list allows no bare name, which has no account. */
const isProfileAllowed = (profile: string, patterns: string[] | undefined): boolean =>
  patterns?.some((pattern) =>
    matches(pattern, pattern.startsWith("arn:") ? profile : profile.replace(/.*\//, "")),
  ) ?? true;

/** Every secret that a policy refers to, with the field that does. */
export function secretsOf({ scheduler, worker }: Policy): [field: string, reference: string][] {
  const secrets: [string, string][] = [];
  for (const [part, secret] of Object.entries(scheduler?.tls ?? {}))
    secrets.push([`scheduler.tls.${part}`, secret]);
  for (const [name, value] of Object.entries(worker?.env ?? {}))
    if (typeof value !== "string") secrets.push([`worker.env.${name}`, value.secret]);
  return secrets;
}

/** What a policy names that the operator does not allow. It needs no look-up, so it can come before any. */
export function forbiddenIn(policy: Policy, limits: Limits, hardware?: ResolvedTypes): Problem[] {
  const { machine = {} } = policy;
  const check = (field: string, list: AllowList, named: string | string[] = []): Problem[] =>
    [named].flat().flatMap((value) => {
      if ((list === "allowedInstanceProfiles" ? isProfileAllowed : isAllowed)(value, limits[list])) return [];
      const allowed = limits[list]?.join(", ");
      const cure = allowed ? `use ${allowed}, or ask the operator` : "it is empty, so ask the operator";
      if (list === "allowedInstanceTypes" && hardware?.ec2?.choice)
        return [
          {
            field,
            message: `${quote(value)} was chosen, but is no longer in the operator's ${list}; change anything in the policy to choose again`,
          },
        ];
      return [{ field, message: `${quote(value)} is not in the operator's ${list}; ${cure}` }];
    });
  const instanceTypes = hardware?.ec2?.instanceTypes ?? machine.instanceTypes;
  return [
    ...check("machine.instanceTypes", "allowedInstanceTypes", instanceTypes),
    ...check("machine.ami", "allowedAmis", machine.ami),
    ...check("machine.subnets", "allowedSubnets", machine.subnets),
    ...check("machine.securityGroups", "allowedSecurityGroups", machine.securityGroups),
    ...check("machine.instanceProfile", "allowedInstanceProfiles", machine.instanceProfile),
    ...check("machine.launchTemplate", "allowedLaunchTemplates", machine.launchTemplate?.split(":")[0]),
    ...check("machine.role", "allowedRoles", machine.role),
    ...check("machine.region", "allowedRegions", machine.region),
    ...secretsOf(policy).flatMap(([field, reference]) => check(field, "allowedSecrets", reference)),
  ];
}

function contradictionsIn({ scheduler, machine }: Policy): Problem[] {
  const problems: Problem[] = [];
  const wantsTls = scheduler?.address !== undefined && parseAddress(scheduler.address).protocol === "tls";
  if (scheduler?.address && wantsTls !== (scheduler.tls !== undefined)) {
    const message = wantsTls
      ? "is required with a tls:// address; give references to its ca, cert and key"
      : "has no effect with a tcp:// address; write the address with tls://, or leave the field out";
    problems.push({ field: "scheduler.tls", message });
  }
  if (machine?.externalId && !machine.role) {
    problems.push({ field: "machine.externalId", message: "goes with machine.role; give both or neither" });
  }
  return problems;
}

/** What no smaller plan can mend. While there is any, nothing is launched. */
export function objectionsTo(policy: Policy, hardware: ResolvedTypes, shape: Shape, limits: Limits) {
  const problems = [
    ...contradictionsIn(policy),
    ...environmentClashesIn(policy),
    ...forbiddenIn(policy, limits, hardware),
  ];
  if (limits.minWorkerMemory && shape.memoryBytes < parseBytes(limits.minWorkerMemory)) {
    const message = `${aboutBytes(shape.memoryBytes)} is under the operator's minWorkerMemory of ${limits.minWorkerMemory}; raise it`;
    problems.push({ field: "worker.memory", message });
  }
  return problems;
}
