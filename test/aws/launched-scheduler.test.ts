import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DescribeImagesCommand } from "@aws-sdk/client-ec2";
import { expect, onTestFinished, test } from "vitest";
import { dynamoStore } from "../../src/aws/store/store.ts";
import { emulatorClient } from "../../src/local/table.ts";
import { HOUR } from "../../src/policy/units.ts";
import { machinesIn } from "../support/api-client.ts";
import { NAME, spotNotice } from "../support/aws/deployment.ts";
import { TABLE } from "../support/aws/emulators.ts";
import { liveDeployment } from "../support/aws/live-deployment.ts";
import { ROOT } from "../support/aws/package.ts";
import { templateOf } from "../support/aws/played-instances.ts";
import { eventually, pythons } from "../support/basics.ts";
import { daskSession } from "../support/dask.ts";

const DRIVER_AMI =
  "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-amazon-linux-2023/latest/ami-id";

test("a cluster gets its own scheduler, each pool its own machines, and a delete leaves nothing", {
  tags: "long",
}, async () => {
  const prices = "m7i.large=0.1,m5.large=0.2,g4dn.xlarge=0.5";
  const { aws, ec2, api, addressOf, untilNothingIsLeft } = await liveDeployment({ prices });
  // moto publishes no driver AMI, so another image plays it.
  const { Images } = await aws.ec2.send(new DescribeImagesCommand({ Owners: ["amazon"] }));
  const driver = Images.find(({ Architecture }) => Architecture === "x86_64");
  const published = { status: 200, body: JSON.stringify({ Parameter: { Value: driver.ImageId } }) };
  aws.fault = (call) => (call.params.Name === DRIVER_AMI ? published : ec2.answer(call));

  // The scheduler has to take the second zone, and both pools follow it there.
  const [first, second] = aws.network.subnets;
  ec2.capacity = (offer) => (offer === `on-demand m7i.large ${first}` ? 0 : 9);
  const scaling = { maximum: 1, idleTimeout: "1h" };
  const gpu = { worker: { resources: { GPU: 1 } }, machine: { instanceTypes: ["g4dn.xlarge"] }, scaling };
  const created = await api.put("whole", { scaling, pools: { gpu } });
  expect(created.status, JSON.stringify(created.body)).toBe(201);
  const address = await addressOf("whole");
  expect(ec2.instances.map((each) => `tcp://${each.address}:8786`)).toEqual([address]);

  const session = daskSession(address);
  expect(await session.py("client.submit(sum, [1, 2]).result()")).toBe(3);
  expect(await session.py("client.submit(sum, [3, 4], resources={'GPU': 1}).result()")).toBe(7);

  expect(ec2.instances.map(({ offer }) => offer.split(" ")[2])).toEqual([second, second, second]);
  const id = ec2.instances[0].tags["dask-autoscaler:cluster-id"];
  const diskOfDriver = driver.BlockDeviceMappings[0].Ebs.VolumeSize + 50;
  const built = ec2.instances.map((instance) => {
    const { data, wordsOf } = templateOf(aws.emulators, instance);
    expect([...wordsOf("LOG_GROUP"), ...wordsOf("LOG_PREFIX")]).toEqual([
      `/dask-autoscaler/${NAME}/machines`,
      `whole/${id}`,
    ]);
    const disk = Number(data["BlockDeviceMapping.1.Ebs.VolumeSize"]);
    const words = ["ROLE", "SCHEDULER", "DEVICES"].flatMap(wordsOf).join(" ").trim();
    return [
      instance.tags["dask-autoscaler:pool"],
      instance.offer.split(" ")[1],
      data.ImageId === driver.ImageId,
      disk,
      words,
    ];
  });
  expect(built).toEqual([
    ["_scheduler", "m7i.large", false, 50, "scheduler"],
    [undefined, "m5.large", false, 50, `workers ${address}`],
    ["gpu", "g4dn.xlarge", true, diskOfDriver, `workers ${address} --gpus all`],
  ]);
  await eventually(async () => {
    const { machines, cost } = await api.status("whole");
    expect(machines.map(({ pool, perHour }) => [pool, perHour])).toEqual([
      ["default", 0.2],
      ["gpu", 0.5],
    ]);
    expect(cost.perHour).toBeCloseTo(0.8);
  });

  expect((await api.delete("whole")).status).toBe(202);
  await untilNothingIsLeft();
  expect(ec2.instances).toHaveLength(3);
});

test("a spot notice has the data moved off and a successor started; the ttl ends what is then abandoned", {
  tags: "long",
}, async () => {
  // The scheduler's boot ends only once its first worker has been launched beside it.
  const { aws, ec2, api, addressOf, untilNothingIsLeft } = await liveDeployment({}, () =>
    eventually(() => expect(ec2.instances.length).toBeGreaterThan(1)),
  );
  await api.put("cheap", { machine: { market: "spot" }, scaling: { minimum: 1, maximum: 2 } });
  const session = daskSession(await addressOf("cheap"));
  await session.py("held = client.scatter(41, timeout=200)");
  const [, doomed] = ec2.instances;

  const { interruption } = aws.functions;
  expect(await interruption.invoke(spotNotice("i-0123456789abcdef0"))).toBe("not ours");
  expect(await interruption.invoke(spotNotice(doomed.id))).toBe("noted");
  await eventually(() => expect(doomed.state).toBe("terminated"));
  expect(ec2.running().map(({ offer }) => offer.split(" ")[0])).toEqual(["on-demand", "spot"]);
  // Scattered data cannot be computed again.
  expect(await session.py("client.submit(lambda x: x + 1, held).result()")).toBe(42);
  expect(machinesIn(await api.events("cheap"), "interruption")).toEqual([doomed.id]);

  // A ttl counts from the creation. This one has passed, with a client connected and its data held.
  expect((await api.patch("cheap", { ttl: "1s" })).status).toBe(200);
  await untilNothingIsLeft();
});

test("one Python call brings a cluster and leaves nothing, whether the program ends or is killed", {
  tags: "long",
}, async () => {
  const { aws, ec2, api, pythonSettings, untilNothingIsLeft } = await liveDeployment();
  const env = await pythonSettings();
  function start(source) {
    const child = spawn(pythons.newest, ["-u", "-c", source], { env });
    onTestFinished(() => void child.kill("SIGKILL"));
    const program = { child, output: "", ended: once(child, "close") };
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (text) => {
        program.output += text;
      });
    return program;
  }
  const runningOf = (name) => ec2.running().filter(({ tags }) => tags["dask-autoscaler:cluster"] === name);
  const example = readFileSync(join(ROOT, "examples/nightly.py"), "utf8");
  const whole = start(example);
  const killed = start(
    `${example.replace('"nightly"', '"killed"')}        held = client.scatter(1); print("Halfway."); input()`,
  );

  expect(await whole.ended, whole.output).toEqual([0, null]);
  expect(whole.output).toContain("The sum is 499500.");
  expect([(await api.get("nightly")).status, runningOf("nightly")]).toEqual([404, []]);

  await eventually(() => expect(killed.output).toContain("Halfway."));
  killed.child.kill("SIGKILL");
  await killed.ended;
  expect((await api.status("killed")).scheduler.state).toBe("running");
  // Six hours pass.
  const store = dynamoStore(emulatorClient(aws.emulators.direct.dynamo), TABLE);
  const cluster = await store.readCluster("killed");
  await store.writeCluster(
    { ...cluster, createdAt: cluster.createdAt - 6 * HOUR, revision: "aged" },
    cluster.revision,
  );
  await untilNothingIsLeft();
});
