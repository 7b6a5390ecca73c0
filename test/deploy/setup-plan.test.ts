import { expect, test } from "vitest";
import { asParams } from "../../scripts/saved-settings.ts";
import { defaultsFor } from "../../scripts/setup/defaults.ts";
import { planSetup } from "../../scripts/setup/plan.ts";

const DEFAULTS = {
  subnets: { "Fn::ImportValue": "dask-autoscaler-network-Subnets" },
  dualStack: "false",
  instanceTypes: "m7i.xlarge",
  maxMachines: "",
  workerBucket: "",
};
const target = ({ region = "us-east-1", own = {} } = {}) => ({
  stage: "prod",
  stack: "dask-autoscaler-prod",
  access: { region },
  params: { default: DEFAULTS, own },
});
const network = (kind) => ({ Parameters: [{ ParameterKey: "Network", ParameterValue: kind }] });

test.each([
  [{}, { instanceTypes: "m7i.xlarge", defaultWorkers: "10" }],
  [{ freeVcpus: 32 }, { instanceTypes: "m7i.xlarge", defaultWorkers: "7" }],
  [{ freeVcpus: 8 }, { instanceTypes: "m7i.large", defaultWorkers: "3" }],
  [{ freeVcpus: 0 }, { instanceTypes: "m7i.large", defaultWorkers: "1" }],
  [{ isFreePlan: true }, { instanceTypes: "m7i-flex.large", defaultSchedulerInstanceType: "m7i-flex.large" }],
  [{ family: "m5" }, { instanceTypes: "m5.xlarge", defaultSchedulerInstanceType: "m5.large" }],
  [{ freeInvocations: 10 }, { maxClusters: "4" }],
])("an account with %j gets %j", (allowance, settings) => {
  expect(defaultsFor(allowance)).toMatchObject(settings);
});

test("Lambda's usual quota sets no limit on clusters", () => {
  expect(defaultsFor({ freeInvocations: 1000 })).not.toHaveProperty("maxClusters");
});

test("a deployment in an existing VPC keeps its settings, and gets neither a network nor new defaults", () => {
  const inForce = { ...DEFAULTS, subnets: "subnet-1,subnet-2", maxMachines: 5 };
  expect(planSetup({}, target(), { inForce }, { freeVcpus: 5 })).toEqual({
    settings: { subnets: "subnet-1,subnet-2", maxMachines: "5" },
  });
});

test("a second setup keeps its bucket and its network until a flag changes them", () => {
  const saved = { workerBucket: "lab-data", dualStack: "false" };
  const existing = { saved, inForce: { ...DEFAULTS, ...saved }, network: network("nat") };
  const settingsWith = (options) => planSetup(options, target(), existing, {}).settings;
  expect(settingsWith({})).toEqual(saved);
  expect(settingsWith({ bucket: false, network: "dual-stack" })).toEqual({ dualStack: "true" });
});

test("a stage's own section wins over a saved setting, even to unset it", () => {
  const params = asParams({ maxClusters: "4", defaultWorkers: "1" }, target({ own: { maxClusters: "" } }));
  expect(params.join(" ")).toMatch(/^--param defaultWorkers=1 --param savedSettings=\S+$/);
});

test.each([
  [{ network: "dual-stack" }, { region: "ap-south-2" }, {}, /^--network: ap-south-2 lacks/],
  [{ network: "nat" }, { own: { subnets: "subnet-1" } }, {}, /^--network: prod has subnets of its own/],
  [{ network: "nat" }, { own: { dualStack: true } }, {}, /^dualStack: serverless.yml sets it/],
  [{ bucket: "a-b" }, { own: { workerBucket: "c-d" } }, {}, /^--bucket: serverless.yml sets/],
  [
    { network: "nat" },
    {},
    { network: network("dual-stack"), neighbours: ["dask-autoscaler-test"] },
    /also serves dask-autoscaler-test/,
  ],
])("%j is refused for %j", (options, place, existing, message) => {
  expect(() => planSetup(options, target(place), existing, {})).toThrow(message);
});
