import { readFileSync } from "node:fs";
import * as z from "zod";
import type { PollOptions } from "../reconcile/ports.ts";
import { shippedFile } from "../shared/system.ts";
import { OptionalCalls } from "./optional-calls.ts";
import { addressesReply, counts, detailsReply, prefixStatesReply, toldReply } from "./replies.ts";
import { evaluating } from "./wire/pickle.ts";
import type { Rpc } from "./wire/rpc.ts";

const SOURCE = "python/dask_autoscaler/plugin.py";
const NAME = "dask-autoscaler";
/** As in the source. */
export const PLUGIN_VERSION = 5;

const orAbsent = <Schema extends z.ZodType>(schema: Schema) =>
  schema.nullish().transform((value) => value ?? undefined);

const need = z
  .object({
    resources: counts,
    bound: z.boolean(),
    kinds: counts,
    waiting: counts,
    assigned: z.number(),
    taskMs: orAbsent(z.number()),
    memoryBytes: z.number(),
  })
  .transform(({ kinds, ...rest }) => ({ ...rest, ready: kinds }));
const advice = z.object({
  target: orAbsent(z.int().nonnegative()),
  mayClose: orAbsent(z.array(z.string())),
  error: orAbsent(z.string().max(1000)),
});
const work = z.object({
  assigned: counts,
  pinned: addressesReply,
  prefixes: prefixStatesReply,
  details: detailsReply.optional(),
  told: toldReply.optional(),
  readyTasks: z.number(),
  taskMs: orAbsent(z.number()),
  idleSince: orAbsent(z.number()),
  shuffling: z.boolean(),
  waitingShuffleBytes: orAbsent(z.number()),
  shortLived: z.array(z.object({ address: z.string(), name: z.string() })),
});
export type Work = z.infer<typeof work>;

/** Version 1 of the plugin, which an earlier release may have preloaded, gives no `work`. */
const report = z.object({
  needs: z.array(need),
  clients: z.number(),
  advice: orAbsent(advice),
  work: work.optional(),
});
const reportReply = orAbsent(report);

/** Our plugin on one scheduler. Whatever goes wrong with it costs the report, and never the poll. */
export class PluginLink {
  readonly #rpc: Rpc;
  readonly #optionalCalls = new OptionalCalls();

  constructor(rpc: Rpc) {
    this.#rpc = rpc;
  }

  async report(schedulerId: string, { plugin, custom, growth }: PollOptions) {
    if (plugin === false) return undefined;
    const attempt = <Result>(step: string, work: () => Promise<Result>) =>
      this.#optionalCalls.attempt(schedulerId, step, work);
    let version = await attempt("find", () => this.#version());
    if (version === undefined) return undefined;
    if (plugin && version < PLUGIN_VERSION) {
      const replaces = version > 0;
      version = (await attempt("install", () => this.#install(replaces))) ?? version;
    }
    if (version === 0) return undefined;
    const args = version > 1 ? { custom, growth } : { custom };
    return attempt("report", () => this.#rpc.call(reportReply, "dask_autoscaler_report", args));
  }

  /** Zero where there is none. */
  #version(): Promise<number> {
    return this.#rpc.call(z.number().catch(0), "get_metadata", { keys: [NAME, "plugin"], default: 0 });
  }

  async #install(replaces: boolean): Promise<number> {
    const plugin = evaluating("exec(compile(source, __name__, 'exec'), globals()) or AutoscalerPlugin()", {
      __name__: "dask_autoscaler_plugin",
      source: readFileSync(shippedFile(SOURCE), "utf8"),
    });
    await this.#rpc.call(z.unknown(), "register_scheduler_plugin", {
      plugin,
      name: NAME,
      idempotent: !replaces,
    });
    return this.#version();
  }
}
