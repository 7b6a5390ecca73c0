import { execFile } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { checkEnvironmentFits } from "../../scripts/environment-size.ts";
import { defaultsFor } from "../../scripts/setup/defaults.ts";
import { paramsIn } from "../../scripts/setup/existing.ts";
import { NETWORKS } from "../../scripts/setup/network-stack.ts";
import { choicesSchema, readSettings, variableOf } from "../../src/aws/settings.ts";
import { packageCopy, packaged, ROOT } from "../support/aws/package.ts";
import { readTemplate, resolveStack } from "../support/aws/stack.ts";
import { pythons, tempFolder } from "../support/basics.ts";

const { folder, template } = await packaged();
const resources = template.Resources;
const environment = parse(readFileSync(join(ROOT, "infra/environment.yml"), "utf8"), { logLevel: "error" });
const ofType = (type) =>
  Object.values(resources)
    .filter(({ Type }) => Type === type)
    .map(({ Properties }) => Properties);
const service = readFileSync(join(ROOT, "serverless.yml"), "utf8");
const lint = (...args) =>
  promisify(execFile)(join(dirname(pythons.tools), "cfn-lint"), args).then(
    ({ stdout }) => stdout,
    (error) => `${error.stdout}${error}`,
  );

test("packaging needs no network, and cfn-lint finds nothing in any template", { tags: "long" }, async () => {
  expect(readFileSync(join(folder, "attempts"), "utf8")).toBe("");
  const own = ["quick-start", "machine-roles", "machine-region", "team-access", "connect-access"].map(
    (name) => join(ROOT, `infra/${name}.yml`),
  );
  expect(await lint(join(folder, "template.json"), ...own)).toBe("");
});

test.each(NETWORKS)("cfn-lint finds nothing in setup's %s network", { tags: "long" }, async (network) => {
  const parameters = [`Network=${network}`, "SchedulerInstanceType=none"];
  expect(await lint(join(ROOT, "infra/quick-start.yml"), "--parameters", ...parameters)).toBe("");
});

test("cfn-lint finds nothing in the service with setup's settings", { tags: "long" }, async () => {
  const settings = { ...defaultsFor({}), dualStack: true, workerBucket: "lab-data", savedSettings: "/saved" };
  const args = Object.entries(settings).flatMap(([name, value]) => ["--param", `${name}=${value}`]);
  const file = join(tempFolder(), "template.json");
  writeFileSync(file, JSON.stringify(await packageCopy(args, (made) => made.template)));
  expect(await lint(file)).toBe("");
});

test("setup can read every stage parameter back from a deployed template", () => {
  const defaults = parse(service, { logLevel: "error" }).params.default;
  const found = paramsIn(template, Object.keys(defaults));
  const isUnsetVariable = (name) => defaults[name] === "" && variableOf(name) in environment;
  expect(Object.keys(defaults).filter((name) => !(name in found || isUnsetVariable(name)))).toEqual([]);
});

test("the reconcile bundle is under 1.5 MB", async ({ annotate }) => {
  const bundle = join(folder, "reconcile");
  const files = readdirSync(bundle, { recursive: true }).map((file) => statSync(join(bundle, file)));
  const bytes = files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
  await annotate(`${bytes} bytes, unzipped`);
  expect(bytes).toBeLessThan(1_500_000);
});

test("every route is signed and throttled, every function has its own role, and the table outlives the stack", () => {
  expect(ofType("AWS::ApiGatewayV2::Route").map((route) => route.AuthorizationType)).toEqual(["AWS_IAM"]);
  expect(ofType("AWS::ApiGatewayV2::Stage")).toMatchObject([
    { DefaultRouteSettings: { ThrottlingRateLimit: 50 } },
  ]);
  const functions = ofType("AWS::Lambda::Function");
  expect(new Set(functions.map(({ Role }) => JSON.stringify(Role))).size).toBe(5);
  expect(functions).toMatchObject(Array(5).fill({ Architectures: ["arm64"], Runtime: "nodejs24.x" }));
  expect(ofType("AWS::Logs::LogGroup").map(({ RetentionInDays }) => RetentionInDays)).toEqual(
    Array(6).fill(30),
  );
  expect(resources.ReconcileLambdaFunction.Properties).toMatchObject({ MemorySize: 256, VpcConfig: {} });
  expect(resources.Table).toMatchObject({
    DeletionPolicy: "RetainExceptOnCreate",
    UpdateReplacePolicy: "Retain",
  });
  expect(resources.Table.Properties.TableName).toBeUndefined();
});

test("throttles have alarms, and a silent sweep notifies but a new deployment does not", () => {
  const alarms = ofType("AWS::CloudWatch::Alarm");
  const throttled = alarms.filter(({ MetricName }) => MetricName === "Throttles");
  expect(throttled.map(({ Dimensions }) => Dimensions[0].Value.Ref)).toEqual([
    "PolicyLambdaFunction",
    "ReconcileLambdaFunction",
  ]);
  expect(alarms.filter(({ TreatMissingData }) => TreatMissingData === "breaching")).toEqual([]);
  const { propertiesOf } = resolveStack(template, { parameters: { AlarmTopic: "topic" } });
  expect(propertiesOf("UnvisitedClustersAlarm")).toMatchObject({
    TreatMissingData: "missing",
    InsufficientDataActions: ["topic"],
  });
});

test("the guard is deleted before anything that clusters need", () => {
  const first = [
    ...resources.Guard.DependsOn,
    ...JSON.stringify(resources.Guard.Properties).match(/\w+/g),
    "Guard",
  ];
  expect(Object.keys(resources).filter((id) => !first.includes(id))).toEqual([]);
});

test("the reconcile function's role, with its right to delete network interfaces, goes after the function", () => {
  expect(resources.ReconcileLambdaFunction.Properties.Role).toEqual({
    "Fn::GetAtt": ["ReconcileRole", "Arn"],
  });
  expect(JSON.stringify(resources.ReconcileRole.Properties.Policies)).toContain("ec2:DeleteNetworkInterface");
});

test("spot notices reach their function from this region and from the bus that others forward to", () => {
  const { EventPattern } = readTemplate("machine-region.yml").Resources.ForwardNotices.Properties;
  const rules = ofType("AWS::Events::Rule").filter(({ Targets }) =>
    JSON.stringify(Targets).includes("InterruptionLambdaFunction"),
  );
  expect(rules.map((rule) => [rule.EventBusName, rule.EventPattern])).toEqual([
    [undefined, EventPattern],
    [{ Ref: "NoticeBus" }, EventPattern],
  ]);
  expect(resources.NoticeBus.Properties.Policy).toBeUndefined();
});

test("every setting is a stage parameter, and every stage parameter is documented", () => {
  expect(Object.keys(environment)).toEqual(
    expect.arrayContaining(Object.keys(choicesSchema.shape).map(variableOf)),
  );
  const docs = ["guides/deploy", "guides/network", "reference/limits"]
    .map((page) => readFileSync(join(ROOT, `docs/${page}.md`), "utf8"))
    .join();
  const names = Object.keys(parse(service, { logLevel: "error" }).params.default);
  expect(names.filter((name) => !docs.includes(`\`${name}\``))).toEqual([]);
});

const amis = (length) => Array.from({ length }, (_, at) => `ami-${String(at).padStart(17, "0")}`).join();

test("settings have about 2.7 KB of Lambda's environment, and the longest is named once they pass it", () => {
  const { Variables } = resources.PolicyLambdaFunction.Properties.Environment;
  const check = (length) => () =>
    checkEnvironmentFits(
      { ...Variables, [variableOf("allowedAmis")]: amis(length) },
      template.Parameters.DeploymentName.Default,
    );
  expect(check(120)).not.toThrow();
  expect(check(140)).toThrow(/over the 4 KB.*longest are allowedAmis \(3079 bytes\).*Shorten/);
});

test("a stage's parameters reach the functions and the roles, and a kept table is used as it is", {
  tags: "long",
}, async () => {
  const role = "arn:aws:iam::210987654321:role/launch";
  const stage = `params:
  team:
    subnets: subnet-0123456789abcdef0, subnet-0123456789abcdef1
    securityGroups: sg-0123456789abcdef0
    functionSecurityGroups: sg-0123456789abcdef1
    autoscaling: false
    defaultWorkers: 4
    allowedRoles: ${role}
    prices: m7i.large=0.08, spot m7i.large=0.03
`;
  const args = [
    "--stage",
    "team",
    "--region",
    "eu-west-1",
    "--param",
    "maxWorkerMemory=8 GiB",
    "--param",
    "keptTable=old",
  ];
  const staged = await packageCopy(
    args,
    (made) => made.template,
    (text) => text.replace("params:\n", stage),
  );
  const { propertiesOf } = resolveStack(staged);
  const { Environment, VpcConfig } = propertiesOf("ReconcileLambdaFunction");
  const variables = Object.entries(Environment.Variables).map(([name, value]) => [name, String(value)]);
  expect(readSettings(Object.fromEntries(variables))).toMatchObject({
    deployment: "123456789012/dask-autoscaler-team-eu-west-1",
    table: "old",
    autoscaling: false,
    defaultWorkers: 4,
    maxWorkerMemory: "8GiB",
    allowedRoles: [role],
    prices: { "m7i.large": 0.08, "spot m7i.large": 0.03 },
    logGroup: "/dask-autoscaler/dask-autoscaler-team-eu-west-1/machines",
  });
  expect(propertiesOf("NoticeBus").Policy.Statement).toMatchObject([
    { Principal: { AWS: ["arn:aws:iam::210987654321:root"] }, Action: "events:PutEvents" },
  ]);
  expect(VpcConfig.SubnetIds).toEqual(["subnet-0123456789abcdef0", "subnet-0123456789abcdef1"]);
  expect(JSON.stringify(propertiesOf("ReconcileRole"))).toMatch(new RegExp(`"${role}".*table/old"`));
});

test.each([
  ["maxWorker=5", "maxWorker: not a stage parameter"],
  ["maxWorkers=lots", 'maxWorkers: "lots" will not do'],
  [`allowedAmis=${amis(190)}`, "over the 4 KB"],
])("--param %# stops the packaging", { tags: "long" }, async (param, message) => {
  const failure = await packageCopy(["--param", param], () => ({})).catch((error) => error);
  expect(`${failure.stdout}${failure.stderr}`).toContain(message);
});
