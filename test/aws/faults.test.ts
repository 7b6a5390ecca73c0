import { CreateSubnetCommand, CreateVpcCommand, EC2Client } from "@aws-sdk/client-ec2";
import { STSClient } from "@aws-sdk/client-sts";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { admit } from "../../src/aws/admission.ts";
import { consoleTailOf } from "../../src/aws/ec2/diagnostics.ts";
import { createFleet, fleetRequest } from "../../src/aws/ec2/fleets.ts";
import { containerImages } from "../../src/aws/ec2/images.ts";
import { launchRoleSession } from "../../src/aws/ec2/launch-role.ts";
import { listTemplates } from "../../src/aws/ec2/launch-templates.ts";
import { ec2Machines } from "../../src/aws/ec2/machines.ts";
import { ofCluster } from "../../src/aws/ec2/tags.ts";
import { readSettings } from "../../src/aws/settings.ts";
import { deploymentNotes } from "../../src/aws/store/notes.ts";
import { startScheduler } from "../../src/local/scheduler-process.ts";
import { emulatorClient } from "../../src/local/table.ts";
import { HOUR, MINUTE, SECOND } from "../../src/policy/units.ts";
import { LaunchRefusedError } from "../../src/reconcile/ports.ts";
import { systemClock } from "../../src/shared/system.ts";
import { machinesIn } from "../support/api-client.ts";
import { prepareAccount } from "../support/aws/deployment.ts";
import { ec2StandIn, loseReply, THROTTLED } from "../support/aws/ec2-stand-in.ts";
import { ec2Error, startEmulators, TABLE } from "../support/aws/emulators.ts";
import { eventually, pythons } from "../support/basics.ts";
import { manualService } from "../support/runs.ts";

const [emulators, scheduler] = await Promise.all([startEmulators(), startScheduler(pythons.newest)]);
afterAll(() => Promise.all([emulators.stop(), scheduler.stop()]));
const [A, B] = (await prepareAccount(emulators)).network.subnets;
const settings = readSettings();
const notes = deploymentNotes(emulatorClient(emulators.direct.dynamo), TABLE);
const sessions = (name) => launchRoleSession(new STSClient(), settings.launchRoleArn, name);
const callsOf = (name) => emulators.calls.filter(({ action }) => action === name);

function useStandIn(now?) {
  const ec2 = ec2StandIn(now);
  emulators.intercept = ec2.answer;
  emulators.calls.length = 0;
  return ec2;
}

/** A fixed cluster on a real scheduler. Its runs use the real SDK, and the test says when each comes. */
async function fixedCluster(size, machine = {}) {
  const service = await manualService({
    // So that each test may take the one scheduler over from the last.
    deployment: "faults",
    hardwareFor: (policy) => admit(policy, sessions("a"), undefined, settings),
    openMachines: async ({ id, name }) => ({
      ...ec2Machines(sessions(name), id, settings),
      images: containerImages(notes, settings, systemClock),
    }),
  });
  const { api, services } = service;
  const ec2 = useStandIn(services.clock.now);
  const { status } = await api.put("a", {
    scheduler: { address: scheduler.address },
    machine: { instanceTypes: ["m5.large"], ...machine },
    scaling: { mode: "fixed", size },
  });
  expect(status).toBe(201);
  /** Lets time pass, then gives the status after a run of one tick. */
  async function after(ms) {
    service.skip(ms);
    const run = await service.startRun("a", {
      clock: { ...services.clock, sleep: async () => void run.stop() },
    });
    await run.ended;
    return api.status("a");
  }
  return { ...service, ec2, after };
}

const idsOf = (machines) => machines.map(({ id }) => id).sort();
const tokensSent = () => callsOf("CreateFleet").map(({ params }) => params.ClientToken);

test.each([
  ["by a listing", false, 1],
  ["by the same request, while listings lag", true, 2],
])("a launch whose reply is lost is adopted %s", async (_, listsLate, calls) => {
  const { ec2, after, api } = await fixedCluster(3);
  ec2.listsLate = listsLate;
  ec2.failNext("CreateFleet", loseReply);
  expect(await after(0)).toMatchObject({ machines: [], reason: expect.stringContaining("could not launch") });

  const { machines } = await after(10 * SECOND);
  expect(ec2.instances).toHaveLength(3);
  expect(idsOf(machines)).toEqual(idsOf(ec2.instances));
  expect(tokensSent()).toEqual(Array(calls).fill(ec2.launches[0].token));
  expect(machinesIn(await api.events("a"), "launch").sort()).toEqual(idsOf(machines));
});

test("a run that freezes right after its call is followed by one that launches nothing more", async () => {
  const { ec2, after, startRun } = await fixedCluster(2);
  ec2.listsLate = true;
  let thaw = () => {};
  onTestFinished(() => thaw());
  ec2.failNext("CreateFleet", (carryOut) => {
    const reply = carryOut();
    return new Promise((resolve) => {
      thaw = () => resolve(reply);
    });
  });
  const frozen = await startRun("a");
  await eventually(() => expect(ec2.instances).toHaveLength(2));

  expect(idsOf((await after(MINUTE)).machines)).toEqual(idsOf(ec2.instances));
  thaw();
  expect(await frozen.ended).toBe("lease-lost");
  ec2.catchUp();
  expect((await after(MINUTE)).machines).toHaveLength(2);
  expect(ec2.launches).toHaveLength(1);
});

test("a throttled repeat says nothing of the first try, so nothing is launched in its place", async () => {
  const { ec2, after } = await fixedCluster(2);
  ec2.listsLate = true;
  ec2.failNext("CreateFleet", loseReply, THROTTLED);
  for (const wait of [0, 10 * SECOND, MINUTE]) await after(wait);
  expect(tokensSent().length).toBeGreaterThan(1);
  expect(new Set(tokensSent()).size).toBe(1);
  ec2.catchUp();
  expect(idsOf((await after(MINUTE)).machines)).toEqual(idsOf(ec2.instances));
  expect(ec2.instances).toHaveLength(2);
});

test.each([
  ["nothing", () => ({ status: 200, body: "<CreateFleetResponse></CreateFleetResponse>" })],
  ["only errors", () => failureOf("InsufficientInstanceCapacity")],
])(
  "a repeat that names %s leaves the launch in doubt, until a listing shows its machines",
  async (_, reply) => {
    const { ec2, after } = await fixedCluster(2, { market: "spot-with-fallback" });
    ec2.listsLate = true;
    ec2.failNext("CreateFleet", loseReply, reply, reply, reply);
    for (const wait of [0, 10 * SECOND, MINUTE, MINUTE]) await after(wait);
    expect(tokensSent()).toEqual(Array(4).fill(ec2.launches[0].token));
    ec2.catchUp();
    expect(idsOf((await after(MINUTE)).machines)).toEqual(idsOf(ec2.instances));
    expect(ec2.instances).toHaveLength(2);
  },
);

test("late listings, and a failing second page, cause no launch and no termination", async () => {
  const { ec2, after } = await fixedCluster(3);
  ec2.listsLate = true;
  const launched = idsOf((await after(0)).machines);
  expect(launched).toHaveLength(3);
  for (const wait of [MINUTE, 3 * MINUTE]) expect(idsOf((await after(wait)).machines)).toEqual(launched);

  ec2.catchUp();
  Object.assign(ec2, { pageSize: 2, failsAfterFirstPage: true });
  // Its end is on the page that does arrive, and a part of a listing is no listing.
  ec2.end(ec2.instances[0], "Server.InternalError");
  const unlisted = await after(3 * MINUTE);
  expect(unlisted.reason).toMatch(/could not be listed: Page lost/);
  expect(idsOf(unlisted.machines)).toEqual(launched);
  expect([ec2.launches.length, callsOf("TerminateInstances").length]).toEqual([1, 0]);

  ec2.failsAfterFirstPage = false;
  expect((await after(MINUTE)).machines.map(({ id }) => id)).toEqual(
    expect.arrayContaining([ec2.instances[1].id, ec2.instances[2].id]),
  );
  expect((await after(0)).machines.map(({ id }) => id)).not.toContain(ec2.instances[0].id);
});

test("a new image's first launch is ten machines, and one that another cluster has booted is launched whole", async () => {
  const first = await fixedCluster(12);
  await first.api.patch("a", { worker: { image: "team/dask:1" } });
  expect((await first.after(0)).reason).toContain("at most 10 machines try it");
  await first.after(MINUTE);
  expect(first.ec2.launches.map(({ wanted }) => wanted)).toEqual([10]);

  // As a run does once a worker has joined.
  const stored = await first.services.store.readCluster("a");
  const { images } = await first.services.openMachines(stored);
  await images.noteBooted(images.keyOf(stored));
  for (const [image, wanted] of [
    ["team/dask:1", 12],
    ["team/dask:2", 10],
  ]) {
    const { api, after, ec2 } = await fixedCluster(12);
    await api.patch("a", { worker: { image } });
    await after(0);
    expect(ec2.launches).toMatchObject([{ wanted }]);
  }
});

test("a broken image costs ten launches an hour at most, and the status has its console", {
  tags: "long",
}, async () => {
  const { ec2, after, api } = await fixedCluster(2);
  const console =
    "pull access denied, password=hunter2\r\ndask-autoscaler: cause: the image could not be pulled\r\n";
  let status = await after(0);
  for (let waited = 0; waited < HOUR; waited += 2 * MINUTE) {
    for (const instance of ec2.running())
      ec2.end(Object.assign(instance, { console }), "Client.InstanceInitiatedShutdown");
    status = await after(2 * MINUTE);
  }
  expect(ec2.instances.length).toBeGreaterThan(4);
  expect(ec2.instances.length).toBeLessThanOrEqual(10);
  expect(new Set(ec2.launches.slice(1).map(({ wanted }) => wanted))).toEqual(new Set([1]));
  expect(status.reason).toMatch(/one at a time.*the image could not be pulled/);
  const told = JSON.stringify([status, await api.events("a")]);
  expect(JSON.stringify(status)).toContain("pull access denied");
  expect(told).not.toContain("hunter2");
});

test.each([
  ["Server.SpotInstanceTermination", /took this spot machine back/],
  [
    "Client.InvalidKMSKey.InvalidState",
    /InvalidKMSKey.InvalidState: It ended; let the launch role .* KMS key/,
  ],
])("a machine that EC2 ends with %s says so in its event", async (code, pattern) => {
  const { ec2, after, api } = await fixedCluster(1);
  await after(0);
  ec2.end(ec2.instances[0], code);
  await after(MINUTE);
  expect((await api.events("a")).find(({ type }) => type === "machine-lost").reason).toMatch(pattern);
});

test("what spot cannot fill is bought on demand, past throttling and up to a quota", async () => {
  const machine = { instanceTypes: ["m5.large", "m6i.large"], market: "spot-with-fallback" };
  const { ec2, after, api } = await fixedCluster(6, machine);
  const spot = { [`spot m6i.large ${A}`]: 1, [`spot m5.large ${B}`]: 1 };
  ec2.capacity = (offer) => spot[offer] ?? (offer.startsWith("spot") || offer.endsWith(A) ? 0 : 9);
  ec2.quota = { "on-demand": 3 };
  ec2.failNext("CreateFleet", THROTTLED);
  await after(0);
  expect((await after(0)).reason).toMatch(/launching resumes at .*RequestLimitExceeded.*request rate/);
  expect(tokensSent()).toHaveLength(1);

  await after(MINUTE);
  expect(ec2.instances.map(({ offer }) => offer)).toEqual([
    ...Object.keys(spot),
    ...Array(3).fill(`on-demand m5.large ${B}`),
  ]);
  expect(ec2.launches.map(({ wanted }) => wanted)).toEqual([6, 5, 4, 4]);
  expect((await after(0)).reason).toMatch(/3 of 4 on-demand machines.*VcpuLimitExceeded.*Service Quotas/);

  ec2.quota = {};
  await after(MINUTE);
  const { machines } = await after(MINUTE);
  expect(idsOf(machines)).toEqual(idsOf(ec2.instances));
  expect(machines).toHaveLength(6);
  expect(new Set(tokensSent()).size).toBe(tokensSent().length);
  expect(machinesIn(await api.events("a"), "launch")).toHaveLength(6);
});

test("a spot fleet that passes the account's count of fleets is bought on demand", async () => {
  const { ec2, after } = await fixedCluster(2, { market: "spot-with-fallback" });
  ec2.failNext("CreateFleet", ec2Error("MaxFleetCountExceeded", "You've reached your quota."));
  expect((await after(0)).machines).toHaveLength(2);
  expect(ec2.running().map(({ offer }) => offer)).toEqual(Array(2).fill(`on-demand m5.large ${A}`));
});

test("spot that has refused is set aside for minutes, then tried again", async () => {
  const { ec2, after, api } = await fixedCluster(1, { market: "spot-with-fallback" });
  ec2.capacity = (offer) => (offer.startsWith("spot") ? 0 : 9);
  await after(0);
  for (const [size, wait] of [
    [2, MINUTE],
    [3, 5 * MINUTE],
  ]) {
    await api.patch("a", { scaling: { size } });
    await after(wait);
    ec2.capacity = () => 9;
  }
  expect(ec2.launches.map(({ offers }) => offers[0].split(" ")[0])).toEqual([
    "spot",
    "spot",
    "on-demand",
    "on-demand",
    "spot",
  ]);
  expect(ec2.running()).toHaveLength(3);
});

/** A subnet in each of these zones, in a new VPC. Subnet n has the addresses 127.0.n.0/24, so the first has the scheduler's. */
async function subnetsIn(...zones) {
  const client = new EC2Client({ endpoint: emulators.direct.moto });
  const { VpcId } = (await client.send(new CreateVpcCommand({ CidrBlock: "127.0.0.0/16" }))).Vpc;
  const make = (zone, at) =>
    client.send(
      new CreateSubnetCommand({ VpcId, AvailabilityZone: `us-east-1${zone}`, CidrBlock: `127.0.${at}.0/24` }),
    );
  return (await Promise.all(zones.map(make))).map(({ Subnet }) => Subnet.SubnetId);
}
const subnetsOf = (instances) => instances.map(({ offer }) => offer.split(" ")[2]);
const sizeOf = (size) => ({ scaling: { mode: "fixed", size } });

test("machines go to the zone of a running scheduler, leave it while it is full, and come back", async () => {
  const [, a, b, c] = await subnetsIn("c", "a", "b", "c");
  const { ec2, after, api } = await fixedCluster(4, { subnets: [a, b, c] });
  ec2.capacity = (offer) => (offer.endsWith(c) ? 1 : 9);
  await after(0);
  expect(subnetsOf(ec2.instances)).toEqual([c, a, a, a]);

  ec2.capacity = () => 9;
  await api.patch("a", sizeOf(5));
  await after(4 * MINUTE);
  expect(subnetsOf(ec2.instances.slice(4))).toEqual([c]);
});

test("every pool follows the first machines, before any listing shows them", async () => {
  const { ec2, after, api } = await fixedCluster(2);
  ec2.listsLate = true;
  ec2.capacity = (offer) => (offer === `on-demand m5.large ${A}` ? 0 : 9);
  await api.patch("a", { pools: { big: { machine: { instanceTypes: ["r5.large"] }, ...sizeOf(2) } } });
  await after(0);
  ec2.capacity = () => 9;
  await api.patch("a", sizeOf(3));
  await after(4 * MINUTE);
  expect(subnetsOf(ec2.instances)).toEqual(Array(5).fill(B));
});

test("a launch in doubt draws the other pools to its zone", async () => {
  const { ec2, after, api } = await fixedCluster(1);
  ec2.listsLate = true;
  ec2.capacity = (offer) => (offer === `on-demand m5.large ${A}` ? 0 : 9);
  ec2.failNext("CreateFleet", (carryOut) => carryOut(), loseReply);
  await api.patch("a", { pools: { big: { machine: { instanceTypes: ["r5.large"] }, ...sizeOf(1) } } });
  await after(0);
  expect(subnetsOf(ec2.instances)).toEqual([B, B]);
});

test("the first fleet takes the zone that all pools can use, whichever subnets they name", async () => {
  const [, a, b, alsoB] = await subnetsIn("d", "a", "b", "b");
  const { ec2, after, api } = await fixedCluster(2, { subnets: [a, b] });
  await api.patch("a", { pools: { big: { machine: { subnets: [alsoB] }, ...sizeOf(1) } } });
  await after(0);
  expect(subnetsOf(ec2.instances)).toEqual([b, b, alsoB]);
});

test("one tick tries spot in every zone and then on demand, and asks only once past a quota", async () => {
  const subnets = await subnetsIn("a", "b", "c");
  const tried = async (change) => {
    const { ec2, after } = await fixedCluster(2, { subnets, market: "spot-with-fallback" });
    Object.assign(ec2, change);
    expect((await after(0)).machines).toHaveLength(2);
    return ec2.launches.map(({ offers }) => offers.join());
  };
  const all = ["spot", "on-demand"].flatMap((market) => subnets.map((id) => `${market} m5.large ${id}`));
  expect(await tried({ capacity: (offer) => (offer === all[5] ? 9 : 0) })).toEqual(all);
  expect(await tried({ quota: { spot: 0 } })).toEqual([all[0], all[3]]);
});

test("machines keep to one subnet where the zones cannot be read", async () => {
  const { ec2, after } = await fixedCluster(2);
  ec2.failNext("DescribeSubnets", THROTTLED);
  await after(0);
  expect(ec2.launches).toMatchObject([{ offers: [`on-demand m5.large ${A}`], wanted: 2 }]);
});

test("a denied launch backs off with its cure, and a denied template too", async () => {
  const { ec2, after } = await fixedCluster(1, { market: "spot-with-fallback" });
  const denied = ec2Error(
    "UnauthorizedOperation",
    `No. Encoded authorization failure message: ${"x".repeat(900)}`,
    403,
  );
  for (const action of ["CreateLaunchTemplate", "CreateFleet"]) {
    ec2.failNext(action, denied);
    await after(MINUTE);
    expect((await after(0)).reason).toMatch(/UnauthorizedOperation: No; check that the launch role/);
  }
  expect(tokensSent()).toHaveLength(1);
  expect((await after(MINUTE)).machines).toHaveLength(1);
});

const OFFERS = [`spot m5.large ${A}`, `spot m5.large ${B}`, `spot c5.large ${A}`, `spot c5.large ${B}`];
const fleet = (tags = []) => fleetRequest({ count: 1, token: "t", offers: OFFERS }, "template", tags);
const failureOf = (code) => ({
  status: 200,
  body: `<CreateFleetResponse><errorSet><item><errorCode>${code}</errorCode><errorMessage>No.</errorMessage>
<launchTemplateAndOverrides><overrides><instanceType>m5.large</instanceType><subnetId>${A}</subnetId></overrides>
</launchTemplateAndOverrides></item></errorSet></CreateFleetResponse>`,
});

test.each([
  ["InsufficientInstanceCapacity", 500, [0], /other machine.instanceTypes/],
  ["UnfulfillableCapacity", 400, [0], /more zones/],
  ["Unsupported", 400, [0], /that the zones of machine.subnets offer/],
  ["InsufficientFreeAddressesInSubnet", 400, [0, 2], /subnet's addresses/],
  ["MaxSpotInstanceCountExceeded", 400, [0, 1], /spot Standard vCPU quota \(L-34B43A08\)/],
  ["AuthFailure.ServiceLinkedRoleCreationNotPermitted", 403, [0, 1, 2, 3], /create-service-linked-role/],
  ["MaxFleetCountExceeded", 400, [0, 1, 2, 3], /spot-with-fallback/],
  ["RequestLimitExceeded", 503, [], /request rate/],
  ["UnauthorizedOperation", 403, [], /launch role/],
  ["InvalidAMIID.NotFound", 400, [], /machine.ami/],
  ["InvalidKMSKey.InvalidState", 400, [], /KMS key/],
])("%s rules out the right offers, in a reply or thrown", async (code, status, refused, cure) => {
  useStandIn().failNext("CreateFleet", failureOf(code), ec2Error(code, "No.", status));
  const client = new EC2Client({ maxAttempts: 1 });
  expect(await createFleet(client, fleet())).toEqual({
    machines: [],
    shortfall: expect.stringMatching(cure),
    refused: refused.map((at) => OFFERS[at]),
  });
  const error = await createFleet(client, fleet()).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(LaunchRefusedError);
  expect([error.message, error.refused]).toEqual([
    expect.stringMatching(cure),
    refused.length > 0 ? OFFERS : undefined,
  ]);
});

const overQuota = (limit) =>
  ec2Error(
    "VcpuLimitExceeded",
    `You have requested more vCPU capacity than your current vCPU limit of ${limit} allows.`,
  );

test("a vCPU quota's refusal names the quota, and a size that fits beside the scheduler", async () => {
  const { services, ec2 } = await fixedCluster(0, { instanceTypes: ["m5.xlarge"] });
  const stored = await services.store.readCluster("a");
  const _scheduler = { vcpus: 2, ec2: { instanceTypes: ["m7i.large"] } };
  const machines = await services.openMachines(stored);
  async function refusalAt(limit, poolHardware?) {
    const shape = { processes: 1, threads: 1, memoryBytes: 2 ** 30 };
    const request = await machines.prepare({
      cluster: { ...stored, poolHardware },
      shape,
      count: 9,
      token: "t",
    });
    ec2.failNext("CreateFleet", overQuota(limit));
    return machines.launch(request).catch(({ message }) => message);
  }
  expect(await refusalAt(5, { _scheduler })).toContain(
    'on-demand Standard vCPU quota (L-1216C47A) holds no machine of 4 vCPUs beside the scheduler; set machine.instanceTypes to [m7i.large] and the maximum to "1 machine", or raise',
  );
  expect(await refusalAt(32, { _scheduler })).toContain('set the maximum to "7 machines"');
  expect(await refusalAt(32)).toContain('holds 8 machines of 4 vCPUs; set the maximum to "8 machines"');
  expect(await refusalAt(1)).toContain("holds no machine of 4 vCPUs; raise it");
});

test("a type that the free plan refuses is set aside, and one that it allows is named", async () => {
  const { body } = failureOf("InvalidParameterCombination");
  const words = "The specified instance type is not eligible for Free Tier.";
  useStandIn().failNext("CreateFleet", { status: 200, body: body.replace("No.", words) });
  expect(
    await createFleet(new EC2Client(), fleet([{ Key: "dask-autoscaler:pool", Value: "_scheduler" }])),
  ).toMatchObject({
    shortfall: expect.stringContaining("set scheduler.instanceType to m7i-flex.large"),
    refused: OFFERS.slice(0, 2),
  });
});

test("a cure names the pool's own field", async () => {
  useStandIn().capacity = () => 0;
  const { shortfall } = await createFleet(
    new EC2Client(),
    fleet([{ Key: "dask-autoscaler:pool", Value: "gpu" }]),
  );
  expect(shortfall).toContain("pools.gpu.machine.instanceTypes");
});

test.each([
  ["a refusal after a lost reply, within one call", [loseReply, ec2Error("VcpuLimitExceeded", "No.")], 2],
  ["a server's error", [(carryOut) => carryOut() && ec2Error("InternalError", "No.", 500)], 1],
])("%s leaves the launch in doubt", async (_, faults, maxAttempts) => {
  const ec2 = useStandIn();
  ec2.failNext("CreateFleet", ...faults);
  const error = await createFleet(new EC2Client({ maxAttempts }), fleet()).catch((thrown) => thrown);
  expect([error.message, ec2.instances.length]).toEqual(["No.", 1]);
  expect(error).not.toBeInstanceOf(LaunchRefusedError);
});

test("a request that release 0.1.0 stored is repeated as it is", async () => {
  const ec2 = useStandIn();
  ec2.capacity = () => 1;
  const Tags = [{ Key: "dask-autoscaler:launch", Value: "old" }];
  const stored = {
    Type: "instant",
    ClientToken: "old",
    LaunchTemplateConfigs: [
      {
        LaunchTemplateSpecification: { LaunchTemplateName: "template", Version: "1" },
        Overrides: [{ InstanceType: "m5.large", SubnetId: A }],
      },
    ],
    TargetCapacitySpecification: { TotalTargetCapacity: 2, DefaultTargetCapacityType: "spot" },
    SpotOptions: { AllocationStrategy: "price-capacity-optimized" },
    TagSpecifications: [{ ResourceType: "instance", Tags }],
  };
  const first = await createFleet(new EC2Client(), stored);
  const request = JSON.stringify({ place: {}, fleet: stored, hasFallback: true });
  expect(await ec2Machines(sessions("a"), "id", settings).launch(request)).toEqual(first);
  expect(first).toMatchObject({ machines: idsOf(ec2.instances), refused: [`spot m5.large ${A}`] });
});

test("each pool and each new scheduler gets its own template, and a pool's old ones go", async () => {
  const { services } = await fixedCluster(0);
  const stored = await services.store.readCluster("a");
  const machines = await services.openMachines(stored);
  async function templateFor(address, pool?) {
    const cluster = { ...stored, policy: { ...stored.policy, scheduler: { address } } };
    const shape = { processes: 1, threads: 1, memoryBytes: 2 ** 30 };
    const { fleet } = JSON.parse(await machines.prepare({ cluster, pool, shape, count: 1, token: "t" }));
    return fleet.LaunchTemplateConfigs[0].LaunchTemplateSpecification.LaunchTemplateName;
  }
  const names = [await templateFor("tcp://10.0.0.1:8786", "other")];
  for (const host of [1, 1, 2, 3, 4, 5]) names.push(await templateFor(`tcp://10.0.0.${host}:8786`));
  expect([new Set(names).size, callsOf("CreateLaunchTemplate").length]).toEqual([6, 6]);
  const left = (await listTemplates(new EC2Client(), ofCluster(stored.id))).map(
    (each) => each.LaunchTemplateName,
  );
  expect(left).toHaveLength(5);
  expect(left).toEqual(expect.arrayContaining([names[0], names.at(-1)]));
});

test("a role that cannot be assumed shows in the status with its cure", async () => {
  const { ec2, after } = await fixedCluster(1);
  const body =
    "<ErrorResponse><Error><Code>AccessDenied</Code><Message>No.</Message></Error></ErrorResponse>";
  emulators.intercept = (call) => (call.service === "sts" ? { status: 403, body } : ec2.answer(call));
  expect((await after(0)).reason).toMatch(
    /could not be assumed: AccessDenied: No; check .* trusts this deployment/,
  );
});

test("the console of an instance that has no latest output is read all the same", async () => {
  const ec2 = useStandIn();
  const client = new EC2Client();
  await createFleet(client, fleet());
  const [instance] = ec2.instances;
  instance.console = "dask-autoscaler: cause: out of memory\n";
  ec2.failNext("GetConsoleOutput", ec2Error("UnsupportedOperation", "Not Nitro."));
  expect(await consoleTailOf(client, instance.id)).toMatchObject({ cause: { text: "out of memory" } });
  expect(await consoleTailOf(client, "i-0123456789abcdef0")).toBeUndefined();
});
