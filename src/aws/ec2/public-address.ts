import { InvalidInputError } from "../../policy/problems.ts";
import type { Policy } from "../../policy/schema.ts";
import { accountRegionOf } from "../../reconcile/account-regions.ts";
import type { Settings } from "../settings.ts";
import { accountOf, resolveAccountRegion } from "./launch-role.ts";

/** US dollars, in every region. */
export const PUBLIC_ADDRESS_PER_HOUR = 0.005;

/** A dual-stack deployment's own subnets have no NAT gateway, and many registries have no IPv6. */
export function takesPublicAddress(policy: Policy, settings: Settings): boolean {
  if (!settings.dualStack) return false;
  const { role, region } = resolveAccountRegion(accountRegionOf(policy), settings);
  const isHome = region === settings.region && accountOf(role) === accountOf(settings.launchRoleArn);
  return isHome && (policy.machine?.subnets ?? []).every((id) => settings.subnets.includes(id));
}

/** A fleet has one launch template, so all of its machines take an address or none does. */
export function checkSubnetsAreAlike({ machine = {} }: Policy, settings: Settings): void {
  const { subnets = [], launchTemplate } = machine;
  const own = subnets.filter((id) => settings.subnets.includes(id));
  if (!settings.dualStack || launchTemplate || own.length === 0 || own.length === subnets.length) return;
  const message = `machines need a public address in ${own.join(", ")}, and get none in other subnets; name only the deployment's subnets, or only others`;
  throw new InvalidInputError([{ field: "machine.subnets", message }]);
}
