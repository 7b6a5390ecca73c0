import { Command, InvalidArgumentError, Option } from "commander";
import { positives } from "../real/flags.ts";
import { tracesFor, withTraceOptions } from "../traces.ts";
import { CLOUD, WORKLOADS } from "../workloads.ts";
import { comparer } from "./compare.ts";
import { generate } from "./generate.ts";
import { jobOf, stepOf } from "./job.ts";
import { aimsTable, casesTable, familiesTable, type Suite } from "./report.ts";

const BOOTS = [CLOUD.bootSeconds, 100];

function whole(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number, 0 or more.");
}

const command = withTraceOptions(new Command("npm run bench:sim --"))
  .description("Compares this autoscaler with Dask's Adaptive and with foresight, on a simulated scheduler.")
  .option("--count <jobs>", "how many jobs to generate", whole, 1000)
  .option("--seed <number>", "the first job's seed; each further job takes the next", whole, 0)
  .addOption(new Option("--fresh", "start from a random seed").conflicts("seed"))
  .option(
    "--boot <seconds...>",
    `for the traces and the six workloads (default: ${BOOTS.join(" ")})`,
    positives,
  )
  .option("--each", "print a line for each trace and job")
  .option("--cache <folder>", "keeps the runs of Adaptive and foresight", "dist/bench/cache")
  .parse();
const options = command.opts<{
  count: number;
  seed: number;
  fresh?: true;
  boot?: number[];
  each?: true;
  cache: string;
}>();
const traces = tracesFor(command);
const firstSeed = options.fresh ? Math.floor(Math.random() * 1e9) : options.seed;
const compare = comparer(options.cache);

const named = (options.boot ?? BOOTS).flatMap((bootSeconds): Suite[] => {
  const [cloud, boot] = [{ ...CLOUD, bootSeconds }, `${bootSeconds} s boot`];
  const recorded = traces.map(({ name, graph }) =>
    compare(name, name.replace(/-.*/, ""), [{ graph, pause: 0 }], cloud, ["speed"]),
  );
  const own = Object.entries(WORKLOADS).map(([name, phases]) =>
    compare(name, name, jobOf(phases.map(stepOf)), cloud, ["speed", "cost"]),
  );
  return [
    { kind: "Recorded workflows", boot, cases: recorded },
    { kind: "The six workloads", boot, cases: own },
  ];
});
const generated = Array.from({ length: options.count }, (_, index) => {
  const { family, job, cloud } = generate(firstSeed + index);
  return compare(`${family} ${firstSeed + index}, ${cloud.bootSeconds} s boot`, family, job, cloud);
});

const suites = [
  ...named,
  { kind: "Generated jobs", boot: "10 to 300 s boot", cases: generated } as const,
].filter(({ cases }) => cases.length > 0);
const tables = [
  ...suites.filter(({ kind }) => options.each || kind === "The six workloads").map(casesTable),
  ...suites.filter(({ kind }) => kind !== "The six workloads").map(familiesTable),
  aimsTable(suites),
];
console.log(tables.join("\n\n"));
console.log(
  `\n${traces.length} traces, and ${options.count} generated jobs from seed ${firstSeed}, in ${Math.round(process.uptime())} s`,
);
