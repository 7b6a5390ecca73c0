import { createInterface } from "node:readline/promises";
import type { Command } from "commander";
import { take } from "../../client/api.ts";
import { count } from "../../policy/units.ts";
import { clusterName, type WaitOptions, withWaiting } from "../arguments.ts";
import type { Context } from "../context.ts";
import { suggestCluster } from "../missing-cluster.ts";
import { printable, styled } from "../terminal.ts";
import { Waiter } from "../waiting.ts";

type Options = WaitOptions & Partial<Record<"all" | "force" | "yes", boolean>>;

export function addDelete(program: Command, context: Context): void {
  const command = program
    .command("delete")
    .description("let running tasks finish, terminate the machines and forget the cluster")
    .argument("[names...]", "the clusters", (name, names: string[] = []) => [...names, clusterName(name)])
    .option("--all", "every cluster of the service, other people's too")
    .option("-y, --yes", "do not ask before --all")
    .option("--force", "terminate at once, cutting running tasks short");
  withWaiting(command, "nothing is left").action(async (given: string[], options: Options) => {
    if (given.length > 0 === Boolean(options.all))
      command.error("name the clusters to delete, or give --all, but not both");
    if (options.all && options.yes && context.mayMeanLocalMode)
      command.error(
        "local mode is not running, so --all would empty a deployment; if you mean that, give --url or set DASK_AUTOSCALER_STAGE",
      );
    const names = options.all ? (await take(context.api.clusters())).map(({ name }) => name) : given;
    if (names.length === 0) context.say("There are no clusters.");
    else if (options.all && !options.yes)
      await confirm(command, `${count(names.length, "cluster")} (${names.join(", ")})`);

    const results: { name: string; state: "deleting" | "deleted" | "absent" }[] = [];
    for (const name of names) {
      const cluster = await context.api.delete(name, options.force);
      const machines = count(cluster?.status.machines.length ?? 0, "machine");
      context.say([
        styled("bold", name),
        cluster ? ` is being deleted, with ${machines}` : " does not exist; nothing to delete",
      ]);
      const suggestion = cluster ? undefined : await suggestCluster(context, name);
      if (suggestion) context.warn([suggestion]);
      results.push({ name, state: cluster ? "deleting" : "absent" });
    }
    const waiter = new Waiter(context, options.timeout);
    for (const result of results.filter(({ state }) => options.wait && state === "deleting")) {
      await waiter.untilGone(result.name);
      result.state = "deleted";
      context.say([styled("bold", result.name), " is gone"]);
    }
    context.result({ results });
  });
}

async function confirm(command: Command, what: string): Promise<void> {
  if (!process.stdin.isTTY) command.error(`--all would delete ${what}; add --yes to go ahead`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    terminal.on("close", () => resolve(""));
    terminal.question(printable(`Delete ${what}? [y/N] `)).then(resolve, () => resolve(""));
  });
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error("nothing was deleted");
}
