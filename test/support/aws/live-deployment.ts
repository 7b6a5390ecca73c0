import { join } from "node:path";
import { expect } from "vitest";
import { eventually } from "../basics.ts";
import { deploy } from "./deployment.ts";
import { ec2StandIn } from "./ec2-stand-in.ts";
import { fakeServer } from "./gateway.ts";
import { ROOT } from "./package.ts";
import { playInstances } from "./played-instances.ts";

/** The packaged functions, over an EC2 whose instances are real Dask processes. */
export async function liveDeployment(settings = {}, booted = undefined, runMs = undefined) {
  const aws = await deploy({ instanceTypes: "m5.large", ...settings }, runMs);
  const ec2 = ec2StandIn();
  aws.fault = ec2.answer;
  playInstances(ec2, aws.emulators, booted);
  const api = aws.apiAs("ada");
  return {
    aws,
    ec2,
    api,
    addressOf: (name) =>
      eventually(async () => {
        const { scheduler } = await api.status(name);
        expect(scheduler.state).toBe("running");
        return scheduler.address;
      }),
    /** With no PATH, nothing can start a tunnel. */
    async pythonSettings() {
      const gateway = await fakeServer(({ url, ...init }) =>
        aws.sendAs("ada")(url.replace(/^http:..[^/]+/, ""), init),
      );
      const ours = { DASK_AUTOSCALER_URL: gateway.url, DASK_AUTOSCALER_AUTH: "iam" };
      return { ...process.env, ...ours, PATH: "", PYTHONPATH: join(ROOT, "python") };
    },
    async untilNothingIsLeft() {
      await eventually(async () => expect((await api.call("GET", "/v1/clusters")).body.clusters).toEqual([]));
      expect(ec2.running()).toEqual([]);
      await aws.quiesce();
      expect(await aws.leftovers()).toEqual([]);
    },
  };
}
