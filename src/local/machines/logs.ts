import { statSync } from "node:fs";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import * as z from "zod";
import { foreignCursor } from "../../api/requests.ts";
import type { LogLine, LogPage, LogQuery } from "../../api/services.ts";
import { SECOND } from "../../policy/units.ts";
import { withoutKeys } from "../../shared/console-tail.ts";
import type { Host, HostedMachine } from "./host.ts";
import { linesBackTo, linesOf, offsetOfTime } from "./log-file.ts";

const LARGEST_PAGE_CHARACTERS = 2 ** 20;
/** Some file systems keep a file's time in whole seconds. */
const FILE_TIME_SLACK_MS = 2 * SECOND;

/** A place in each file, so that following neither skips nor repeats a line, however late it is written. */
const cursorSchema = z.object({
  /** The time of the last line that was given. */
  at: z.number(),
  /** A file that has no offset here, and has not changed since this time, was read to its end. */
  readBefore: z.number(),
  offsets: z.record(z.string(), z.int().nonnegative()),
  /** The query's, for lines that are written later. */
  since: z.number().optional(),
});
type Cursor = z.infer<typeof cursorSchema>;

function parseCursor(after: string): Cursor {
  try {
    const text = inflateRawSync(Buffer.from(after, "base64url"), { maxOutputLength: 2 ** 20 });
    return cursorSchema.parse(JSON.parse(String(text)));
  } catch {
    throw foreignCursor("after");
  }
}

const spellCursor = (cursor: Cursor) => deflateRawSync(JSON.stringify(cursor)).toString("base64url");

/** Walks all the files back together, the newest line first, and so reads little more than `count` lines. */
function offsetsOfTail(
  host: Host,
  machines: HostedMachine[],
  floors: Cursor["offsets"],
  count: number,
): Cursor["offsets"] {
  const logs = machines.map(({ id, alive }) => {
    const floor = floors[id] ?? 0;
    const lines = linesBackTo(host.logOf(id), floor, alive);
    const last = lines.next().value;
    return { id, lines, last, offset: last?.end ?? floor, at: last?.at ?? changeTimeOf(host, id) };
  });
  for (let taken = 0; taken < count; taken++) {
    const unread = logs.filter(({ last }) => last);
    if (unread.length === 0) break;
    // Of two lines of one time, the later file's is given later.
    const log = unread.reduce((newest, other) => (other.at >= newest.at ? other : newest));
    const last = log.lines.next().value;
    Object.assign(log, { offset: log.last?.start, last, at: last?.at ?? log.at });
  }
  return Object.fromEntries(logs.map(({ id, offset }) => [id, offset]));
}

function firstCursor(host: Host, machines: HostedMachine[], { since, tail }: LogQuery): Cursor {
  const floors = Object.fromEntries(
    machines.map(({ id, alive }) => [id, since ? offsetOfTime(host.logOf(id), since, alive) : 0]),
  );
  const offsets = tail === undefined ? floors : offsetsOfTail(host, machines, floors, tail);
  return { at: 0, readBefore: 0, offsets, since };
}

const changeTimeOf = (host: Host, id: string) =>
  statSync(host.logOf(id), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function openLog(host: Host, machine: HostedMachine, cursor: Cursor) {
  const { id, alive, launchedAt } = machine;
  const changedAt = changeTimeOf(host, id);
  if (!(id in cursor.offsets) && changedAt < cursor.readBefore) return [];
  const offset = cursor.offsets[id] ?? 0;
  const lines = linesOf(host.logOf(id), offset, alive);
  const head = lines.next().value;
  // A line without a time takes that of the line before it.
  return { ...machine, changedAt, offset, lines, head, at: head?.at ?? Math.max(launchedAt, cursor.at) };
}

/** Merges the files of a cluster's machines by time. */
export async function readLocalLogs(host: Host, query: LogQuery): Promise<LogPage> {
  const settledAt = Date.now() - FILE_TIME_SLACK_MS;
  const machines = (await host.list(query.cluster?.id)).filter(
    ({ id, clusterId }) => clusterId === query.cluster?.id && id === (query.machine ?? id),
  );
  const cursor = query.after === undefined ? firstCursor(host, machines, query) : parseCursor(query.after);
  const logs = machines.flatMap((machine) => openLog(host, machine, cursor));

  const lines: LogLine[] = [];
  let unread = logs.filter(({ head }) => head);
  for (let size = 0; unread.length > 0 && lines.length < query.limit && size < LARGEST_PAGE_CHARACTERS; ) {
    const log = unread.reduce((first, other) => (other.at < first.at ? other : first));
    const { text = "", end = log.offset } = log.head ?? {};
    if (log.at >= (cursor.since ?? 0)) lines.push({ at: log.at, machine: log.id, text: withoutKeys(text) });
    size += text.length;
    const head = log.lines.next().value;
    Object.assign(log, { offset: end, head, at: head?.at ?? log.at });
    if (!head) unread = unread.filter((other) => other !== log);
  }

  const readBefore = Math.max(cursor.readBefore, Math.min(settledAt, ...unread.map((log) => log.changedAt)));
  const open = logs.filter((log) => log.offset > 0 && (log.alive || log.head || log.changedAt >= readBefore));
  const offsets = Object.fromEntries(open.map(({ id, offset }) => [id, offset]));
  const next = spellCursor({ ...cursor, at: lines.at(-1)?.at ?? cursor.at, readBefore, offsets });
  return { lines, next, more: unread.length > 0 };
}
