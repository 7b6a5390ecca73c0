import * as z from "zod";
import { SECOND } from "../policy/units.ts";
import { sum } from "../scaling/state.ts";
import type { ClusterDay } from "./records.ts";

export const billSchema = z.object({
  machineSeconds: z.number(),
  dollars: z.number().nullable().describe("An estimate, for the machines alone. Null without any price."),
  partial: z.boolean().describe("Some machine time had no price, and is missing from `dollars`."),
});
export type Bill = z.infer<typeof billSchema>;

const totalSchema = billSchema.extend({ jobs: z.number() });
export type Total = z.infer<typeof totalSchema>;

export const totalsSchema = z.object({
  all: totalSchema,
  byCluster: z.array(totalSchema.extend({ name: z.string() })).describe("Clusters of one name count as one."),
  byCreator: z.array(totalSchema.extend({ createdBy: z.string() })),
  byTag: z.array(totalSchema.extend({ key: z.string(), value: z.string() })).describe("Of `machine.tags`."),
});
export type Totals = z.infer<typeof totalsSchema>;

export const inSeconds = (ms: number): number => Math.round(ms / 100) / (SECOND / 100);

export const billOf = (machineMs: number, dollars: number, partial = false): Bill => ({
  machineSeconds: inSeconds(machineMs),
  dollars: partial && dollars === 0 ? null : Number(dollars.toFixed(6)),
  partial,
});

const totalOf = (days: ClusterDay[]): Total => ({
  ...billOf(
    sum(days, ({ machineMs }) => machineMs),
    sum(days, ({ dollars }) => dollars),
    days.some(({ unpriced }) => unpriced),
  ),
  jobs: sum(days, ({ jobs }) => jobs),
});

/** A role's session has a new name each time, unless someone chose one, as single sign-on does. */
const GENERATED_SESSION = /\/(?:(?:botocore-session|aws-sdk-js|AWS-CLI-session)-\d+|i-[0-9a-f]{8,})$/;

/** The dearest first. */
function totalsBy<Label>(days: ClusterDay[], labelsOf: (day: ClusterDay) => Label[]): (Label & Total)[] {
  const groups = new Map<string, { label: Label; days: ClusterDay[] }>();
  for (const day of days) {
    for (const label of labelsOf(day)) {
      const key = JSON.stringify(label);
      if (!groups.get(key)?.days.push(day)) groups.set(key, { label, days: [day] });
    }
  }
  return [...groups.values()]
    .map((group) => ({ ...group.label, ...totalOf(group.days) }))
    .sort((a, b) => (b.dollars ?? 0) - (a.dollars ?? 0) || b.machineSeconds - a.machineSeconds);
}

export const totalsOf = (days: ClusterDay[]): Totals => ({
  all: totalOf(days),
  byCluster: totalsBy(days, ({ name }) => [{ name }]),
  byCreator: totalsBy(days, ({ createdBy }) => [{ createdBy: createdBy.replace(GENERATED_SESSION, "") }]),
  byTag: totalsBy(days, ({ tags }) => Object.entries(tags).map(([key, value]) => ({ key, value }))),
});
