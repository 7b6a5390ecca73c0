import { type Check, type Finding, FUNCTION_ROUTE, failed, ok, skipped } from "../../api/checks.ts";
import { policyOfPool, SCHEDULER_POOL } from "../../policy/pools.ts";
import { InvalidInputError, messageOf } from "../../policy/problems.ts";
import type { Policy } from "../../policy/schema.ts";
import { SECOND } from "../../policy/units.ts";
import { accountRegionOf } from "../../reconcile/account-regions.ts";
import { allClusters } from "../../reconcile/all-clusters.ts";
import type { Store } from "../../reconcile/ports.ts";
import type { Cluster } from "../../reconcile/records.ts";
import { errorName } from "../clients.ts";
import { before } from "../deadline.ts";
import { smallestOf } from "../ec2/hardware.ts";
import { describeAccountRegion, type Session, type Sessions } from "../ec2/launch-role.ts";
import type { Settings } from "../settings.ts";
import { checkConcurrency, readConcurrency } from "./concurrency.ts";
import { checkAccountPlan } from "./free-plan.ts";
import { checkFunctionRoute } from "./function-route.ts";
import { checkLaunch, TRUST_CURE } from "./launch.ts";
import { checkLogGroup } from "./log-group.ts";
import { quotaChecks } from "./quotas.ts";
import { connectionChecks } from "./security-groups.ts";
import {
  checkFreeAddresses,
  checkFunctionRoutes,
  checkMachineRoutes,
  checkSchedulerRanges,
} from "./subnets.ts";
import { type Checks, type Survey, surveyOf, together, Verdict } from "./survey.ts";

/** The policy function has 28 s. */
const LONGEST_MS = 23 * SECOND;

/** The cluster that a policy with no settings would make. It is never stored. */
async function clusterOfDefaults({ ec2 }: Session, settings: Settings): Promise<Cluster> {
  const policy: Policy = { scaling: { maximum: settings.defaultWorkers ?? "1 machine" } };
  const hardware = await smallestOf(ec2, settings.instanceTypes).catch((error) => {
    if (!(error instanceof InvalidInputError)) throw error;
    const detail = error.problems.map(({ message }) => message).join("; ");
    throw new Verdict(failed(detail, "mend the deployment's instanceTypes, and deploy again"));
  });
  const { instanceTypes = [] } = policyOfPool(policy, SCHEDULER_POOL, hardware, settings).machine ?? {};
  const name = "doctor";
  return {
    ...{ name, id: name, version: 1, revision: name, createdAt: 0, createdBy: name, policy, hardware },
    poolHardware: { [SCHEDULER_POOL]: await smallestOf(ec2, instanceTypes) },
    lastChange: { key: name, at: 0, type: "created", reason: "" },
  };
}

function checksOf(survey: Survey, store: Store): Checks {
  const under = (heading: string, checks: Checks) =>
    Object.fromEntries(Object.entries(checks).map(([name, check]) => [`${heading}: ${name}`, check]));
  const { all, scheduler } = survey;
  const launches = all.map((pool) => [pool.label.replace(/^the /, ""), () => checkLaunch(survey, pool)]);
  return {
    ...under("launch", Object.fromEntries(launches)),
    ...under("routes", {
      machines: async () => together(await Promise.all(all.map((pool) => checkMachineRoutes(survey, pool)))),
      function: () => checkFunctionRoutes(survey),
    }),
    "free addresses": () => checkFreeAddresses(survey),
    ...(scheduler && { "scheduler ranges": () => checkSchedulerRanges(survey, scheduler) }),
    ...under("security groups", connectionChecks(survey)),
    ...under("vCPU quota", quotaChecks(survey)),
    "account plan": () => checkAccountPlan(survey),
    "Lambda concurrency": async () =>
      checkConcurrency(survey.settings, (await allClusters(store)).length, await readConcurrency()),
    "log group": () => checkLogGroup(survey),
  };
}

function findingOf(error: unknown): Finding {
  if (error instanceof Verdict) return error.finding;
  if (error instanceof InvalidInputError) return skipped(error.message, "mend that, and repeat the check");
  const isDenied = /^(AccessDenied|UnauthorizedOperation)/.test(errorName(error));
  const cure = isDenied
    ? "deploy this release's infra/machine-roles.yml in that account; a service control policy can deny the call too"
    : "repeat the check";
  return skipped(messageOf(error), cure);
}

/** Only reads, apart from dry runs and their launch templates. All checks run at once, and one that is not done in time is reported as skipped. */
export async function checkDeployment(
  { settings, store }: { settings: Settings; store: Store },
  sessions: Sessions,
  cluster?: Cluster,
  deadline = AbortSignal.timeout(LONGEST_MS),
): Promise<Check[]> {
  const accountRegion = accountRegionOf(cluster?.policy ?? {});
  const done: Check[] = [];
  // It starts first, because it is slow just where it fails.
  const route = before(deadline, checkFunctionRoute(settings, cluster?.policy))
    .catch(findingOf)
    .then((finding) => ({ id: FUNCTION_ROUTE, name: "function reaches AWS", ...finding }));
  let step = "launch role";
  try {
    const session = await before(deadline, sessions(accountRegion)).catch((error) => {
      throw errorName(error) === "AccessDenied" ? new Verdict(failed(messageOf(error), TRUST_CURE)) : error;
    });
    done.push({ name: step, ...ok(`machines launch in ${describeAccountRegion(accountRegion, settings)}`) });
    step = "instance types";
    const subject = cluster ?? (await before(deadline, clusterOfDefaults(session, settings)));
    const checks = Object.entries(checksOf(surveyOf(subject, session, sessions, settings), store)).map(
      async ([name, check]) => ({ name, ...(await before(deadline, check()).catch(findingOf)) }),
    );
    return [...done, await route, ...(await Promise.all(checks))];
  } catch (error) {
    const rest = skipped(`they need the ${step}`, "mend that, and repeat the check");
    return [
      ...done,
      { name: step, ...findingOf(error) },
      await route,
      { name: "launch, network and quotas", ...rest },
    ];
  }
}
