import type { Receipt } from "../api/receipts.ts";
import { roleOf } from "../policy/pools.ts";
import { aboutBytes, aboutDollars, aboutDuration, count, SECOND } from "../policy/units.ts";
import type { Estimate } from "../usage/estimates.ts";
import type { Bill, Total, Totals } from "../usage/totals.ts";

// The command and the page word a receipt alike.

export const describeSeconds = (seconds: number): string => aboutDuration(seconds * SECOND);

export const describeMachineSeconds = (seconds: number): string => Math.round(seconds).toLocaleString("en");

export const describeDollars = ({ dollars, partial }: Bill): string =>
  dollars === null ? "unknown" : `${partial ? "at least " : ""}${aboutDollars(dollars)}`;

export const describeBill = (bill: Bill): string =>
  `${describeMachineSeconds(bill.machineSeconds)} machine-seconds${bill.dollars === null ? "" : `, ${describeDollars(bill)}`}`;

/** Leaves out the parts that round to nothing. */
const sharesOf = (whole: number, parts: Record<string, number>): string =>
  Object.entries(parts)
    .map(([name, part]) => [name, Math.round((100 * part) / whole)] as const)
    .flatMap(([name, percent]) => (percent > 0 ? `${percent}% ${name}` : []))
    .join(", ");

const withShares = (text: string, shares: string) => (shares ? `${text}: ${shares}` : text);

export function receiptFacts(job: Receipt): [label: string, text: string][] {
  const { time, bill, pools, prefixes, peakMemory } = job;
  const held = job.heldBy === "budget" ? "held by the budget" : "held at the maximum";
  const times = { "waiting for boots": time.waitingForBoots, [held]: time.held, running: time.running };
  const nameOf = (pool: string) => (roleOf(pool) === "scheduler" ? "the scheduler" : pool);
  const limit = peakMemory?.limitBytes ? ` of a worker's ${aboutBytes(peakMemory.limitBytes)}` : "";
  const facts: [string, string | false | undefined][] = [
    ["Time", withShares(describeSeconds(job.seconds), sharesOf(job.seconds, times))],
    [
      "Bill",
      withShares(describeBill(job) + (job.settled ? "" : " so far"), sharesOf(job.machineSeconds, bill)),
    ],
    [
      "Pools",
      pools.length > 1 && pools.map((pool) => `${nameOf(pool.name)} ${describeBill(pool)}`).join("; "),
    ],
    ["Machines", `${job.peakMachines} at the most${job.priority ? `, under priority ${job.priority}` : ""}`],
    [
      "Tasks",
      prefixes
        .map(
          ({ name, tasks, threadSeconds }) =>
            `${name} (${count(tasks, "task")}, ${describeSeconds(threadSeconds)})`,
        )
        .join(", "),
    ],
    ["Memory", peakMemory && `${aboutBytes(peakMemory.bytes)}${limit} at the most`],
    ["Lost", job.workersLost > 0 && count(job.workersLost, "worker")],
    ["Created by", job.createdBy],
  ];
  return facts.filter((fact): fact is [string, string] => Boolean(fact[1]));
}

export const describeSetting = ({ priority, maximum }: Estimate, job: Receipt): string =>
  priority === job.priority ? `maximum ${count(maximum, "machine")}` : `priority ${priority}`;

/** Each table of totals, under the heading of its first column. */
export const totalTables = ({
  byCluster,
  byCreator,
  byTag,
}: Totals): [string, (Total & { label: string })[]][] => [
  ["Cluster", byCluster.map((total) => ({ ...total, label: total.name }))],
  ["Created by", byCreator.map((total) => ({ ...total, label: total.createdBy }))],
  ["Tag", byTag.map((total) => ({ ...total, label: `${total.key}=${total.value}` }))],
];
