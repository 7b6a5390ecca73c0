import { readFileSync } from "node:fs";
import * as z from "zod";
import type { Script } from "../policy/script.ts";
import type { ScriptExit } from "../reconcile/ports.ts";
import { shippedFile } from "../shared/system.ts";
import { evaluating } from "./wire/pickle.ts";
import type { Rpc } from "./wire/rpc.ts";

const SOURCE = "infra/machine/run_script.py";
const NAME = "dask-autoscaler-script";

const exitReply = z
  .object({ code: z.int(), signal: z.string().max(20).nullable(), lines: z.int() })
  .nullable();

/** A submitted script on one scheduler. The runner there starts it once, however often it is sent. */
export class ScriptLink {
  readonly #rpc: Rpc;
  #sentTo?: string;

  constructor(rpc: Rpc) {
    this.#rpc = rpc;
  }

  async run(schedulerId: string, read: () => Promise<Script | undefined>): Promise<ScriptExit | undefined> {
    if (this.#sentTo !== schedulerId) {
      const script = await read();
      if (script) await this.#send(schedulerId, script);
      this.#sentTo = schedulerId;
    }
    return (await this.#rpc.call(exitReply, "dask_autoscaler_script")) ?? undefined;
  }

  async #send(schedulerId: string, script: Script): Promise<void> {
    const plugin = evaluating(
      "exec(compile(source, __name__, 'exec'), globals()) or ScriptRunner(ID, SCRIPT)",
      {
        __name__: "dask_autoscaler_script",
        source: readFileSync(shippedFile(SOURCE), "utf8"),
        ID: schedulerId,
        SCRIPT: JSON.stringify(script),
      },
    );
    await this.#rpc.call(z.unknown(), "register_scheduler_plugin", { plugin, name: NAME, idempotent: true });
  }
}
