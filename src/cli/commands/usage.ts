import { type Command, InvalidArgumentError } from "commander";
import type { Receipt } from "../../api/receipts.ts";
import type { UsageView } from "../../api/usage.ts";
import { type JobQuery, take } from "../../client/api.ts";
import { hasStatus } from "../../client/errors.ts";
import { describeSpend } from "../../client/money.ts";
import * as words from "../../client/receipts.ts";
import { localTime } from "../../client/wording.ts";
import { count } from "../../policy/units.ts";
import type { Bill } from "../../usage/totals.ts";
import { clusterName, sinceOption, wholeNumber } from "../arguments.ts";
import type { Context } from "../context.ts";
import { withEarlierId } from "../missing-cluster.ts";
import { exitWithReader } from "../polling.ts";
import { receiptsCsv } from "../receipts-csv.ts";
import { columns, type Line, styled, table } from "../terminal.ts";

const JOBS_SHOWN = 20;

type Options = JobQuery & { limit?: number; csv?: boolean; verbose?: boolean };

export function addUsage(program: Command, context: Context): void {
  program
    .command("usage")
    .description("show what each job took and cost, and who spent what")
    .argument("[name]", "the cluster, which may have ended (default: all, with totals)", clusterName)
    .option("--id <id>", 'an earlier cluster of that name, from "list --all"')
    .addOption(sinceOption("(default: all of one cluster, or this month of all)"))
    .option(
      "-n, --limit <count>",
      `how many of the latest jobs (default: ${JOBS_SHOWN}, or all as JSON or CSV)`,
      wholeNumber(1, 1e6),
    )
    .option("-v, --verbose", "show the receipt of every job, and not only of the latest")
    .option("--no-estimates", "leave out what other settings would have taken, which is quicker")
    .option("--csv", "print a row for each job, for a spreadsheet")
    .action(async (name: string | undefined, options: Options) => {
      if (options.id && !name) throw new InvalidArgumentError("--id needs the cluster's name too");
      if (options.csv && context.json) throw new InvalidArgumentError("give --csv or --json, not both");
      exitWithReader();
      const isWhole = context.json || options.csv;
      const { limit = isWhole ? Infinity : JOBS_SHOWN } = options;
      const query = { ...options, estimates: Boolean(options.estimates && (isWhole || options.verbose)) };
      const { lines, ...found } = name
        ? await withEarlierId(context, name, options.id, (own, id) =>
            ofCluster(context, own, { ...query, id }, limit),
          )
        : await ofAll(context, query, limit);
      if (options.csv) return void process.stdout.write(receiptsCsv(found.jobs));
      const [latest] = found.jobs;
      if (latest && options.estimates && !query.estimates)
        latest.estimates = await context.api.estimates(latest);
      context.result(found, [...jobLines(found.jobs, options.verbose ? Infinity : 1), ...lines]);
    });
}

async function ofCluster({ api }: Context, name: string, query: JobQuery, limit: number) {
  const { cost } = await api.jobPage(name, { ...query, estimates: false }, 1);
  const jobs = await take(api.jobs(name, query, Math.min(limit, 100)), limit);
  const none = jobs.length === 0 ? [`No job of ${name} has ended${query.since ? " in that time" : ""}.`] : [];
  const spent = cost ? [`In all, in jobs or not, ${name} has cost ${describeSpend({ cost }, "total")}.`] : [];
  return { jobs, cost, lines: [...none, ...spent] };
}

async function ofAll({ api }: Context, query: JobQuery, limit: number) {
  const usage = await api.usage(query.since);
  const since = query.since ?? `${usage.since}T00:00:00Z`;
  let jobs: Receipt[] = [];
  for (const { name, id, day } of usage.clusters) {
    if (day < (jobs[limit - 1]?.startedAt.slice(0, day.length) ?? day)) break;
    // The totals outlast the record of a cluster that has ended.
    const own = await take(api.jobs(name, { ...query, id, since }, Math.min(limit, 100)), limit).catch(
      (error) => (hasStatus(error, 404) ? [] : Promise.reject(error)),
    );
    jobs = [...jobs, ...own].sort((a, b) => b.startedAt.localeCompare(a.startedAt)).slice(0, limit);
  }
  return { jobs, since: usage.since, totals: usage.totals, lines: totalLines(usage) };
}

const BILL = {
  "MACHINE-SECONDS": ({ machineSeconds }: Bill) => words.describeMachineSeconds(machineSeconds),
  COST: (bill: Bill) => (bill.dollars === null ? "" : words.describeDollars(bill)),
};

function jobLines(jobs: Receipt[], receipts: number): Line[] {
  const list = columns(jobs.toReversed(), {
    STARTED: ({ startedAt }) => localTime(startedAt),
    CLUSTER: ({ cluster }) => cluster,
    TIME: ({ seconds }) => words.describeSeconds(seconds),
    ...BILL,
    MOSTLY: ({ prefixes }) => prefixes[0]?.name ?? "",
  });
  return [
    ...(jobs.length > receipts ? [...list, ""] : []),
    ...jobs.slice(0, receipts).reverse().flatMap(receiptLines),
  ];
}

function receiptLines(job: Receipt): Line[] {
  const estimates = columns(job.estimates ?? [], {
    "ESTIMATE FOR": (estimate) => words.describeSetting(estimate, job),
    TIME: ({ seconds }) => words.describeSeconds(seconds),
    ...BILL,
  });
  return [
    styled("bold", `Job of ${job.cluster} at ${localTime(job.startedAt)}`),
    ...table(words.receiptFacts(job).map(([label, text]) => [styled("quiet", label), text])),
    ...(job.estimates?.length ? ["", ...estimates] : []),
    "",
  ];
}

function totalLines({ since, totals }: UsageView): Line[] {
  const tables = words.totalTables(totals).filter(([, rows]) => rows.length > 0);
  return [
    styled(
      "bold",
      `Since ${since} (UTC): ${count(totals.all.jobs, "job")}, ${words.describeBill(totals.all)}`,
    ),
    ...tables.flatMap(([heading, rows]) => [
      "",
      ...columns(rows, {
        [heading.toUpperCase()]: ({ label }) => label,
        JOBS: ({ jobs }) => String(jobs),
        ...BILL,
      }),
    ]),
  ];
}
