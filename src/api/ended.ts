import type { Context } from "hono";
import * as z from "zod";
import { policySchema } from "../policy/schema.ts";
import { isKept } from "../reconcile/ended.ts";
import type { Cluster, EndedCluster } from "../reconcile/records.ts";
import { summarySchema } from "../scaling/decision.ts";
import { noSuchCluster } from "./clusters.ts";
import { HttpError } from "./problem.ts";
import { clusterRequest, pageRequest } from "./requests.ts";
import { CLUSTER_ID } from "./resources.ts";
import { scriptView, scriptViewSchema } from "./script-view.ts";
import type { ApiServices } from "./services.ts";
import { instant, toInstant } from "./views.ts";

export const endedViewSchema = z.object({
  name: z.string(),
  id: z.string(),
  createdAt: instant,
  createdBy: z.string(),
  endedAt: instant,
  reason: z.string().describe("Who or what deleted it."),
  policy: policySchema,
  cost: summarySchema.shape.cost,
  script: scriptViewSchema.optional(),
});
export type EndedView = z.infer<typeof endedViewSchema>;

export function endedView(ended: EndedCluster): EndedView {
  const { name, id, createdAt, createdBy, policy, lastChange, script } = ended.cluster;
  return {
    ...{ name, id, createdAt: toInstant(createdAt), createdBy },
    ...{ endedAt: toInstant(ended.endedAt), reason: lastChange.reason, policy, cost: ended.cost },
    script: script && scriptView(ended.cluster, ended.script, ended.endedAt),
  };
}

export async function endedPage(context: Context, { store, clock }: ApiServices) {
  const { limit, cursor } = pageRequest(context);
  const { items, next = null } = await store.listEnded(limit, cursor);
  const kept = items.filter((each) => isKept(each, clock.now()));
  return { clusters: kept.map(endedView), next: kept.length < items.length ? null : next };
}

/** A cluster whose history can be read. It has `endedAt` once it is gone. */
export type KnownCluster = { cluster: Cluster } & Partial<EndedCluster>;

/** The latest cluster of the path's name, or the one of that name with the query's `id`. */
export async function findCluster(
  context: Context,
  services: ApiServices,
): Promise<KnownCluster | undefined> {
  const { name } = clusterRequest(context, services);
  const id = context.req.query("id") || undefined;
  if (id !== undefined && !CLUSTER_ID.test(id))
    throw new HttpError(400, "give a cluster's id, as the list of ended clusters has it", "id");
  // A cluster is noted as ended before it is removed, so this order cannot miss it.
  const cluster = await services.store.readCluster(name);
  if (cluster && cluster.id === (id ?? cluster.id)) return { cluster };
  const ended = await services.store.readEnded(name, id);
  if (ended && isKept(ended, services.clock.now())) return ended;
  if (id) throw new HttpError(404, `no cluster "${name}" of the last 30 days has the id ${id}`, "id");
  return undefined;
}

export async function knownCluster(context: Context, services: ApiServices): Promise<KnownCluster> {
  const found = await findCluster(context, services);
  if (!found) throw noSuchCluster(clusterRequest(context, services).name);
  return found;
}

export async function endedCluster(context: Context, services: ApiServices): Promise<EndedView> {
  const { cluster, endedAt, ...rest } = await knownCluster(context, services);
  if (endedAt === undefined) throw new HttpError(404, `cluster "${cluster.name}" has not ended`);
  return endedView({ cluster, endedAt, ...rest });
}

/** For each reply that may be about a cluster that is gone. */
export const endedAtField = instant.optional().describe("When the cluster ended, if it has.");
export const endedAtOf = (found?: KnownCluster) => ({
  endedAt: found?.endedAt ? toInstant(found.endedAt) : undefined,
});
