import { BASELINES } from "./cases.ts";
import { billOf, geometricMean, present, type Result, resultOf, total } from "./results.ts";

export interface Target {
  name: string;
  measured: number;
  limit: string;
  met: boolean;
}

export const timeByBill = (result: Result): number => result.seconds * billOf(result);

const atMost = (name: string, measured: number, limit: number): Target => ({
  name,
  measured,
  limit: `≤ ${limit}`,
  met: measured <= limit,
});

/** The setting's result for each of the workloads, or nothing where one is missing. */
export function column(results: Result[], workloads: string[], setting: string): Result[] | undefined {
  const found = workloads.flatMap((workload) => resultOf(results, workload, setting) ?? []);
  return found.length > 0 && found.length === workloads.length ? found : undefined;
}

function compare(ours: Result[], theirs: Result[], figure: (result: Result) => number) {
  const ratios = ours.map((result, index) => figure(result) / figure(theirs[index] as Result));
  const worst = Math.max(...ratios);
  return { mean: geometricMean(ratios), worst, worstOn: ours[ratios.indexOf(worst)]?.workload };
}

/** For `balanced` against the defaults, on the mean and at worst, and against the other settings; and for `speed`'s bill. */
const OWN_LIMITS = { mean: 0.42, worst: 1.05, others: 0.8, speedBill: 1 };
export const TRACE_LIMITS = { mean: 0.65, worst: 1.1, others: 0.65, speedBill: 0.85 };

/** Only the targets whose every case has a result. */
export function targetsOf(results: Result[], workloads: string[], limits = OWN_LIMITS): Target[] {
  const of = (setting: string) => column(results, workloads, setting);
  const [balanced, speed] = [of("balanced"), of("speed")];
  const targets: Target[] = [];
  for (const baseline of BASELINES) {
    const theirs = of(baseline);
    if (!balanced || !theirs) continue;
    const { mean, worst, worstOn } = compare(balanced, theirs, timeByBill);
    const name = `\`balanced\` ÷ \`${baseline}\`, time × bill`;
    targets.push(
      atMost(`${name}, geometric mean`, mean, baseline === "defaults" ? limits.mean : limits.others),
    );
    if (baseline === "defaults")
      targets.push(atMost(`${name}, worst workload (${worstOn})`, worst, limits.worst));
  }
  const baselines = present(results, BASELINES);
  if (speed && baselines.length > 0 && baselines.every(of)) {
    const fastest = workloads.map((workload) =>
      results
        .filter((result) => result.workload === workload && BASELINES.includes(result.setting))
        .reduce((best, result) => (result.seconds < best.seconds ? result : best)),
    );
    const { worst, worstOn } = compare(speed, fastest, ({ seconds }) => seconds);
    const { mean } = compare(speed, fastest, billOf);
    const name = "`speed` ÷ the fastest `Adaptive` run";
    targets.push(atMost(`${name}, time, worst workload (${worstOn})`, worst, 1.05));
    targets.push({
      name: `${name}, bill, geometric mean`,
      measured: mean,
      limit: `< ${limits.speedBill}`,
      met: mean < limits.speedBill,
    });
  }
  const ours = results.filter(
    ({ workload, setting }) => workloads.includes(workload) && !BASELINES.includes(setting),
  );
  if (ours.length > 0) targets.push(atMost("Our reruns", total(ours.map(({ reruns }) => reruns)), 0));
  return targets;
}
