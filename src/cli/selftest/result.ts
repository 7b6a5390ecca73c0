import { packageVersion } from "../../client/identity.ts";
import { DEFAULT_POOL } from "../../policy/pools.ts";
import type { Finding } from "../diagnosis/finding.ts";
import { redact } from "./redact.ts";
import type { Outcome, Step } from "./run.ts";
import type { Test } from "./steps.ts";

const LINES_OF_A_MACHINE = 25;
const LONGEST_LINE = 300;

export interface SelftestResult {
  passed: boolean;
  /** Absent where none was created. */
  cluster?: string;
  seconds: number;
  /** US cents, for the machines alone. Null where a price is unknown. */
  cents: number | null;
  steps: Step[];
  findings: Finding[];
  /** Empty unless it passed. */
  proved: string[];
  notProved: string[];
  /** Text to paste into a bug report. Absent where it passed or was interrupted. */
  report?: string;
}

/** Which of the operator's settings a pass speaks for. */
function scopeOf({ context, cluster: { view, events } }: Test): Pick<SelftestResult, "proved" | "notProved"> {
  const { policy = {}, defaultImage, syncByDefault } = view ?? {};
  const image = policy.worker?.image ?? defaultImage;
  const [type] = policy.machine?.instanceTypes ?? [];
  const launch = events.find(({ type, pool }) => type === "launch" && pool === DEFAULT_POOL);
  const byDemand = !launch?.causes?.some(({ kind }) => kind === "fixed-size");
  const onAws: [string, boolean][] = [
    [`the default image, ${defaultImage}`, image === defaultImage],
    ...(image === defaultImage ? [] : [[`the image ${image}`, true] as [string, boolean]]),
    ["the default instance types", !type],
    ["spot machines", false],
    ["the tunnel from this host to a scheduler", false],
  ];
  const claims: [string, boolean][] = [
    [`scaling from zero by demand${byDemand ? "" : ", which the operator has turned off"}`, byDemand],
    ...(context.isLocal ? [["anything on AWS", false] as [string, boolean]] : onAws),
    [
      `a sync of your packages${syncByDefault ? ", which Python's Cluster makes by default here" : ""}`,
      false,
    ],
  ];
  const where = (proved: boolean) => claims.flatMap(([claim, holds]) => (holds === proved ? claim : []));
  return { proved: where(true), notProved: where(false) };
}

/** It leaves out who made each change, which events also tell. */
function reportOf({ context, options, cluster }: Test, { steps, findings }: Outcome): string {
  const { view, events, checks, lines } = cluster;
  const machines = [...new Set(lines.map(({ machine }) => machine))];
  const sections: Record<string, string[]> = {
    Setting: [
      `dask-autoscaler ${packageVersion()}, Node ${process.version}, ${process.platform} ${process.arch}`,
      context.isLocal
        ? "local mode"
        : `${context.endpoint.url}, default image ${view?.defaultImage ?? "unknown"}`,
      `options ${JSON.stringify(options)}`,
      ...(view?.status.versions ? [`versions ${JSON.stringify(view.status.versions)}`] : []),
    ],
    Steps: steps.map(
      (step) => `${step.passed ? "ok" : "failed"} ${step.name}, ${step.seconds} s: ${step.detail}`,
    ),
    Findings: findings.flatMap(({ code, summary, output }) => [
      `${code}: ${summary}`,
      ...(output?.split("\n") ?? []),
    ]),
    Checks: checks.flatMap(({ name, result, detail }) =>
      result === "ok" ? [] : `${result} ${name}: ${detail}`,
    ),
    Events: events
      .filter(({ actor }) => !actor)
      .toReversed()
      .map(({ at, type, machines = [], reason }) => `${[at, type, ...machines].join(" ")}: ${reason}`),
    ...Object.fromEntries(
      machines.map((id) => [
        `Log of ${id}`,
        lines
          .filter(({ machine }) => machine === id)
          .slice(-LINES_OF_A_MACHINE)
          // Cutting a key in two first would hide it from the rules.
          .map(({ text }) => redact(text).slice(0, LONGEST_LINE)),
      ]),
    ),
  };
  return Object.entries(sections)
    .flatMap(([title, rows]) => (rows.length > 0 ? [`${title}:`, ...rows.map((row) => `  ${row}`)] : []))
    .join("\n");
}

export function resultOf(test: Test, outcome: Outcome, seconds: number): SelftestResult {
  const { view } = test.cluster;
  const cost = view?.status.cost;
  const passed = outcome.findings.length === 0;
  const isFailure = outcome.findings.some(({ code }) => code !== "interrupted");
  return redact({
    passed,
    cluster: view?.name,
    seconds,
    cents: !view ? 0 : cost && !cost.partial ? Number((cost.total * 100).toFixed(2)) : null,
    ...outcome,
    ...(passed ? scopeOf(test) : { proved: [], notProved: [] }),
    report: isFailure ? reportOf(test, outcome) : undefined,
  });
}
