import type { ClusterView } from "../../api/views.ts";
import type { Api } from "../../client/api.ts";
import { ApiError, hasStatus } from "../../client/errors.ts";
import type { Policy } from "../../policy/schema.ts";
import { HOUR, spellDuration } from "../../policy/units.ts";
import { problem } from "../diagnosis/finding.ts";
import { StepFailure } from "./failure.ts";
import { jobFields } from "./job.ts";

export interface SelftestOptions {
  image?: string;
  instanceType?: string;
  /** For each wait, in milliseconds. */
  timeout: number;
}

/** The cheapest first. Each has 2 vCPUs and at least 2 GiB, and the free plan allows all but the last. */
const SMALL_TYPES = {
  x86: ["t3.small", "c7i-flex.large", "m7i-flex.large", "m7i.large"],
  arm: ["t4g.small", "m7g.large"],
};

/** A slow machine should show in the boot's steps, and not fail the test. */
const SLOW_START = ["--death-timeout", "600"];

/** `size` serves where the operator has turned autoscaling off. */
const SCALING = { mode: "adaptive", minimum: 0, maximum: "1 machine", size: "1 machine" } as const;

function policyOn(instanceType: string | undefined, { image, timeout }: SelftestOptions): Policy {
  const { worker, machine } = jobFields();
  return {
    scheduler: { worker: true, instanceType },
    // One thread, so that the backlog lasts and any maxWorkerThreads allows it.
    worker: { ...worker, threads: 1, image, args: SLOW_START },
    machine: { ...machine, instanceTypes: instanceType === undefined ? undefined : [instanceType] },
    scaling: SCALING,
    ttl: spellDuration(Math.max(HOUR, 3 * timeout)),
  };
}

/** Gives the cluster that the policy would make, or the service's refusal. */
const tryOut = (api: Api, name: string, policy: Policy): Promise<ClusterView | ApiError> =>
  api.put(name, policy, { dryRun: true }).then(
    ({ cluster }) => cluster,
    (error) => (hasStatus(error, 422) ? error : Promise.reject(error)),
  );

/** The test's policy, on the smallest type that the service accepts, or else on the operator's default types. */
export async function choosePolicy(api: Api, name: string, options: SelftestOptions): Promise<Policy> {
  const asked = policyOn(options.instanceType, options);
  const reply = await tryOut(api, name, asked);
  const isRefused = reply instanceof ApiError;
  // Local mode has neither images nor types.
  if (options.instanceType === undefined && (isRefused || reply.defaultImage)) {
    // The operator's image may be built for the default types' architecture alone.
    const isArm = !isRefused && reply.platforms.includes("linux-aarch64");
    for (const type of SMALL_TYPES[isArm ? "arm" : "x86"]) {
      const policy = policyOn(type, options);
      if (!((await tryOut(api, name, policy)) instanceof ApiError)) return policy;
    }
  }
  if (!isRefused) return asked;
  const cure =
    "The test needs a scheduler and one more machine. Give --instance-type or --image, or raise the limit.";
  throw new StepFailure(problem("refused", `The service refuses the test's cluster: ${reply.message}`, cure));
}
