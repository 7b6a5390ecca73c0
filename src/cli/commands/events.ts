import type { Command } from "commander";
import type { EventView } from "../../api/views.ts";
import { take } from "../../client/api.ts";
import { unlessGone } from "../../client/errors.ts";
import { MINUTE } from "../../policy/units.ts";
import { historyCommand, wholeNumber } from "../arguments.ts";
import type { Context } from "../context.ts";
import { withEarlierId } from "../missing-cluster.ts";
import { exitWithReader, poll } from "../polling.ts";
import type { Line } from "../terminal.ts";
import { eventLine, quotedLines } from "../views.ts";

/** A run's event can reach the history after a later one of the API's, so following looks back this far. */
const LATE_EVENT_MS = 2 * MINUTE;
const PAGE = 100;

type Options = { limit: number; id?: string; follow?: boolean; verbose?: boolean };

export function addEvents(program: Command, context: Context): void {
  historyCommand(program, "events")
    .description("show who changed what, and why each machine came and went")
    .option("-n, --limit <count>", "how many of the latest to show", wholeNumber(1, 100_000), 50)
    .option("-f, --follow", "keep showing new ones, until Ctrl-C or the cluster is gone")
    .option("-v, --verbose", "show the last lines that a lost worker or machine printed")
    .action(async (given: string, options: Options) => {
      const linesOf = (event: EventView) => [
        eventLine(event),
        ...(options.verbose ? quotedLines(event.output) : []),
      ];
      const { events, ...cluster } = await withEarlierId(context, given, options.id, async (name, id) => {
        const newest = context.api.events(name, Math.min(options.limit, PAGE), id);
        return { name, id, events: (await take(newest, options.limit)).reverse() };
      });
      if (options.follow) return follow(context, cluster, events, linesOf);
      context.result({ events }, events.flatMap(linesOf));
      if (!options.verbose && events.some(({ output }) => output))
        context.note("Add --verbose to see what the lost workers and machines printed last.");
    });
}

async function follow(
  context: Context,
  { name, id }: { name: string; id?: string },
  first: EventView[],
  linesOf: (event: EventView) => Line[],
): Promise<void> {
  exitWithReader();
  const timeOf = (event?: EventView) => (event ? Date.parse(event.at) : 0);
  const shown = new Map<string, number>();
  let since = timeOf(first[0]);
  const show = (events: EventView[]) => {
    for (const event of events) {
      // An event that gains its output is shown again only where that shows.
      const key = JSON.stringify(context.json ? event : [event.at, event.machines, linesOf(event)]);
      if (!shown.has(key)) context.item(event, linesOf(event));
      shown.set(key, timeOf(event));
    }
    since = Math.max(since, timeOf(events.at(-1)) - LATE_EVENT_MS);
    for (const [key, at] of shown) if (at < since) shown.delete(key);
  };
  const recent = async () => {
    // Asked first, so that the last events are read too.
    const ended = await context.api.ended(name, id).catch(unlessGone);
    const events: EventView[] = [];
    for await (const event of context.api.events(name, PAGE, id)) {
      if (timeOf(event) < since) break;
      events.push(event);
    }
    return { events: events.reverse(), ended };
  };
  show(first);
  for await (const found of poll(context, () => recent().catch(unlessGone))) {
    show(found?.events ?? []);
    if (!found || found.ended) return context.note(`${name} is gone`);
  }
}
