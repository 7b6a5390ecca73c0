import { take } from "../client/api.ts";
import { ApiError, hasStatus } from "../client/errors.ts";
import { localTime } from "../client/wording.ts";
import { nearest, typosBetween } from "../policy/spelling.ts";
import type { Context } from "./context.ts";

/** A caller who may not list the clusters gets no suggestion. */
export async function suggestCluster({ api }: Context, name: string): Promise<string | undefined> {
  const names = (await take(api.clusters()).catch(() => [])).map((cluster) => cluster.name);
  const meant = nearest(names, (each) => typosBetween(name, each));
  return meant && meant !== name ? `did you mean "${meant}"?` : undefined;
}

const CLUSTER_ID = /^[a-z0-9]{20}$/;

/** Where no cluster has the name that was given, it may be the id of one that has ended. */
export async function withEarlierId<Result>(
  { api }: Context,
  given: string,
  id: string | undefined,
  read: (name: string, id?: string) => Promise<Result>,
): Promise<Result> {
  try {
    return await read(given, id);
  } catch (error) {
    if (!hasStatus(error, 404) || !CLUSTER_ID.test(given)) throw error;
    for await (const ended of api.endedClusters()) if (ended.id === given) return read(ended.name, ended.id);
    throw error;
  }
}

/** Replaces the API's cure for a missing cluster, which is for callers of HTTP. */
export async function withClusterCure(context: Context, error: unknown, name: unknown): Promise<unknown> {
  if (!hasStatus(error, 404) || typeof name !== "string") return error;
  if (error.problems.some(({ field }) => field === "id")) return error;
  const ended = await context.api.ended(name).catch(() => undefined);
  if (ended) {
    const script = ended.script ? `; ${ended.script.reason}` : "";
    const cure = `"dask-autoscaler events ${name}", "logs ${name}" and "usage ${name}" still tell what happened`;
    return new ApiError(
      404,
      `there is no cluster "${name}" since ${localTime(ended.endedAt)}: ${ended.reason}${script}; ${cure}`,
    );
  }
  const cure = (await suggestCluster(context, name)) ?? '"dask-autoscaler list" shows those there are';
  return new ApiError(404, `${error.message.split(";")[0]}; ${cure}`);
}
