import type { Check, CheckList } from "../api/checks.ts";
import type { EndedView } from "../api/ended.ts";
import type { LogLineView, LogPageView } from "../api/logs.ts";
import type { Receipt } from "../api/receipts.ts";
import type { Resources } from "../api/resources.ts";
import type { ScriptView } from "../api/script-view.ts";
import type { JobList, UsageView } from "../api/usage.ts";
import type { ClusterView, EventView, SampleView } from "../api/views.ts";
import type { WorkloadView } from "../api/workloads.ts";
import { isObject } from "../policy/merge-patch.ts";
import { type Problem, quote } from "../policy/problems.ts";
import { ApiError, UnavailableError } from "./errors.ts";

export interface Call {
  method: string;
  /** From `/v1` on, with its query. */
  path: string;
  headers?: Record<string, string>;
  body?: string;
}

/** Carries a call to the service, with whatever proves who is calling. */
export type Send = (call: Call) => Promise<Response>;

export interface Versioned {
  cluster: ClusterView;
  etag: string;
}

export interface WriteOptions {
  dryRun?: boolean;
  /** The ETag that the change was made from, or `null` where the cluster must not exist yet. */
  basedOn?: string | null;
}

export const isProblem = (response: Response): boolean =>
  response.headers.get("content-type")?.startsWith("application/problem+json") ?? false;

const pathOf = (name: string) => `/v1/clusters/${encodeURIComponent(name)}`;

const workloadPath = (name: string) => `/v1/workloads/${encodeURIComponent(name)}`;

function queryOf(values: Record<string, string | null | undefined>): string {
  const given = Object.entries(values).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

const LOG_PAGE = 1000;

/** Where the reading of a log starts. By default it is at the first line. */
export interface LogStart {
  /** Of the cluster, where it need not be the latest of its name. */
  id?: string;
  /** An instant with its zone, or a duration. */
  since?: string;
  tail?: number;
}

/** Which of a cluster's jobs to read. Times are as in `LogStart`. */
export interface JobQuery {
  id?: string;
  since?: string;
  until?: string;
  estimates?: boolean;
}

const valuesOf = ({ id, since, until, estimates }: JobQuery) => ({
  id,
  since,
  until,
  estimates: estimates?.toString(),
});

/** The HTTP API as methods. It runs in Node and in the page alike. */
export class Api {
  readonly #send: Send;

  constructor(send: Send) {
    this.#send = send;
  }

  get(name: string): Promise<Versioned> {
    return this.#cluster({ method: "GET", path: pathOf(name) });
  }

  put(name: string, policy: unknown, options: WriteOptions = {}): Promise<Versioned> {
    return this.#cluster(writing("PUT", name, policy, options));
  }

  patch(name: string, patch: unknown, options: WriteOptions = {}): Promise<Versioned> {
    return this.#cluster(writing("PATCH", name, patch, options));
  }

  wake(name: string): Promise<Versioned> {
    return this.#cluster({ method: "POST", path: `${pathOf(name)}/wake` });
  }

  /** Gives nothing where no such cluster is left. */
  async delete(name: string, force = false): Promise<ClusterView | undefined> {
    const path = pathOf(name) + (force ? "?force=true" : "");
    const response = await this.#send({ method: "DELETE", path });
    return response.status === 204 ? undefined : bodyOf<ClusterView>(response, "status");
  }

  clusters(pageSize = 100): AsyncGenerator<ClusterView> {
    return this.#pages("/v1/clusters", "clusters", pageSize);
  }

  /** Newest first. */
  events(name: string, pageSize = 100, id?: string): AsyncGenerator<EventView> {
    return this.#pages(`${pathOf(name)}/events`, "events", pageSize, { id });
  }

  /** Newest first. */
  endedClusters(pageSize = 100): AsyncGenerator<EndedView> {
    return this.#pages("/v1/ended-clusters", "clusters", pageSize);
  }

  /** The latest of that name, or the one with that id. It fails with 404 unless that has ended. */
  async ended(name: string, id?: string): Promise<EndedView> {
    return bodyOf(
      await this.#send({ method: "GET", path: `${pathOf(name)}/ended${queryOf({ id })}` }),
      "endedAt",
    );
  }

  async submit(name: string, submission: object, dryRun = false): Promise<ClusterView> {
    const path = `${pathOf(name)}/script${dryRun ? "?dryRun=true" : ""}`;
    const headers = { "content-type": "application/json" };
    return (await this.#cluster({ method: "POST", path, headers, body: JSON.stringify(submission) })).cluster;
  }

  async script(name: string, id?: string): Promise<ScriptView> {
    return bodyOf(
      await this.#send({ method: "GET", path: `${pathOf(name)}/script${queryOf({ id })}` }),
      "state",
    );
  }

  /** Newest first. */
  samples(name: string, pageSize = 100): AsyncGenerator<SampleView> {
    return this.#pages(`${pathOf(name)}/samples`, "samples", pageSize);
  }

  /** Oldest first. */
  async logs(
    name: string,
    machine?: string,
    after?: string,
    { id, since, tail }: LogStart = {},
  ): Promise<LogPageView> {
    const query = queryOf({ id, machine, after, since, tail: tail?.toString(), limit: String(LOG_PAGE) });
    const path = `${pathOf(name)}/logs${query}`;
    return bodyOf(await this.#send({ method: "GET", path }), "lines");
  }

  /** Newest first. */
  jobs(name: string, query: JobQuery = {}, pageSize = 100): AsyncGenerator<Receipt> {
    return this.#pages(`${pathOf(name)}/usage`, "jobs", pageSize, valuesOf(query));
  }

  async jobPage(name: string, query: JobQuery, limit: number): Promise<JobList> {
    const path = `${pathOf(name)}/usage${queryOf({ ...valuesOf(query), limit: String(limit) })}`;
    return bodyOf(await this.#send({ method: "GET", path }), "jobs");
  }

  /** For a receipt that was read without them. */
  async estimates({ cluster, clusterId: id, startedAt: until }: Receipt): Promise<Receipt["estimates"]> {
    return (await this.jobPage(cluster, { id, until }, 1)).jobs[0]?.estimates;
  }

  async usage(since?: string): Promise<UsageView> {
    return bodyOf(await this.#send({ method: "GET", path: `/v1/usage${queryOf({ since })}` }), "totals");
  }

  async workload(name: string): Promise<WorkloadView> {
    return bodyOf(await this.#send({ method: "GET", path: workloadPath(name) }), "tasks");
  }

  async clearWorkload(name: string): Promise<void> {
    const response = await this.#send({ method: "DELETE", path: workloadPath(name) });
    if (response.status !== 204) await bodyOf(response, "tasks");
  }

  /** With the settings of `cluster`, or else the operator's defaults. */
  async checks(cluster?: string): Promise<Check[]> {
    const path = `/v1/deployment/checks${queryOf({ cluster })}`;
    return (await bodyOf<CheckList>(await this.#send({ method: "POST", path }), "checks")).checks;
  }

  /** What exists for the cluster of this id, even after its delete. */
  async resources(clusterId: string): Promise<Resources> {
    const path = `/v1/deployment/resources${queryOf({ clusterId })}`;
    return bodyOf(await this.#send({ method: "GET", path }), "machines");
  }

  async #cluster(call: Call): Promise<Versioned> {
    const response = await this.#send(call);
    return { cluster: await bodyOf(response, "status"), etag: response.headers.get("etag") ?? "" };
  }

  async *#pages<Key extends string, Item>(
    path: string,
    key: Key,
    limit: number,
    values: Record<string, string | undefined> = {},
  ): AsyncGenerator<Item> {
    let cursor: string | null = null;
    do {
      const query = queryOf({ ...values, limit: String(limit), cursor });
      const response = await this.#send({ method: "GET", path: path + query });
      const page = await bodyOf<Record<Key, Item[]> & { next: string | null }>(response, key);
      yield* page[key];
      cursor = page.next;
    } while (cursor);
  }
}

/**
 * Each reading gives the lines that have come since the last, and goes on from there after a failure.
 * It ends early with the page that brings it to `enough` lines.
 */
export function logReader(api: Api, name: string, machine?: string, start?: LogStart) {
  let after: string | undefined;
  return async function* (enough = Infinity): AsyncGenerator<LogLineView> {
    for (let [more, given] = [true, 0]; more && given < enough; ) {
      const page = await api.logs(name, machine, after, start);
      ({ next: after, more } = page);
      given += page.lines.length;
      yield* page.lines;
    }
  };
}

/** Reads no more pages than `most` items need. */
export async function take<Item>(items: AsyncIterable<Item>, most = Infinity): Promise<Item[]> {
  const taken: Item[] = [];
  for await (const item of items) if (taken.push(item) >= most) break;
  return taken;
}

function writing(method: "PUT" | "PATCH", name: string, body: unknown, options: WriteOptions): Call {
  const headers: Record<string, string> = {
    "content-type": method === "PUT" ? "application/json" : "application/merge-patch+json",
  };
  if (options.basedOn === null) headers["if-none-match"] = "*";
  else if (options.basedOn !== undefined) headers["if-match"] = options.basedOn;
  const path = pathOf(name) + (options.dryRun ? "?dryRun=true" : "");
  return { method, path, headers, body: JSON.stringify(body) };
}

/** `key` is one that every such reply has, and tells the API from another server at a mistyped URL. */
async function bodyOf<Body>(response: Response, key: string): Promise<Body> {
  const text = await response.text();
  const body: unknown = await new Response(text).json().catch(() => undefined);
  if (response.ok && isObject(body) && key in body) return body as Body;
  if (isProblem(response) && isObject(body)) {
    throw new ApiError(response.status, String(body.detail), body.errors as Problem[] | undefined);
  }
  const cure = response.status >= 429 ? "try again soon" : "check that the URL is the autoscaler's";
  throw new UnavailableError(`the reply is not the API's: HTTP ${response.status}, ${quote(text)}; ${cure}`);
}
