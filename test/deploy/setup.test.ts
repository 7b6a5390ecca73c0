import { execFile } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CloudFormationClient, CreateStackCommand } from "@aws-sdk/client-cloudformation";
import { DescribeParametersCommand, SSMClient } from "@aws-sdk/client-ssm";
import { expect, onTestFinished, test, vi } from "vitest";
import { inSetupRegion, networkParams } from "../../scripts/like-setup.ts";
import { savedSettingsOf } from "../../scripts/saved-settings.ts";
import { paramsIn } from "../../scripts/setup/existing.ts";
import { parseTemplate, templateText } from "../../scripts/template.ts";
import { cloudFormationStandIn } from "../support/aws/cloudformation.ts";
import { startEmulators } from "../support/aws/emulators.ts";
import { copyProject, offline, reuseBundles } from "../support/aws/package.ts";
import { tempFolder } from "../support/basics.ts";
import { localMode } from "../support/local-mode.ts";

const [NETWORK, SERVICE] = ["dask-autoscaler-network", "dask-autoscaler-prod"];
const LONG = { tags: "long", timeout: 900_000 };

/** Runs npm's scripts, each in a fresh clone. */
function runner(settings) {
  // tsx keeps what it has compiled by its path.
  const usedFolders = [];
  return async (line, { input = "", edit = undefined, env = {} } = {}) => {
    const cwd = usedFolders.pop() ?? tempFolder();
    rmSync(cwd, { recursive: true });
    copyProject(cwd, edit);
    await reuseBundles(cwd);
    const [script, ...args] = line.split(" ");
    const options = {
      cwd,
      env: { ...process.env, HOME: cwd, npm_config_update_notifier: "false", ...settings, ...env },
    };
    return new Promise((resolve) => {
      execFile(
        "npm",
        ["run", "--silent", "--ignore-scripts", script, "--", ...args],
        options,
        (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, output: stdout + stderr }),
      ).stdin.end(input);
    }).finally(() => usedFolders.push(cwd));
  };
}

/** An account with AWS's quota for a new one, in moto and the stand-in for CloudFormation. */
async function newAccount() {
  const emulators = await startEmulators();
  onTestFinished(emulators.stop);
  const cloud = cloudFormationStandIn(emulators.direct.moto);
  const account = { cloud, endpoint: emulators.direct.moto, deniesSsm: false, linkedRoles: [] };
  emulators.intercept = (call) => {
    // moto gives this role another name than AWS does.
    if (call.action === "CreateServiceLinkedRole") account.linkedRoles.push(call.params.AWSServiceName);
    if (call.service === "ssm" && account.deniesSsm)
      return { status: 400, body: '{"__type":"AccessDeniedException"}' };
    if (call.action === "GetServiceQuota") return { status: 200, body: '{"Quota":{"Value":5}}' };
    if (call.action === "GetAccountSettings")
      return { status: 200, body: '{"AccountLimit":{"ConcurrentExecutions":10}}' };
    // The guard, which has its own tests.
    if (call.action.endsWith("/invocations")) return { status: 200, body: '"the stack can be removed"' };
    return cloud.answer(call);
  };
  const run = runner({ AWS_ENDPOINT_URL: emulators.endpoint, SLS_AWS_MONITORING_FREQUENCY: "10" });
  return Object.assign(account, {
    /** Wants the script to end with `code`, and the stacks to change in just this way. */
    async expectRun(line, code, changes, options = {}) {
      const { output, ...ended } = await run(line, options);
      expect({ code: ended.code, changes: cloud.history.splice(0) }, output).toEqual({ code, changes });
      return output;
    },
    inForce: (...names) => paramsIn(parseTemplate(cloud.stack(SERVICE).body), names),
    saved: async () => (await new SSMClient(account).send(new DescribeParametersCommand({}))).Parameters,
  });
}

test("deploy and remove follow setup's region, and a new stage its network", LONG, async () => {
  const { endpoint } = await newAccount();
  onTestFinished(() => void vi.unstubAllEnvs());
  const env = { AWS_ENDPOINT_URL: endpoint, AWS_REGION: undefined, AWS_DEFAULT_REGION: "eu-west-1" };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const { target } = await inSetupRegion([]);
  expect([target.access.region, await networkParams(target, [])]).toEqual(["us-east-1", []]);

  await savedSettingsOf({ ...target, access: { region: "eu-west-1" } }).write({});
  expect(await inSetupRegion([])).toMatchObject({
    args: ["--region", "eu-west-1"],
    target: { access: { region: "eu-west-1" } },
  });
  await new CloudFormationClient({ region: "us-east-1" }).send(
    new CreateStackCommand({
      StackName: NETWORK,
      TemplateBody: JSON.stringify({ Parameters: { Network: { Type: "String" } }, Resources: {} }),
      Parameters: [{ ParameterKey: "Network", ParameterValue: "dual-stack" }],
    }),
  );
  expect(await networkParams(target, [])).toEqual(["--param", "dualStack=true"]);
  expect(await networkParams(target, ["--param", "subnets=subnet-1"])).toEqual([]);
});

test("the plan needs no credentials or network, and NAT is what costs", LONG, async () => {
  const attempts = join(tempFolder(), "attempts");
  writeFileSync(attempts, "");
  const run = runner({
    ...offline(attempts),
    AWS_ACCESS_KEY_ID: "",
    AWS_SECRET_ACCESS_KEY: "",
    AWS_REGION: "",
  });
  const [words, ...plans] = await Promise.all(
    ["--network nat", "--json", "--json --region ap-south-2"].map((more) => run(`setup --plan ${more}`)),
  );
  const [usual, lacking] = plans.map(({ stdout }) => JSON.parse(stdout));
  expect(readFileSync(attempts, "utf8")).toBe("");
  expect(usual.resourceTypes).toEqual(
    expect.arrayContaining(["AWS::EC2::EgressOnlyInternetGateway", "AWS::Lambda::Function"]),
  );
  expect(usual.resourceTypes.filter((type) => /NatGateway|EIP|EC2::Instance/.test(type))).toEqual([]);
  expect(usual.idleMonthlyUsd).toBeLessThanOrEqual(2);
  expect(lacking.resourceTypes).toContain("AWS::EC2::NatGateway");
  expect(lacking.idleMonthlyUsd - usual.idleMonthlyUsd).toBeCloseTo(36.5);
  expect(plans[1].output).toContain("ap-south-2 lacks the IPv6 endpoints");
  expect(words.code, words.output).toBe(0);
  expect(words.stdout).toMatch(/account unchecked.*a NAT gateway.*syncByDefault: true/s);
  expect(words.stdout).toContain(`$${lacking.idleMonthlyUsd.toFixed(2)} a month`);
});

test(
  "a setup that fails twice is resumed, keeps its settings through a deploy, and is undone",
  LONG,
  async () => {
    const [account, service] = await Promise.all([newAccount(), localMode()]);
    const { cloud, expectRun, inForce } = account;
    const env = { DASK_AUTOSCALER_TOKEN: service.token };
    cloud.url = service.url;

    cloud.failing = "Vpc";
    const first = await expectRun("setup --bucket lab-data", 1, [`CREATE ${NETWORK} fails`], {
      input: "y\n",
    });
    expect(first).toMatch(/quota is 5 vCPUs.*no bucket lab-data.*\$1\.\d\d a month.*Go ahead\?/s);
    expect(first).toMatch(/Vpc: The limit has been reached.*resumes/);
    expect(account.linkedRoles).toEqual(["spot.amazonaws.com"]);

    cloud.failing = "Guard";
    await expectRun("setup --yes", 1, [
      `DELETE ${NETWORK}`,
      `CREATE ${NETWORK}`,
      `CREATE ${SERVICE}`,
      `UPDATE ${SERVICE} fails`,
    ]);
    expect(cloud.stack(NETWORK).parameters).toMatchObject({
      Network: "dual-stack",
      SchedulerInstanceType: "none",
    });

    cloud.failing = undefined;
    const done = await expectRun("setup --yes", 0, [`UPDATE ${SERVICE}`], { env });
    expect(done).toContain("from dask_autoscaler import Cluster");
    const settings = {
      dualStack: "true",
      workerBucket: "lab-data",
      instanceTypes: "m7i.large",
      defaultWorkers: "1",
      maxClusters: "4",
      syncByDefault: "true",
      defaultSchedulerWorker: "true",
      defaultSchedulerIdleTimeout: "20m",
    };
    expect(inForce(...Object.keys(settings))).toEqual(settings);

    const edit = (text) => text.replace("params:\n", "params:\n  prod:\n    defaultWorkers: 7\n");
    await expectRun("deploy --param instanceTypes=c7i.large", 0, [`UPDATE ${SERVICE}`], { edit });
    expect(inForce(...Object.keys(settings))).toEqual({
      ...settings,
      defaultWorkers: "7",
      instanceTypes: "c7i.large",
    });

    account.deniesSsm = true;
    expect(await expectRun("deploy", 1, [])).toContain("would lose the settings that setup saved");
    account.deniesSsm = false;

    const removed = await expectRun("remove", 0, [`DELETE ${SERVICE}`, `DELETE ${NETWORK}`]);
    expect(removed).toMatch(/table .* is kept.*bucket .* is kept.*AWSServiceRoleForEC2Spot is kept/s);
    expect(await account.saved()).toEqual([]);
  },
);

test(
  "setup upgrades what deploy made and changes none of it, and a failed switch of network is undone",
  LONG,
  async () => {
    const account = await newAccount();
    const { cloud, expectRun, inForce } = account;
    const params = {
      StackName: NETWORK,
      TemplateBody: templateText("quick-start.yml"),
      "Parameters.member.1.ParameterKey": "Range",
      "Parameters.member.1.ParameterValue": "10.7.0.0/16",
    };
    for (const action of ["CreateStack", "DescribeStacks"])
      await cloud.answer({ service: "cloudformation", action, params });
    account.deniesSsm = true;
    await expectRun("deploy --param maxMachines=5 --param logRetentionDays=7", 0, [
      `CREATE ${NETWORK}`,
      `CREATE ${SERVICE}`,
      `UPDATE ${SERVICE}`,
    ]);
    account.deniesSsm = false;
    const names = [
      "dualStack",
      "maxMachines",
      "logRetentionDays",
      "instanceTypes",
      "defaultWorkers",
      "syncByDefault",
    ];
    const before = inForce(...names);

    expect(await expectRun("setup", 1, [])).toMatch(
      /Keep the stack.*AWS::EC2::Instance, which is not counted.*nothing was changed/s,
    );
    expect(await account.saved()).toEqual([]);

    cloud.failing = "Guard";
    await expectRun("setup --yes --network dual-stack", 1, [
      `UPDATE ${NETWORK}`,
      `UPDATE ${SERVICE} fails`,
      `UPDATE ${NETWORK}`,
    ]);
    expect(cloud.stack(NETWORK).parameters).toMatchObject({ Network: "nat", Range: "10.7.0.0/16" });

    // Nothing answers at this deployment's URL.
    cloud.failing = undefined;
    expect(await expectRun("setup --yes", 1, [`UPDATE ${SERVICE}`])).toContain(
      "in place, but its self-test did not pass",
    );
    expect(inForce(...names)).toEqual(before);

    expect(await expectRun("remove", 0, [`DELETE ${SERVICE}`])).toMatch(
      /is kept, and its NAT gateway is still billed: setup did not make it/,
    );
  },
);
