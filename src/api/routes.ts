import type { Context } from "hono";
import * as z from "zod";
import { mergePatch } from "../policy/merge-patch.ts";
import { parseInput } from "../policy/parse-input.ts";
import { mapClusters } from "../reconcile/all-clusters.ts";
import type { Cluster } from "../reconcile/records.ts";
import { type Check, checkListSchema } from "./checks.ts";
import { deleteCluster, noSuchCluster, setPolicy, wakeCluster } from "./clusters.ts";
import {
  endedAtField,
  endedAtOf,
  endedCluster,
  endedPage,
  endedViewSchema,
  findCluster,
  knownCluster,
} from "./ended.ts";
import { linksTo, objectLinksSchema, objectRequestSchema } from "./environments.ts";
import { logPageView, logPageViewSchema, logRequest } from "./logs.ts";
import type { ParameterName } from "./parameters.ts";
import { etagOf } from "./preconditions.ts";
import { HttpError, type ProblemStatus } from "./problem.ts";
import { clusterInQuery, clusterRequest, flag, jsonBody, pageRequest } from "./requests.ts";
import { resourcesOf, resourcesSchema } from "./resources.ts";
import { scriptViewSchema } from "./script-view.ts";
import { readScript, submit } from "./scripts.ts";
import type { ApiServices } from "./services.ts";
import { jobListSchema, jobPage, usageSchema, usageView } from "./usage.ts";
import * as views from "./views.ts";
import { clearWorkload, workloadView, workloadViewSchema } from "./workloads.ts";

export const REPLIES = {
  Cluster: views.clusterViewSchema,
  ClusterList: z.object({ clusters: z.array(views.clusterViewSchema), next: z.string().nullable() }),
  SampleList: z.object({ samples: z.array(views.sampleViewSchema), next: z.string().nullable() }),
  EventList: z.object({
    events: z.array(views.eventViewSchema),
    next: z.string().nullable(),
    endedAt: endedAtField,
  }),
  EndedCluster: endedViewSchema,
  EndedClusterList: z.object({ clusters: z.array(endedViewSchema), next: z.string().nullable() }),
  Script: scriptViewSchema,
  JobList: jobListSchema,
  Usage: usageSchema,
  LogPage: logPageViewSchema,
  CheckList: checkListSchema,
  Resources: resourcesSchema,
  ObjectLinks: objectLinksSchema,
  Workload: workloadViewSchema,
};

/** One table makes both the router and the OpenAPI document, so the two cannot drift apart. */
export interface ApiRoute {
  id: string;
  method: "get" | "put" | "patch" | "post" | "delete";
  path: string;
  summary: string;
  parameters?: ParameterName[];
  body?: "policy" | "patch" | "object" | "submission";
  replies: Record<number, [description: string, body?: keyof typeof REPLIES]>;
  problems: ProblemStatus[];
  handle(context: Context, services: ApiServices): Promise<Response>;
}

async function replyWith(context: Context, services: ApiServices, cluster: Cluster, status: 200 | 201 | 202) {
  return context.json(await views.clusterView(services, cluster), status, { ETag: etagOf(cluster) });
}

async function clusterNamed(name: string, { store }: ApiServices): Promise<Cluster> {
  const cluster = await store.readCluster(name);
  if (!cluster) throw noSuchCluster(name);
  return cluster;
}

const existingCluster = (context: Context, services: ApiServices): Promise<Cluster> =>
  clusterNamed(clusterRequest(context, services).name, services);

const NO_CHECKS: Check[] = [{ name: "deployment", result: "skipped", detail: "this service has no checks" }];

export const ROUTES: ApiRoute[] = [
  {
    id: "listClusters",
    method: "get",
    path: "/v1/clusters",
    summary: "List clusters, by name",
    parameters: ["limit", "cursor"],
    replies: { 200: ["A page of clusters", "ClusterList"] },
    problems: [400],
    async handle(context, services) {
      const { limit, cursor } = pageRequest(context);
      const { items, next = null } = await services.store.listClusters(limit, cursor);
      const clusters = await mapClusters(items, (item) => views.clusterView(services, item));
      return context.json({ clusters, next });
    },
  },
  {
    id: "getCluster",
    method: "get",
    path: "/v1/clusters/{name}",
    summary: "Read a cluster's policy and status",
    replies: { 200: ["The cluster", "Cluster"] },
    problems: [404, 422],
    handle: async (context, services) =>
      replyWith(context, services, await existingCluster(context, services), 200),
  },
  {
    id: "putCluster",
    method: "put",
    path: "/v1/clusters/{name}",
    summary: "Create a cluster, or replace its policy",
    parameters: ["If-Match", "If-None-Match", "dryRun"],
    body: "policy",
    replies: { 200: ["Replaced, or the same as before", "Cluster"], 201: ["Created", "Cluster"] },
    problems: [400, 409, 412, 413, 422],
    async handle(context, services) {
      const request = clusterRequest(context, services);
      const body = await jsonBody(context);
      const { cluster, created } = await setPolicy(services, request, flag(context, "dryRun"), () => body);
      return replyWith(context, services, cluster, created ? 201 : 200);
    },
  },
  {
    id: "patchCluster",
    method: "patch",
    path: "/v1/clusters/{name}",
    summary: "Change some fields of a policy, by JSON merge patch",
    parameters: ["If-Match", "dryRun"],
    body: "patch",
    replies: { 200: ["The cluster after the change", "Cluster"] },
    problems: [400, 404, 409, 412, 413, 422],
    async handle(context, services) {
      const request = clusterRequest(context, services);
      const patch = await jsonBody(context);
      const { cluster } = await setPolicy(services, request, flag(context, "dryRun"), (current) => {
        if (!current) throw noSuchCluster(request.name);
        return mergePatch(current.policy, patch);
      });
      return replyWith(context, services, cluster, 200);
    },
  },
  {
    id: "deleteCluster",
    method: "delete",
    path: "/v1/clusters/{name}",
    summary: "Drain and terminate a cluster's machines, then forget it",
    parameters: ["If-Match", "force"],
    replies: { 202: ["The delete is under way", "Cluster"], 204: ["Nothing is left of it"] },
    problems: [400, 412, 422],
    async handle(context, services) {
      const request = clusterRequest(context, services);
      const cluster = await deleteCluster(services, request, flag(context, "force"));
      return cluster ? replyWith(context, services, cluster, 202) : context.body(null, 204);
    },
  },
  {
    id: "listEvents",
    method: "get",
    path: "/v1/clusters/{name}/events",
    summary: "Read a cluster's history, newest first, until 30 days after its delete",
    parameters: ["id", "limit", "cursor"],
    replies: { 200: ["A page of events", "EventList"] },
    problems: [400, 404, 422],
    async handle(context, services) {
      const { limit, cursor } = pageRequest(context);
      const found = await knownCluster(context, services);
      const { items, next = null } = await services.store.listEvents(found.cluster.id, limit, cursor);
      return context.json({ events: items.map(views.eventView), next, ...endedAtOf(found) });
    },
  },
  {
    id: "listSamples",
    method: "get",
    path: "/v1/clusters/{name}/samples",
    summary: "Read a cluster's size over time, newest first. Each sample holds until the next",
    parameters: ["limit", "cursor"],
    replies: { 200: ["A page of samples", "SampleList"] },
    problems: [400, 404, 422],
    async handle(context, services) {
      const { limit, cursor } = pageRequest(context);
      const cluster = await existingCluster(context, services);
      const { items, next = null } = await services.store.listSamples(cluster.id, limit, cursor);
      return context.json({ samples: items.map(views.sampleView), next });
    },
  },
  {
    id: "readLogs",
    method: "get",
    path: "/v1/clusters/{name}/logs",
    summary: "Read what a cluster's machines printed, oldest first, even after they are gone",
    parameters: ["id", "machine", "after", "since", "tail", "limit"],
    replies: { 200: ["A page of lines", "LogPage"] },
    problems: [400, 404, 422],
    async handle(context, services) {
      const { name } = clusterRequest(context, services);
      const request = logRequest(context, services.clock.now());
      const found = await findCluster(context, services);
      const cluster = found?.cluster;
      const page = await services.readLogs?.({ name, cluster, ...request });
      if (!page) throw new HttpError(404, "this service keeps no logs");
      const leftNoTrace = !cluster && !request.after && page.lines.length === 0 && !page.more;
      if (leftNoTrace) {
        const whose = request.machine ? `machine ${request.machine}` : "an earlier one";
        const where = request.since !== undefined || request.tail === 0 ? " from then on" : "";
        throw new HttpError(
          404,
          `there is no cluster "${name}", and no log of ${whose}${where}; check the spelling`,
        );
      }
      return context.json({ ...logPageView(page, cluster?.script !== undefined), ...endedAtOf(found) });
    },
  },
  {
    id: "submitScript",
    method: "post",
    path: "/v1/clusters/{name}/script",
    summary: "Create a cluster that runs one script, and is deleted when that ends",
    parameters: ["dryRun"],
    body: "submission",
    replies: { 201: ["Created, by this call or by one with the same token", "Cluster"] },
    problems: [400, 409, 413, 422],
    async handle(context, services) {
      const request = clusterRequest(context, services);
      const cluster = await submit(services, request, flag(context, "dryRun"), await jsonBody(context));
      return replyWith(context, services, cluster, 201);
    },
  },
  {
    id: "getScript",
    method: "get",
    path: "/v1/clusters/{name}/script",
    summary: "Read what has become of a cluster's script, until 30 days after the cluster's delete",
    parameters: ["id"],
    replies: { 200: ["The script's state", "Script"] },
    problems: [400, 404, 409, 422],
    handle: async (context, services) => context.json(await readScript(context, services)),
  },
  {
    id: "getEndedCluster",
    method: "get",
    path: "/v1/clusters/{name}/ended",
    summary: "Read a cluster that has ended in the last 30 days",
    parameters: ["id"],
    replies: { 200: ["The cluster as it ended", "EndedCluster"] },
    problems: [400, 404, 422],
    handle: async (context, services) => context.json(await endedCluster(context, services)),
  },
  {
    id: "listEndedClusters",
    method: "get",
    path: "/v1/ended-clusters",
    summary: "List the clusters that have ended in the last 30 days, newest first",
    parameters: ["limit", "cursor"],
    replies: { 200: ["A page of clusters", "EndedClusterList"] },
    problems: [400],
    handle: async (context, services) => context.json(await endedPage(context, services)),
  },
  {
    id: "listJobs",
    method: "get",
    path: "/v1/clusters/{name}/usage",
    summary: "Read a receipt for each job, newest first, until 30 days after the cluster's delete",
    parameters: ["id", "since", "until", "estimates", "limit", "cursor"],
    replies: { 200: ["A page of receipts", "JobList"] },
    problems: [400, 404, 422],
    handle: async (context, services) => context.json(await jobPage(context, services)),
  },
  {
    id: "getUsage",
    method: "get",
    path: "/v1/usage",
    summary: "Read what was spent by cluster, creator and tag, in whole days, by default this month",
    parameters: ["since"],
    replies: { 200: ["The totals", "Usage"] },
    problems: [400],
    handle: async (context, services) => context.json(await usageView(context, services)),
  },
  {
    id: "wakeCluster",
    method: "post",
    path: "/v1/clusters/{name}/wake",
    summary: "Start a run now, and keep the cluster active for ten minutes",
    replies: { 202: ["A run is on its way", "Cluster"] },
    problems: [404, 422],
    async handle(context, services) {
      const cluster = await existingCluster(context, services);
      await wakeCluster(services, cluster);
      return replyWith(context, services, cluster, 202);
    },
  },
  {
    id: "linkObject",
    method: "post",
    // Under a cluster's name, which need not exist yet, so that rights by name prefix cover it.
    path: "/v1/clusters/{name}/objects",
    summary: "Get a signed link to upload or download a part of a synced environment",
    body: "object",
    replies: { 200: ["The link", "ObjectLinks"] },
    problems: [400, 404, 413, 422],
    async handle(context, services) {
      clusterRequest(context, services);
      return context.json(await linksTo(services, parseInput(objectRequestSchema, await jsonBody(context))));
    },
  },
  {
    id: "getWorkload",
    method: "get",
    path: "/v1/workloads/{name}",
    summary: "Read the boot times and task durations that a workload's clusters have learned, newest first",
    replies: { 200: ["The figures, which may be none", "Workload"] },
    problems: [422],
    handle: async (context, services) =>
      context.json(await workloadView(services, clusterRequest(context, services).name)),
  },
  {
    id: "clearWorkload",
    method: "delete",
    path: "/v1/workloads/{name}",
    summary: "Forget what a workload's clusters have learned, in running ones too",
    replies: { 204: ["It is forgotten"] },
    problems: [422],
    async handle(context, services) {
      await clearWorkload(services, clusterRequest(context, services).name);
      return context.body(null, 204);
    },
  },
  {
    id: "checkDeployment",
    method: "post",
    path: "/v1/deployment/checks",
    summary: "Check that machines could launch and join, without launching any",
    parameters: ["cluster"],
    replies: { 200: ["Every check, whatever it found", "CheckList"] },
    problems: [400, 404],
    async handle(context, services) {
      const name = clusterInQuery(context);
      const cluster = name === undefined ? undefined : await clusterNamed(name, services);
      return context.json({ checks: (await services.checkDeployment?.(cluster)) ?? NO_CHECKS });
    },
  },
  {
    id: "listResources",
    method: "get",
    path: "/v1/deployment/resources",
    summary:
      "List what exists for a cluster in the deployment's own account and region, even after its delete",
    parameters: ["clusterId"],
    replies: { 200: ["What a new listing found", "Resources"] },
    problems: [400, 404],
    handle: async (context, services) => context.json(await resourcesOf(context, services)),
  },
];
