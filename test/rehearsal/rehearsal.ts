import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CloudWatchLogsClient, CreateLogGroupCommand } from "@aws-sdk/client-cloudwatch-logs";
import { expect, onTestFinished, vi } from "vitest";
import { MINUTE, SECOND } from "../../src/policy/units.ts";
import { deploy } from "../support/aws/deployment.ts";
import { ec2StandIn } from "../support/aws/ec2-stand-in.ts";
import { fakeServer } from "../support/aws/gateway.ts";
import { ROOT } from "../support/aws/package.ts";
import { templateOf } from "../support/aws/played-instances.ts";
import { tempFolder } from "../support/basics.ts";
import { realScheduler } from "../support/dask.ts";
import { functionNetwork } from "./function-network.ts";
import { INSTANCE_TYPE, startGuest } from "./guest.ts";
import { addTap, makeNetwork, SCHEDULER, serveAws } from "./network.ts";
import { IMAGE, serveRegistry } from "./registry.ts";

const { REHEARSAL_IMAGE: image = "", REHEARSAL_FOLDER: folder = "" } = process.env;

/** The worker image's own, for clients and schedulers on the host. */
export const python = join(image, "python");

/** An emulated core can take longer to start a worker than the minute that a real one is given. */
export const WORKER_ARGS = ["--death-timeout", "600"];

/** Repeats a block until its assertions hold. Guests are slow, and share their cores with the emulators. */
export function until(block) {
  writeFileSync(join(folder, "waiting"), `Since ${new Date().toISOString()}:\n${block}\n`);
  return vi.waitFor(block, { timeout: 15 * MINUTE, interval: 2 * SECOND });
}

export const hostScheduler = async () => (await realScheduler(python, 0, ["--host", SCHEDULER])).address;

/** Makes each instance of the stand-in a guest, from the launch template that the function sent. */
function playGuests(ec2, emulators) {
  const guests = new Map();
  ec2.onLaunch = async (instance) => {
    const { data } = templateOf(emulators, instance);
    const tap = addTap(ec2.instances.length);
    instance.address = tap.address;
    const guest = await startGuest({ image, folder }, instance.id, tap, Buffer.from(data.UserData, "base64"));
    guests.set(instance.id, guest);
    // EC2 keeps this much.
    Object.defineProperty(instance, "console", { get: () => guest.screen().slice(-64 * 1024) });
    await guest.ended;
    if (data.InstanceInitiatedShutdownBehavior === "terminate")
      ec2.end(instance, "Client.InstanceInitiatedShutdown");
    else instance.state = "stopped";
  };
  ec2.onEnd = ({ id }) => guests.get(id)?.pressPowerButton();
  return guests;
}

/** The packaged functions on the emulators, with an EC2 whose instances are guests. */
export async function rehearsal() {
  makeNetwork();
  const { host, serve, reached, cutRoute: cutFunctionRoute } = functionNetwork();
  const settings = {
    dualStack: "true",
    image: IMAGE,
    instanceTypes: INSTANCE_TYPE.name,
    allowedSchedulerRanges: "10.0.0.0/24,172.17.0.0/16",
  };
  const aws = await deploy(settings, 20 * SECOND, host);
  await serve(aws.emulators.endpoint);
  const logGroupName = process.env.DASK_AUTOSCALER_LOG_GROUP;
  await new CloudWatchLogsClient({ endpoint: aws.emulators.direct.moto }).send(
    new CreateLogGroupCommand({ logGroupName }),
  );
  await serveAws(aws.emulators.endpoint);
  const registry = await serveRegistry(["base.tar", "top.tar"].map((layer) => join(image, layer)));
  const ec2 = ec2StandIn();
  aws.fault = ec2.answer;
  const guests = playGuests(ec2, aws.emulators);
  onTestFinished(async ({ task }) => {
    ec2.onLaunch = () => {};
    // A slow guest may still be printing why.
    if (task.result?.state === "fail") await sleep(20 * SECOND);
    writeFileSync(join(folder, "boots.json"), JSON.stringify([...guests.values()].map(({ boot }) => boot)));
    writeFileSync(join(folder, "reconcile.log"), aws.functions.reconcile.lines.join("\n"));
    for (const guest of guests.values()) guest.kill();
  });
  const api = aws.apiAs("ada");

  /** Sets the variables of someone who uses the deployment from Python. Gives the endpoint for AWS itself. */
  async function asUser() {
    const gateway = await fakeServer(({ url, ...init }) =>
      aws.sendAs("ada")(url.replace(/^http:..[^/]+/, ""), init),
    );
    const user = {
      AWS_ENDPOINT_URL: aws.emulators.direct.moto,
      PYTHONPATH: join(ROOT, "python"),
      DASK_AUTOSCALER_URL: gateway.url,
      DASK_AUTOSCALER_AUTH: "iam",
      DASK_AUTOSCALER_DATA_DIR: tempFolder(),
      DASK_AUTOSCALER__SCHEDULER_TIMEOUT: "20 minutes",
    };
    for (const [name, value] of Object.entries(user)) vi.stubEnv(name, value);
    return user.AWS_ENDPOINT_URL;
  }
  /** What the API gives of a cluster's logs. */
  async function logsOf(name: string, query = "", after = "") {
    const { body } = await api.call("GET", `/v1/clusters/${name}/logs?${after ? `after=${after}` : query}`);
    const text = body.lines.map(({ text }) => `${text}\n`).join("");
    return body.more ? text + (await logsOf(name, query, encodeURIComponent(body.next))) : text;
  }
  const untilWorkers = (name: string, workers: number) =>
    until(async () => expect((await api.status(name)).workers).toBe(workers));
  /** Waits for every guest's end, which must be its kernel's own power-off. */
  async function untilAllAreOff() {
    await until(() => expect(ec2.running()).toEqual([]));
    await until(() => expect([...guests.values()].filter(({ boot }) => !boot.poweredOff)).toEqual([]));
  }
  return {
    aws,
    api,
    ec2,
    guests,
    registry,
    asUser,
    logsOf,
    untilWorkers,
    untilAllAreOff,
    reached,
    cutFunctionRoute,
  };
}
