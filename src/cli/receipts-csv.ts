import { stringify } from "csv-stringify/sync";
import type { Receipt } from "../api/receipts.ts";

const PRIORITIES = ["cost", "balanced", "speed"] as const;

type Cell = (job: Receipt) => string | number | null | undefined;

function estimateCells(name: string, pick: (job: Receipt) => string | undefined): Record<string, Cell> {
  const figure = (key: "seconds" | "machineSeconds" | "dollars") => (job: Receipt) =>
    job.estimates?.find(({ priority }) => priority === pick(job))?.[key];
  return {
    [`${name}EstimatedSeconds`]: figure("seconds"),
    [`${name}EstimatedMachineSeconds`]: figure("machineSeconds"),
    [`${name}EstimatedDollars`]: figure("dollars"),
  };
}

const PLAIN = [
  "cluster",
  "clusterId",
  "createdBy",
  "startedAt",
  "endedAt",
  "seconds",
  "machineSeconds",
  "dollars",
  "priority",
  "peakMachines",
  "workersLost",
  "heldBy",
] as const;

const CELLS: Record<string, Cell> = Object.assign(
  Object.fromEntries(PLAIN.map((key) => [key, (job: Receipt) => job[key]])),
  {
    partial: ({ partial }) => String(partial),
    waitingForBootsSeconds: ({ time }) => time.waitingForBoots,
    heldSeconds: ({ time }) => time.held,
    runningSeconds: ({ time }) => time.running,
    bootingMachineSeconds: ({ bill }) => bill.booting,
    busyMachineSeconds: ({ bill }) => bill.busy,
    idleMachineSeconds: ({ bill }) => bill.idle,
    peakMemoryBytes: ({ peakMemory }) => peakMemory?.bytes,
    memoryLimitBytes: ({ peakMemory }) => peakMemory?.limitBytes,
    pools: ({ pools }) => pools.map(({ name, machineSeconds }) => `${name} ${machineSeconds}`).join("; "),
    prefixes: ({ prefixes }) =>
      prefixes.map(({ name, threadSeconds }) => `${name} ${threadSeconds}`).join("; "),
  } satisfies Record<string, Cell>,
  ...PRIORITIES.map((name) => estimateCells(name, ({ priority }) => (priority === name ? undefined : name))),
  estimateCells("doubledMaximum", ({ priority }) => priority),
);

/** Users name their tasks, so text that a spreadsheet would run as a formula gets a quote in front. */
export const receiptsCsv = (jobs: Receipt[]): string =>
  stringify([Object.keys(CELLS), ...jobs.map((job) => Object.values(CELLS).map((cell) => cell(job)))], {
    escape_formulas: true,
    // Some spreadsheets split at semicolons, which would start a new cell in the middle of a text.
    quoted_match: /[;\t]/,
  });
