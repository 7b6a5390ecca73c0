import type { Estimate } from "../../src/usage/estimates.ts";
import { DOUBLED, workloadsIn } from "./cases.ts";
import { percent, table, verdict } from "./markdown.ts";
import { billOf, type Result, resultOf, total } from "./results.ts";

const AIM = 0.2;

/** The receipts of each `balanced` run say what other settings would have taken. This sets that against their runs. */
export function estimateChecks(results: Result[]): string[] {
  const checks = workloadsIn(results).flatMap((workload) => {
    const { receipts = [], seconds = 0 } = resultOf(results, workload, "balanced") ?? {};
    // The time between jobs is the user's, and the same under any setting.
    const pauses = seconds - total(receipts.map((job) => job.seconds));
    return (receipts[0]?.estimates ?? []).flatMap(({ priority }, at) => {
      const setting = priority === "balanced" ? DOUBLED : priority;
      const real = resultOf(results, workload, setting);
      if (!real) return [];
      const sumOf = (figure: (estimate: Estimate) => number) =>
        total(receipts.flatMap(({ estimates }) => estimates?.slice(at, at + 1).map(figure) ?? []));
      const time = [pauses + sumOf((each) => each.seconds), real.seconds] as const;
      const bill = [sumOf((each) => each.machineSeconds), billOf(real)] as const;
      const errors = [time, bill].map(([estimated, measured]) => Math.abs(estimated / measured - 1));
      return {
        cells: [workload, setting, ...[time, bill].map((pair) => pair.map(Math.round).join(" / "))],
        errors,
      };
    });
  });
  if (checks.length === 0) return [];
  const rows = checks.map(({ cells, errors }) => [
    ...cells,
    percent(Math.max(...errors)),
    verdict(Math.max(...errors) <= AIM),
  ]);
  return [
    "### The receipts' estimates / the real runs",
    table(
      ["Workload", "Setting", "Seconds", "Machine-seconds", "Larger error", `Within ${percent(AIM)}`],
      rows,
    ),
  ];
}
