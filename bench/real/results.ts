import type { Receipt } from "../../src/api/receipts.ts";
import type { Cloud } from "../../src/simulation/job.ts";

/** In seconds since the job was submitted. */
export interface Life {
  launched: number;
  /** Absent where it was terminated while booting. */
  joined?: number;
  ended: number;
}

export interface Result {
  workload: string;
  setting: string;
  cloud: Cloud;
  timeScale: number;
  /** The host and the versions. */
  platform: string;
  /** Epoch milliseconds. */
  submittedAt: number;
  /** From the submit to the last result. */
  seconds: number;
  machines: Life[];
  reruns: number;
  /** The busy share of the host's cores, for each second of the job. */
  cpu: number[];
  /** Only ours gives them. */
  receipts?: Receipt[];
  /** What the autoscaler said, and when. */
  log: { at: number; message: string }[];
}

export const total = (values: number[]): number => values.reduce((sum, value) => sum + value, 0);

export const geometricMean = (values: number[]): number =>
  Math.exp(total(values.map(Math.log)) / values.length);

/** Machine-seconds. */
export const billOf = ({ machines, cloud }: Result): number =>
  total(machines.map(({ launched, ended }) => Math.max(cloud.minimumBilledSeconds, ended - launched)));

/**
 * Each start of a task beyond its first, in job.py's log. A task that asks to be rescheduled did no work:
 * that is how a shuffle's outputs reach the worker that holds their rows.
 */
export function rerunsIn(log: string[]): number {
  const starts = log.filter((line) => line.startsWith("executing "));
  const rescheduled = log.filter((line) => line.startsWith("rescheduled "));
  return starts.length - new Set(starts).size - rescheduled.length;
}

/** How many of the spans are open, after each moment at which that changes. */
export function countOverTime(spans: [from: number, to: number][]): [at: number, count: number][] {
  const changes = spans.flatMap(([from, to]) => [
    { at: from, by: 1 },
    { at: to, by: -1 },
  ]);
  const counts = new Map<number, number>();
  let count = 0;
  for (const { at, by } of changes.sort((a, b) => a.at - b.at)) {
    count += by;
    counts.set(at, count);
  }
  return [...counts];
}

/** A later result of a case replaces an earlier one. */
export const merged = (results: Result[]): Result[] => [
  ...new Map(
    results.map((result) => [`${result.workload} ${result.setting} ${result.cloud.bootSeconds}`, result]),
  ).values(),
];

export const resultOf = (results: Result[], workload: string, setting: string): Result | undefined =>
  results.find((result) => result.workload === workload && result.setting === setting);

/** Those of the settings that have a result, in their order. */
export const present = (results: Result[], settings: string[]): string[] =>
  settings.filter((name) => results.some(({ setting }) => setting === name));

/** The results of each boot time, the shortest first. Only those of one can be compared. */
export const byBoot = (results: Result[]): Result[][] =>
  [...new Set(results.map(({ cloud }) => cloud.bootSeconds))]
    .sort((a, b) => a - b)
    .map((seconds) => results.filter(({ cloud }) => cloud.bootSeconds === seconds));
