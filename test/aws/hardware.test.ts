import { DescribeImagesCommand } from "@aws-sdk/client-ec2";
import { expect, test } from "vitest";
import { admit } from "../../src/aws/admission.ts";
import { offersOf } from "../../src/aws/ec2/offers.ts";
import { typePricer } from "../../src/aws/pricing/refresh.ts";
import { hardwareFacts } from "../../src/client/facts.ts";
import { SECOND } from "../../src/policy/units.ts";
import { plannedClusterOf } from "../../src/reconcile/spec.ts";
import { json, jsonError, product, sharedAccount } from "../reads/account.ts";
import { deploy } from "../support/aws/deployment.ts";
import { ec2Error, valuesOf } from "../support/aws/emulators.ts";
import { eventually, silentLog } from "../support/basics.ts";
import { manualService } from "../support/runs.ts";

const aws = sharedAccount();
const GIB = 2 ** 30;
const BASE = { scheduler: { address: "10.0.0.5" }, scaling: { maximum: "2 machines" } };
const typeAsked = ({ params }) => params.Filters.find(({ Field }) => Field === "instanceType").Value;

/** moto has neither prices nor the driver's AMI. A test's own `answer` comes first. */
async function account(settings = {}, answer = (_call) => undefined, pricesWithinMs = 60 * SECOND) {
  Object.assign(aws.settings, settings);
  aws.emulators.intercept = async (call) => {
    const own = answer(call);
    if (own) return own;
    if (call.service === "pricing") return json({ PriceList: [] });
    if (!call.params.Name?.includes("nvidia")) return undefined;
    const { Images } = await aws.ec2.send(new DescribeImagesCommand({ Owners: ["amazon"] }));
    return json({
      Parameter: { Value: Images.find(({ Architecture }) => Architecture === "x86_64").ImageId },
    });
  };
  const pricerOf = typePricer({ ...aws, log: silentLog }, pricesWithinMs);
  const { api, services } = await manualService({
    limits: aws.settings,
    hardwareFor(policy, context) {
      const sessions = aws.sessions();
      return admit(policy, sessions, aws.notes, aws.settings, context, pricerOf(sessions, {}));
    },
  });
  /** On a busy host, moto's search of types outlasts a request. The reply then says to repeat it. */
  const answered = (call) =>
    eventually(async () => {
      const reply = await call();
      expect(reply.status).not.toBe(503);
      return reply;
    });
  const accepted = async (call) => {
    const { status, body } = await answered(call);
    expect(status, JSON.stringify(body)).toBeLessThan(300);
    return body;
  };
  const put = (policy) => accepted(() => api.put("a", { ...BASE, ...policy }));
  return {
    put,
    patch: (patch) => accepted(() => api.patch("a", patch)),
    hardwareOf: async (worker, machine?) => (await put({ worker, machine })).status.hardware.default,
    async refusalOf(policy) {
      const { status, body } = await answered(() => api.put("a", { ...BASE, ...policy }));
      expect(status).toBe(422);
      return body.errors.map(({ field, message }) => `${field}: ${message}`).join();
    },
    pools: async () => plannedClusterOf(await services.store.readCluster("a"), aws.settings).all,
  };
}

test("workers that fit the default types keep them, to the last byte, and nothing is searched", async () => {
  const { hardwareOf } = await account();
  for (const worker of [undefined, { threads: 1, gpus: 0 }, { processes: 2, threads: 2, memory: "8GiB" }])
    expect(await hardwareOf(worker)).toEqual({ instanceTypes: ["m7i.xlarge"], source: "default" });
  expect(await hardwareOf({ threads: 1 }, { instanceTypes: ["m5.large"] })).toEqual({
    instanceTypes: ["m5.large"],
    source: "policy",
  });
  expect([...aws.callsOf("GetProducts"), ...aws.callsOf("DescribeInstanceTypeOfferings")]).toEqual([]);
});

test("larger workers get the cheapest types by AWS's prices, and the status says why", {
  tags: "long",
}, async () => {
  const prices = {
    "c5a.8xlarge": 1.3,
    "c6a.8xlarge": 1.2,
    "c7i.8xlarge": 1.1,
    "c6i.8xlarge": 1.4,
    "m6a.8xlarge": 1.5,
  };
  const { put, pools } = await account({}, (call) =>
    call.service === "pricing"
      ? json({ PriceList: [product(String(prices[typeAsked(call)] ?? 1.6))] })
      : undefined,
  );
  const cluster = await put({ worker: { processes: 8, threads: 4, memory: "6GiB" } });
  const instanceTypes = ["c7i.8xlarge", "c6a.8xlarge", "c5a.8xlarge", "c6i.8xlarge", "m6a.8xlarge"];
  const need = { vcpus: 32, memoryBytes: 48 * GIB, gpus: 0 };
  expect(cluster.status.hardware).toEqual({
    default: {
      instanceTypes,
      source: "need",
      choice: { need, rankedBy: "price", perHour: prices, limitedBy: [] },
    },
  });
  expect(hardwareFacts(cluster)[0].text).toBe(
    `${instanceTypes.join(", ")} (the cheapest with 32 vCPUs and 48 GiB)`,
  );
  expect(aws.callsOf("GetProducts")).toHaveLength(12);
  const [[offer]] = offersOf((await pools())[0].cluster, aws.settings);
  expect(offer).toBe(`on-demand c7i.8xlarge ${aws.network.subnets[0]}`);
});

test.each([
  ["threads alone", { threads: 16 }, /^[cm]\d[ai]?d?\.4xlarge$/],
  ["processes alone", { processes: 12 }, /^[cm]\d[ai]?d?\.4xlarge$/],
  ["memory that leaves the system its share", { threads: 2, memory: "29GiB" }, /^r\d\w*\.xlarge$/],
  ["memory that would not", { threads: 2, memory: "32GiB" }, /^r\d\w*\.2xlarge$/],
  ["more memory than any general type has", { memory: "5TiB" }, /^(u|x)/],
])("without prices, %s gets types by their size", { tags: "long" }, async (_, worker, pattern) => {
  const { hardwareOf } = await account(
    {},
    ({ service }) => service === "pricing" && jsonError("AccessDenied"),
  );
  const { instanceTypes, choice } = await hardwareOf(worker);
  expect(instanceTypes.length).toBeGreaterThan(1);
  for (const type of instanceTypes) expect(type).toMatch(pattern);
  expect(choice).toMatchObject({ rankedBy: "estimate", perHour: {} });
});

test("a Pricing API that never answers is waited for once, however many pools there are", {
  tags: "long",
}, async () => {
  const { put } = await account({}, ({ service }) => service === "pricing" && new Promise(() => {}), SECOND);
  const pool = (threads) => ({ worker: { threads }, scaling: { maximum: 1 } });
  const { status } = await put({ pools: { b: pool(48), c: pool(64), d: pool(96) } });
  expect(Object.values(status.hardware).map(({ choice }) => choice?.rankedBy)).toEqual([
    undefined,
    "estimate",
    "estimate",
    "estimate",
  ]);
  expect(aws.callsOf("GetProducts").filter((call) => !typeAsked(call).endsWith(".12xlarge"))).toEqual([]);
});

test("Arm defaults give Arm types", { tags: "long" }, async () => {
  const { put } = await account({ instanceTypes: ["m7g.large"] });
  const { platforms, status } = await put({ worker: { threads: 8 } });
  expect(platforms).toEqual(["linux-aarch64"]);
  for (const type of status.hardware.default.instanceTypes) expect(type).toMatch(/^[cm]\dg\w*\.2xlarge$/);
});

test("a pool that asks for GPUs gets whole NVIDIA ones and their driver, whatever the top level names", {
  tags: "long",
}, async () => {
  const { put, pools, refusalOf } = await account();
  const scaling = { maximum: "1 machine" };
  const { status } = await put({
    machine: { instanceTypes: ["m5.large"] },
    pools: { one: { worker: { gpus: 1 }, scaling }, three: { worker: { processes: 3, gpus: 1 }, scaling } },
  });
  expect(status.hardware.one.instanceTypes.slice(0, 2)).toEqual(["g4dn.xlarge", "g6.xlarge"]);
  expect(status.hardware.three.instanceTypes.slice(0, 2)).toEqual(["g4dn.12xlarge", "g6.12xlarge"]);
  expect((await pools()).map(({ usual, hardware }) => [usual.resources, hardware.ec2.gpu])).toEqual([
    [undefined, undefined],
    [{ GPU: 1 }, true],
    [{ GPU: 1 }, true],
  ]);
  expect(aws.callsOf("GetParameter").at(-1).params.Name).toContain("nvidia");

  expect(await refusalOf({ worker: { gpus: 2 }, machine: { instanceTypes: ["g4dn.xlarge"] } })).toMatch(
    /^worker.gpus: 1 worker of 2 GPUs will not fit the 1 NVIDIA GPU of g4dn.xlarge/,
  );
  expect(await refusalOf({ worker: { gpus: 2, command: ["dask", "cuda", "worker"] } })).toMatch(
    /^worker.gpus: must be 1/,
  );
  // The top level's GPUs are not passed on.
  const other = await put({ worker: { gpus: 1 }, pools: { plain: { scaling } } });
  expect(other.status.hardware.plain).toEqual({ instanceTypes: ["m7i.xlarge"], source: "default" });
});

test("the operator's list bounds the choice, and brings in older or burstable types only where it has no other", {
  tags: "long",
}, async () => {
  for (const [allowedInstanceTypes, instanceTypes] of [
    [["m7i.*", "m5.*", "t3.*"], ["m7i.2xlarge"]],
    [["m5.*", "t3.*"], ["m5.2xlarge"]],
    [["t3.*"], ["t3.2xlarge"]],
  ]) {
    const { hardwareOf } = await account({ allowedInstanceTypes });
    expect(await hardwareOf({ threads: 8 })).toMatchObject({
      instanceTypes,
      choice: { limitedBy: ["allowedInstanceTypes"] },
    });
  }
  const { refusalOf } = await account({ allowedInstanceTypes: ["m7i.xlarge", "t3.*"] });
  expect(await refusalOf({ pools: { big: { worker: { threads: 9 }, scaling: { maximum: 1 } } } })).toBe(
    "pools.big.worker.threads: a machine needs 9 vCPUs, which no x86_64 type in the operator's allowedInstanceTypes has (the most is 8 vCPUs); ask for less, or ask the operator",
  );
  expect(await refusalOf({ worker: { gpus: 1 } })).toMatch(/^worker.gpus: .*the most is 0 GPUs/);
  expect(await refusalOf({ worker: { memory: "32GiB" } })).toMatch(
    /^worker.memory: .*the most is 29.* beside the system/,
  );
});

test("a free plan's account gets the types that it may launch", { tags: "long" }, async () => {
  const { hardwareOf, refusalOf } = await account(
    { instanceTypes: ["t3.micro"] },
    ({ service }) => service === "freetier" && json({ accountPlanType: "FREE" }),
  );
  expect(await hardwareOf({ memory: "3GiB" })).toMatchObject({
    instanceTypes: ["c7i-flex.large", "m7i-flex.large"],
    choice: { limitedBy: ["free-plan"] },
  });
  expect(await refusalOf({ worker: { threads: 4 } })).toMatch(
    /free plan has \(the most is 2 vCPUs\).*upgrade the plan$/,
  );
});

test("only types that the subnets' zones offer are chosen, and one for each zone", {
  tags: "long",
}, async () => {
  let offered = (_type, _zoneAt) => true;
  const { hardwareOf, refusalOf } = await account(
    { allowedInstanceTypes: ["c*", "m*"] },
    ({ action, params }) => {
      if (action !== "DescribeInstanceTypeOfferings") return undefined;
      if (!offered) return ec2Error("UnauthorizedOperation", "No.", 403);
      const items = valuesOf(params, /^Filter\.2\.Value/).flatMap((zone, at) =>
        valuesOf(params, /^Filter\.1\.Value/)
          .filter((type) => offered(type, at))
          .map((type) => `<item><instanceType>${type}</instanceType><location>${zone}</location></item>`),
      );
      return {
        status: 200,
        body: `<R><instanceTypeOfferingSet>${items.join("")}</instanceTypeOfferingSet></R>`,
      };
    },
  );
  offered = (type, zoneAt) => (zoneAt === 0 ? /^c[678][ai]\./.test(type) : type.startsWith("m8i."));
  const { instanceTypes } = await hardwareOf({ threads: 8 });
  expect(instanceTypes).toEqual(
    ["c6a", "c6i", "c7a", "c7i", "c8a", "m8i"].map((family) => `${family}.2xlarge`),
  );

  offered = () => false;
  expect(await refusalOf({ worker: { threads: 7 } })).toMatch(
    /^machine.subnets: no type with 7 vCPUs is offered in us-east-1/,
  );
  // As another account's launch role of an earlier release answers.
  offered = undefined;
  expect((await hardwareOf({ threads: 6 })).instanceTypes).toHaveLength(5);
});

test("types stay through later changes, until the workers' size changes or the operator forbids one", {
  tags: "long",
}, async () => {
  const { put, patch, pools } = await account();
  const { hardware } = (await put({ worker: { memory: "100GiB" } })).status;
  const [{ specHash }] = await pools();
  Object.assign(aws.settings, { prices: { "m7i.8xlarge": 0.01 }, instanceTypes: ["r5.8xlarge"] });
  for (const change of [{ scaling: { mode: "fixed", size: 1 } }, { scheduler: { plugin: false } }]) {
    expect((await patch(change)).status.hardware).toEqual(hardware);
    expect((await pools())[0].specHash).toBe(specHash);
  }
  expect((await patch({ worker: { env: { A: "1" } } })).status.hardware).toEqual(hardware);

  aws.settings.instanceTypes = ["m7i.xlarge"];
  expect((await patch({ worker: { memory: "101GiB" } })).status.hardware.default.instanceTypes).toEqual([
    "m7i.8xlarge",
  ]);
  aws.settings.allowedInstanceTypes = ["r7i.*"];
  expect((await patch({})).warnings.join()).toMatch(/was chosen, but is no longer/);
  expect((await patch({ scaling: { size: 2 } })).status.hardware.default.instanceTypes).toEqual([
    "r7i.4xlarge",
  ]);
});

test("a launched scheduler takes the operator's type, and keeps it when that changes", async () => {
  const { put, patch, pools } = await account({ defaultSchedulerInstanceType: "m5.large" });
  const typeNow = async () => (await pools()).at(-1).policy.machine.instanceTypes;
  await put({ scheduler: {} });
  expect(await typeNow()).toEqual(["m5.large"]);
  aws.settings.defaultSchedulerInstanceType = "m6i.large";
  await patch({ scaling: { maximum: 1 } });
  expect(await typeNow()).toEqual(["m5.large"]);
  await patch({ machine: { instanceTypes: ["m7g.xlarge"] } });
  expect(await typeNow()).toEqual(["m7g.large"]);
});

test("a stored cluster keeps an earlier default that its workers fit, where the new one is too small", async () => {
  const { put, patch } = await account({ instanceTypes: ["m5.4xlarge"] });
  await put({ worker: { threads: 16 } });
  aws.settings.instanceTypes = ["m7i.xlarge"];
  expect((await patch({ worker: { image: "team/dask:2" } })).status.hardware.default.instanceTypes).toEqual([
    "m5.4xlarge",
  ]);
});

test("the packaged functions may make every call of a choice", { tags: "long" }, async () => {
  const deployment = await deploy();
  const { body } = await deployment
    .apiAs("ada")
    .put("a", { worker: { threads: 8 }, scaling: { maximum: 1 } });
  expect(body.status.hardware.default.source).toBe("need");
  for (const action of ["DescribeInstanceTypeOfferings", "GetAccountPlanState", "GetProducts"])
    expect(deployment.callsOf(action)).not.toEqual([]);
});
