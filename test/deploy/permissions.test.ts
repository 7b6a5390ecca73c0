import { expect, test } from "vitest";
import { NAME, PARTNER, partnerStack } from "../support/aws/deployment.ts";
import { ACCOUNT, TABLE } from "../support/aws/emulators.ts";
import { isAllowed, mayRole } from "../support/aws/iam.ts";
import { packaged } from "../support/aws/package.ts";
import { API_ID, readTemplate, resolveStack } from "../support/aws/stack.ts";

const stack = resolveStack((await packaged()).template, { parameters: { AllowedRoles: PARTNER.role } });
const roles = { ...stack.roles, ...partnerStack().roles };
const launchRole = stack.arnOf("LaunchRole");
const session = (name) => ({ role: launchRole, session: `dask-autoscaler${name}` });
const own = (id) => ({ role: stack.arnOf(id) });
const run = session("-research");

const tagged = (key, value = `${ACCOUNT}/${NAME}`) => ({ [`aws:${key}/dask-autoscaler:deployment`]: value });
const onInstance = (action, context) => ({
  action: `ec2:${action}`,
  resource: `arn:aws:ec2:us-east-1:${ACCOUNT}:instance/i-0abc`,
  context,
});
const terminate = onInstance("TerminateInstances", tagged("ResourceTag"));
const launch = onInstance("RunInstances", tagged("RequestTag"));
const pass = (resource) => ({
  action: "iam:PassRole",
  resource,
  context: { "iam:PassedToService": "ec2.amazonaws.com" },
});
const secret = (name) => ({
  action: "secretsmanager:GetSecretValue",
  resource: `arn:aws:secretsmanager:us-east-1:${ACCOUNT}:secret:${name}-AbCdEf`,
});
const assume = (resource, name, more) => ({
  action: "sts:AssumeRole",
  resource,
  context: { "sts:RoleSessionName": `dask-autoscaler${name}`, ...more },
});
const onLogs = (action, group = `/dask-autoscaler/${NAME}/machines`, stream = "") => ({
  action: `logs:${action}`,
  resource: `arn:aws:logs:eu-west-1:${ACCOUNT}:log-group:${group}${stream}`,
});
const writeLog = (group?) => onLogs("PutLogEvents", group, ":log-stream:a/1/i-0abc");
const readConsole = (context?) => onInstance("GetConsoleOutput", context);
const update = (pk) => ({
  action: "dynamodb:UpdateItem",
  resource: `arn:aws:dynamodb:us-east-1:${ACCOUNT}:table/${TABLE}`,
  context: { "dynamodb:LeadingKeys": [pk] },
});
const onWorkload = (action) => ({ ...update("workload#nightly"), action: `dynamodb:${action}` });

test.each([
  ["a run reads a workload's figures", own("ReconcileRole"), onWorkload("GetItem"), true],
  ["a run stores them", own("ReconcileRole"), onWorkload("PutItem"), true],
  ["the API reads them", own("PolicyRole"), onWorkload("GetItem"), true],
  ["the API clears them", own("PolicyRole"), onWorkload("PutItem"), true],
  ["a notice changes them", own("InterruptionRole"), onWorkload("UpdateItem"), false],
  ["a worker reads them", own("WorkerRole"), onWorkload("GetItem"), false],
  ["a worker writes its log", own("WorkerRole"), writeLog(), true],
  ["a worker writes to another group", own("WorkerRole"), writeLog("/aws/lambda/payroll"), false],
  ["a worker reads logs", own("WorkerRole"), onLogs("FilterLogEvents"), false],
  ["the API reads machines' logs", session(".policy"), onLogs("FilterLogEvents"), true],
  ["the API reads other logs", session(".policy"), onLogs("FilterLogEvents", "/aws/lambda/payroll"), false],
  ["the sweep reads logs", session(".sweep"), onLogs("FilterLogEvents"), false],
  ["the sweep reads prices", session(".sweep"), { action: "pricing:GetProducts" }, true],
  ["a run reads our instance's console", run, readConsole(tagged("ResourceTag")), true],
  ["a run reads another's", run, readConsole(), false],
  ["a notice terminates", session(".interruption"), terminate, false],
  ["a notice reads a secret", session(".interruption"), secret("dask-autoscaler/key"), false],
  ["a notice poses as a run", own("InterruptionRole"), assume(launchRole, "-research"), false],
  ["a notice signals a cluster", own("InterruptionRole"), update("cluster#1"), true],
  ["a notice changes a policy", own("InterruptionRole"), update("clusters"), false],
  ["a run terminates our instance", run, terminate, true],
  ["a run terminates an untagged instance", run, onInstance("TerminateInstances"), false],
  [
    "a run terminates another deployment's",
    run,
    onInstance("TerminateInstances", tagged("ResourceTag", "other")),
    false,
  ],
  ["a run puts our tag on an existing instance", run, onInstance("CreateTags", tagged("RequestTag")), false],
  ["a run launches with our tag", run, launch, true],
  [
    "a run gives a machine a public address",
    run,
    {
      action: "ec2:RunInstances",
      resource: `arn:aws:ec2:us-east-1:${ACCOUNT}:network-interface/*`,
      context: { "ec2:AssociatePublicIpAddress": "true" },
    },
    true,
  ],
  ["a run launches without it", run, onInstance("RunInstances"), false],
  ["a run passes the worker role", run, pass(stack.arnOf("WorkerRole")), true],
  ["a run passes another role", run, pass(launchRole), false],
  ["the sweep terminates", session(".sweep"), terminate, true],
  ["the sweep launches", session(".sweep"), launch, false],
  ["the sweep reads a secret", session(".sweep"), secret("dask-autoscaler/key"), false],
  ["the API launches", session(".policy"), launch, false],
  ["the API terminates", session(".policy"), terminate, false],
  ["the API poses as a run", own("PolicyRole"), assume(launchRole, "-research"), false],
  ["the reconcile function terminates by itself", own("ReconcileRole"), terminate, false],
  [
    "the reconcile function assumes an unlisted role",
    own("ReconcileRole"),
    assume(stack.arnOf("WorkerRole"), "-a"),
    false,
  ],
  [
    "another account is entered with its external id",
    own("ReconcileRole"),
    assume(PARTNER.role, "-a", { "sts:ExternalId": PARTNER.externalId }),
    true,
  ],
  ["another account is entered without it", own("ReconcileRole"), assume(PARTNER.role, "-a"), false],
  ["a worker reads an allowed secret", own("WorkerRole"), secret("dask-autoscaler/key"), true],
  ["a worker reads any other", own("WorkerRole"), secret("payroll"), false],
  ["a worker launches", own("WorkerRole"), launch, false],
  ["a worker assumes the launch role", own("WorkerRole"), assume(launchRole, "-a"), false],
])("%s", async (_, caller, request, allowed) => {
  expect(await mayRole(roles, caller, request)).toBe(allowed);
});

const withBucket = resolveStack((await packaged()).template, { parameters: { WorkerBucket: "lab-data" } });

test.each([
  ["ListBucket", "lab-data", true],
  ["GetObject", "lab-data/in/a.parquet", true],
  ["PutObject", "lab-data/out/a.parquet", true],
  ["AbortMultipartUpload", "lab-data/out/a.parquet", true],
  ["DeleteObject", "lab-data/out/a.parquet", true],
  ["DeleteBucket", "lab-data", false],
  ["PutBucketPolicy", "lab-data", false],
  ["GetObject", "lab-data-2/a.parquet", false],
])("a worker that was given a bucket calls %s on %s: %s", async (action, name, allowed) => {
  const request = { action: `s3:${action}`, resource: `arn:aws:s3:::${name}` };
  expect(await mayRole(withBucket.roles, own("WorkerRole"), request)).toBe(allowed);
  expect(await mayRole(roles, own("WorkerRole"), request)).toBe(false);
});

const team = resolveStack(readTemplate("team-access.yml"), {
  parameters: { HttpApiId: API_ID, NamePrefix: "bio-" },
});

test.each([
  ["Read", "all", "GET/v1/clusters", true],
  ["Read", "all", "PUT/v1/clusters/a", false],
  ["Change", "all", "DELETE/v1/clusters/a", true],
  ["Read", "bio-", "GET/v1/clusters/bio-1/events", true],
  ["Read", "bio-", "PATCH/v1/clusters/bio-1", false],
  ["Change", "bio-", "POST/v1/clusters/bio-1/wake", true],
  ["Change", "bio-", "PUT/v1/clusters/physics", false],
  ["Change", "bio-", "GET/v1/clusters", false],
  ["Read", "all", "GET/v1/workloads/a", true],
  ["Read", "all", "DELETE/v1/workloads/a", false],
  ["Change", "all", "DELETE/v1/workloads/a", true],
  ["Read", "bio-", "GET/v1/workloads/bio-nightly", true],
  ["Read", "bio-", "GET/v1/workloads/physics", false],
  ["Read", "bio-", "DELETE/v1/workloads/bio-nightly", false],
  ["Change", "bio-", "GET/v1/workloads/bio-nightly", true],
  ["Change", "bio-", "DELETE/v1/workloads/bio-nightly", true],
  ["Change", "bio-", "DELETE/v1/workloads/physics", false],
])("%s of %s clusters, on %s: %s", async (verb, scope, call, allowed) => {
  const { PolicyDocument } = (scope === "all" ? stack : team).propertiesOf(`${verb}ClustersPolicy`);
  const resource = `arn:aws:execute-api:us-east-1:${ACCOUNT}:${API_ID}/$default/${call}`;
  const user = `arn:aws:iam::${ACCOUNT}:user/ada`;
  expect(await isAllowed([PolicyDocument], user, { action: "execute-api:Invoke", resource })).toBe(allowed);
});

test.each(["Read", "Change"])(
  "%s policies may look up the deployment's stack, and no other",
  async (verb) => {
    for (const from of [stack, team]) {
      const may = (name) =>
        isAllowed(
          [from.propertiesOf(`${verb}ClustersPolicy`).PolicyDocument],
          `arn:aws:iam::${ACCOUNT}:user/ada`,
          {
            action: "cloudformation:DescribeStacks",
            resource: `arn:aws:cloudformation:us-east-1:${ACCOUNT}:stack/${name}/1`,
          },
        );
      expect([await may("dask-autoscaler-prod"), await may("payroll")]).toEqual([true, false]);
    }
  },
);

const teamConnect = resolveStack(readTemplate("connect-access.yml"), {
  parameters: { DeploymentName: NAME, NamePrefix: "bio-" },
});
const tunnel = (cluster, pool = "_scheduler", deployment = `${ACCOUNT}/${NAME}`) => ({
  action: "ssm:StartSession",
  resource: `arn:aws:ec2:us-east-1:${ACCOUNT}:instance/i-0abc`,
  context: Object.fromEntries(
    Object.entries({ cluster, pool, deployment }).map(([tag, value]) => [
      `ssm:resourceTag/dask-autoscaler:${tag}`,
      value,
    ]),
  ),
});
const absent = (name) => ({
  action: "secretsmanager:GetSecretValue",
  resource: `arn:aws:secretsmanager:us-east-1:${ACCOUNT}:secret:dask-autoscaler/${name}`,
});
const store = (name) => ({
  action: "ssm:PutParameter",
  resource: `arn:aws:ssm:us-east-1:${ACCOUNT}:parameter/dask-autoscaler/${name}`,
});

test.each([
  ["anyone tunnels to a scheduler", stack, tunnel("physics"), true],
  ["anyone tunnels to a worker", stack, tunnel("physics", "gpu"), false],
  ["anyone tunnels to another deployment's", stack, tunnel("physics", "_scheduler", "other"), false],
  [
    "anyone opens a shell",
    stack,
    {
      action: "ssm:StartSession",
      resource: `arn:aws:ssm:us-east-1:${ACCOUNT}:document/SSM-SessionManagerRunShell`,
    },
    false,
  ],
  ["anyone stores a certificate", stack, store("physics/cert"), true],
  ["anyone overwrites another secret", stack, store("physics/db"), false],
  ["a team tunnels to its scheduler", teamConnect, tunnel("bio-1"), true],
  ["a team tunnels to another's", teamConnect, tunnel("physics"), false],
  ["a team reads its key", teamConnect, secret("dask-autoscaler/bio-1/key"), true],
  ["a team looks for a key that is not there yet", teamConnect, absent("bio-1/key"), true],
  ["a team looks for another secret", teamConnect, absent("bio-1/db"), false],
  ["a team reads another's", teamConnect, secret("dask-autoscaler/physics/key"), false],
])("with the connect policy, %s", async (_, from, request, allowed) => {
  const { PolicyDocument } = from.propertiesOf("ConnectPolicy");
  expect(await isAllowed([PolicyDocument], `arn:aws:iam::${ACCOUNT}:user/ada`, request)).toBe(allowed);
});

test("every statement of the connect policy that allows a session has its document checked", () => {
  const { Statement } = stack.propertiesOf("ConnectPolicy").PolicyDocument;
  const checks = Statement.filter(({ Action }) => [Action].flat().includes("ssm:StartSession")).map(
    ({ Condition }) => Condition?.BoolIfExists?.["ssm:SessionDocumentAccessCheck"],
  );
  expect(checks).toEqual(["true", "true"]);
});
