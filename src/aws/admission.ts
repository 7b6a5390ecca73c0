import type { EC2Client } from "@aws-sdk/client-ec2";
import type { PoolContext } from "../api/services.ts";
import { checkSchedulerAddress } from "../dask/allowed-addresses.ts";
import { loadCertificates } from "../dask/wire/tls.ts";
import type { Hardware } from "../policy/plan.ts";
import { InvalidInputError } from "../policy/problems.ts";
import type { Policy } from "../policy/schema.ts";
import { accountRegionOf } from "../reconcile/account-regions.ts";
import type { AccountRegion } from "../reconcile/records.ts";
import { errorName } from "./clients.ts";
import type { TypePrices } from "./ec2/cheapest-types.ts";
import { readCommand } from "./ec2/dask-command.ts";
import { describeSubnets } from "./ec2/describe.ts";
import { hardwareFor } from "./ec2/hardware.ts";
import { accountOf, resolveAccountRegion, type Sessions } from "./ec2/launch-role.ts";
import { machineImageOf } from "./ec2/machine-image.ts";
import { checkSubnetsAreAlike } from "./ec2/public-address.ts";
import { checkTags } from "./ec2/tags.ts";
import { checkUserDataFits } from "./ec2/user-data.ts";
import { readSecret } from "./secrets.ts";
import type { Settings } from "./settings.ts";
import type { Notes } from "./store/notes.ts";

function checkNetworkIsGiven(
  { machine = {} }: Policy,
  accountRegion: AccountRegion,
  settings: Settings,
): void {
  const { role, region } = resolveAccountRegion(accountRegion, settings);
  if (region === settings.region && accountOf(role) === accountOf(settings.launchRoleArn)) return;
  const message = "is required in another account or region, where the operator's default does not exist";
  const missing = (["subnets", "securityGroups"] as const).filter((field) => !machine[field]);
  if (missing.length > 0)
    throw new InvalidInputError(missing.map((field) => ({ field: `machine.${field}`, message })));
}

function checkGpus({ worker = {} }: Policy): void {
  if ((worker.gpus ?? 1) === 1 || !readCommand(worker).isCuda) return;
  const message =
    "must be 1, since dask cuda worker gives each worker one GPU; raise worker.processes instead";
  throw new InvalidInputError([{ field: "worker.gpus", message }]);
}

/** EC2 refuses a whole fleet that has two subnets in one zone. */
async function zonesOf(ec2: EC2Client, ids: string[]): Promise<string[]> {
  const subnets = await describeSubnets(ec2, ids);
  const zones = ids.map((id) => subnets.find(({ SubnetId }) => SubnetId === id)?.AvailabilityZone);
  const problems = zones.flatMap((zone, at) => {
    if (!zone) return `EC2 has no ${ids[at]} here; a subnet belongs to one account and region`;
    const first = zones.indexOf(zone);
    return first < at
      ? `${ids[first]} and ${ids[at]} are both in ${zone}; give one subnet for each zone`
      : [];
  });
  if (problems.length > 0)
    throw new InvalidInputError(problems.map((message) => ({ field: "machine.subnets", message })));
  return zones.flatMap((zone) => zone ?? []);
}

/** Finds now, while its author is listening, what would make a policy's launches fail. */
export async function admit(
  policy: Policy,
  sessions: Sessions,
  notes: Notes,
  settings: Settings,
  context: PoolContext = {},
  pricesOf: TypePrices = async () => ({}),
): Promise<Hardware> {
  const accountRegion = accountRegionOf(policy);
  checkSchedulerAddress(policy, settings.allowedSchedulerRanges);
  checkUserDataFits(policy);
  checkGpus(policy);
  checkTags(policy);
  checkSubnetsAreAlike(policy, settings);
  checkNetworkIsGiven(policy, accountRegion, settings);
  const session = await sessions(accountRegion).catch((error) => {
    if (!accountRegion.role || errorName(error) !== "AccessDenied") throw error;
    const message = "cannot be assumed; check that it trusts this deployment, and check machine.externalId";
    throw new InvalidInputError([{ field: "machine.role", message }]);
  });
  const zones = await zonesOf(session.ec2, policy.machine?.subnets ?? settings.subnets);
  const hardware = await hardwareFor(policy, context, settings, { session, zones, pricesOf });
  await machineImageOf(session, policy, hardware);
  const tls = policy.scheduler?.tls;
  if (tls) await loadCertificates(tls, (reference) => readSecret(session, reference));
  if (accountRegion.role || accountRegion.region) await notes.accountRegions.add(accountRegion);
  return hardware;
}
