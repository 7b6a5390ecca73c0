import { type _InstanceType, DescribeInstanceTypesCommand } from "@aws-sdk/client-ec2";
import {
  FreeTierClient,
  type FreeTierClientConfig,
  GetAccountPlanStateCommand,
} from "@aws-sdk/client-freetier";
import { type Finding, failed, ok, warning } from "../../api/checks.ts";
import { fieldsInPool } from "../../policy/pools.ts";
import { timeouts, unless } from "../clients.ts";
import { FREE_PLAN_CURE } from "../ec2/refusals.ts";
import { type Survey, type SurveyedPool, together } from "./survey.ts";

export async function isOnFreePlan(access: FreeTierClientConfig): Promise<boolean> {
  const client = new FreeTierClient({ ...timeouts(), ...access });
  // Older accounts, and those of an organisation, have no plan at all.
  const plan = await unless("ResourceNotFoundException", client.send(new GetAccountPlanStateCommand({})));
  return plan?.accountPlanType === "FREE";
}

/** An account on the free plan may launch only a few types, and no dry run is promised to tell. */
export async function checkAccountPlan({ session, all }: Survey): Promise<Finding> {
  if (!(await isOnFreePlan(session.access))) return ok("the account is not on the free plan");

  async function check(pool: SurveyedPool): Promise<Finding> {
    const types = [...new Set(pool.tiers.flat().map(({ type }) => type as _InstanceType))];
    const { InstanceTypes = [] } = await session.ec2.send(
      new DescribeInstanceTypesCommand({ InstanceTypes: types }),
    );
    const refused = InstanceTypes.filter((each) => !each.FreeTierEligible).map((each) => each.InstanceType);
    if (refused.length === 0) return ok("the account's free plan allows these types");
    const detail = `the account's free plan does not allow ${refused.join(", ")} for ${pool.label}`;
    return (refused.length < types.length ? warning : failed)(
      detail,
      fieldsInPool(pool.name, FREE_PLAN_CURE),
    );
  }
  return together(await Promise.all(all.map(check)));
}
