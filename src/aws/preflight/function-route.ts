import { type Finding, failed, ok, skipped } from "../../api/checks.ts";
import type { Policy } from "../../policy/schema.ts";
import type { Settings } from "../settings.ts";
import { askReconcile } from "./invoke.ts";
import { type ProbeEvent, probeOutcomeSchema } from "./probe.ts";
import { secretStoresOf } from "./survey.ts";

export const USE_NAT = "run `npm run setup -- --network nat`, which adds a NAT gateway for about $37 a month";

export function unreachable(services: string, why: string, { dualStack }: Settings): Finding {
  return failed(
    `the reconcile function cannot reach ${services}: ${why}`,
    dualStack
      ? `${USE_NAT}; in a VPC of your own, see to the routes and rules in docs/guides/network.md`
      : `give the deployment's subnets a NAT gateway or an endpoint for ${services}, and let functionSecurityGroups out on port 443`,
  );
}

/** Route tables can look right while a network ACL, a firewall or a missing endpoint stops the function. */
export async function checkFunctionRoute(settings: Settings, { scheduler }: Policy = {}): Promise<Finding> {
  const secretsManager = secretStoresOf({ scheduler }).includes("secretsmanager");
  const event: ProbeEvent = { probe: { secretsManager } };
  const outcomes = await askReconcile(event, probeOutcomeSchema.array(), settings);
  const names = (some: typeof outcomes) => some.map(({ service }) => service).join(", ");
  const lost = outcomes.filter(({ failure }) => failure !== undefined);
  if (lost.length > 0)
    return unreachable(names(lost), [...new Set(lost.map(({ failure }) => failure))].join("; "), settings);
  if (!outcomes.some(({ service }) => service === "EC2"))
    return skipped("STS gave the reconcile function no session to try EC2 with", "mend the launch first");
  return ok(`the reconcile function reaches ${names(outcomes)}`);
}
