import type { Command } from "commander";
import { take } from "../../client/api.ts";
import { unlessGone } from "../../client/errors.ts";
import { clusterCommand } from "../arguments.ts";
import type { Context } from "../context.ts";
import { exitWithReader, poll } from "../polling.ts";
import { clusterTable, endedTable, progressLine, statusLines } from "../views.ts";

const CLEAR_SCREEN = "\x1b[H\x1b[J";

export function addList(program: Command, context: Context): void {
  program
    .command("list")
    .description("list the clusters")
    .option("-a, --all", "also those that have ended in the last 30 days")
    .action(async ({ all }: { all?: boolean }) => {
      const clusters = await take(context.api.clusters());
      const ended = all ? await take(context.api.endedClusters()) : undefined;
      if (clusters.length === 0 && !ended?.length)
        context.note('There are no clusters. "dask-autoscaler init" writes a policy to apply.');
      const tables = [
        ...(clusters.length > 0 ? clusterTable(clusters, Date.now()) : []),
        ...(clusters.length > 0 && ended?.length ? [""] : []),
        ...(ended?.length ? endedTable(ended) : []),
      ];
      context.result({ clusters, ended }, tables);
    });
}

export function addStatus(program: Command, context: Context): void {
  clusterCommand(program, "status")
    .description("show a cluster's size, its machines and the reason for them")
    .option("-w, --watch", "keep showing it, until Ctrl-C or the cluster is gone")
    .action(async (name: string, options: { watch?: boolean }) => {
      const { cluster } = await context.api.get(name);
      if (options.watch) await watch(context, name);
      else context.result(cluster, statusLines(cluster, Date.now()));
    });
}

/** A terminal is redrawn. A pipe gets a line for each change. */
async function watch(context: Context, name: string): Promise<void> {
  exitWithReader();
  const redraws = process.stdout.isTTY && process.env.TERM !== "dumb" && !context.json;
  let shown = "";
  for await (const found of poll(context, () => context.api.get(name).catch(unlessGone))) {
    if (!found) return context.note(`${name} is gone`);
    const { cluster } = found;
    const snapshot = JSON.stringify([cluster.version, { ...cluster.status, observedAt: null }]);
    if (redraws) {
      process.stdout.write(CLEAR_SCREEN);
      context.say(...statusLines(cluster, Date.now()));
    } else if (snapshot !== shown) {
      context.item(cluster, [progressLine(cluster)]);
    }
    shown = snapshot;
  }
}
