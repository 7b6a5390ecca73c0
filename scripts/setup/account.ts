import {
  DescribeInstanceTypeOfferingsCommand,
  EC2Client,
  paginateDescribeInstances,
} from "@aws-sdk/client-ec2";
import { CreateServiceLinkedRoleCommand, GetRoleCommand, IAMClient } from "@aws-sdk/client-iam";
import { HeadBucketCommand, S3Client } from "@aws-sdk/client-s3";
import { ServiceQuotasClient } from "@aws-sdk/client-service-quotas";
import { GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import { type Check, type Finding, ok, skipped, warning } from "../../src/api/checks.ts";
import { allOf, errorName, timeouts, unless } from "../../src/aws/clients.ts";
import { among } from "../../src/aws/ec2/describe.ts";
import { quotaOf } from "../../src/aws/ec2/quotas.ts";
import { checkConcurrency, readConcurrency } from "../../src/aws/preflight/concurrency.ts";
import { isOnFreePlan } from "../../src/aws/preflight/free-plan.ts";
import { readLimit, usedBy } from "../../src/aws/preflight/quotas.ts";
import { checkTools } from "../../src/cli/tunnel/session.ts";
import { messageOf } from "../../src/policy/problems.ts";
import { count, SECOND } from "../../src/policy/units.ts";
import type { Access } from "../osls.ts";
import { type Allowance, FAMILIES, MOST_DEFAULT_WORKERS, SMALL_VCPUS } from "./defaults.ts";

export const SPOT_ROLE = "AWSServiceRoleForEC2Spot";
/** A scheduler and ten of the usual machines. */
const AMPLE_VCPUS = SMALL_VCPUS * (1 + 2 * MOST_DEFAULT_WORKERS);

/** What the checks have learned. */
export interface Facts extends Allowance {
  lacksSpotRole?: boolean;
}

type Result = Finding & Facts;

const configFor = (access: Access) => ({ ...timeouts(30 * SECOND), ...access });

/** The caller's ARN. STS is asked in the region, so this also fails for one that the account has not enabled. */
export async function identify(access: Access): Promise<string | undefined> {
  const { Arn } = await new STSClient(configFor(access))
    .send(new GetCallerIdentityCommand({}))
    .catch((error) => {
      const cure =
        errorName(error) === "CredentialsProviderError"
          ? 'set AWS_PROFILE, or run "aws sso login" or "aws configure"'
          : `check your network, that your credentials are current, and that ${access.region} is enabled for the account`;
      throw new Error(`cannot sign in to AWS in ${access.region} (${messageOf(error)}); ${cure}`);
    });
  return Arn;
}

async function checkRegion(access: Access): Promise<Result> {
  const Filters = among(
    "instance-type",
    FAMILIES.map((family) => `${family}.large`),
  );
  const { InstanceTypeOfferings = [] } = await new EC2Client(configFor(access)).send(
    new DescribeInstanceTypeOfferingsCommand({ Filters }),
  );
  const family = FAMILIES.find((each) =>
    InstanceTypeOfferings.some(({ InstanceType }) => InstanceType === `${each}.large`),
  );
  if (family) return { ...ok(`${access.region} has ${family} machines`), family };
  return warning(
    `${access.region} has none of ${FAMILIES.join(", ")}`,
    "set instanceTypes and defaultSchedulerInstanceType in serverless.yml",
  );
}

async function checkPlan(access: Access): Promise<Result> {
  if (!(await isOnFreePlan(access))) return ok("the account is not on the free plan");
  const cure = "upgrade the account's plan for any other type";
  return {
    ...warning("the account is on the free plan, so machines are m7i-flex.large", cure),
    isFreePlan: true,
  };
}

async function checkVcpus(access: Access): Promise<Result> {
  const quota = quotaOf({ market: "on-demand", type: `${FAMILIES[0]}.large` });
  const Filters = among("instance-state-name", ["pending", "running"]);
  const [limit, reservations] = await Promise.all([
    readLimit(new ServiceQuotasClient(configFor(access)), quota),
    allOf(
      paginateDescribeInstances({ client: new EC2Client(configFor(access)) }, { Filters }),
      (page) => page.Reservations,
    ),
  ]);
  if (limit === undefined)
    return skipped("AWS did not give the quota", "look it up in the Service Quotas console");
  const used = usedBy(
    reservations.flatMap(({ Instances = [] }) => Instances),
    quota,
  );
  const freeVcpus = limit - used;
  const detail = `the ${quota.name} quota is ${count(limit, "vCPU")}, of which ${used} are in use`;
  if (freeVcpus >= AMPLE_VCPUS) return { ...ok(detail), freeVcpus };
  const effect =
    freeVcpus < 2 * SMALL_VCPUS ? "a scheduler and one worker machine do not fit" : "clusters stay small";
  const cure = `for more, run: aws service-quotas request-service-quota-increase --region ${access.region} --service-code ec2 --quota-code ${quota.code} --desired-value ${used + AMPLE_VCPUS}`;
  return { ...warning(`${detail}, so ${effect}`, cure), freeVcpus };
}

async function checkLambda(access: Access): Promise<Result> {
  const concurrency = await readConcurrency(configFor(access));
  return { ...checkConcurrency(access, 0, concurrency), freeInvocations: concurrency.free };
}

async function checkSpotRole(access: Access): Promise<Result> {
  const request = new IAMClient(configFor(access)).send(new GetRoleCommand({ RoleName: SPOT_ROLE }));
  if (await unless("NoSuchEntityException", request)) return ok(`${SPOT_ROLE} exists`);
  return { ...ok(`${SPOT_ROLE} is missing, and setup makes it`), lacksSpotRole: true };
}

/** Only spot machines need it, so a refusal stops nothing. */
export async function createSpotRole(access: Access): Promise<void> {
  await new IAMClient(configFor(access))
    .send(new CreateServiceLinkedRoleCommand({ AWSServiceName: "spot.amazonaws.com" }))
    .catch((error) =>
      console.log(
        `${SPOT_ROLE} was not made (${messageOf(error)}). For spot machines, have an administrator run: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`,
      ),
    );
}

async function checkBucket(access: Access, Bucket: string): Promise<Result> {
  const client = new S3Client({ ...configFor(access), followRegionRedirects: true });
  const reply = await unless("NotFound", client.send(new HeadBucketCommand({ Bucket })));
  if (!reply)
    return warning(
      `there is no bucket ${Bucket}`,
      `check its name, or run: aws s3 mb s3://${Bucket} --region ${access.region}`,
    );
  const { BucketRegion = access.region } = reply;
  if (BucketRegion === access.region) return ok(`${Bucket} exists`);
  return warning(
    `${Bucket} is in ${BucketRegion}, so its traffic is billed`,
    `deploy with --region ${BucketRegion}`,
  );
}

const checkTunnel = (): Promise<Result> =>
  checkTools().then(
    () => ok("the AWS CLI and its Session Manager plugin are installed"),
    (error) => warning("Python on this host cannot reach a launched scheduler yet", messageOf(error)),
  );

/** No finding stops a setup: each gives its cure, or changes the defaults. */
export async function checkAccount(
  access: Access,
  bucket?: string,
): Promise<{ checks: Check[]; facts: Facts }> {
  const all: Record<string, Promise<Result>> = {
    region: checkRegion(access),
    plan: checkPlan(access),
    vCPUs: checkVcpus(access),
    Lambda: checkLambda(access),
    "spot role": checkSpotRole(access),
    ...(bucket && { bucket: checkBucket(access, bucket) }),
    tunnel: checkTunnel(),
  };
  const facts: Facts = {};
  const checks = Object.entries(all).map(async ([name, check]) => {
    const { result, detail, cure, ...learned } = await check.catch((error) =>
      skipped(messageOf(error), "setup goes on as if all were well"),
    );
    Object.assign(facts, learned);
    return { name, result, detail, cure };
  });
  return { checks: await Promise.all(checks), facts };
}
