import type { Result } from "../../src/simulation/job.ts";
import { percent, table } from "../real/markdown.ts";
import { geometricMean } from "../real/results.ts";
import { type Comparison, PEERS, type Run } from "./compare.ts";
import { productOf } from "./job.ts";

const LOSS = 1.15;
const OTHER_PEERS = PEERS.filter((peer) => peer !== "defaults");

const ratios = (cases: Comparison[], ours: Run, theirs: Run) =>
  cases.map((one) => productOf(one[ours]) / productOf(one[theirs]));
const mean = (numbers: number[]) => geometricMean(numbers).toFixed(2);
const worst = (numbers: number[]) => Math.max(...numbers).toFixed(2);
const losses = (numbers: number[]) =>
  percent(numbers.filter((ratio) => ratio > LOSS).length / numbers.length);
const toDefaults = (cases: Comparison[]) => ratios(cases, "balanced", "defaults");
const meanAndWorst = (numbers: number[]) => `${mean(numbers)}, ${worst(numbers)}`;
const firstSight = (cases: Comparison[]) => mean(ratios(cases, "balanced", "foresight"));
const laterDay = (cases: Comparison[]) => mean(ratios(cases, "later", "later foresight"));
const toPeers = (cases: Comparison[], run: Run, peers: Run[]) =>
  peers.map((peer) => mean(ratios(cases, run, peer)));

function speedToFastest(cases: Comparison[]): string {
  const of = (figure: "seconds" | "bill") =>
    cases.map((one) => {
      const fastest = PEERS.map((peer) => one[peer]).reduce((a, b) => (b.seconds < a.seconds ? b : a));
      return (one.speed as Result)[figure] / fastest[figure];
    });
  return `${worst(of("seconds"))}, ${mean(of("bill"))}`;
}

/** Above 1, the planner is no bound. */
const foresightToBest = (cases: Comparison[]) =>
  worst([
    ...[...PEERS, "balanced" as const].flatMap((run) => ratios(cases, "foresight", run)),
    ...ratios(cases, "later foresight", "later"),
  ]);

export type Kind = "Recorded workflows" | "Generated jobs" | "The six workloads";
/** The cases of one kind and one boot time. */
export interface Suite {
  kind: Kind;
  boot: string;
  cases: Comparison[];
}

type Row = [name: string, figure: (cases: Comparison[]) => string, aim?: string];
const CHECK: Row = ["foresight ÷ the best other run, worst", foresightToBest];
const ROWS: Record<Kind, Row[]> = {
  "Recorded workflows": [
    ["first sight ÷ defaults: mean, worst", (cases) => meanAndWorst(toDefaults(cases)), "0.65, 1.1"],
    [
      `first sight ÷ ${OTHER_PEERS.join(", ")}`,
      (cases) => toPeers(cases, "balanced", OTHER_PEERS).join(", "),
      "0.65",
    ],
    ["later day ÷ foresight", laterDay, "1.1"],
    ["speed ÷ the fastest Adaptive: worst time, mean bill", speedToFastest, "1.05, 0.85"],
    ["first sight ÷ foresight", firstSight],
    ["foresight ÷ defaults: mean, worst", (cases) => meanAndWorst(ratios(cases, "foresight", "defaults"))],
    [`foresight ÷ ${OTHER_PEERS.join(", ")}`, (cases) => toPeers(cases, "foresight", OTHER_PEERS).join(", ")],
    CHECK,
  ],
  "Generated jobs": [
    ["first sight ÷ foresight", firstSight, "1.35"],
    [
      `over ${LOSS} of defaults, worst`,
      (cases) => `${losses(toDefaults(cases))}, ${worst(toDefaults(cases))}`,
      "5%, 1.8",
    ],
    ["later day ÷ foresight", laterDay],
    CHECK,
  ],
  "The six workloads": [
    ["first sight ÷ defaults: mean, worst", (cases) => meanAndWorst(toDefaults(cases)), "0.42, 1.05"],
  ],
};

/** Every aim that a simulator can measure, with a column for each boot time. */
export function aimsTable(suites: Suite[]): string {
  const boots = [...new Set(suites.map(({ boot }) => boot))];
  const rows = [...new Set(suites.map(({ kind }) => kind))].flatMap((kind) =>
    ROWS[kind].map(([name, figure, aim = ""]) => {
      const found = boots.map((boot) => suites.find((suite) => suite.kind === kind && suite.boot === boot));
      return [`${kind}, ${name}`, ...found.map((suite) => (suite ? figure(suite.cases) : "")), aim];
    }),
  );
  return table(["Time × bill", ...boots, "Aim"], rows);
}

export function familiesTable({ kind, boot, cases }: Suite): string {
  const rowOf = (name: string, some: Comparison[]) => [
    ...[name, ...toPeers(some, "balanced", PEERS), firstSight(some), laterDay(some)],
    ...[losses(toDefaults(some)), worst(toDefaults(some))],
  ];
  const families = [...new Set(cases.map(({ family }) => family))].sort();
  return table(
    [
      `${kind}, ${boot}`,
      ...[...PEERS, "foresight"].map((run) => `÷ ${run}`),
      "later ÷ foresight",
      `over ${LOSS} of defaults`,
      "worst",
    ],
    [
      ...families.map((name) =>
        rowOf(
          name,
          cases.filter(({ family }) => family === name),
        ),
      ),
      rowOf("all", cases),
    ],
  );
}

/** A line for each case, the worst against the defaults first. */
export function casesTable({ kind, boot, cases }: Suite): string {
  const runs = (
    [...PEERS, "balanced", "foresight", "later", "later foresight", "speed", "cost"] as const
  ).filter((run) => cases[0]?.[run]);
  const cell = ({ seconds, bill }: Result) => `${Math.round(seconds)} / ${Math.round(bill)}`;
  const lossOf = (one: Comparison) => geometricMean(toDefaults([one]));
  return table(
    [`${kind}, ${boot}: seconds / bill`, "÷ defaults", "÷ foresight", "later ÷ foresight", ...runs],
    cases
      .toSorted((a, b) => lossOf(b) - lossOf(a))
      .map((one) => [
        one.name,
        lossOf(one).toFixed(2),
        firstSight([one]),
        laterDay([one]),
        ...runs.map((run) => cell(one[run] as Result)),
      ]),
  );
}
