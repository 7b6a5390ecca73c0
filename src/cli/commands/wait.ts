import { type Command, Option } from "commander";
import { parseDuration, spellDuration } from "../../policy/units.ts";
import { historyCommand, reader } from "../arguments.ts";
import type { Context } from "../context.ts";
import { withEarlierId } from "../missing-cluster.ts";
import { followScript, reportEnd } from "../scripts/follow.ts";

/** As `timeout` gives. */
const TIMED_OUT = 124;

export function addWait(program: Command, context: Context): void {
  historyCommand(program, "wait")
    .description("wait for a submitted script to end, and exit with its code")
    .addOption(new Option("--timeout <duration>", "give up after this long").argParser(reader(parseDuration)))
    .action(async (given: string, { id, timeout = Infinity }: { id?: string; timeout?: number }) => {
      const first = await withEarlierId(context, given, id, (name, own) => context.api.script(name, own));
      const script = await followScript(context, first, { deadline: Date.now() + timeout });
      if (script.state === "ended") return reportEnd(context, script);
      context.note(`${script.name} is still ${script.state} after ${spellDuration(timeout)}, and goes on`);
      context.item(script, []);
      process.exitCode = TIMED_OUT;
    });
}
