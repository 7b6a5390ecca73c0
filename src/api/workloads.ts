import * as z from "zod";
import { allClusters, mapClusters } from "../reconcile/all-clusters.ts";
import { figuresOf, workloadOf } from "../reconcile/workload.ts";
import type { ApiServices } from "./services.ts";

const measuredAt = z.iso.datetime().describe("The figure is dropped 90 days after this.");

export const workloadViewSchema = z.object({
  name: z.string(),
  boots: z.array(
    z.object({
      pool: z.string().describe("The pool in which it was last measured."),
      machine: z
        .string()
        .describe("Its instance types, its image and a hash of all else that a boot depends on."),
      bootMs: z.number(),
      measuredAt,
    }),
  ),
  tasks: z.array(
    z.object({
      prefix: z.string().describe("Dask's task prefix. One over 40 characters is cut, and ends in a hash."),
      taskMs: z.number().describe("A task's mean duration in its last run."),
      measuredAt,
    }),
  ),
  clearedAt: z.iso.datetime().optional(),
});
export type WorkloadView = z.infer<typeof workloadViewSchema>;

const toInstant = (ms: number) => new Date(ms).toISOString();

export async function workloadView({ store, clock }: ApiServices, name: string): Promise<WorkloadView> {
  const stored = await store.readWorkload(name);
  const { boots, prefixes } = figuresOf(stored, clock.now());
  return {
    name,
    boots: boots.map(({ pool, key, bootMs, measuredAt }) => ({
      pool,
      machine: key,
      bootMs,
      measuredAt: toInstant(measuredAt),
    })),
    tasks: prefixes.map(({ name: prefix, taskMs, measuredAt }) => ({
      prefix,
      taskMs,
      measuredAt: toInstant(measuredAt),
    })),
    clearedAt: stored?.clearedAt === undefined ? undefined : toInstant(stored.clearedAt),
  };
}

/** The time of the clear stays in the item, so that no cluster can write older figures back. */
export async function clearWorkload(services: ApiServices, name: string): Promise<void> {
  const { store, clock, newId } = services;
  const clearedAt = clock.now();
  await store.clearWorkload(name, { boots: [], prefixes: [], clearedAt, revision: newId() });
  const users = (await allClusters(store)).filter((each) => workloadOf(each) === name && !each.deleting);
  await mapClusters(users, ({ id }) => store.signal(id, { learnedClearedAt: clearedAt }));
}
