import type { RunInstancesRequest } from "@aws-sdk/client-ec2";
import { type Finding, failed, ok, skipped } from "../../api/checks.ts";
import { DEFAULT_POOL, fieldsInPool, problemsInPool } from "../../policy/pools.ts";
import { describeProblem, InvalidInputError } from "../../policy/problems.ts";
import { accountRegionOf } from "../../reconcile/account-regions.ts";
import { randomId } from "../../shared/system.ts";
import { fleetRequest } from "../ec2/fleets.ts";
import { templateRequest } from "../ec2/launch-templates.ts";
import { spellOffer } from "../ec2/offers.ts";
import { explain, refusalOf } from "../ec2/refusals.ts";
import { clusterTags } from "../ec2/tags.ts";
import type { Settings } from "../settings.ts";
import { type DryRunEvent, type DryRunOutcome, dryRunOutcomeSchema } from "./dry-run.ts";
import { unreachable } from "./function-route.ts";
import { askReconcile } from "./invoke.ts";
import { type Survey, type SurveyedPool, together, Verdict } from "./survey.ts";

export const TRUST_CURE =
  "deploy infra/machine-roles.yml in that account with this deployment's name, list its role in allowedRoles, and match machine.externalId to its ExternalId";

function verdictOn(
  { call, what, code, message, status }: DryRunOutcome,
  pool: string,
  settings: Settings,
): Finding {
  const service = call === "AssumeRole" ? "STS" : "EC2";
  if (code === "DryRunOperation") return ok(`EC2 would launch ${what}`);
  if (status === undefined) return unreachable(service, message, settings);
  // EC2 may not yet know a template that it has only just made.
  if (status >= 500 || /Throttl|RequestLimitExceeded|^InvalidLaunchTemplate.*NotFound/.test(code))
    return skipped(`${service} answered ${code}: ${message}`, "repeat the check");
  if (service === "STS")
    return failed(`the reconcile function cannot assume the launch role: ${message}`, TRUST_CURE);
  // The usual cure for a bad parameter is to run this check.
  const { words, cure } = refusalOf(code, message) ?? {};
  const known = code.startsWith("InvalidParameter") && !words ? undefined : cure;
  return failed(
    `EC2 would refuse ${call} for ${what}: ${explain(code, message, "")}`,
    fieldsInPool(pool, known ?? "correct the setting that the message names"),
  );
}

/** Makes the calls of a launch, for a fleet of one in each market. */
export async function checkLaunch({ cluster, settings }: Survey, pool: SurveyedPool): Promise<Finding> {
  const data = await pool.launchData().catch((error) => {
    if (!(error instanceof InvalidInputError)) throw error;
    const detail = problemsInPool(pool.name, error.problems).map(describeProblem).join("; ");
    throw new Verdict(failed(detail, "mend that field of the policy"));
  });
  const token = `check-${randomId()}`;
  const name = `dask-autoscaler-${token}`;
  const tags = clusterTags(pool.cluster, settings, pool.name === DEFAULT_POOL ? undefined : pool.name);
  const launches = pool.tiers.flatMap((tier) =>
    tier.slice(0, 1).map(({ market, type, subnet }) => ({
      what: `${market} ${type} from ${data.ImageId} in ${subnet}`,
      fleet: fleetRequest(
        { count: 1, token: `${token}-${market}`, offers: tier.map(spellOffer) },
        name,
        tags,
      ),
      instance: {
        ...data,
        MinCount: 1,
        MaxCount: 1,
        InstanceType: type,
        InstanceMarketOptions: market === "spot" ? { MarketType: "spot" } : undefined,
        NetworkInterfaces: data.NetworkInterfaces?.map((each) => ({ ...each, SubnetId: subnet })),
      } as RunInstancesRequest,
    })),
  );
  const template = templateRequest(name, data, tags);
  const dryRun = { name: cluster.name, place: accountRegionOf(cluster.policy), template, launches };
  const outcomes = await askReconcile(
    { dryRun } satisfies DryRunEvent,
    dryRunOutcomeSchema.array(),
    settings,
  );
  return together(outcomes.map((outcome) => verdictOn(outcome, pool.name, settings)));
}
