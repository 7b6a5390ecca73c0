/** @module-tag long */
import { CloudWatchLogsClient, CreateLogGroupCommand } from "@aws-sdk/client-cloudwatch-logs";
import { GetParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { quotaOf } from "../../src/aws/ec2/quotas.ts";
import { TAGS } from "../../src/aws/ec2/tags.ts";
import { checkDeployment } from "../../src/aws/preflight/checks.ts";
import { dryRunLaunch } from "../../src/aws/preflight/dry-run.ts";
import { probeServices } from "../../src/aws/preflight/probe.ts";
import { wire } from "../../src/aws/wiring.ts";
import { NAME } from "../support/aws/deployment.ts";
import { makeDualStack } from "../support/aws/dual-stack.ts";
import { ec2Error, valuesOf } from "../support/aws/emulators.ts";
import { createInstanceProfile, json, jsonError, sharedAccount } from "./account.ts";
import { soundNetwork, tcp } from "./network.ts";

const aws = sharedAccount();
let net: Awaited<ReturnType<typeof soundNetwork>>;
let fault: ((call) => unknown) | undefined;
let quotas: Record<string, number>;

beforeAll(async () => {
  const endpoint = aws.emulators.direct.moto;
  await createInstanceProfile(endpoint, `${NAME}-worker`);
  // moto loads its public parameters at first use, for longer than a check would wait.
  const Name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64";
  await new SSMClient({ endpoint }).send(new GetParameterCommand({ Name }));
  const logGroupName = process.env.DASK_AUTOSCALER_LOG_GROUP;
  await new CloudWatchLogsClient({ endpoint }).send(new CreateLogGroupCommand({ logGroupName }));
});

beforeEach(async () => {
  net = await soundNetwork(aws.emulators.direct.moto);
  Object.assign(aws.settings, net.settings);
  fault = undefined;
  quotas = { "L-1216C47A": 1000 };
  aws.emulators.intercept = async (call) => {
    const { action, params } = call;
    const own = await fault?.(call);
    if (own) return own;
    if (params.dryRun) return json(await dryRunLaunch(params, wire("reconcile").sessionsOf));
    if (params.probe) return json(await probeServices(params, wire("reconcile")));
    // moto has no quotas of EC2's.
    if (action === "GetAWSDefaultServiceQuota") return json({ Quota: { Value: 0 } });
    if (action !== "GetServiceQuota") return undefined;
    const Value = quotas[params.QuotaCode];
    return Value === undefined ? jsonError("NoSuchResourceException") : json({ Quota: { Value } });
  };
});

/** Whatever is not ok, by name, as "RESULT: DETAIL => CURE". */
async function troubles(policy, deadline) {
  const cluster = policy && (policy.id ? policy : await aws.cluster(policy));
  const checks = await checkDeployment(aws, aws.sessions(), cluster, deadline);
  const troubled = checks.filter(({ result }) => result !== "ok");
  for (const { cure } of troubled) expect(cure).toMatch(/\w/);
  return Object.fromEntries(
    troubled.map(({ name, result, detail, cure }) => [name, `${result}: ${detail} => ${cure}`]),
  );
}

const like = (pattern) => expect.stringMatching(new RegExp(pattern, "s"));
const both = (pattern) => ({ "routes: machines": like(pattern), "routes: function": like(pattern) });
const ROUTE = "function reaches AWS";
const failing = (action, reply) => (call) => call.action === action && reply;

test("a sound cluster passes, with a dry run for each pool and market, and leaves nothing behind", async () => {
  quotas["L-34B43A08"] = 1000;
  const pools = {
    big: { machine: { instanceTypes: ["r5.large"], market: "spot-with-fallback" }, scaling: { maximum: 1 } },
  };
  expect(await troubles({ pools })).toEqual({});
  const runs = aws
    .callsOf("RunInstances")
    .map(({ params }) =>
      ["DryRun", "InstanceType", "InstanceMarketOptions.MarketType", "NetworkInterface.1.SubnetId"].map(
        (name) => params[name],
      ),
    );
  expect(runs.sort()).toEqual([
    ["true", "m7i.large", undefined, net.inner.id],
    ["true", "m7i.xlarge", undefined, net.inner.id],
    ["true", "r5.large", undefined, net.inner.id],
    ["true", "r5.large", "spot", net.inner.id],
  ]);
  const fleets = aws
    .callsOf("CreateFleet")
    .map(({ params }) =>
      [params.DryRun, ...valuesOf(params, /InstanceType$/), ...valuesOf(params, /CapacityType$/)].join(" "),
    );
  expect(fleets.sort()).toEqual([
    "true m7i.large on-demand",
    "true m7i.xlarge on-demand",
    "true r5.large on-demand",
    "true r5.large spot",
  ]);
  const templatesIn = (action) =>
    new Set(aws.callsOf(action).flatMap(({ params }) => valuesOf(params, /LaunchTemplateName$/)));
  expect(templatesIn("CreateFleet")).toEqual(templatesIn("CreateLaunchTemplate"));
  expect((await net.ec2.describeLaunchTemplates({})).LaunchTemplates).toEqual([]);
  const others = aws.emulators.calls.filter(
    ({ action, params }) =>
      !params.DryRun && !/^(Describe|Get|Query|AssumeRole|GET|POST)|LaunchTemplate$/.test(action),
  );
  expect(others).toEqual([]);
});

describe("the launch", () => {
  const launches = (pattern) => ({ "launch: workers": like(pattern), "launch: scheduler": like(pattern) });
  const isRun = ({ params }) => params.RoleSessionName === "dask-autoscaler-doctor";
  const denied = {
    status: 403,
    body: "<ErrorResponse><Error><Code>AccessDenied</Code><Message>untrusted</Message></Error></ErrorResponse>",
  };

  test.each([
    [
      "is denied",
      failing("RunInstances", ec2Error("UnauthorizedOperation", "no iam:PassRole", 403)),
      "^failed.*no iam:PassRole.*=>.*passableRoles",
    ],
    ...["CreateLaunchTemplate", "CreateFleet"].map((call) => [
      `is denied ${call}`,
      failing(call, ec2Error("UnauthorizedOperation", "by a policy", 403)),
      `^failed: EC2 would refuse ${call}.*=>.*service control policy`,
    ]),
    [
      "has a type outside the free plan",
      failing(
        "RunInstances",
        ec2Error("InvalidParameterCombination", "The specified instance type is not eligible for Free Tier."),
      ),
      "^failed.*=> set (machine.instanceTypes|scheduler.instanceType) to m7i-flex.large",
    ],
    [
      "is throttled",
      failing("RunInstances", ec2Error("RequestLimitExceeded", "slow", 503)),
      "^skipped.*=> repeat",
    ],
    [
      "cannot reach EC2",
      failing("RunInstances", { lost: true }),
      "^failed.*cannot reach EC2.*=>.*NAT gateway",
    ],
    [
      "gets no verdict",
      ({ params }) => params.dryRun && json({ errorMessage: "crashed" }),
      "^skipped.*crashed",
    ],
  ])("%s", async (_, reply, pattern) => {
    fault = reply;
    expect(await troubles()).toEqual(launches(pattern));
  });

  test("is not trusted, which is no fault of the route", async () => {
    fault = (call) => isRun(call) && denied;
    expect(await troubles()).toEqual({
      ...launches("^failed.*cannot assume.*=>.*machine-roles.yml"),
      [ROUTE]: like("^skipped.*no session"),
    });
  });

  test("gives EC2 an instance profile's ARN as an ARN", async () => {
    const instanceProfile = `arn:aws:iam::123456789012:instance-profile/${NAME}-worker`;
    expect(await troubles({ machine: { instanceProfile } })).toEqual({});
    expect(aws.callsOf("RunInstances")[0].params["IamInstanceProfile.Arn"]).toBe(instanceProfile);
  });

  test("names an instance profile or an AMI that is missing", async () => {
    expect(await troubles({ machine: { instanceProfile: "gone" } })).toEqual(launches("^failed.*gone"));
    expect(await troubles({ machine: { ami: "ami-0123456789abcdef0" } })).toMatchObject({
      ...launches("^failed: machine.ami: EC2 has no ami-0123456789abcdef0"),
      "security groups: among workers": like("^skipped"),
    });
  });

  test("without the role or the instance types, the rest is said to be skipped", async () => {
    const rest = { "launch, network and quotas": like("^skipped") };
    aws.settings.instanceTypes = ["m99.large"];
    expect(await troubles()).toEqual({
      "instance types": like("^failed.*m99.large.*=>.*instanceTypes"),
      ...rest,
    });
    fault = failing("AssumeRole", denied);
    expect(await troubles()).toEqual({
      "launch role": like("^failed: untrusted.*externalId"),
      [ROUTE]: like("^skipped"),
      ...rest,
    });
  });
});

describe("routes", () => {
  test.each([
    ["none", () => net.inner.reroute(), "^failed.*no route to the internet.*=> in rtb-.*NAT gateway"],
    [
      "an internet gateway",
      () => net.inner.reroute({ GatewayId: net.gateway }),
      "^failed.*public address.*=> use a private subnet",
    ],
    [
      "a deleted NAT gateway",
      () => net.ec2.deleteNatGateway({ NatGatewayId: net.nat }),
      "^failed.*which is deleted",
    ],
    [
      "a NAT gateway in a private subnet",
      () => net.outer.reroute(),
      "^failed.*whose own subnet.*=>.*internet gateway",
    ],
    [
      "a transit gateway",
      async () =>
        net.inner.reroute({
          TransitGatewayId: (await net.ec2.createTransitGateway({})).TransitGateway.TransitGatewayId,
        }),
      "^skipped.*tgw-.*cannot be followed",
    ],
  ])("through %s", async (_, change, pattern) => {
    await change();
    expect(await troubles()).toEqual(both(pattern));
  });

  test("a subnet with no table of its own has the VPC's main one", async () => {
    const { Subnet } = await net.ec2.createSubnet({ VpcId: net.VpcId, CidrBlock: "10.1.2.0/24" });
    expect(await troubles({ machine: { subnets: [Subnet.SubnetId] } })).toEqual({
      "routes: machines": like(`^failed: ${Subnet.SubnetId} has no route`),
    });
  });

  test("endpoints do in place of NAT, but not for a public image or for pip", async () => {
    await net.inner.reroute();
    const add = async (services, more) => {
      for (const service of services)
        await net.ec2.createVpcEndpoint({
          VpcId: net.VpcId,
          ServiceName: `com.amazonaws.us-east-1.${service}`,
          ...more,
        });
    };
    const inside = { VpcEndpointType: "Interface", SubnetIds: [net.inner.id], PrivateDnsEnabled: true };
    const worker = { image: "123456789012.dkr.ecr.us-east-1.amazonaws.com/dask:1" };
    // A command on the machine itself pulls no image.
    expect((await troubles({ worker: { command: ["dask", "worker"] } }))["routes: machines"]).toMatch(
      /^warning.*for logs, ssm, ssmmessages$/,
    );
    await add(["ecr.api", "ecr.dkr", "sts", "ec2", "scheduler", "ssm"], inside);
    await add(["s3", "dynamodb"], { VpcEndpointType: "Gateway", RouteTableIds: [net.outer.table] });
    expect(await troubles({ worker })).toEqual(both("^failed.*or add VPC endpoints for (s3|dynamodb)$"));
    await add(["s3", "dynamodb"], { VpcEndpointType: "Gateway", RouteTableIds: [net.inner.table] });
    expect(await troubles({ worker })).toEqual({
      "routes: machines": like("^warning.*for logs, ssmmessages$"),
    });
    await add(["logs", "ssmmessages"], inside);
    expect(await troubles({ worker })).toEqual({});
    expect(await troubles({ worker: { ...worker, pip: ["zarr"] } })).toEqual({
      "routes: machines": like("^failed.*pip"),
    });
    expect(await troubles()).toEqual({ "routes: machines": like("^failed.*ghcr.io") });
  });

  test("a subnet that is gone, too small, or outside the schedulers' ranges", async () => {
    expect(await troubles({ scaling: { maximum: "26 machines" } })).toEqual({});
    expect(await troubles({ scaling: { maximum: "27 machines" } })).toEqual({
      "free addresses": like("^failed: 27 free in .* 28 more machines => name larger subnets"),
    });
    aws.settings.allowedSchedulerRanges = ["10.1.1.0/28", "fc00::/7"];
    expect(await troubles()).toEqual({
      "scheduler ranges": like("^failed.*10.1.1.0/27.*=>.*allowedSchedulerRanges"),
    });
    const gone = await troubles({ machine: { subnets: ["subnet-0123456789abcdef0"] } });
    expect(gone["routes: machines"]).toMatch("failed: EC2 has no subnet-0123456789abcdef0");
  });
});

describe("the function's own calls", () => {
  const lose = (name) => (call) => call.service === name && { lost: true };

  test.each([
    ["scheduler", "EventBridge Scheduler"],
    ["dynamodb", "DynamoDB"],
    ["ssm", "SSM"],
    ["ec2", "EC2"],
    ["sts", "STS"],
  ])("to %s are lost", async (service, name) => {
    fault = lose(service);
    const checks = await checkDeployment(aws, aws.sessions());
    expect(checks.filter(({ id }) => id === "function-route")).toMatchObject([
      { result: "failed", detail: like(`cannot reach ${name}:`), cure: like(`an endpoint for ${name},`) },
    ]);
  });

  test("go to Secrets Manager only for certificates that are there", async () => {
    fault = lose("secretsmanager");
    expect(await troubles()).toEqual({});
    const [ca, cert, key] = ["ca", "cert", "key"].map((name) => `secretsmanager:dask-autoscaler/${name}`);
    expect(await troubles({ scheduler: { tls: { ca, cert, key } } })).toEqual({
      [ROUTE]: like("^failed.*cannot reach Secrets Manager:"),
    });
  });
});

describe("a dual-stack network", () => {
  const NAT = "npm run setup -- --network nat";
  let made: Awaited<ReturnType<typeof makeDualStack>>;
  beforeEach(async () => {
    const { Subnet } = await net.ec2.createSubnet({ VpcId: net.VpcId, CidrBlock: "10.1.2.0/24" });
    Object.assign(aws.settings, { dualStack: true, subnets: [Subnet.SubnetId] });
    made = await makeDualStack(aws.emulators.direct.moto, aws.settings.subnets, net.functionGroup);
  });
  const addresses = () =>
    aws.callsOf("RunInstances").map(({ params }) => params["NetworkInterface.1.AssociatePublicIpAddress"]);

  test("passes, and only machines in its own subnets take a public address", async () => {
    expect(await troubles()).toEqual({});
    expect(await troubles({ machine: { subnets: [net.inner.id] } })).toEqual({});
    expect(addresses()).toEqual(["true", "true", "false", "false"]);
  });

  test("leaves the address to a launch template that speaks of it", async () => {
    const LaunchTemplateData = { NetworkInterfaces: [{ DeviceIndex: 0, AssociatePublicIpAddress: false }] };
    await net.ec2.createLaunchTemplate({ LaunchTemplateName: "private", LaunchTemplateData });
    const found = await troubles({ machine: { launchTemplate: "private" } });
    await net.ec2.deleteLaunchTemplate({ LaunchTemplateName: "private" });
    expect(found).toEqual({ "routes: machines": like("^failed.*needs a public address") });
  });

  test.each([
    [
      "its IPv6 route",
      ({ RouteTableId }) => net.ec2.deleteRoute({ RouteTableId, DestinationIpv6CidrBlock: "::/0" }),
      { "routes: function": like(`^failed.*no IPv6 route.*=>.*egress-only.*${NAT}`) },
    ],
    [
      "its IPv4 route",
      ({ RouteTableId }) => net.ec2.deleteRoute({ RouteTableId, DestinationCidrBlock: "0.0.0.0/0" }),
      { "routes: machines": like("^failed.*no route.*=>.*to an internet gateway") },
    ],
    [
      "its endpoint for DynamoDB",
      ({ dynamoDbEndpoint }) => net.ec2.deleteVpcEndpoints({ VpcEndpointIds: [dynamoDbEndpoint] }),
      { "routes: function": like("^failed.*DynamoDB => add a gateway endpoint") },
    ],
    [
      "the function's IPv6 rule",
      ({ egress }) => net.ec2.revokeSecurityGroupEgress(egress),
      { "security groups: function to AWS": like("^warning.*TCP 443 to ::/0$") },
    ],
    [
      "IPv6 addresses",
      () => Object.assign(aws.settings, { subnets: [net.inner.id] }),
      { "routes: function": like(`^failed.*no IPv6 addresses.*${NAT}`) },
    ],
    ["the setting", () => Object.assign(aws.settings, { dualStack: false }), both("^failed.*dualStack=true")],
  ])("is found to lack %s", async (_, change, expected) => {
    await change(made);
    expect(await troubles()).toEqual(expected);
  });

  test.each([
    ["10.9.0.0/16", undefined],
    ["203.0.113.0/24", like("^warning.*lets 203.0.113.0/24 in")],
    ["0.0.0.0/0", like("^failed.*lets 0.0.0.0/0 in.*=> remove")],
  ])("with the scheduler's port open to %s", async (range, expected) => {
    const securityGroups = [net.clusterGroup, await net.group(tcp(8786, 8786, range))];
    expect(await troubles({ machine: { securityGroups } })).toEqual({
      "security groups: internet to machines": expected,
    });
  });
});

describe("security groups", () => {
  const everything = { IpProtocol: "-1", IpRanges: [{ CidrIp: "0.0.0.0/0" }] };
  const flows = (found) =>
    Object.fromEntries(
      Object.entries(found).map(([name, pattern]) => [`security groups: ${name}`, like(pattern)]),
    );

  test("each missing rule is named", async () => {
    const closed = await net.group();
    const cure = (ports, peer) => `^failed.*=> add an inbound rule to ${closed}: TCP ${ports} from ${peer}$`;
    expect(await troubles({ machine: { securityGroups: [closed] } })).toEqual(
      flows({
        "workers to scheduler": cure(8786, closed),
        "scheduler to workers": cure("32768-60999", closed),
        "among workers": cure("32768-60999", closed),
        "function to scheduler": cure(8786, net.functionGroup),
      }),
    );
    await net.ec2.revokeSecurityGroupEgress({ GroupId: net.functionGroup, IpPermissions: [everything] });
    expect(await troubles()).toEqual(
      flows({
        "function to scheduler": `^failed.*outbound rule to ${net.functionGroup}: TCP 8786 to ${net.clusterGroup}`,
      }),
    );
  });

  test("a group of another VPC fails, and one that lets no HTTPS out is a warning", async () => {
    const { securityGroups } = aws.network;
    expect(await troubles({ machine: { securityGroups } })).toMatchObject(
      flows({ "among workers": "^failed.*not of the VPC" }),
    );
    const GroupId = net.clusterGroup;
    await net.ec2.revokeSecurityGroupEgress({ GroupId, IpPermissions: [everything] });
    await net.ec2.authorizeSecurityGroupEgress({ GroupId, IpPermissions: [tcp(0, 65535, GroupId)] });
    expect(await troubles()).toEqual(
      flows({ "machines to the internet": "^warning.*TCP 443 to 0.0.0.0/0$" }),
    );
  });

  test("rules count by range and together, but not for part of a subnet or of the ports", async () => {
    const low = await net.group(tcp(8786, 40000, "10.0.0.0/8"));
    const [high, half] = [
      await net.group(tcp(40001, 65535, "10.1.1.0/27")),
      await net.group(tcp(40001, 65535, "10.1.1.0/28")),
    ];
    expect(await troubles({ machine: { securityGroups: [low, high] } })).toEqual({});
    expect(await troubles({ machine: { securityGroups: [low, half] } })).toEqual(
      flows({ "scheduler to workers": "^failed", "among workers": "^failed" }),
    );
    expect(
      await troubles({
        machine: { securityGroups: [low] },
        worker: { args: ["--worker-port", "9000:9100"] },
      }),
    ).toEqual({});
  });

  test("a scheduler that the policy names is found by its address, or else not vouched for", async () => {
    const own = await net.group(tcp(9000, 9000, net.functionGroup));
    await net.ec2.createNetworkInterface({
      SubnetId: net.inner.id,
      PrivateIpAddress: "10.1.1.9",
      Groups: [own],
    });
    const at = (address) => troubles({ scheduler: { address } });
    expect(await at("ip-10-1-1-9.ec2.internal:9000")).toEqual(
      flows({
        "workers to scheduler": `^failed.*${own}: TCP 9000 from ${net.clusterGroup}`,
        "scheduler to workers": `^failed.*from ${own}`,
      }),
    );
    const all = (pattern) =>
      flows({
        "workers to scheduler": pattern,
        "scheduler to workers": pattern,
        "function to scheduler": pattern,
      });
    expect(await at("10.1.1.10")).toEqual(all("^failed.*10.1.1.10.*=> start the scheduler"));
    expect(await at("10.9.9.9")).toEqual(all("^skipped"));
    expect(await at("dask.internal")).toEqual(all("^skipped"));
  });
});

describe("vCPU quotas", () => {
  const standard = "vCPU quota: on-demand Standard";

  test("a family is told by all the letters of its name", () => {
    const families = {
      im4gn: "Standard",
      inf2: "Inf",
      trn1: "Trn",
      dl1: "DL",
      hpc7g: "HPC",
      gr6: "G and VT",
      "u-6tb1": "High Memory",
      mac2: "mac",
    };
    for (const [start, family] of Object.entries(families))
      expect(quotaOf({ market: "on-demand", type: `${start}.large` }).name).toBe(`on-demand ${family}`);
  });

  test("a new account's 5 vCPUs get a size that fits, and that size passes", async () => {
    quotas["L-1216C47A"] = 5;
    expect(await troubles()).toEqual({
      [standard]: like(
        '^failed.*=> set machine.instanceTypes to \\[m7i.large\\] and the maximum to "1 machine", or run.*L-1216C47A --desired-value 6$',
      ),
    });
    const machine = { instanceTypes: ["m7i.large"] };
    expect(await troubles({ machine, scaling: { maximum: "1 machine" } })).toEqual({});
    expect(await troubles({ machine })).toEqual({
      [standard]: like('=> set the maximum to "1 machine", or'),
    });
  });

  test("the pools' peaks and the scheduler add up, and only others' instances take room", async () => {
    const schedule = [{ cron: "0 9 * * *", duration: "1h", maximum: "5 machines" }];
    const cluster = await aws.cluster({ scaling: { maximum: "2 machines", schedule } });
    quotas["L-1216C47A"] = 21;
    expect(await troubles(cluster)).toEqual({
      [standard]: like("^failed.*21 vCPUs.*L-1216C47A --desired-value 22$"),
    });
    quotas["L-1216C47A"] = 22;
    const instance = (type, more = "") =>
      `<item><instanceType>${type}</instanceType><cpuOptions><coreCount>2</coreCount><threadsPerCore>2</threadsPerCore></cpuOptions>${more}</item>`;
    const running = (items) =>
      failing("DescribeInstances", {
        status: 200,
        body: `<R><reservationSet><item><instancesSet>${items}</instancesSet></item></reservationSet></R>`,
      });
    const harmless =
      instance("g5.xlarge") +
      instance("c5.xlarge", "<instanceLifecycle>spot</instanceLifecycle>") +
      instance(
        "m7i.xlarge",
        `<tagSet><item><key>${TAGS.clusterId}</key><value>${cluster.id}</value></item></tagSet>`,
      );
    fault = running(harmless);
    expect(await troubles(cluster)).toEqual({});
    fault = running(harmless + instance("c5.xlarge"));
    expect(await troubles(cluster)).toEqual({
      [standard]: like("^warning.*other instances use 4.*--desired-value 26$"),
    });
  });

  test("a GPU pool has its own quota in each market, and a fallback with room makes a shortage a warning", async () => {
    const machine = { instanceTypes: ["g4dn.xlarge"], market: "spot-with-fallback" };
    const policy = { pools: { gpu: { machine, scaling: { maximum: "2 machines" } } } };
    expect(await troubles(policy)).toMatchObject({
      "vCPU quota: spot G and VT": like("^failed.*L-3819A6DF --desired-value 8$"),
      "vCPU quota: on-demand G and VT": like("^failed.*L-DB2E81BA --desired-value 8$"),
    });
    quotas["L-DB2E81BA"] = 8;
    const found = await troubles(policy);
    expect(found["vCPU quota: spot G and VT"]).toMatch(/^warning/);
    expect(found).not.toHaveProperty("vCPU quota: on-demand G and VT");
  });
});

test("a free plan's types are named for the workers and the scheduler, and an account with no plan passes", async () => {
  const machine = { instanceTypes: ["m7i-flex.large"] };
  // moto's instance types do not all say whether they are eligible.
  const typesOn = (plan) => (call) => {
    if (call.service === "freetier") return plan;
    if (call.action !== "DescribeInstanceTypes" || call.accessKeyId === "testing") return undefined;
    const items = valuesOf(call.params, /^InstanceType\./).map(
      (type) =>
        `<item><instanceType>${type}</instanceType><freeTierEligible>${type === "m7i-flex.large"}</freeTierEligible></item>`,
    );
    return { status: 200, body: `<R><instanceTypeSet>${items.join("")}</instanceTypeSet></R>` };
  };
  fault = typesOn(json({ accountPlanType: "FREE" }));
  expect(await troubles({})).toEqual({
    "account plan": like(
      "^failed.*m7i.xlarge for the workers.*m7i.large for the scheduler => set machine.instanceTypes to m7i-flex.large.*set scheduler.instanceType to m7i-flex.large",
    ),
  });
  expect(await troubles({ machine, scheduler: { instanceType: "m7i-flex.large" } })).toEqual({});
  fault = typesOn(jsonError("ResourceNotFoundException"));
  expect(await troubles({})).toEqual({});
});

test.each([
  [
    10,
    10,
    undefined,
    "^warning: Lambda allows 10 .* 1 active cluster should have 12.*L-B99A9384 --desired-value 1000$",
  ],
  [1000, 900, 500, "^warning.* 500 active clusters should have 1010.*--desired-value 1110$"],
])("a Lambda quota of %i, with %i unreserved, is too little", async (all, free, maxClusters, pattern) => {
  aws.settings.maxClusters = maxClusters;
  const AccountLimit = { ConcurrentExecutions: all, UnreservedConcurrentExecutions: free };
  fault = failing("GetAccountSettings", json({ AccountLimit }));
  expect(await troubles()).toEqual({ "Lambda concurrency": like(pattern) });
});

test("a check that is denied, or gets no answer in time, is skipped, and the others stand", async () => {
  aws.settings.logGroup = "/absent";
  fault = (call) =>
    failing("DescribeRouteTables", ec2Error("UnauthorizedOperation", "no routes", 403))(call) ||
    failing("GetServiceQuota", jsonError("AccessDeniedException"))(call);
  expect(await troubles()).toEqual({
    ...both("^skipped: not checked: no routes => deploy this release"),
    "vCPU quota: on-demand Standard": like("^skipped"),
    "log group": like("^warning.*machine-region.yml"),
  });

  const deadline = new AbortController();
  fault = ({ params }) => params.dryRun && new Promise(() => deadline.abort());
  expect((await troubles(undefined, deadline.signal))["launch: workers"]).toMatch(
    /^skipped.*did not answer in time/,
  );
});
