import type { Check } from "../../src/api/checks.ts";
import { hasDualStackEndpoints } from "../../src/aws/dual-stack.ts";
import { DEFAULT_STAGE } from "../../src/client/discovery.ts";
import { count } from "../../src/policy/units.ts";
import type { Target } from "../osls.ts";
import type { Resource } from "../template.ts";
import type { Existing } from "./existing.ts";
import { idleCostOf } from "./idle-cost.ts";
import { hasScheduler, NETWORK_STACK } from "./network-stack.ts";
import type { Plan } from "./plan.ts";

const indented = (lines: string[]) => lines.map((line) => `  ${line}`);

export const describeChecks = (checks: Check[]): string[] =>
  indented(
    checks.flatMap(({ name, result, detail, cure }) => [
      `${result.padEnd(8)} ${name}: ${detail}`,
      ...(cure ? [`${"".padEnd(8)} ${cure}`] : []),
    ]),
  );

export function describeNetwork({ network }: Plan, { access }: Target, existing: Existing): string[] {
  if (!network) return ["Use the subnets that the settings name, and make no network."];
  const { kind, action } = network;
  const vpc = `a VPC with ${kind === "nat" ? "a" : "no"} NAT gateway (${kind})`;
  const step = {
    create: `Create the stack ${NETWORK_STACK}: ${vpc}.`,
    keep: `Keep the stack ${NETWORK_STACK} as it is: ${vpc}.`,
    update: `Bring the stack ${NETWORK_STACK} up to date: ${vpc}.`,
    switch: `Switch the stack ${NETWORK_STACK} to ${vpc}.`,
  }[action];
  const notes = [
    kind === "nat" &&
      !hasDualStackEndpoints(access.region) &&
      `${access.region} lacks the IPv6 endpoints to do without one.`,
    action === "switch" && "Scaling pauses for some minutes, until the service is deployed too.",
    action === "switch" &&
      kind === "dual-stack" &&
      "Machines that run now have no public address, and lose the internet.",
    action === "switch" && hasScheduler(existing.network) && "The stack's own scheduler may be replaced.",
  ];
  return [step, ...indented(notes.filter((note) => note !== false))];
}

/** Such as "IAM: 8 Role, 3 ManagedPolicy". */
function describeResources(resources: Resource[]): string[] {
  const services = new Map<string, Map<string, number>>();
  for (const type of resources.map(({ Type }) => Type).sort()) {
    const [service = "", kind = ""] = type.split("::").slice(-2);
    const kinds = services.get(service) ?? new Map<string, number>();
    services.set(service, kinds.set(kind, (kinds.get(kind) ?? 0) + 1));
  }
  return [...services].map(
    ([service, kinds]) => `${service}: ${[...kinds].map(([kind, many]) => `${many} ${kind}`).join(", ")}`,
  );
}

export function describePlan(
  plan: Plan,
  target: Target,
  existing: Existing,
  resources: Resource[],
): string[] {
  const { monthlyUsd, parts, unpriced } = idleCostOf(resources);
  const settings = [
    ...Object.entries(plan.settings).flatMap(([name, value]) =>
      name in target.params.own ? [] : `${name}: ${value}`,
    ),
    ...Object.entries(target.params.own).map(
      ([name, value]) => `${name}: ${JSON.stringify(value)}, from serverless.yml`,
    ),
  ];
  return [
    `In ${target.access.region}, setup will:`,
    ...indented([
      ...describeNetwork(plan, target, existing),
      `${existing.inForce ? "Upgrade" : "Create"} the stack ${target.stack}: the autoscaler.`,
      "Save its settings in an SSM parameter.",
      "Run the self-test, whose machines cost a few cents.",
    ]),
    "",
    `The stacks hold ${count(resources.length, "resource")}:`,
    ...indented(describeResources(resources)),
    "",
    "Settings:",
    ...indented(settings),
    "",
    `With no cluster, this costs about $${monthlyUsd.toFixed(2)} a month at us-east-1's list prices:`,
    ...indented([
      ...[...parts].map(([part, usd]) => `${usd.toFixed(2).padStart(6)}  ${part}`),
      ...unpriced.map((part) => `${"?".padStart(6)}  ${part}, which is not counted`),
    ]),
  ];
}

/** `ownRegion` is the one that clients on this host would look in. */
export function describeFirstUse({ stage, access: { region } }: Target, ownRegion?: string): string[] {
  const isUsual = stage === DEFAULT_STAGE;
  return [
    "dask-autoscaler is ready. Run:",
    "",
    ...indented([
      ...(region === ownRegion ? [] : [`export AWS_REGION=${region}`]),
      ...(isUsual ? [] : [`export DASK_AUTOSCALER_STAGE=${stage}`]),
      "pip install ./python",
    ]),
    "",
    "Then, in Python:",
    "",
    ...indented([
      "from dask_autoscaler import Cluster",
      'client = Cluster("first", sync=True, maximum=1, ttl="1h").get_client()',
      "print(client.submit(sum, [1, 2, 3]).result())",
    ]),
    "",
    `To undo it all: npm run remove -- --region ${region}${isUsual ? "" : ` --stage ${stage}`}`,
  ];
}
