import type { EndedView } from "../api/ended.ts";
import type { ClusterView, EventView } from "../api/views.ts";
import {
  arrangementsOf,
  costFact,
  describeBootFailure,
  describeScheduler,
  type Fact,
  hardwareFacts,
} from "../client/facts.ts";
import { againstBudget, describeRate, describeSpend } from "../client/money.ts";
import { poolViews } from "../client/pools.ts";
import {
  age,
  describeCapacity,
  describeMachines,
  describeScaling,
  describeScalingBriefly,
  ifSeen,
  localTime,
  outputLines,
  type Status,
  timeLeft,
  toneOf,
} from "../client/wording.ts";
import type { Change } from "../policy/merge-patch.ts";
import { count } from "../policy/units.ts";
import { explain } from "../scaling/explain.ts";
import { columns, type Line, type Span, styled, table } from "./terminal.ts";

/** More machines than this would push the reason off the screen. */
const MOST_MACHINES_SHOWN = 20;
const MOST_IDS_SHOWN = 4;
const STATUS_OUTPUT_LINES = 8;
const EVENT_TYPE_WIDTH = "retired-by-others".length;

const toned = (word: string): Span => styled(toneOf(word), word);

/** A machine's output, set off so that it cannot pass for ours. */
export const quotedLines = (output = "", most = Infinity): Line[] =>
  (output ? outputLines(output) : []).slice(-most).map((line) => [styled("quiet", "    | "), line]);

export function clusterTable(clusters: ClusterView[], now: number): Line[] {
  const hasMoney = clusters.some(({ status, policy }) => status.cost ?? policy.budget);
  return columns(clusters, {
    NAME: ({ name }) => name,
    PHASE: ({ status }) => toned(status.phase),
    WORKERS: ({ status }) => ifSeen(status, status.workers),
    MACHINES: ({ status }) => String(status.machines.length),
    TARGET: ({ status }) => String(status.target.machines),
    SCALING: ({ policy }) => describeScalingBriefly(policy),
    SCHEDULER: ({ status: { scheduler } }) => scheduler.address ?? toned(scheduler.state ?? ""),
    RATE: (cluster) => (hasMoney ? againstBudget(cluster).rate : ""),
    TODAY: (cluster) => (hasMoney ? againstBudget(cluster).today : ""),
    EXPIRES: ({ status }) => (status.expiresAt ? `in ${timeLeft(status.expiresAt, now)}` : ""),
    NOTES: ({ status, warnings }) => {
      if (status.bootFailure) return styled("bad", "boot failure");
      return warnings.length > 0 ? styled("busy", count(warnings.length, "warning")) : "";
    },
  });
}

export const endedTable = (clusters: EndedView[]): Line[] =>
  columns(clusters, {
    NAME: ({ name }) => name,
    ID: ({ id }) => id,
    ENDED: ({ endedAt }) => localTime(endedAt),
    LASTED: ({ createdAt, endedAt }) => age(createdAt, Date.parse(endedAt)),
    COST: (ended) => (ended.cost ? describeSpend(ended, "total") : ""),
    WHY: ({ script, reason }) => script?.reason ?? reason,
  });

const factLines = (facts: Fact[]): Line[] =>
  table(facts.map(({ label, text, tone = "quiet" }) => [styled(tone, label), text]));

const schedulerFact = (status: Status): Fact => ({ label: "Scheduler", text: describeScheduler(status) });

function effectFacts(cluster: ClusterView, now: number): Fact[] {
  const { bootFailure } = cluster.status;
  return [
    ...hardwareFacts(cluster),
    costFact(cluster),
    ...arrangementsOf(cluster, now),
    ...cluster.warnings.map((text): Fact => ({ label: "Warning", text, tone: "busy" })),
    ...(bootFailure ? [{ label: "Boot", text: describeBootFailure(bootFailure), tone: "bad" } as const] : []),
  ];
}

/** What has come of a policy, which its own fields do not tell. */
export const effectLines = (cluster: ClusterView, now: number): Line[] =>
  factLines([schedulerFact(cluster.status), ...effectFacts(cluster, now)]);

export function statusLines(cluster: ClusterView, now: number): Line[] {
  const { name, version, policy, status } = cluster;
  const seen = status.observedAt ? `, seen ${age(status.observedAt, now)} ago` : "";
  const behind = status.observedVersion !== null && status.observedVersion < version;
  return [
    [
      styled("bold", name),
      "  ",
      toned(status.phase),
      styled("quiet", `  version ${version}${behind ? " (not acted on yet)" : ""}${seen}`),
    ],
    ...factLines([
      { label: "Why", text: status.reason },
      schedulerFact(status),
      ...(policy.pools ? [] : [{ label: "Scaling", text: describeScaling(policy) }]),
      { label: "Demand", text: ifSeen(status, count(status.demand.machines, "machine")) },
      {
        label: "Target",
        text: `${count(status.target.machines, "machine")}: ${describeCapacity(status.target)}`,
      },
      { label: "Machines", text: describeMachines(status) },
      { label: "Workers", text: ifSeen(status, status.workers) },
      ...(status.lastBoot
        ? [{ label: "Last boot", text: explain({ kind: "booted", ...status.lastBoot }) }]
        : []),
      ...effectFacts(cluster, now),
    ]),
    ...quotedLines(status.bootFailure?.output, STATUS_OUTPUT_LINES),
    ...(policy.pools ? ["", ...poolLines(cluster)] : []),
    ...machineLines(cluster, now),
  ];
}

const poolLines = (cluster: ClusterView): Line[] =>
  columns(poolViews(cluster), {
    POOL: ({ name }) => name,
    DEMAND: ({ demand }) => ifSeen(cluster.status, demand.machines),
    TARGET: ({ target }) => String(target.machines),
    MACHINES: describeMachines,
    SCALING: ({ policy }) => describeScaling(policy),
  });

function machineLines({ policy, status: { machines, cost } }: ClusterView, now: number): Line[] {
  if (machines.length === 0) return [];
  const shown = machines
    .toSorted((a, b) => Number(a.state === "ready") - Number(b.state === "ready"))
    .slice(0, MOST_MACHINES_SHOWN);
  const rest = machines.length - shown.length;
  return [
    "",
    ...columns(shown, {
      MACHINE: ({ id }) => id,
      STATE: ({ state }) => toned(state),
      AGE: ({ launchedAt }) => age(launchedAt, now),
      POOL: ({ pool }) => (policy.pools ? pool : ""),
      OFFER: ({ offer = "" }) => offer,
      RATE: ({ perHour }) => (cost ? describeRate(perHour) : ""),
      WHY: ({ reason = "" }) => reason,
    }),
    ...(rest > 0 ? [styled("quiet", `and ${rest} more; --json lists them all`)] : []),
  ];
}

/** What makes a new line of progress. The reason alone changes on most ticks. */
export const figuresOf = ({ status }: ClusterView): string =>
  `${status.phase}, machines: ${describeMachines(status)} (target ${status.target.machines}), workers: ${ifSeen(status, status.workers)}`;

export const progressLine = (cluster: ClusterView): Line => [
  styled("quiet", `${new Date().toTimeString().slice(0, 8)}  `),
  `${cluster.name}  ${figuresOf(cluster)}  `,
  styled("quiet", cluster.status.reason),
];

export function eventLine({ at, type, reason, machines = [], client }: EventView): Line {
  const ids = machines.slice(0, MOST_IDS_SHOWN).join(" ") + (machines.length > MOST_IDS_SHOWN ? " …" : "");
  const detail = machines.length > 0 ? ids : client;
  return [
    styled("quiet", `${localTime(at)}  `),
    styled(toneOf(type), type.padEnd(EVENT_TYPE_WIDTH)),
    `  ${machines.length > 0 ? `${count(machines.length, "machine")}: ` : ""}${reason}`,
    detail ? styled("quiet", `  [${detail}]`) : "",
  ];
}

export function changeLine({ field, from, to }: Change): Line {
  const shown = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));
  if (from === undefined) return styled("good", `  + ${field}: ${shown(to)}`);
  if (to === undefined) return styled("bad", `  - ${field}: ${shown(from)}`);
  return styled("busy", `  ~ ${field}: ${shown(from)} -> ${shown(to)}`);
}
