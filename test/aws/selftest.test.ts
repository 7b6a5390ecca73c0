import { describe, expect, test } from "vitest";
import { STEPS } from "../../src/cli/selftest/steps.ts";
import { Api } from "../../src/client/api.ts";
import { deploy } from "../support/aws/deployment.ts";
import { ec2StandIn } from "../support/aws/ec2-stand-in.ts";
import { ACCOUNT } from "../support/aws/emulators.ts";
import { fakeServer } from "../support/aws/gateway.ts";
import { eventually } from "../support/basics.ts";
import { commandLine } from "../support/command.ts";

const IMAGE = `${ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com/dask:typo`;
const FAILED_PULL = `Error response from daemon: manifest for ${IMAGE} not found: manifest unknown
dask-autoscaler: cause: the step worker.image failed with exit code 1
`;

/** A deployment whose instances run nothing, and the command against it. */
async function deployment(settings) {
  const aws = await deploy(settings);
  const ec2 = ec2StandIn();
  const route = { isCut: () => false };
  // The table's gateway endpoint needs no route to the internet.
  const isLost = ({ accessKeyId, service }) =>
    route.isCut() && accessKeyId === "reconcile" && service !== "dynamodb";
  aws.fault = (call) => (isLost(call) ? { lost: true } : ec2.answer(call));
  const send = aws.sendAs("ada");
  const gateway = await fakeServer(({ url, ...init }) => send(url.replace(/^http:..[^/]+/, ""), init));
  const command = commandLine(gateway, { env: { DASK_AUTOSCALER_AUTH: "iam" } });
  return { aws, ec2, route, gateway, command, api: new Api(({ path, ...init }) => send(path, init)) };
}

describe("the self-test", { tags: "long" }, () => {
  test("names a broken image, on the smallest type that is allowed, with no account number", async () => {
    const { aws, ec2, command } = await deployment({ image: IMAGE, allowedInstanceTypes: "m7i*" });
    ec2.onLaunch = (instance) => {
      instance.console = FAILED_PULL;
      ec2.end(instance, "Client.InstanceInitiatedShutdown");
    };
    const { code, stdout, stderr } = await command.run("selftest");
    expect(code).toBe(1);
    expect(stdout).toMatch(/^failed +scheduler .* boot-failed\nok +clean up/m);
    expect(stdout).toMatch(/^problem: .* the step worker.image failed .*\n {2}- .*--image/m);
    expect(stdout).toContain("manifest for [account].dkr.ecr.us-east-1.amazonaws.com/dask:typo not found");
    expect(stdout + stderr).not.toMatch(new RegExp(`${ACCOUNT}|user/ada`));
    expect(ec2.instances[0].offer).toMatch(/^on-demand m7i-flex.large /);
    await aws.quiesce();
    expect(await aws.leftovers()).toEqual([]);
  });

  test("names a function with no route, whether before its cluster exists or after", async () => {
    const { route, gateway, command } = await deployment({ dualStack: "true" });
    const noRoute = {
      code: "function-route",
      cures: [expect.stringContaining("npm run setup -- --network nat")],
    };
    route.isCut = () => true;
    const before = await command.run("selftest --json");
    expect([before.code, JSON.parse(before.stdout).findings]).toMatchObject([1, [noRoute]]);
    expect(gateway.requests.map(({ url }) => new URL(url).pathname)).toEqual(["/v1/deployment/checks"]);

    route.isCut = () => gateway.requests.some(({ method }) => method === "PUT");
    const { cluster, findings } = JSON.parse((await command.run("selftest --json")).stdout);
    expect(findings).toMatchObject([noRoute, { code: "not-deleted" }]);
    const doctor = await command.run(`doctor ${cluster} --json`);
    expect(JSON.parse(doctor.stdout).findings).toMatchObject([noRoute]);
  });

  test("fails where a delete has left a machine", async () => {
    const { ec2, api } = await deployment();
    const { id } = (await api.put("left", { scaling: { maximum: 1 } })).cluster;
    await eventually(async () => expect((await api.resources(id)).machines).toHaveLength(1));
    expect(await api.resources(id)).toMatchObject({ launchData: true, state: true });
    await api.delete("left", true);
    await eventually(() => expect(api.get("left")).rejects.toMatchObject({ status: 404 }));

    const look = () =>
      STEPS["nothing left"]({ context: { api }, options: { timeout: 0 }, cluster: { view: { id } } });
    await look();
    const [instance] = ec2.instances;
    instance.state = "stopped";
    await expect(look()).rejects.toMatchObject({
      findings: [{ code: "left-over", summary: `The delete left machine ${instance.id}.` }],
    });
    await expect(api.resources("../x")).rejects.toMatchObject({ problems: [{ field: "clusterId" }] });
  });
});
