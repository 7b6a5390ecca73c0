import * as z from "zod";
import { DAY, parseDuration, SECOND } from "../policy/units.ts";
import { sum } from "../scaling/state.ts";
import * as replies from "./replies.ts";
import type { Rpc } from "./wire/rpc.ts";

/** Well above Dask's 500 ms for a task that it knows nothing of. */
const LEAST_ESTIMATE_MS = SECOND;
/** As in the plugin. */
const LONGEST_MS = 365 * DAY;
const KEYS = ["dask-autoscaler", "told"];
const UNFINISHED = ["queued", "no-worker", "waiting"];

function millisecondsIn(duration: unknown): number | undefined {
  if (typeof duration !== "string" && typeof duration !== "number") return undefined;
  try {
    const ms = parseDuration(duration);
    return ms >= 0 && ms <= LONGEST_MS ? Math.max(1, ms) : undefined;
  } catch {
    return undefined;
  }
}

/**
 * What stock calls show of the durations that the user gave. They show it only while there is no worker, so it is
 * left in the scheduler's metadata for the runs that follow, until no task is ready. A failure costs only the figures.
 */
export class ToldDurations {
  readonly #rpc: Rpc;
  #known?: { schedulerId: string; told: replies.ToldByPrefix };

  constructor(rpc: Rpc) {
    this.#rpc = rpc;
  }

  /** `taskMs` is Dask's mean over the `ready` prefixes, which rests on its settings until it has measured them. */
  async look(schedulerId: string, { ready, tasks }: replies.Dump, taskMs = 0): Promise<void> {
    const estimated = taskMs > LEAST_ESTIMATE_MS ? [...ready.keys()] : [];
    await this.#keep(schedulerId, {
      ...Object.fromEntries(estimated.map((name) => [name, { ms: Math.round(taskMs), by: "estimate" }])),
      ...annotatedIn(tasks),
    });
  }

  async read(schedulerId: string, readyTasks: number): Promise<replies.ToldByPrefix> {
    if (readyTasks > 0) return this.#recall(schedulerId);
    await this.#keep(schedulerId, {});
    return {};
  }

  async #recall(schedulerId: string): Promise<replies.ToldByPrefix> {
    if (this.#known?.schedulerId !== schedulerId) {
      const stored = this.#rpc.call(replies.toldReply, "get_metadata", { keys: KEYS, default: {} });
      this.#known = { schedulerId, told: await stored.catch(() => ({})) };
    }
    return this.#known.told;
  }

  async #keep(schedulerId: string, told: replies.ToldByPrefix): Promise<void> {
    if (JSON.stringify(told) === JSON.stringify(await this.#recall(schedulerId))) return;
    this.#known = { schedulerId, told };
    await this.#rpc.call(z.unknown(), "set_metadata", { keys: KEYS, value: told }).catch(() => {});
  }
}

function annotatedIn(tasks: replies.Dump["tasks"]): replies.ToldByPrefix {
  const durations = new Map<string, (number | undefined)[]>();
  for (const { prefix, state, annotations } of tasks) {
    if (!UNFINISHED.includes(state)) continue;
    durations.set(prefix, [...(durations.get(prefix) ?? []), millisecondsIn(annotations?.duration)]);
  }
  const told = [...durations].flatMap(([name, all]) => {
    const given = all.filter((ms) => ms !== undefined);
    const ms = Math.round(sum(given, Number) / given.length);
    // A few annotated tasks do not speak for many others of their name.
    return 2 * given.length >= all.length ? [[name, { ms, by: "annotation" }] as const] : [];
  });
  return Object.fromEntries(told);
}
