import { isDeepStrictEqual } from "node:util";
import { hasDualStackEndpoints } from "../../src/aws/dual-stack.ts";
import { isObject } from "../../src/policy/merge-patch.ts";
import type { Target } from "../osls.ts";
import type { Settings } from "../saved-settings.ts";
import { type Allowance, defaultsFor } from "./defaults.ts";
import type { Existing } from "./existing.ts";
import { hasScheduler, isMadeBySetup, NETWORK_STACK, type Network, networkOf } from "./network-stack.ts";
import type { Options } from "./options.ts";

export interface Plan {
  settings: Settings;
  /** Nothing where the deployment is in an existing VPC. */
  network?: { kind: Network; action: "create" | "keep" | "update" | "switch" };
}

export const networkFor = (dualStack: unknown): Network =>
  /^true$/i.test(String(dualStack)) ? "dual-stack" : "nat";

export const inNetwork = (settings: Settings, network: Network): Settings => ({
  ...settings,
  dualStack: String(network === "dual-stack"),
});

/** What a working deployment has beyond serverless.yml, which in a fresh clone knows nothing of it. */
function keptSettings(
  { stage, params }: Target,
  inForce: Record<string, unknown>,
  saved?: Settings,
): Settings {
  const kept: Settings = {};
  for (const [name, deployed] of Object.entries(inForce)) {
    // The saved bucket may be that of a setup that did not finish.
    const value = name in params.own || (saved && name === "workerBucket") ? saved?.[name] : deployed;
    const usual = params.default[name];
    if (name === "savedSettings" || isDeepStrictEqual(value, usual)) continue;
    if (isObject(value))
      throw new Error(
        `${name}: the deployment has ${JSON.stringify(value)}, which setup cannot save; put it under params.${stage} in serverless.yml`,
      );
    if (![String(usual), ""].includes(String(value ?? ""))) kept[name] = String(value);
  }
  return kept;
}

function planNetwork(options: Options, target: Target, existing: Existing): NonNullable<Plan["network"]> {
  const { network: stack, neighbours = [], saved } = existing;
  const { region } = target.access;
  const own = target.params.own.dualStack;
  const current = stack && networkOf(stack);
  const kind =
    options.network ?? current ?? networkFor(own ?? saved?.dualStack ?? hasDualStackEndpoints(region));
  if (own !== undefined && networkFor(own) !== kind)
    throw new Error(
      `dualStack: serverless.yml sets it to ${own}, but the network is to be ${kind}; take it out there`,
    );
  if (kind !== current && kind === "dual-stack" && !hasDualStackEndpoints(region))
    throw new Error(
      `--network: ${region} lacks the IPv6 endpoints that dual-stack needs; use nat, or another region`,
    );
  if (!stack) return { kind, action: "create" };
  // An update looks the AMI up again, and so may replace the stack's own scheduler.
  if (kind === current)
    return { kind, action: isMadeBySetup(stack) && !hasScheduler(stack) ? "update" : "keep" };
  if (neighbours.length > 0)
    throw new Error(
      `--network: ${NETWORK_STACK} also serves ${neighbours.join(", ")}, which a switch would cut off; remove those first, or switch by hand as docs/guides/network.md says`,
    );
  return { kind, action: "switch" };
}

/** Decides, and calls nothing. Flags change what there is, and only a new deployment gets setup's defaults. */
export function planSetup(options: Options, target: Target, existing: Existing, allowance: Allowance): Plan {
  const { inForce, saved } = existing;
  const { workerBucket, ...settings } = inForce
    ? keptSettings(target, inForce, saved)
    : (saved ?? defaultsFor(allowance));
  const { stage, params } = target;
  if (options.bucket !== undefined && "workerBucket" in params.own)
    throw new Error(`--bucket: serverless.yml sets workerBucket for ${stage}; change it there`);
  const bucket = options.bucket ?? workerBucket;
  if (bucket) settings.workerBucket = bucket;

  const subnets = params.own.subnets ?? settings.subnets ?? params.default.subnets;
  if (isDeepStrictEqual(subnets, { "Fn::ImportValue": `${NETWORK_STACK}-Subnets` })) {
    const network = planNetwork(options, target, existing);
    return { settings: inNetwork(settings, network.kind), network };
  }
  if (options.network)
    throw new Error(`--network: ${stage} has subnets of its own, so setup makes no network; leave it out`);
  return { settings };
}
