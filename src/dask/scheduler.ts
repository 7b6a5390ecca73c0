import * as z from "zod";
import { SECOND } from "../policy/units.ts";
import type { Evacuation, Owner, PollOptions, Scheduler } from "../reconcile/ports.ts";
import type { SchedulerView } from "../scaling/observation.ts";
import { KnownWorkers } from "./departures/known-workers.ts";
import { ShortLivedWorkers } from "./departures/short-lived-workers.ts";
import { OptionalCalls } from "./optional-calls.ts";
import { OwnerLog } from "./owner-log.ts";
import { Poller } from "./poll.ts";
import { keysReply } from "./replies.ts";
import { ScriptLink } from "./script.ts";
import { SlowCalls } from "./slow-calls.ts";
import { readVersions } from "./versions.ts";
import { Rpc, type RpcOptions } from "./wire/rpc.ts";
import { RESUME, STAND_DOWN } from "./worker-calls.ts";

export interface SchedulerOptions extends RpcOptions {
  /** Links that share it carry on from each other's last poll. */
  clusterId?: string;
}

/** Each removal is told to all other workers, so a very large delete takes more than one tick. */
const DISMISS_FOR_MS = 2 * SECOND;
/** The scheduler tells of removals that arrive together in one message to each worker. */
const DISMISSED_AT_ONCE = 100;
const DISMISS_TIMEOUT_MS = 10 * SECOND;

/** A stock scheduler, through its own RPC. */
export class DaskScheduler implements Scheduler {
  readonly #rpc: Rpc;
  readonly #poller: Poller;
  readonly #owners: OwnerLog;
  readonly #slowCalls: SlowCalls;
  readonly #knownWorkers: KnownWorkers;
  readonly #shortLived: ShortLivedWorkers;
  readonly runScript: ScriptLink["run"];
  readonly #optionalCalls = new OptionalCalls();

  constructor(address: string, options: SchedulerOptions = {}) {
    this.#rpc = new Rpc(address, options);
    this.#poller = new Poller(this.#rpc);
    this.#owners = new OwnerLog(this.#rpc);
    this.#slowCalls = new SlowCalls(this.#rpc);
    this.#knownWorkers = new KnownWorkers(this.#rpc, options.clusterId ?? "");
    this.#shortLived = new ShortLivedWorkers(this.#rpc, options.clusterId ?? "");
    const script = new ScriptLink(this.#rpc);
    this.runScript = (id, read) => script.run(id, read);
  }

  async identify(): Promise<string> {
    return (await this.#poller.identity()).id;
  }

  async observe(options: PollOptions = {}): Promise<SchedulerView> {
    const { identity, view, work } = await this.#poller.poll(options);
    const gone =
      work?.shortLived ??
      (await this.#optionalCalls.attempt(view.id, "log", () => this.#shortLived.sinceLastPoll(identity)));
    const departures = await this.#optionalCalls.attempt(view.id, "knownWorkers", () =>
      this.#knownWorkers.departures(identity, gone),
    );
    return { ...view, departures };
  }

  setOwner(ours: Owner, lastsMs: number): Promise<Owner | undefined> {
    return this.#owners.set(ours, lastsMs);
  }

  async clearOwner(ours: Owner): Promise<void> {
    await this.#owners.remove(ours);
    await this.#knownWorkers.discard();
    await this.#shortLived.discard();
  }

  versions(workers: string[]) {
    return readVersions(this.#rpc, workers);
  }

  pinned(workers: string[]): Promise<string[]> {
    return this.#poller.pinned(workers);
  }

  cordon(workers: string[]): Promise<Evacuation> {
    return this.#slowCalls.make("cordon", workers, "retire_workers", { close_workers: false, remove: false });
  }

  async close(workers: string[]): Promise<Evacuation> {
    await this.#knownWorkers.expectToLeave(workers, true);
    return this.#slowCalls.make("close", workers, "retire_workers", { close_workers: true, remove: true });
  }

  async standDown(workers: string[]): Promise<void> {
    this.#poller.handedBack.note(await this.#rpc.call(keysReply, "processing", { workers }, true));
    return this.#runOn("stand down", workers, STAND_DOWN);
  }

  async resume(workers: string[]): Promise<void> {
    await this.#knownWorkers.expectToLeave(workers, false);
    return this.#runOn("resume", workers, RESUME);
  }

  async dismiss(workers: string[]): Promise<void> {
    await this.#knownWorkers.expectToLeave(workers, true);
    const deadline = Date.now() + DISMISS_FOR_MS;
    // It closes the worker by default. Dask would read a `close` argument as "hang up after this call".
    const unregister = (address: string) =>
      this.#rpc.callAside(
        z.string(),
        "unregister",
        { address, stimulus_id: "dask-autoscaler" },
        DISMISS_TIMEOUT_MS,
      );
    for (let at = 0; at < workers.length && Date.now() <= deadline; at += DISMISSED_AT_ONCE)
      await Promise.all(workers.slice(at, at + DISMISSED_AT_ONCE).map(unregister));
  }

  disconnect(): void {
    this.#rpc.disconnect();
  }

  async #runOn(kind: string, workers: string[], pickle: Uint8Array): Promise<void> {
    const msg = { op: "run", function: pickle };
    await this.#slowCalls.make(kind, workers, "broadcast", { msg, on_error: "ignore" });
  }
}
