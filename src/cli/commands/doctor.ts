import { once } from "node:events";
import { connect } from "node:net";
import type { Command } from "commander";
import type { Check } from "../../api/checks.ts";
import { take } from "../../client/api.ts";
import { parseAddress } from "../../policy/address.ts";
import { SECOND } from "../../policy/units.ts";
import { clusterName } from "../arguments.ts";
import type { Context } from "../context.ts";
import { diagnose } from "../diagnosis/diagnose.ts";
import type { Finding } from "../diagnosis/finding.ts";
import { EXIT } from "../failure.ts";
import { localPython } from "../local-python.ts";
import { type Line, type Style, styled, table } from "../terminal.ts";
import { quotedLines } from "../views.ts";

const EVENTS_READ = 100;
const PROBE_TIMEOUT_MS = 3 * SECOND;
/** How a cluster looks when its function cannot reach AWS. */
const STALLED = ["pending", "not-running", "launch-failed", "deleting"];
const STYLES: Record<Finding["level"] | Check["result"], Style> = {
  problem: "bad",
  failed: "bad",
  note: "busy",
  warning: "busy",
  skipped: "busy",
  ok: "good",
};

export function addDoctor(program: Command, context: Context): void {
  program
    .command("doctor")
    .description("say why no worker is coming, and what to do")
    .argument("[name]", "the cluster", clusterName)
    .option(
      "--deployment",
      "check that machines could launch and join: the operator's default ones, or the cluster's",
    )
    .action(async (name: string | undefined, options: { deployment?: boolean }, command: Command) => {
      const healthy = options.deployment
        ? await examineDeployment(context, name)
        : await examineCluster(context, name ?? command.error("name a cluster, or give --deployment"));
      if (!healthy) process.exitCode = EXIT.failure;
    });
}

async function examineCluster(context: Context, name: string): Promise<boolean> {
  const [{ cluster }, events] = await Promise.all([
    context.api.get(name),
    take(context.api.events(name), EVENTS_READ),
  ]);
  const { phase, reason, scheduler, versions } = cluster.status;
  const probed = phase === "unreachable" && !scheduler.launched && scheduler.address;
  const client = versions && (await localPython());
  if (versions && !client)
    context.note("No Python with Dask was found here, so the client's versions are not compared.");
  const diagnostics = {
    cluster,
    events,
    now: Date.now(),
    isLocal: context.isLocal,
    portIsOpen: probed ? await accepts(probed) : false,
    client,
  };
  // The checks take a while, and a caller may not be allowed them.
  const isStalled = diagnose(diagnostics).some(({ code }) => STALLED.includes(code));
  const checks = isStalled && !context.isLocal ? await context.api.checks(name).catch(() => []) : [];
  const findings = diagnose({ ...diagnostics, checks });
  const healthy = findings.every(({ level }) => level !== "problem");
  context.result({ name, healthy, reason, findings }, [
    [styled("bold", name), ` is ${phase}: ${reason}`],
    ...findings.flatMap(findingLines),
  ]);
  return healthy;
}

export const findingLines = ({ level, summary, cures, output }: Finding): Line[] => [
  "",
  [styled(STYLES[level], `${level}: `), summary],
  ...quotedLines(output),
  ...cures.map((cure) => `  - ${cure}`),
];

async function examineDeployment(context: Context, name?: string): Promise<boolean> {
  const checks = await context.api.checks(name);
  const healthy = checks.every(({ result }) => result !== "failed");
  const rows = checks.flatMap(({ name, result, detail, cure }) => [
    [styled(STYLES[result] ?? "quiet", result), name, detail],
    ...(cure ? [["", "", `- ${cure}`]] : []),
  ]);
  context.result({ healthy, checks }, table(rows));
  return healthy;
}

/** A second view of the scheduler's port, which tells a scheduler that is down from a path that is blocked. */
async function accepts(address: string): Promise<boolean> {
  const { host, port } = parseAddress(address);
  const socket = connect({ host, port, signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
  const isOpen = await once(socket, "connect").then(Boolean, () => false);
  socket.destroy();
  return isOpen;
}
