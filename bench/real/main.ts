import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { Command, Option } from "commander";
import { messageOf } from "../../src/policy/problems.ts";
import { tracesFor, withTraceOptions } from "../traces.ts";
import { CLOUD } from "../workloads.ts";
import { caseOf, computes, DOUBLED, SETTINGS, WORKLOAD_NAMES } from "./cases.ts";
import { enterEnvironment } from "./environment.ts";
import { positive, positives } from "./flags.ts";
import { runPaced } from "./pacing.ts";
import { plot } from "./plot.ts";
import { report } from "./report.ts";
import { billOf, byBoot, merged, type Result } from "./results.ts";
import { runCase } from "./trial.ts";

const command = withTraceOptions(new Command("npm run bench --"))
  .description("Compares this autoscaler with Dask's Adaptive, on real Dask.")
  .addOption(new Option("--workloads <names...>", "run only these").choices(WORKLOAD_NAMES))
  .addOption(new Option("--settings <names...>", "run only these").choices([...SETTINGS, DOUBLED]))
  .option("--side-by-side <cases>", "how many cases run at once", positive, 10)
  .option(
    "--boot <seconds...>",
    `from a launch until the worker joins (default: ${CLOUD.bootSeconds})`,
    positives,
  )
  .option("--time-scale <factor>", "multiplies sleeps and pauses, for a quick try", positive, 1)
  .option(
    "--from <files...>",
    "start from raw results, and run only what --workloads, --traces or --settings name",
  )
  .option("--out <file>", "where the raw results go", `dist/bench/real-${Date.now()}.json`)
  .option(
    "--svg [file]",
    "draw machines over time, for the shortest boot (without a file: docs/images/benchmark.svg)",
  )
  .parse();
const options = command.opts<{
  workloads?: string[];
  traces?: string;
  settings?: string[];
  sideBySide: number;
  boot?: number[];
  timeScale: number;
  from?: string[];
  out: string;
  svg?: string | true;
}>();

function write(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

const traces = tracesFor(command);
const {
  workloads = options.traces ? [] : WORKLOAD_NAMES,
  boot = [CLOUD.bootSeconds],
  settings = SETTINGS,
  from = [],
  timeScale,
} = options;
const onlyRendering = options.from && !options.workloads && !options.traces && !options.settings;
const cases = (onlyRendering ? [] : [...workloads, ...traces]).flatMap((workload) =>
  boot.flatMap((seconds) => settings.map((setting) => caseOf(workload, setting, seconds, timeScale))),
);
let results = merged(from.flatMap((path): Result[] => JSON.parse(readFileSync(path, "utf8"))));

// Machines outlive this process unless it stops them.
const interruption = new AbortController();
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => interruption.abort());

// Cases that compute come after all that sleep have ended, so that neither kind slows the other.
for (const computing of [false, true]) {
  const group = cases.filter((one) => computes(one) === computing);
  if (group.length === 0 || interruption.signal.aborted) continue;
  const { python, platform } = await enterEnvironment(computing);
  await runPaced(group, options.sideBySide, interruption.signal, async (one, turn) => {
    const { workload, setting, cloud } = one;
    const tell = (message: string) =>
      console.error(
        `${(process.uptime() / 60).toFixed(1)} min  ${workload} under ${setting}, ${cloud.bootSeconds} s boot: ${message}`,
      );
    try {
      const measured = await runCase(one, python, turn);
      const result = { workload, setting, cloud, timeScale, platform, ...measured };
      results = merged([...results, result]);
      write(options.out, JSON.stringify(results));
      tell(`${result.seconds.toFixed(0)} s, ${billOf(result).toFixed(0)} machine-seconds`);
    } catch (error) {
      process.exitCode = 1;
      tell(`FAILED: ${messageOf(error)}`);
    }
  });
}

if (results.length > 0) {
  write(options.out, JSON.stringify(results));
  if (options.svg)
    write(options.svg === true ? "docs/images/benchmark.svg" : options.svg, plot(byBoot(results)[0] ?? []));
  console.log(report(results));
  console.error(`\nThe raw results are in ${options.out}`);
}
