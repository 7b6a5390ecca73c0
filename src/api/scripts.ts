import type { Context } from "hono";
import * as z from "zod";
import { patternField } from "../policy/fields.ts";
import type { Limits } from "../policy/limits.ts";
import { parseInput } from "../policy/parse-input.ts";
import { launchesScheduler } from "../policy/pools.ts";
import { InvalidInputError } from "../policy/problems.ts";
import { type Policy, parsePolicy } from "../policy/schema.ts";
import { type Script, scriptSchema } from "../policy/script.ts";
import type { Cluster } from "../reconcile/records.ts";
import { holdsKey } from "../shared/console-tail.ts";
import { setPolicy } from "./clusters.ts";
import { knownCluster } from "./ended.ts";
import { HttpError } from "./problem.ts";
import type { ClusterRequest } from "./requests.ts";
import { type ScriptView, scriptView } from "./script-view.ts";
import type { ApiServices } from "./services.ts";

const DEFAULT_TTL = "24h";
const DEFAULT_MAXIMUM = "4 machines";

export const submissionSchema = z.strictObject({
  script: scriptSchema,
  policy: z.record(z.string(), z.unknown()).optional().describe("The policy of the script's cluster."),
  token: patternField(/^[\w-]{16,64}$/, "a random text of 16 to 64 letters and digits", "a UUID").describe(
    "Random, and the same in a repeat of the call, so that the script starts once at most.",
  ),
});

/** Nobody watches a script's cluster, so it always has an end. */
function policyFor(given: unknown, { defaultWorkers }: Limits): Policy {
  const policy = parsePolicy(given);
  if (!launchesScheduler(policy)) {
    const message =
      "cannot go with a script, which runs on a scheduler that is launched for it; leave it out";
    throw new InvalidInputError([{ field: "scheduler.address", message }]);
  }
  const { mode = "adaptive", maximum } = policy.scaling ?? {};
  const isUnbounded = mode === "adaptive" && (maximum ?? defaultWorkers) === undefined;
  const scaling = isUnbounded ? { ...policy.scaling, maximum: DEFAULT_MAXIMUM } : policy.scaling;
  return { ttl: DEFAULT_TTL, ...policy, ...(scaling && { scaling }) };
}

function refuseKeys({ source, args }: Script): void {
  const texts = { source: Buffer.from(source, "base64").toString(), args: args.join(" ") };
  const message = "holds a key, which would be stored; give secrets by reference in worker.env";
  for (const [field, text] of Object.entries(texts))
    if (holdsKey(text)) throw new InvalidInputError([{ field: `script.${field}`, message }]);
}

/** Creates a cluster that runs one script. A repeat gives the same cluster, even one that has ended since. */
export async function submit(
  services: ApiServices,
  request: ClusterRequest,
  dryRun: boolean,
  body: unknown,
): Promise<Cluster> {
  const { script, policy: given = {}, token } = parseInput(submissionSchema, body);
  refuseKeys(script);
  const policy = policyFor(given, services.limits);
  const current = await services.store.readCluster(request.name);
  const earlier = current ?? (await services.store.readEnded(request.name))?.cluster;
  if (earlier?.script?.token === token && earlier.deleting) return earlier;
  const propose = (stored?: Cluster) => {
    if (!stored || stored.script?.token === token) return stored?.policy ?? policy;
    const message = `cluster "${request.name}" exists, and a script needs one of its own; wait until it is gone, or use another name`;
    throw new HttpError(409, message);
  };
  return (await setPolicy(services, request, dryRun, propose, { script, token })).cluster;
}

export async function readScript(context: Context, services: ApiServices): Promise<ScriptView> {
  const { cluster, endedAt, script } = await knownCluster(context, services);
  if (!cluster.script)
    throw new HttpError(409, `cluster "${cluster.name}" was not made by submit, so it has no script`);
  if (endedAt !== undefined) return scriptView(cluster, script, endedAt);
  const memory = (await services.store.readLease(cluster.id))?.memory;
  // A delete removes the state just before the cluster.
  const ended =
    !memory?.status && cluster.deleting && (await services.store.readEnded(cluster.name, cluster.id));
  return scriptView(cluster, ended ? ended.script : memory?.script, undefined, memory?.status?.reason);
}
