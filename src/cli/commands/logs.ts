import type { Command } from "commander";
import { LONGEST_TAIL, type LogLineView } from "../../api/logs.ts";
import { type Api, type LogStart, logReader, take } from "../../client/api.ts";
import { unlessGone } from "../../client/errors.ts";
import { localTime, outputLines } from "../../client/wording.ts";
import { SCHEDULER_POOL } from "../../policy/pools.ts";
import { historyCommand, sinceOption, wholeNumber } from "../arguments.ts";
import type { Context } from "../context.ts";
import { withEarlierId } from "../missing-cluster.ts";
import { exitWithReader, logPeriodOf, poll } from "../polling.ts";
import { followScript, outputPrinter } from "../scripts/follow.ts";
import { type Line, styled } from "../terminal.ts";

type Options = LogStart & { follow?: boolean };

export function addLogs(program: Command, context: Context): void {
  historyCommand(program, "logs")
    .description("show what the machines printed, even after they are gone")
    .argument(
      "[machine]",
      'an id from status or events, "scheduler", or "script" for its output alone (default: every machine)',
    )
    .option("-f, --follow", "keep showing new lines, until Ctrl-C or the cluster is gone")
    .option("-n, --tail <count>", "start with the last lines, this many", wholeNumber(0, LONGEST_TAIL))
    .addOption(sinceOption())
    .action((given: string, machine: string | undefined, options: Options) =>
      withEarlierId(context, given, options.id, (name, id) =>
        (machine === "script" ? showScript : show)(context, name, machine, { ...options, id }),
      ),
    );
}

async function showScript(context: Context, name: string, _: unknown, { follow, ...start }: Options) {
  exitWithReader();
  const script = await context.api.script(name, start.id);
  if (follow) context.note((await followScript(context, script, { showsOutput: true, start })).reason);
  else if (script.machine) await outputPrinter(context, script, start)();
  else context.note(`${script.name} has not started: ${script.reason}`);
}

async function show(
  context: Context,
  name: string,
  given: string | undefined,
  { follow, id, since, tail }: Options,
): Promise<void> {
  exitWithReader();
  const machine = given === "scheduler" ? await schedulerMachine(context.api, name, id) : given;
  const read = logReader(context.api, name, machine, { id, since, tail });
  let printed = 0;
  const print = async (lines: AsyncIterable<LogLineView> | LogLineView[]) => {
    for await (const line of lines) {
      context.item(line, logLines(line));
      printed++;
    }
    return true;
  };
  // More lines may come while the tail is being read.
  await print(tail === undefined ? read() : lastOf(await take(read()), tail));
  const typo = given ? ` If that is no machine of ${name}, its events name them.` : "";
  if (printed === 0 && tail !== 0)
    context.note(
      `${given ?? name} has printed nothing ${since ? "since then" : "yet"}, or its log has expired.${typo}`,
    );
  if (!follow) return;
  const periodMs = logPeriodOf(context);
  async function printNew() {
    // Asked first, so that the last lines are read too.
    const ended = await context.api.ended(name, id).catch(unlessGone);
    return (await print(read()).catch(unlessGone)) && !ended;
  }
  for await (const isThere of poll(context, printNew, Infinity, periodMs))
    if (!isThere) return context.note(`${name} is gone`);
}

const lastOf = (lines: LogLineView[], count: number) => lines.slice(Math.max(0, lines.length - count));

async function schedulerMachine(api: Api, name: string, id?: string): Promise<string> {
  const ended = await api.ended(name, id).catch(unlessGone);
  for await (const { pool, machines: [last] = [] } of ended ? api.events(name, 100, ended.id) : [])
    if (pool === SCHEDULER_POOL && last) return last;
  const { launched, machine } = (await api.get(name)).cluster.status.scheduler;
  if (machine) return machine;
  throw new Error(
    launched
      ? `${name} has no scheduler's machine now; "dask-autoscaler events ${name}" has the ids of earlier ones`
      : `the scheduler of ${name} was not launched by the autoscaler; read its log where it runs`,
  );
}

const logLines = ({ at, machine, text, stream }: LogLineView): Line[] =>
  outputLines(text).map((line) => [
    styled("quiet", `${localTime(at)}  ${machine}  ${stream ? "script: " : ""}`),
    line,
  ]);
