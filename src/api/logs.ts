import type { Context } from "hono";
import * as z from "zod";
import { quote } from "../policy/problems.ts";
import { HttpError } from "./problem.ts";
import { foreignCursor, pageLimit, sinceIn } from "./requests.ts";
import type { LogLine, LogPage, LogQuery } from "./services.ts";

export const MACHINE_ID = /^[\w-]{1,64}$/;
/** API Gateway takes 10 KB for the request line and the headers together, a session token included. */
export const LOG_CURSOR = /^[\w.~-]{1,6000}$/;

export const LONGEST_TAIL = 100_000;

export const logPageViewSchema = z.object({
  lines: z.array(
    z.object({
      at: z.iso.datetime(),
      machine: z.string(),
      text: z.string(),
      stream: z
        .enum(["stdout", "stderr"])
        .optional()
        .describe("Only on a line that a submitted script printed."),
    }),
  ),
  endedAt: z.iso.datetime().optional().describe("When the cluster ended, if it has."),
  next: z.string().describe("Pass it as `after`: for the following page or, later, for newer lines."),
  more: z.boolean().describe("There is more to read now, even if this page is short or empty."),
});
export type LogPageView = z.infer<typeof logPageViewSchema>;
export type LogLineView = LogPageView["lines"][number];

/** As `infra/machine/run_script.py` marks them. An empty line may have lost its space. */
const SCRIPT_LINE = /^\[(stdout|stderr)\] ?(.*)/s;

function lineView({ at, machine, text }: LogLine, hasScript: boolean): LogLineView {
  const [, stream, own = text] = (hasScript && SCRIPT_LINE.exec(text)) || [];
  return { at: new Date(at).toISOString(), machine, text: own, stream: stream as LogLineView["stream"] };
}

export const logPageView = ({ lines, next, more }: LogPage, hasScript = false): LogPageView => ({
  lines: lines.map((line) => lineView(line, hasScript)),
  next,
  more,
});

function parseTail(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= LONGEST_TAIL) return Number(text);
  throw new HttpError(400, `use a whole number from 0 to ${LONGEST_TAIL}`, "tail");
}

export function logRequest(context: Context, now: number): Omit<LogQuery, "name" | "cluster"> {
  const machine = context.req.query("machine") || undefined;
  if (machine !== undefined && !MACHINE_ID.test(machine)) {
    const message = `${quote(machine)} is not a machine's id; take one from the status or the events`;
    throw new HttpError(400, message, "machine");
  }
  const after = context.req.query("after") || undefined;
  if (after !== undefined && !LOG_CURSOR.test(after)) throw foreignCursor("after");
  const tail = context.req.query("tail");
  return {
    machine,
    after,
    limit: pageLimit(context),
    since: sinceIn(context, now),
    tail: tail ? parseTail(tail) : undefined,
  };
}
