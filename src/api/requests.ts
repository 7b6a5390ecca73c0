import type { Context } from "hono";
import { checkDepth } from "../policy/merge-patch.ts";
import { messageOf, quote } from "../policy/problems.ts";
import { readInstant, startsWithDate } from "../policy/scaling.ts";
import { CLUSTER_NAME, parseClusterName } from "../policy/schema.ts";
import { parseDuration } from "../policy/units.ts";
import type { Caller } from "../reconcile/history.ts";
import type { Preconditions } from "./preconditions.ts";
import { HttpError } from "./problem.ts";
import type { ApiServices } from "./services.ts";

export const LARGEST_BODY_BYTES = 256 * 1024;
const LONGEST_CLIENT = 200;
const DEFAULT_PAGE = 100;
export const LARGEST_PAGE = 1000;

export interface ClusterRequest extends Preconditions {
  name: string;
  caller: Caller;
}

export const clusterRequest = (context: Context, services: ApiServices): ClusterRequest => ({
  name: parseClusterName(context.req.param("name") ?? ""),
  caller: {
    actor: services.actorOf(context),
    client: context.req.header("user-agent")?.slice(0, LONGEST_CLIENT),
  },
  ifMatch: context.req.header("if-match"),
  ifNoneMatch: context.req.header("if-none-match"),
});

/** Reads no further than the limit, whatever length the request states. */
export async function bodyBytes({ body, headers }: Request): Promise<Uint8Array> {
  const tooLarge = new HttpError(
    413,
    `is over ${LARGEST_BODY_BYTES / 1024} KB; send the policy alone`,
    "body",
  );
  if (Number(headers.get("content-length")) > LARGEST_BODY_BYTES) throw tooLarge;
  const bytes = new Uint8Array(LARGEST_BODY_BYTES);
  let length = 0;
  for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
    if (length + chunk.length > LARGEST_BODY_BYTES) throw tooLarge;
    bytes.set(chunk, length);
    length += chunk.length;
  }
  return bytes.subarray(0, length);
}

export async function jsonBody(context: Context): Promise<unknown> {
  const bytes = await bodyBytes(context.req.raw);
  let body: unknown;
  try {
    body = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    throw new HttpError(
      400,
      `is not valid JSON in UTF-8 (${messageOf(error)}); send the policy as a JSON object`,
      "body",
    );
  }
  checkDepth(body);
  return body;
}

export function flag(context: Context, name: string, usually = false): boolean {
  const value = context.req.query(name)?.toLowerCase() ?? String(usually);
  if (["true", "1", "false", "0"].includes(value)) return value === "true" || value === "1";
  throw new HttpError(400, `${quote(value)} will not do; use true or false`, name);
}

/** A duration counts back from our clock, since a client's may be wrong. */
export function sinceIn(context: Context, now: number, field = "since"): number | undefined {
  const text = context.req.query(field);
  if (!text) return undefined;
  try {
    return Math.max(0, startsWithDate(text) ? Date.parse(readInstant(text)) : now - parseDuration(text));
  } catch (error) {
    throw new HttpError(400, messageOf(error), field);
  }
}

export function pageLimit(context: Context): number {
  const limit = Number(context.req.query("limit") ?? DEFAULT_PAGE);
  if (Number.isInteger(limit) && limit >= 1 && limit <= LARGEST_PAGE) return limit;
  throw new HttpError(400, `use a whole number from 1 to ${LARGEST_PAGE}`, "limit");
}

export const foreignCursor = (field: "cursor" | "after"): HttpError =>
  new HttpError(400, "is not one of ours; pass the `next` of the last page as it is", field);

export function pageRequest(context: Context): { limit: number; cursor?: string } {
  const limit = pageLimit(context);
  const cursor = context.req.query("cursor") || context.req.query("next") || undefined;
  if (cursor !== undefined && !/^[a-z0-9-]{1,100}$/.test(cursor)) throw foreignCursor("cursor");
  return { limit, cursor };
}

/** An empty name is refused too: it would otherwise check the defaults in place of a cluster. */
export function clusterInQuery(context: Context): string | undefined {
  const name = context.req.query("cluster");
  if (name === undefined || CLUSTER_NAME.test(name)) return name;
  throw new HttpError(400, `${quote(name)} is not a cluster's name; give one, or leave it out`, "cluster");
}
