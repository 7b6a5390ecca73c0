import { SECOND } from "../../src/policy/units.ts";
import { computes, SETTINGS, WORKLOAD_NAMES, workloadsIn } from "./cases.ts";
import { estimateChecks } from "./estimates.ts";
import { percent, table, verdict } from "./markdown.ts";
import { billOf, byBoot, geometricMean, present, type Result, resultOf, total } from "./results.ts";
import { column, TRACE_LIMITS, targetsOf, timeByBill } from "./targets.ts";

const SATURATED = 0.95;
/** A machine that joins later than this after its boot delay was held up by the host. */
const LATE_SECONDS = 2;

const bootsOf = ({ machines }: Result): number[] =>
  machines.flatMap(({ launched, joined }) => (joined === undefined ? [] : [joined - launched]));

export const report = (results: Result[]): string => byBoot(results).map(reportOfBoot).join("\n\n");

function reportOfBoot(results: Result[]): string {
  const workloads = workloadsIn(results);
  const own = workloads.filter((workload) => WORKLOAD_NAMES.includes(workload));
  const traces = workloads.filter((workload) => !own.includes(workload));
  const sleeping = own.filter((workload) => !computes({ workload }));
  const conditions = results.map(({ cloud, timeScale, platform }) => {
    const scaled = timeScale === 1 ? "" : `; sleeps and pauses scaled by ${timeScale}`;
    return `${platform}; ${cloud.bootSeconds} s boot, ${cloud.minimumBilledSeconds} s minimum bill${scaled}.`;
  });
  return [
    ...new Set(conditions),
    "### Seconds / billed machine-seconds",
    grid(results, workloads, (result) => `${result.seconds.toFixed(0)} / ${billOf(result).toFixed(0)}`),
    "### Launches / reruns",
    grid(results, workloads, ({ machines, reruns }) => `${machines.length} / ${reruns}`),
    "### Time × bill, against `Adaptive`'s defaults",
    grid(results, workloads, (result) => {
      const defaults = resultOf(results, result.workload, "defaults");
      return defaults ? (timeByBill(result) / timeByBill(defaults)).toFixed(2) : "";
    }),
    ...summary("Recorded workflows", results, traces, TRACE_LIMITS),
    ...summary("All workloads", results, own),
    ...(sleeping.length < own.length ? summary("Sleeping workloads", results, sleeping) : []),
    ...estimateChecks(results),
    "### The host: slowest boot / mean CPU use / share of the job's time with the CPU saturated",
    grid(results, workloads, (result) => {
      const { cpu } = result;
      const saturated = cpu.filter((busy) => busy >= SATURATED).length;
      const shares = [total(cpu), saturated].map((sum) => percent(sum / Math.max(1, cpu.length)));
      return [`${Math.max(0, ...bootsOf(result)).toFixed(1)} s`, ...shares].join(" / ");
    }),
    ...results.flatMap((result) => distortionsOf(result, results)),
  ].join("\n\n");
}

function grid(results: Result[], workloads: string[], cell: (result: Result) => string): string {
  const settings = present(results, SETTINGS);
  const rows = workloads.map((workload) => [
    workload,
    ...settings.map((setting) => {
      const result = resultOf(results, workload, setting);
      return result ? cell(result) : "";
    }),
  ]);
  return table(["Workload", ...settings], rows);
}

function summary(
  title: string,
  results: Result[],
  workloads: string[],
  limits?: typeof TRACE_LIMITS,
): string[] {
  if (workloads.length === 0) return [];
  const means = SETTINGS.flatMap((setting) => {
    const found = column(results, workloads, setting);
    const figures = [({ seconds }: Result) => seconds, billOf, timeByBill];
    return found ? [[setting, ...figures.map((figure) => geometricMean(found.map(figure)).toFixed(0))]] : [];
  });
  const targets = targetsOf(results, workloads, limits).map(({ name, measured, limit, met }) => [
    name,
    Number(measured.toFixed(3)),
    limit,
    verdict(met),
  ]);
  return [
    `### ${title}`,
    table(["Geometric mean", "Seconds", "Bill", "Time × bill"], means),
    ...(targets.length > 0 ? [table(["Target", "Measured", "Limit", "Result"], targets)] : []),
  ];
}

/** From the first join to the last result, in epoch seconds. */
function workingSpan({ submittedAt, seconds, machines }: Result) {
  const firstJoin = Math.min(...machines.flatMap(({ joined }) => joined ?? []));
  return { from: submittedAt / SECOND + firstJoin, to: submittedAt / SECOND + seconds };
}

function distortionsOf(result: Result, results: Result[]): string[] {
  const late = bootsOf(result).filter((boot) => boot > result.cloud.bootSeconds + LATE_SECONDS).length;
  const own = workingSpan(result);
  const others = results.filter((other) => other !== result && computes(other)).map(workingSpan);
  const shared = total(
    others.map(({ from, to }) => Math.max(0, Math.min(to, own.to) - Math.max(from, own.from))),
  );
  return [
    ...(late > 0 ? [`${late} of its machines joined over ${LATE_SECONDS} s late`] : []),
    ...(shared >= 1 ? [`it shared the CPU with a computing case for ${shared.toFixed(0)} s`] : []),
  ].map((cause) => `**Distorted:** ${result.workload} under ${result.setting}: ${cause}.`);
}
