import { join } from "node:path";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import * as ec2Api from "@aws-sdk/client-ec2";
import { CreateBucketCommand, S3Client } from "@aws-sdk/client-s3";
import {
  CreateScheduleGroupCommand,
  GetScheduleCommand,
  ListSchedulesCommand,
  SchedulerClient,
} from "@aws-sdk/client-scheduler";
import { GetParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
import { AssumeRoleCommand, STSClient } from "@aws-sdk/client-sts";
import { expect, onTestFinished, vi } from "vitest";
import { variableOf } from "../../../src/aws/settings.ts";
import { emulatorClient } from "../../../src/local/table.ts";
import { LEASE_TIMING } from "../../../src/reconcile/services.ts";
import { systemClock } from "../../../src/shared/system.ts";
import { apiClient } from "../api-client.ts";
import { makeDualStack } from "./dual-stack.ts";
import { ACCOUNT, BUCKET, startEmulators, TABLE } from "./emulators.ts";
import { audit } from "./iam.ts";
import { lambdaFunction } from "./lambda.ts";
import { FUNCTIONS, packaged } from "./package.ts";
import { readTemplate, resolveStack } from "./stack.ts";

export const NAME = "dask-autoscaler-prod-us-east-1";
const GROUP = NAME;
/** A second account, which has deployed infra/machine-roles.yml. */
export const PARTNER = {
  account: "210987654321",
  role: "arn:aws:iam::210987654321:role/LaunchRole",
  externalId: "team-7",
};
/** A minute of the schedule passes this quickly, so that a short test spans many runs. */
const RUN_MS = 3000;

/** moto has no Pricing API. */
const NO_PRICES = { status: 200, body: '{"PriceList":[]}' };

const idOf = (name, kind) => `${name[0].toUpperCase()}${name.slice(1)}${kind}`;

/** moto loads each region's public parameters at first use, for longer than a function would wait. */
function warmUp(options) {
  const Name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64";
  return new SSMClient(options).send(new GetParameterCommand({ Name }));
}

export async function networkOf(ec2) {
  const { Subnets } = await ec2.send(new ec2Api.DescribeSubnetsCommand({}));
  const { SecurityGroups } = await ec2.send(new ec2Api.DescribeSecurityGroupsCommand({}));
  return {
    subnets: Subnets.slice(0, 2).map(({ SubnetId }) => SubnetId),
    securityGroups: [SecurityGroups[0].GroupId],
  };
}

/** What the packaged stack gives its functions, with the resources that they need made in the emulators. */
export async function prepareAccount(emulators, settings = {}) {
  const endpoint = emulators.direct.moto;
  const [ec2, scheduler] = [new ec2Api.EC2Client({ endpoint }), new SchedulerClient({ endpoint })];
  const [{ folder, template }, network] = await Promise.all([
    packaged(),
    networkOf(ec2),
    warmUp({ endpoint }),
    new S3Client({ endpoint }).send(new CreateBucketCommand({ Bucket: BUCKET })),
  ]);
  await scheduler.send(new CreateScheduleGroupCommand({ Name: GROUP }));
  if (settings.dualStack) await makeDualStack(endpoint, network.subnets, network.securityGroups[0]);
  const stack = resolveStack(template, {
    parameters: { AllowedRoles: settings.allowedRoles },
    imports: {
      "dask-autoscaler-network-Subnets": network.subnets.join(),
      "dask-autoscaler-network-ClusterSecurityGroup": network.securityGroups.join(),
      "dask-autoscaler-network-FunctionSecurityGroup": network.securityGroups.join(),
    },
  });
  const chosen = Object.entries({ allowedSchedulerRanges: "127.0.0.0/8", ...settings });
  const environment = {
    ...stack.propertiesOf("PolicyLambdaFunction").Environment.Variables,
    ...Object.fromEntries(chosen.map(([name, value]) => [variableOf(name), value])),
    AWS_ENDPOINT_URL: emulators.endpoint,
  };
  for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
  return { ec2, scheduler, network, stack, folder, environment };
}

export function partnerStack() {
  const parameters = { DeploymentName: NAME, DeploymentAccount: ACCOUNT, ExternalId: PARTNER.externalId };
  return resolveStack(readTemplate("machine-roles.yml"), { account: PARTNER.account, parameters });
}

export const instancesIn = async (ec2) =>
  (await ec2.send(new ec2Api.DescribeInstancesCommand({}))).Reservations.flatMap(
    ({ Instances }) => Instances,
  );

export const runningIn = async (ec2) =>
  (await instancesIn(ec2)).filter(({ State }) => State.Name === "running");

export const spotNotice = (id, account = ACCOUNT, region = "us-east-1") => ({
  source: "aws.ec2",
  "detail-type": "EC2 Spot Instance Interruption Warning",
  account,
  region,
  detail: { "instance-id": id, "instance-action": "terminate" },
});

function gatewayEvent(path, { method, headers, body }, userArn) {
  const [rawPath, rawQueryString = ""] = path.split("?");
  const requestContext = {
    domainName: "api.invalid",
    http: { method, path: rawPath },
    authorizer: { iam: { userArn } },
  };
  return { version: "2.0", rawPath, rawQueryString, headers, body, isBase64Encoded: false, requestContext };
}

/**
 * The packaged bundles on the emulators, with this process playing API Gateway, Lambda and the schedules'
 * clock. When the test ends, every call that they made is judged under the role that made it.
 * `reconcileHost` gives the one function in the VPC an `env` and a `wrapper` command of its own.
 */
export async function deploy(settings = {}, runMs = RUN_MS, reconcileHost = {}) {
  const [emulators] = await Promise.all([startEmulators(), packaged()]);
  onTestFinished(emulators.stop);
  const { ec2, scheduler, network, stack, folder, environment } = await prepareAccount(emulators, settings);
  const started = [];
  const start = (name, changes = {}) => {
    const host = name === "reconcile" ? reconcileHost : {};
    const env = { ...process.env, ...environment, ...host.env, ...changes, AWS_ACCESS_KEY_ID: name };
    started.push(lambdaFunction(join(folder, name), env, LEASE_TIMING.durationMs + runMs, host.wrapper));
    return started.at(-1);
  };
  const functions = Object.fromEntries(FUNCTIONS.map((name) => [name, start(name)]));

  const runs = [];
  const invoke = (event) => runs.push(functions.reconcile.invoke(event));
  emulators.intercept = async (call) => {
    const fault = await deployment.fault?.(call);
    if (fault || !call.action.endsWith("/invocations"))
      return fault ?? (call.service === "pricing" ? NO_PRICES : undefined);
    if (call.params.dryRun || call.params.probe)
      return { status: 200, body: JSON.stringify(await functions.reconcile.invoke(call.params)) };
    invoke(call.params);
    return { status: 202 };
  };

  const schedules = async () => {
    const { Schedules } = await scheduler.send(new ListSchedulesCommand({ GroupName: GROUP }));
    const read = ({ Name }) =>
      scheduler.send(new GetScheduleCommand({ Name, GroupName: GROUP })).catch(() => []);
    return (await Promise.all(Schedules.map(read))).flat();
  };
  const stopping = new AbortController();
  const firing = (async () => {
    while (!stopping.signal.aborted) {
      for (const { Target } of await schedules()) invoke(JSON.parse(Target.Input));
      await systemClock.sleep(runMs, stopping.signal);
    }
  })();
  const quiesce = async () => {
    stopping.abort();
    await firing;
    return Promise.all(runs);
  };
  onTestFinished(async () => {
    await quiesce().finally(() => started.map((each) => each.stop()));
    const { judged, denied } = await audit({
      calls: emulators.calls,
      roles: { ...stack.roles, ...partnerStack().roles },
      keyRoles: Object.fromEntries(
        [...FUNCTIONS, "worker"].map((name) => [name, stack.arnOf(idOf(name, "Role"))]),
      ),
      profileRoles: (account, name) =>
        `arn:aws:iam::${account}:role/${name === `${NAME}-worker` ? "WorkerRole" : name}`,
    });
    expect(denied).toEqual([]);
    expect(judged).toBeGreaterThan(0);
  });

  const sendAs = (user) => async (path, init) => {
    const reply = await functions.policy.invoke(
      gatewayEvent(path, init, `arn:aws:iam::${ACCOUNT}:user/${user}`),
    );
    return new Response(reply.body || null, { status: reply.statusCode, headers: reply.headers });
  };
  const apiAs = (user) => apiClient(sendAs(user));
  async function partnerEc2(region) {
    const endpoint = emulators.direct.moto;
    const assume = new AssumeRoleCommand({ RoleArn: PARTNER.role, RoleSessionName: "test" });
    const { AccessKeyId, SecretAccessKey } = (await new STSClient({ endpoint }).send(assume)).Credentials;
    const credentials = { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey };
    await warmUp({ endpoint, region, credentials });
    return new ec2Api.EC2Client({ endpoint, region, credentials });
  }
  /** Schedules, templates and items, but for those that are meant to outlive a cluster, and expire. */
  async function leftovers() {
    const { Items } = await emulatorClient(emulators.direct.dynamo).send(
      new ScanCommand({ TableName: TABLE }),
    );
    const { LaunchTemplates } = await ec2.send(new ec2Api.DescribeLaunchTemplatesCommand({}));
    const outlives = /^(note#(prices|logs|images)|workload#|ended|usage|cluster#\w+ (event|job)#)/;
    const lasting = Items.filter(({ pk, sk, ttl }) => !(ttl && outlives.test(`${pk.S} ${sk.S}`)));
    return [...(await schedules()), ...LaunchTemplates, ...lasting];
  }
  const deployment = {
    ...{
      emulators,
      ec2,
      scheduler,
      network,
      functions,
      start,
      sendAs,
      apiAs,
      schedules,
      quiesce,
      partnerEc2,
    },
    leftovers,
    instances: () => instancesIn(ec2),
    callsOf: (name) => emulators.calls.filter(({ action }) => action === name),
    /** A test may set `fault(call)` to answer a call itself. */
    fault: undefined,
  };
  return deployment;
}
