import {
  CreateLaunchTemplateCommand,
  CreateSubnetCommand,
  DescribeImagesCommand,
  DescribeLaunchTemplatesCommand,
  DescribeSubnetsCommand,
} from "@aws-sdk/client-ec2";
import { expect, test } from "vitest";
import { clusterTags } from "../../src/aws/ec2/tags.ts";
import { dynamoStore } from "../../src/aws/store/store.ts";
import { emulatorClient } from "../../src/local/table.ts";
import { machinesIn } from "../support/api-client.ts";
import { deploy, NAME, networkOf, PARTNER, runningIn, spotNotice } from "../support/aws/deployment.ts";
import { TABLE, valuesOf } from "../support/aws/emulators.ts";
import { eventually } from "../support/basics.ts";
import { realScheduler, realWorkers } from "../support/dask.ts";

const untilRunning = (ec2, machines) =>
  eventually(async () => {
    const running = await runningIn(ec2);
    expect(running).toHaveLength(machines);
    return running;
  });

const templateOf = ({ params }) =>
  Object.fromEntries(
    Object.entries(params).map(([name, value]) => [name.replace("LaunchTemplateData.", ""), value]),
  );

const NO_SPOT = `<CreateFleetResponse><errorSet><item><errorCode>InsufficientInstanceCapacity</errorCode>
<errorMessage>no spot</errorMessage></item></errorSet><fleetInstanceSet/></CreateFleetResponse>`;

const disk = (name, kept) =>
  `<item><deviceName>${name}</deviceName><ebs><deleteOnTermination>${!kept}</deleteOnTermination></ebs></item>`;

const KEEPS_A_DISK = `<DescribeImagesResponse><imagesSet><item><architecture>arm64</architecture>
<blockDeviceMapping>${disk("/dev/xvda")}${disk("/dev/sdb", true)}${disk("/dev/sdc")}</blockDeviceMapping>
</item></imagesSet></DescribeImagesResponse>`;

test("a policy that could not launch, or reaches past the operator's lists, is refused by field", {
  tags: "long",
}, async () => {
  const aws = await deploy({
    allowedRoles: PARTNER.role,
    allowedRegions: "eu-west-1",
    allowedLaunchTemplates: "team-*",
  });
  const api = aws.apiAs("ada");
  const { Images } = await aws.ec2.send(new DescribeImagesCommand({ Owners: ["amazon"] }));
  const x86 = Images.find(({ Architecture }) => Architecture === "x86_64").ImageId;
  const fieldsRefused = async (policy) => {
    const { status, body } = await api.put("a", {
      scheduler: { address: "127.0.0.1:9" },
      scaling: { maximum: 1 },
      ...policy,
    });
    expect(status, JSON.stringify(body)).toBe(422);
    return body.errors.map(({ field }) => field).join(" ");
  };
  const tags = (prefix, length) => ({
    tags: Object.fromEntries(Array.from({ length }, (_, at) => [prefix + at, "x"])),
  });
  const tls = (prefix) => ({
    address: "tls://127.0.0.1:9",
    tls: { ca: `${prefix}ca`, cert: `${prefix}cert`, key: `${prefix}key` },
  });

  for (const [policy, fields] of [
    [{ machine: { role: "arn:aws:iam::123456789012:role/admin" } }, "machine.role"],
    [
      { machine: { instanceProfile: "admin", region: "us-west-2" } },
      "machine.instanceProfile machine.region",
    ],
    [{ machine: { launchTemplate: "payroll:2" } }, "machine.launchTemplate"],
    [{ worker: { env: { A: { secret: "secretsmanager:payroll" } } } }, "worker.env.A"],
    [{ worker: { env: { A: { secret: "file:/proc/self/environ" } } } }, "worker.env.A"],
    [{ scheduler: tls("ssm:/other/") }, "scheduler.tls.ca scheduler.tls.cert scheduler.tls.key"],
    [
      { worker: { env: { A: "x".repeat(6000) } }, machine: { bootstrap: ["#".repeat(7000)] } },
      "machine.bootstrap worker.env",
    ],
    [{ machine: { region: "eu-west-1" } }, "machine.subnets machine.securityGroups"],
    [{ machine: { tags: { "Dask-Autoscaler:cluster": "b" } } }, "machine.tags.Dask-Autoscaler:cluster"],
  ]) {
    expect(await fieldsRefused(policy)).toBe(fields);
  }
  expect(aws.callsOf("AssumeRole")).toEqual([]);

  const [{ SubnetId, VpcId, AvailabilityZone }] = (await aws.ec2.send(new DescribeSubnetsCommand({})))
    .Subnets;
  const { Subnet: neighbour } = await aws.ec2.send(
    new CreateSubnetCommand({ VpcId, AvailabilityZone, CidrBlock: "172.31.255.0/24" }),
  );
  for (const [policy, fields] of [
    [{ machine: { subnets: [SubnetId, neighbour.SubnetId] } }, "machine.subnets"],
    [{ machine: { subnets: ["subnet-0123456789abcdef0"] } }, "machine.subnets"],
    [
      { worker: { processes: 2, threads: 2 }, machine: { instanceTypes: ["m5.xlarge", "m5.large"] } },
      "worker.threads",
    ],
    [{ worker: { memory: "9GiB" }, machine: { instanceTypes: ["m5.large"] } }, "worker.memory"],
    [{ machine: { instanceTypes: ["m5.large", "m6g.large"] } }, "machine.instanceTypes"],
    [{ machine: { instanceTypes: ["m6g.large"], ami: x86 } }, "machine.ami"],
    [{ machine: { ami: "ami-0123456789abcdef0" } }, "machine.ami"],
    [{ machine: { diskSize: "1GiB" } }, "machine.diskSize"],
    [{ machine: { launchTemplate: "team-missing" } }, "machine.launchTemplate"],
    [
      { machine: tags("top", 40), pools: { big: { machine: tags("own", 4), scaling: { maximum: 1 } } } },
      "pools.big.machine.tags",
    ],
  ]) {
    expect(await fieldsRefused(policy)).toBe(fields);
  }
  expect(await fieldsRefused({ scheduler: tls("ssm:/dask-autoscaler/") })).toMatch(/^scheduler\.tls\./);
  for (const dots of ["..", "%2e%2e"]) expect((await api.delete(`bio-1/${dots}/physics`)).status).toBe(400);
  expect((await api.call("GET", "/v1/clusters")).body.clusters).toEqual([]);
});

test("a stored tag that IAM would take for one of ours is left off the machine", () => {
  const policy = { machine: { tags: { "DASK-AUTOSCALER:deployment": "other", Team: "bio" } } };
  const tags = clusterTags({ name: "a", id: "1", createdBy: "ada", policy }, { deployment: "ours" });
  expect(tags.filter(({ Key }) => /deployment|team/i.test(Key)).map(({ Value }) => Value)).toEqual([
    "bio",
    "ours",
  ]);
});

test("spot falls back to on demand under a second stored token, on the policy's own launch template", {
  tags: "long",
}, async () => {
  const [aws, { address }] = await Promise.all([
    deploy({ allowedLaunchTemplates: "team-*" }),
    realScheduler(),
  ]);
  const LaunchTemplateData = {
    KeyName: "team-key",
    InstanceInitiatedShutdownBehavior: "stop",
    MetadataOptions: { HttpTokens: "optional" },
    Monitoring: { Enabled: true },
    DisableApiStop: true,
    BlockDeviceMappings: [
      { DeviceName: "/dev/xvda", Ebs: { SnapshotId: "snap-0123456789abcdef0" } },
      { DeviceName: "/dev/sdf", Ebs: { VolumeSize: 500, DeleteOnTermination: false } },
    ],
  };
  await aws.ec2.send(new CreateLaunchTemplateCommand({ LaunchTemplateName: "team-a", LaunchTemplateData }));
  const store = dynamoStore(emulatorClient(aws.emulators.direct.dynamo), TABLE);
  const storedAtCall = [];
  aws.fault = async ({ action, params }) => {
    if (action === "DescribeImages") return { status: 200, body: KEEPS_A_DISK };
    if (action !== "CreateFleet") return undefined;
    const { launches } = (await store.readLease((await store.readCluster("cheap")).id)).memory.state;
    storedAtCall.push(launches.map(({ token }) => token));
    return params["SpotOptions.AllocationStrategy"] ? { status: 200, body: NO_SPOT } : undefined;
  };
  const api = aws.apiAs("ada");
  await api.put("cheap", {
    scheduler: { address },
    machine: {
      instanceTypes: ["m6g.large", "m7g.large"],
      market: "spot-with-fallback",
      launchTemplate: "team-a",
      diskSize: "100GB",
      tags: { Team: "bio" },
    },
    scaling: { mode: "fixed", size: 2 },
  });
  const [instance] = await untilRunning(aws.ec2, 2);

  const [spot, spotElsewhere, onDemand, ...more] = aws.callsOf("CreateFleet").map(({ params }) => params);
  expect(more).toEqual([]);
  expect(spot["SpotOptions.AllocationStrategy"]).toBe("price-capacity-optimized");
  const [a, b] = aws.network.subnets;
  expect([spot, spotElsewhere, onDemand].flatMap((each) => valuesOf(each, /SubnetId$/))).toEqual([
    a,
    a,
    b,
    b,
    a,
    a,
  ]);
  expect(onDemand["TargetCapacitySpecification.DefaultTargetCapacityType"]).toBe("on-demand");
  expect(onDemand.ClientToken).not.toBe(spot.ClientToken);
  expect(storedAtCall).toEqual([[spot.ClientToken], [spotElsewhere.ClientToken], [onDemand.ClientToken]]);
  await eventually(async () =>
    expect((await api.events("cheap")).map(({ reason }) => reason).join()).toMatch(
      /0 of 2 spot machines.*no spot/,
    ),
  );

  expect(aws.callsOf("GetParameter").at(-1).params.Name).toMatch(/al2023.*arm64$/);
  const template = templateOf(aws.callsOf("CreateLaunchTemplate")[0]);
  expect(Object.keys(template).filter((name) => /DisableApi|SnapshotId/.test(name))).toEqual([]);
  expect(template).toMatchObject({
    KeyName: "team-key",
    "Monitoring.Enabled": "true",
    InstanceInitiatedShutdownBehavior: "terminate",
    "MetadataOptions.HttpTokens": "required",
    "IamInstanceProfile.Name": `${NAME}-worker`,
    "NetworkInterface.1.SecurityGroupId.1": aws.network.securityGroups[0],
    "BlockDeviceMapping.1.Ebs.Encrypted": "true",
    "BlockDeviceMapping.1.Ebs.VolumeSize": "94",
    "BlockDeviceMapping.2.DeviceName": "/dev/sdb",
    "BlockDeviceMapping.2.Ebs.DeleteOnTermination": "true",
    "BlockDeviceMapping.3.Ebs.VolumeSize": "500",
    "BlockDeviceMapping.3.Ebs.DeleteOnTermination": "true",
    "TagSpecification.2.ResourceType": "volume",
  });
  expect(Object.fromEntries(instance.Tags.map(({ Key, Value }) => [Key, Value]))).toMatchObject({
    Team: "bio",
    "dask-autoscaler:cluster": "cheap",
    "dask-autoscaler:owner": "arn:aws:iam::123456789012:user/ada",
  });
});

test("a cluster moves to another account and region: the successor joins first, and nothing is left in either", {
  tags: "long",
}, async () => {
  const region = "eu-west-1";
  const [aws, { address }] = await Promise.all([
    deploy({ allowedRoles: PARTNER.role, allowedRegions: region }),
    realScheduler(),
  ]);
  const api = aws.apiAs("ada");
  await api.put("moving", {
    scheduler: { address },
    scaling: { minimum: 1, maximum: 2, idleTimeout: "1h" },
  });
  const [old] = await untilRunning(aws.ec2, 1);
  const oldWorkers = realWorkers(address, old.InstanceId);
  await eventually(async () =>
    expect((await api.status("moving")).machines).toMatchObject([{ state: "ready" }]),
  );

  const abroad = await aws.partnerEc2(region);
  const { role, externalId } = PARTNER;
  const moved = await api.patch("moving", {
    machine: { role, externalId, region, ...(await networkOf(abroad)) },
  });
  expect(moved.status, JSON.stringify(moved.body)).toBe(200);
  const [successor] = await untilRunning(abroad, 1);
  expect(await runningIn(aws.ec2)).toHaveLength(1);
  realWorkers(address, successor.InstanceId);
  await untilRunning(aws.ec2, 0);
  expect(await oldWorkers.exited).toBe(0);

  const { interruption } = aws.functions;
  const notice = (account, from) => interruption.invoke(spotNotice(successor.InstanceId, account, from));
  expect([await notice(PARTNER.account, "us-east-1"), await notice("111111111111", region)]).toEqual([
    "not ours",
    "not ours",
  ]);
  expect(aws.callsOf("AssumeRole").filter(({ accessKeyId }) => accessKeyId === "interruption")).toEqual([]);
  expect(await notice(PARTNER.account, region)).toBe("noted");
  await eventually(async () =>
    expect(machinesIn(await api.events("moving"), "interruption")).toEqual([successor.InstanceId]),
  );

  await api.delete("moving");
  await eventually(async () => expect((await api.get("moving")).status).toBe(404));
  for (const ec2 of [aws.ec2, abroad]) {
    expect(await runningIn(ec2)).toEqual([]);
    expect((await ec2.send(new DescribeLaunchTemplatesCommand({}))).LaunchTemplates).toEqual([]);
  }
});
