import { constants } from "node:os";
import type { Command } from "commander";
import { MINUTE } from "../../policy/units.ts";
import { timeoutOption } from "../arguments.ts";
import type { Context } from "../context.ts";
import { EXIT } from "../failure.ts";
import { secondsIn } from "../selftest/boot-steps.ts";
import type { SelftestOptions } from "../selftest/policy.ts";
import { redact } from "../selftest/redact.ts";
import { resultOf, type SelftestResult } from "../selftest/result.ts";
import { runSteps, type Step } from "../selftest/run.ts";
import { TestCluster } from "../selftest/test-cluster.ts";
import { type Line, styled } from "../terminal.ts";
import { findingLines } from "./doctor.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export function addSelftest(program: Command, context: Context): void {
  program
    .command("selftest")
    .description("prove the service with a real job on two small machines, and delete them again")
    .option("--image <image>", "the container image (default: the operator's)")
    .option("--instance-type <type>", "the type of both machines (default: the smallest that is allowed)")
    // Longer than the service's own limit on a boot, whose failure has a cause.
    .addOption(timeoutOption("give up on a step after this long").default(20 * MINUTE, "20m"))
    .action((options: SelftestOptions) => selftest(context, options));
}

async function selftest(context: Context, options: SelftestOptions): Promise<void> {
  const startedAt = Date.now();
  const interruption = new AbortController();
  const cluster = new TestCluster(context, options.timeout, interruption.signal);
  // A repeat changes nothing: npm passes on a Ctrl-C that the terminal has delivered already.
  for (const signal of SIGNALS) {
    process.on(signal, () => {
      process.exitCode = 128 + constants.signals[signal];
      if (!cluster.mayExist) process.exit();
      interruption.abort();
      context.note(`Deleting ${cluster.name} before stopping.`);
    });
  }
  const test = { context, options, cluster };
  const outcome = await runSteps(test, interruption.signal, (step) =>
    context.say(...stepLines(redact(step))),
  );
  const result = resultOf(test, outcome, secondsIn(Date.now() - startedAt));
  context.result(result, resultLines(result));
  if (!result.passed) process.exitCode ??= EXIT.failure;
}

const row = (name: string, seconds: number) => `${name.padEnd(13)}${seconds.toFixed(1).padStart(7)} s  `;

const stepLines = ({ name, passed, seconds, detail, boot = [], warnings = [] }: Step): Line[] => [
  [passed ? styled("good", "ok      ") : styled("bad", "failed  "), row(name, seconds), detail],
  ...boot.map((step) => styled("quiet", `        ${row("", step.seconds)}${step.name}`)),
  ...warnings.map((warning) => [styled("busy", "warning "), warning]),
];

function resultLines({
  passed,
  seconds,
  cents,
  findings,
  proved,
  notProved,
  report,
}: SelftestResult): Line[] {
  const spent =
    cents === null ? "The machines' price is unknown." : `The machines cost about ${cents} cents.`;
  const list = (title: string, claims: string[]) =>
    claims.length > 0 ? [`${title}: ${claims.join("; ")}.`] : [];
  return [
    ...(report
      ? ["", styled("bold", "A report to paste into a bug report:"), "```", ...report.split("\n"), "```"]
      : []),
    // The output is in the report. The cause comes last, where it is seen.
    ...findings.flatMap((finding) => findingLines({ ...finding, output: undefined })),
    "",
    [
      passed ? styled("good", "The self-test passed") : styled("bad", "The self-test did not pass"),
      `, in ${Math.round(seconds)} s. ${spent}`,
    ],
    ...list("It proved", proved),
    ...list("It did not try", notProved),
  ];
}
