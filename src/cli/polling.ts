import { setTimeout } from "node:timers/promises";
import { hasStatus, UnavailableError } from "../client/errors.ts";
import { messageOf } from "../policy/problems.ts";
import { SECOND } from "../policy/units.ts";
import type { Context } from "./context.ts";

/** As often as a run ticks by default. Each poll of a deployment is a billed call. */
const PERIOD_MS = SECOND;

/** Some regions allow a whole account only 5 searches of CloudWatch a second. */
export const logPeriodOf = ({ isLocal }: Context): number => (isLocal ? PERIOD_MS : 3 * SECOND);

/** Reads again and again until the deadline. Once it has worked, it outlasts a service that is down. */
export async function* poll<Value>(
  context: Context,
  read: () => Promise<Value>,
  deadline = Infinity,
  periodMs = PERIOD_MS,
): AsyncGenerator<Value> {
  for (let state: "new" | "working" | "down" = "new"; ; ) {
    try {
      yield await read();
      state = "working";
    } catch (error) {
      if (state === "new" || !(error instanceof UnavailableError || hasStatus(error, 503))) throw error;
      if (state === "working") context.warn([`still trying: ${messageOf(error)}`]);
      state = "down";
    }
    if (Date.now() >= deadline) return;
    await setTimeout(Math.min(periodMs, deadline - Date.now()));
  }
}

/** For a command that only prints, and would otherwise go on for ever after `| head`. */
export function exitWithReader(): void {
  process.stdout.on("error", () => process.exit());
}
