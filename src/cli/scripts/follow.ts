import type { ScriptView } from "../../api/script-view.ts";
import { type LogStart, logReader, take } from "../../client/api.ts";
import { MINUTE, SECOND } from "../../policy/units.ts";
import type { Context } from "../context.ts";
import { logPeriodOf, poll } from "../polling.ts";
import { styled } from "../terminal.ts";

/** As Docker and `timeout` give for a fault that is not the command's own. */
export const NO_EXIT_CODE = 125;
/** A delete can wait for tasks that the script left behind with `fire_and_forget`. */
const DELETE_WITHIN_MS = 2 * MINUTE;
/** CloudWatch shows a line some seconds after it has taken it. */
const LAST_LINES_WITHIN_MS = 30 * SECOND;
const LOSSES = ["worker-lost", "machine-lost", "boot-failed", "launch-failed"];
const EVENTS_READ = 20;

/** Gives a function that prints what the script has written since its last call, and tells how many lines so far. */
export function outputPrinter(
  context: Context,
  { cluster, clusterId, machine }: ScriptView,
  start?: LogStart,
) {
  const read = logReader(context.api, cluster, machine, { since: start?.since, id: clusterId });
  let [printed, tail] = [0, start?.tail];
  async function* ownLines() {
    for await (const line of read()) if (line.stream) yield { ...line, stream: line.stream };
  }
  return async () => {
    // The service's `tail` would count the scheduler's lines too.
    const all = tail === undefined ? undefined : await take(ownLines());
    const lines = all?.slice(Math.max(0, all.length - (tail ?? 0))) ?? ownLines();
    tail = undefined;
    for await (const line of lines) {
      printed += 1;
      // The script's own output, tabs and colours included, as if it ran here.
      if (context.json) context.item(line, []);
      else process[line.stream].write(`${line.text}\n`);
    }
    return printed;
  };
}

function lossPrinter(context: Context, { cluster, clusterId }: ScriptView) {
  const told = new Set<string>();
  return async () => {
    const events = await take(context.api.events(cluster, EVENTS_READ, clusterId), EVENTS_READ);
    for (const { type, reason } of events.reverse())
      if (LOSSES.includes(type) && !told.has(reason) && told.add(reason)) context.warn([reason]);
  };
}

/** Follows a script until it has ended and its cluster is gone, or until the deadline. */
export async function followScript(
  context: Context,
  first: ScriptView,
  { showsOutput, start, deadline }: { showsOutput?: boolean; start?: LogStart; deadline?: number },
): Promise<ScriptView> {
  const printLosses = lossPrinter(context, first);
  let print: ReturnType<typeof outputPrinter> | undefined;
  let [script, waitsFor] = [first, ""];
  const since: { ended?: number; gone?: number } = {};
  async function read() {
    script = await context.api.script(first.cluster, first.clusterId);
    if (showsOutput && script.machine) print ??= outputPrinter(context, script, start);
    const printed = await print?.();
    if (showsOutput) await printLosses();
    return start?.since || start?.tail !== undefined ? Infinity : (printed ?? Infinity);
  }
  for await (const printed of poll(context, read, deadline, logPeriodOf(context))) {
    if (script.state === "waiting" && script.reason !== waitsFor)
      context.note(styled("quiet", script.reason));
    waitsFor = script.reason;
    if (script.state !== "ended") continue;
    since.ended ??= Date.now();
    if (script.clusterEndedAt) since.gone ??= Date.now();
    const isComplete =
      printed >= (script.lines ?? 0) || Date.now() - (since.gone ?? Infinity) > LAST_LINES_WITHIN_MS;
    if (since.gone ? isComplete : Date.now() - since.ended > DELETE_WITHIN_MS) break;
  }
  return script;
}

/** Says how it ended, and takes its exit code. */
export function reportEnd(context: Context, script: ScriptView): void {
  const { cluster, exitCode, reason, clusterEndedAt } = script;
  const rest = clusterEndedAt ? `${cluster} is gone` : `${cluster} is still being deleted`;
  context.note([styled(exitCode === 0 ? "good" : "bad", reason), `; ${rest}`]);
  context.item(script, []);
  context.note(styled("quiet", `"dask-autoscaler usage ${cluster}" shows its receipt.`));
  process.exitCode = exitCode ?? NO_EXIT_CODE;
}
