import type { Context } from "hono";
import * as z from "zod";
import { SECOND } from "../policy/units.ts";
import { allClusters, mapClusters } from "../reconcile/all-clusters.ts";
import type { Clock } from "../reconcile/ports.ts";
import { clusterDayOf } from "../reconcile/usage.ts";
import { summarySchema } from "../scaling/decision.ts";
import { type Estimate, estimatesFor } from "../usage/estimates.ts";
import { MOST_IN_A_ROW } from "../usage/jobs.ts";
import {
  type ClusterDay,
  DAY_RETENTION_MS,
  dayKeyOf,
  dayOf,
  JOB_RETENTION_MS,
  type Job,
  jobKeyOf,
} from "../usage/records.ts";
import { totalsOf, totalsSchema } from "../usage/totals.ts";
import { endedAtField, endedAtOf, knownCluster } from "./ended.ts";
import { type Receipt, receiptOf, receiptSchema } from "./receipts.ts";
import { flag, LARGEST_PAGE, pageRequest, sinceIn } from "./requests.ts";
import type { ApiServices } from "./services.ts";

/**
 * A job's replays take about a second. A page ends once they have taken `pageMs`, and API Gateway would not wait
 * for longer than `mostMs`. In local mode they share a process with the scaling, which gets a turn every `sliceMs`.
 */
const REPLAYS = { pageMs: 2 * SECOND, mostMs: 20 * SECOND, sliceMs: 50 };

export const jobListSchema = z.object({
  jobs: z.array(receiptSchema),
  next: z.string().nullable().describe("A page with estimates can be short and still have a next."),
  cost: summarySchema.shape.cost.describe("The whole cluster's, in jobs or not, as in its status."),
  endedAt: endedAtField,
});
export type JobList = z.infer<typeof jobListSchema>;

export const usageSchema = z.object({
  since: z.iso.date().describe("The first day that is counted, in UTC."),
  totals: totalsSchema,
  clusters: z
    .array(z.object({ name: z.string(), id: z.string(), day: z.iso.date() }))
    .describe("Those that started a job, each with the last day that it did, newest first."),
});
export type UsageView = z.infer<typeof usageSchema>;

const cursorFor = (until?: number) => (until === undefined ? undefined : jobKeyOf({ startedAt: until + 1 }));

/** Newest first. The lease has the newest jobs, and a later word on any that the history has too. */
export async function jobPage(context: Context, services: ApiServices): Promise<JobList> {
  const { store, clock } = services;
  const { limit, cursor = cursorFor(sinceIn(context, clock.now(), "until")) } = pageRequest(context);
  const since = Math.max(sinceIn(context, clock.now()) ?? 0, clock.now() - JOB_RETENTION_MS);
  const wantsEstimates = flag(context, "estimates", true);
  const found = await knownCluster(context, services);
  // A job is in the history before it leaves the lease, so this order cannot miss it.
  const { usage, status } = (await store.readLease(found.cluster.id))?.memory ?? {};
  const { items } = await store.listJobs(found.cluster.id, limit + MOST_IN_A_ROW, cursor);
  const byKey = new Map([...items, ...(usage?.jobs ?? [])].map((job) => [jobKeyOf(job), job]));
  const known = [...byKey.values()]
    .filter((job) => job.state !== "running" && (!cursor || jobKeyOf(job) < cursor))
    .sort((a, b) => b.startedAt - a.startedAt);
  const listed = known.filter(({ endedAt }) => endedAt >= since);

  const jobs: Receipt[] = [];
  const stopAt = clock.now() + REPLAYS.pageMs;
  const due = Math.min(limit, listed.length);
  while (jobs.length < due && (jobs.length === 0 || clock.now() < stopAt)) {
    const row = known.slice(jobs.length, jobs.length + (known[jobs.length] as Job).follows + 1);
    const estimates = wantsEstimates ? await estimate(row, clock) : [];
    jobs.push(
      ...row.slice(0, due - jobs.length).map((job, at) => receiptOf(found.cluster, job, estimates[at])),
    );
  }
  const next = jobs.length < listed.length ? jobKeyOf(listed[jobs.length - 1] as Job) : null;
  return { jobs, next, cost: found.cost ?? status?.cost, ...endedAtOf(found) };
}

/** Newest first, as the jobs are. Those that cannot be replayed in time get none. */
async function estimate(row: Job[], clock: Clock): Promise<Estimate[][]> {
  const steps = estimatesFor(row.toReversed());
  for (const giveUpAt = clock.now() + REPLAYS.mostMs; clock.now() < giveUpAt; await clock.sleep(0)) {
    const pauseAt = clock.now() + REPLAYS.sliceMs;
    do {
      const step = steps.next();
      if (step.done) return step.value.reverse();
    } while (clock.now() < pauseAt);
  }
  return row.map(() => []);
}

/** By default, this month's. */
export async function usageView(context: Context, { store, clock }: ApiServices): Promise<UsageView> {
  const now = clock.now();
  const given = sinceIn(context, now);
  const since =
    given === undefined ? `${dayOf(now).slice(0, 8)}01` : dayOf(Math.max(given, now - DAY_RETENTION_MS));
  const current = await mapClusters(await allClusters(store), async (cluster) => {
    const { days = [] } = (await store.readLease(cluster.id))?.memory.usage ?? {};
    return days.map((day) => clusterDayOf(cluster, day));
  });
  const stored: ClusterDay[] = [];
  for (
    let page = await store.listDays(LARGEST_PAGE);
    ;
    page = await store.listDays(LARGEST_PAGE, page.next)
  ) {
    stored.push(...page.items);
    if (!page.next || page.next < since) break;
  }
  const days = [...new Map([...stored, ...current.flat()].map((day) => [dayKeyOf(day), day])).values()]
    .filter(({ day }) => day >= since)
    .sort((a, b) => a.day.localeCompare(b.day));
  const clusters = new Map(
    days.filter(({ jobs }) => jobs > 0).map(({ name, id, day }) => [id, { name, id, day }]),
  );
  return {
    since,
    totals: totalsOf(days),
    clusters: [...clusters.values()].sort((a, b) => b.day.localeCompare(a.day)),
  };
}
