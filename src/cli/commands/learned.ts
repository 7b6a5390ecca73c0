import type { Command } from "commander";
import type { WorkloadView } from "../../api/workloads.ts";
import { unlessGone } from "../../client/errors.ts";
import { age } from "../../client/wording.ts";
import { aboutDuration, SECOND } from "../../policy/units.ts";
import { clusterName } from "../arguments.ts";
import type { Context } from "../context.ts";
import { columns, type Line } from "../terminal.ts";

export function addLearned(program: Command, context: Context): void {
  program
    .command("learned")
    .argument("<name>", "a cluster, which may be deleted, or a workload", clusterName)
    .description("show the boot times and task durations that the next cluster starts with")
    .option("--clear", "forget them, in running clusters too")
    .action(async (given: string, { clear }: { clear?: boolean }) => {
      const found = await context.api.get(given).catch(unlessGone);
      const cluster = found?.cluster ?? (await context.api.ended(given).catch(unlessGone));
      const name = cluster?.policy.workload ?? given;
      if (clear) await context.api.clearWorkload(name);
      const workload = await context.api.workload(name);
      context.result(workload, clear ? [`Cleared what workload ${name} had learned.`] : linesOf(workload));
    });
}

function linesOf({ name, boots, tasks }: WorkloadView): Line[] {
  if (boots.length + tasks.length === 0) return [`Nothing is known of workload ${name}.`];
  const MEASURED = ({ measuredAt }: { measuredAt: string }) => `${age(measuredAt, Date.now())} ago`;
  const bootLines = columns(boots, {
    POOL: ({ pool }) => pool,
    MACHINE: ({ machine }) => machine,
    BOOT: ({ bootMs }) => aboutDuration(bootMs),
    MEASURED,
  });
  const taskLines = columns(tasks, {
    "TASK PREFIX": ({ prefix }) => prefix,
    DURATION: ({ taskMs }) => (taskMs < SECOND ? `${taskMs} ms` : aboutDuration(taskMs)),
    MEASURED,
  });
  const tables = [bootLines, taskLines].filter((lines) => lines.length > 1);
  return [`Workload ${name}`, ...tables.flatMap((lines) => ["", ...lines])];
}
