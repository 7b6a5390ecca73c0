import * as z from "zod";
import { isObject } from "../policy/merge-patch.ts";
import { quote } from "../policy/problems.ts";
import type { PollOptions } from "../reconcile/ports.ts";
import type { SchedulerView } from "../scaling/observation.ts";
import { HandedBackTasks } from "./handed-back.ts";
import { PluginLink, type Work } from "./plugin.ts";
import * as replies from "./replies.ts";
import { StockCalls } from "./stock-calls.ts";
import { notAScheduler, SchedulerError } from "./wire/connection.ts";
import type { Rpc } from "./wire/rpc.ts";

const TRIES = 3;

/** Reads a scheduler's workers, and its work: from our plugin where that answers, and else by stock calls. */
export class Poller {
  readonly #rpc: Rpc;
  readonly #plugin: PluginLink;
  readonly #stock: StockCalls;
  #hasRunningWorker = false;
  readonly handedBack = new HandedBackTasks((keys) =>
    this.#rpc.call(replies.byAddressReply, "get_task_status", { keys }),
  );

  constructor(rpc: Rpc) {
    this.#rpc = rpc;
    this.#plugin = new PluginLink(rpc);
    this.#stock = new StockCalls(rpc);
  }

  async identity(): Promise<replies.Identity> {
    const reply = await this.#rpc.call(z.unknown(), "identity");
    // A worker and a nanny speak the same protocol.
    if (isObject(reply) && !("workers" in reply))
      throw notAScheduler(this.#rpc.address, `it is a ${quote(reply.type)}`);
    return this.#rpc.parse(replies.identityReply, "identity", reply);
  }

  async poll(
    options: PollOptions,
  ): Promise<{ identity: replies.Identity; view: SchedulerView; work?: Work }> {
    for (let tries = 1; tries <= TRIES; tries++) {
      // The tasks are read after the workers: one that was cordoned then can have gained no task since.
      const identity = await this.identity();
      const answer = await this.#plugin.report(identity.id, options);
      const read = answer?.work ?? (await this.#stock.work(identity, tries === TRIES));
      if (!read) continue;

      const { assigned, prefixes, readyTasks, taskMs, idleSince } = read;
      this.#hasRunningWorker = Object.values(identity.workers).some(({ status }) => status === "running");
      const shuffling = read.shuffling || replies.isShuffling(prefixes);
      const pinned = new Set([...read.pinned, ...(await this.handedBack.needing(this.#hasRunningWorker))]);
      const workers = replies.toWorkers(identity, assigned, (address) => shuffling || pinned.has(address));
      const view: SchedulerView = {
        ...{ id: identity.id, workers, readyTasks, taskMs, idleSince },
        prefixes: replies.toPrefixes(prefixes, workers.length > 0, read),
        shuffle: shuffleIn(prefixes, answer?.work),
        report: answer && { needs: answer.needs, clients: answer.clients, advice: answer.advice },
      };
      return { identity, view, work: answer?.work };
    }
    throw new SchedulerError(`workers of ${this.#rpc.address} keep coming and going`);
  }

  /** Always by stock calls, which are exact at this very moment. */
  async pinned(workers: string[]): Promise<string[]> {
    if (replies.isShuffling(await this.#stock.prefixStates())) return workers;
    const needed = await this.handedBack.needing(this.#hasRunningWorker);
    return [
      ...new Set([
        ...(await this.#stock.pinned(workers)),
        ...needed.filter((each) => workers.includes(each)),
      ]),
    ];
  }
}

function shuffleIn(prefixes: replies.PrefixStates, work?: Work): SchedulerView["shuffle"] {
  if (work?.waitingShuffleBytes !== undefined) return { state: "waiting", bytes: work.waitingShuffleBytes };
  return !work && replies.hasShuffle(prefixes) ? { state: "cannot-wait" } : undefined;
}
