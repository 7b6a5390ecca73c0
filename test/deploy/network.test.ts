import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { checkSubnetsAreAlike, takesPublicAddress } from "../../src/aws/ec2/public-address.ts";
import { checkChoices, readSettings, variableOf } from "../../src/aws/settings.ts";
import { MINUTE } from "../../src/policy/units.ts";
import { PARTNER } from "../support/aws/deployment.ts";
import { lambdaFunction } from "../support/aws/lambda.ts";
import { packaged, ROOT } from "../support/aws/package.ts";
import { readTemplate, resolveStack } from "../support/aws/stack.ts";
import { tempFolder } from "../support/basics.ts";

const { folder, template } = await packaged();
const [OWN, OTHER] = ["subnet-0123456789abcdef0", "subnet-0123456789abcdef1"];

function variablesWith(settings) {
  const imports = {
    "dask-autoscaler-network-Subnets": OWN,
    "dask-autoscaler-network-ClusterSecurityGroup": "sg-0123456789abcdef0",
    "dask-autoscaler-network-FunctionSecurityGroup": "sg-0123456789abcdef1",
  };
  return {
    ...resolveStack(template, { imports }).propertiesOf("ReconcileLambdaFunction").Environment.Variables,
    ...Object.fromEntries(Object.entries(settings).map(([name, value]) => [variableOf(name), value])),
  };
}

describe("the quick start's network", () => {
  const network = readTemplate("quick-start.yml");
  /** The resources that one value of Network makes. What is not a parameter stays a reference. */
  function resourcesWith(Network) {
    const absent = Network === "nat" ? "IsDualStack" : "HasNat";
    const choose = (_, value) => {
      const [condition, yes, no] = value?.["Fn::If"] ?? [];
      if (!["HasNat", "IsDualStack"].includes(condition)) return value;
      const chosen = condition === absent ? no : yes;
      return chosen.Ref === "AWS::NoValue" ? undefined : chosen;
    };
    const resources = JSON.parse(JSON.stringify(network.Resources, choose));
    return Object.fromEntries(Object.entries(resources).filter(([, { Condition }]) => Condition !== absent));
  }
  const [nat, dualStack] = ["nat", "dual-stack"].map(resourcesWith);

  test("has NAT by default, and in dual-stack has nothing that is billed while idle", () => {
    const billed = (resources) =>
      Object.keys(resources).filter((id) => /NatGateway|EIP/.test(resources[id].Type));
    expect(network.Parameters.Network.Default).toBe("nat");
    expect([billed(nat), billed(dualStack)]).toEqual([["NatAddress", "Nat"], []]);
  });

  test("changes from one to the other only in properties that CloudFormation updates in place", () => {
    const changed = Object.keys(nat)
      .filter((id) => id in dualStack)
      .flatMap((id) => {
        const [from, to] = [nat, dualStack].map((resources) => resources[id].Properties ?? {});
        return Object.keys({ ...from, ...to })
          .filter((name) => JSON.stringify(from[name]) !== JSON.stringify(to[name]))
          .map((name) => `${id}.${name}`);
      });
    expect(changed).toEqual([
      "SubnetA.MapPublicIpOnLaunch",
      "SubnetB.MapPublicIpOnLaunch",
      "NatRoute.NatGatewayId",
      "NatRoute.GatewayId",
      "FunctionSecurityGroup.SecurityGroupEgress",
    ]);
  });
});

test.each([
  [{ allowedRegions: "eu-west-1,eu-south-2" }, /^allowedRegions: .* in eu-south-2, .*--network nat/],
  [{ region: "il-central-1" }, /^dualStack: .* in il-central-1, .*--network nat/],
])("a dual-stack deployment refuses %j, which one with NAT takes", (settings, message) => {
  for (const read of [checkChoices, readSettings]) {
    expect(() => read(variablesWith({ ...settings, dualStack: "true" }))).toThrow(message);
    expect(() => read(variablesWith(settings))).not.toThrow();
  }
});

test("the region is known before a deploy, so that it can be refused then", () => {
  const { Variables } = template.Resources.PolicyLambdaFunction.Properties.Environment;
  expect(Variables[variableOf("region")]).toBe("us-east-1");
});

test.each([
  [{}, true],
  [{ subnets: [OWN], region: "us-east-1", role: "arn:aws:iam::123456789012:role/other" }, true],
  [{ subnets: [OTHER] }, false],
  [{ subnets: [OWN], region: "eu-west-1" }, false],
  [{ subnets: [OWN], role: PARTNER.role }, false],
])("a machine with %j takes a public address: %s, and never behind NAT", (machine, expected) => {
  const takes = (dualStack) => takesPublicAddress({ machine }, readSettings(variablesWith({ dualStack })));
  expect([takes("true"), takes("false")]).toEqual([expected, false]);
});

test("a pool cannot mix dual-stack subnets with others", () => {
  const check = (dualStack, subnets) => () =>
    checkSubnetsAreAlike({ machine: { subnets } }, readSettings(variablesWith({ dualStack })));
  expect(check("true", [OWN, OTHER])).toThrow(`machine.subnets: machines need a public address in ${OWN}`);
  for (const allowed of [check("false", [OWN, OTHER]), check("true", [OWN]), check("true", [OTHER])])
    expect(allowed).not.toThrow();
});

const DYNAMODB = "dynamodb.us-east-1.amazonaws.com";
const PROBE = { probe: { secretsManager: false } };

test.each([
  ["reconcile", "true", PROBE, [DYNAMODB, "scheduler.us-east-1.api.aws IPv6", "sts.us-east-1.api.aws IPv6"]],
  [
    "reconcile",
    "false",
    PROBE,
    [DYNAMODB, "scheduler.us-east-1.amazonaws.com", "sts.us-east-1.amazonaws.com"],
  ],
  [
    "policy",
    "true",
    {
      version: "2.0",
      rawPath: "/v1/deployment/checks",
      headers: {},
      requestContext: { domainName: "api.invalid", http: { method: "POST" } },
    },
    ["lambda.us-east-1.amazonaws.com", "sts.us-east-1.amazonaws.com"],
  ],
])(
  "the %s function with dualStack=%s picks its endpoints",
  { tags: "long" },
  async (name, dualStack, event, hosts) => {
    const attempts = join(tempFolder(), "attempts");
    writeFileSync(attempts, "");
    const env = {
      ...process.env,
      ...variablesWith({ dualStack }),
      // Every connection is refused inside the process, before a name is looked up.
      NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, "test/support/aws/no-network.cjs"))}`,
      NETWORK_ATTEMPTS: attempts,
      AWS_ENDPOINT_URL: undefined,
    };
    const bundle = lambdaFunction(join(folder, name), env, MINUTE);
    onTestFinished(bundle.stop);
    await bundle.invoke(event);
    expect([...new Set(readFileSync(attempts, "utf8").trim().split("\n"))].sort()).toEqual(hosts);
  },
);
