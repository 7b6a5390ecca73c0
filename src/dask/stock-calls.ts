import * as z from "zod";
import { SECOND } from "../policy/units.ts";
import { entryOf, sum } from "../scaling/state.ts";
import type { Work } from "./plugin.ts";
import { readQueue } from "./queue.ts";
import * as replies from "./replies.ts";
import { ToldDurations } from "./told-durations.ts";
import type { Rpc } from "./wire/rpc.ts";

/** `processing` sends every key, so a worker with more tasks than this is counted by its heartbeat. */
const MOST_KEYS_A_WORKER = 200;
/** A state dump blocks the scheduler for about 42 µs a task group, and each task can be a group. */
const MOST_TASKS_DUMPED = 5000;
/** Annotations show only in a dump of the tasks themselves, which is slower still. */
const MOST_TASKS_READ = 200;
/** Counting by prefix walks every group too. Past this many tasks, it may take only this share of the time. */
const MANY_TASKS = 5000;
const COUNTING_SHARE = 0.01;

type Counted = { states: replies.PrefixStates; readyTasks: number; schedulerId: string; lastsUntil: number };

/** Reads the work of a scheduler that does not have our plugin. */
export class StockCalls {
  readonly #rpc: Rpc;
  readonly #told: ToldDurations;
  /** Where the next search for the mean task duration starts. */
  #taskMs?: number;
  #counted?: Counted;

  constructor(rpc: Rpc) {
    this.#rpc = rpc;
    this.#told = new ToldDurations(rpc);
  }

  /** The queue's unit depends on the workers, so it gives nothing where they changed meanwhile. */
  async work(
    identity: replies.Identity,
    isLastTry: boolean,
  ): Promise<Omit<Work, "shortLived" | "waitingShuffleBytes"> | undefined> {
    const rpc = this.#rpc;
    const addresses = Object.keys(identity.workers);
    const assigned = await this.#assigned(identity);
    const pinned = await this.pinned(addresses);
    const target = (ms: number) => rpc.call(z.number(), "adaptive_target", { target_duration: ms / SECOND });
    const threads = sum(Object.values(identity.workers), ({ nthreads }) => nthreads);
    const load = {
      workers: addresses.length,
      threads,
      assigned: sum(addresses, (each) => assigned[each] ?? 0),
    };
    const { readyTasks, taskMs } = await readQueue(target, load, this.#taskMs);
    this.#taskMs = taskMs ?? this.#taskMs;
    const prefixes = await this.#prefixes(identity.id, readyTasks, addresses.length > 0, taskMs);
    const idleSince = await this.#idleSince();
    const after = await rpc.call(z.number(), "ncores");

    const isSteady = after === addresses.length && addresses.every((address) => address in assigned);
    if (!isSteady && !(isLastTry && addresses.length > 0 && after > 0)) return undefined;
    // A queue that the workers' threads could hold shows nowhere else.
    const least = addresses.length > 0 && idleSince === undefined ? 1 : 0;
    return {
      assigned,
      pinned,
      prefixes,
      told: await this.#told.read(identity.id, Math.max(least, readyTasks)),
      readyTasks: Math.max(least, readyTasks),
      taskMs,
      idleSince,
      shuffling: false,
    };
  }

  async pinned(workers: string[]): Promise<string[]> {
    const closable = new Set(await this.#rpc.call(replies.addressesReply, "workers_to_close", { target: 0 }));
    return workers.filter((address) => !closable.has(address));
  }

  prefixStates(): Promise<replies.PrefixStates> {
    return this.#rpc.call(replies.prefixStatesReply, "get_task_prefix_states");
  }

  async #assigned({ workers }: replies.Identity): Promise<Record<string, number>> {
    const loaded = Object.entries(workers).flatMap(([address, { metrics }]) => {
      const tasks = sum(
        ["executing", "ready", "constrained", "waiting"],
        (state) => metrics.task_counts?.[state] ?? 0,
      );
      return tasks > MOST_KEYS_A_WORKER ? [[address, tasks] as const] : [];
    });
    if (loaded.length === 0) return this.#rpc.call(replies.processingReply, "processing");
    const byHeartbeat = Object.fromEntries(loaded);
    const others = Object.keys(workers).filter((address) => !(address in byHeartbeat));
    return {
      ...byHeartbeat,
      ...(await this.#rpc.call(replies.processingReply, "processing", { workers: others })),
    };
  }

  /** The first answer after any change is always "busy", so only a second one proves that tasks wait. */
  async #idleSince(): Promise<number | undefined> {
    const ask = () => this.#rpc.call(z.number().nullable(), "check_idle");
    return (await ask()) ?? (await ask()) ?? undefined;
  }

  /** With no worker nothing runs, so the last count holds for as long as the number of ready tasks does. */
  async #prefixes(
    schedulerId: string,
    readyTasks: number,
    hasWorkers: boolean,
    taskMs?: number,
  ): Promise<replies.PrefixStates> {
    const last = this.#counted?.schedulerId === schedulerId ? this.#counted : undefined;
    const isUnchanged = !hasWorkers && readyTasks > 0 && last?.readyTasks === readyTasks;
    if (last && (isUnchanged || (readyTasks > 0 && Date.now() < last.lastsUntil))) return last.states;

    const began = Date.now();
    const states = await this.prefixStates();
    const tasks = readyTasks + sum(Object.values(states).flatMap(Object.values), Number);
    const lastsUntil = tasks > MANY_TASKS ? began + (Date.now() - began) / COUNTING_SHARE : 0;
    if (!hasWorkers && readyTasks > 0 && tasks <= MOST_TASKS_DUMPED) {
      const dump = await this.#dump(tasks);
      for (const [name, queued] of dump.ready)
        Object.assign(states, { [name]: { ...entryOf(states, name), queued } });
      await this.#told.look(schedulerId, dump, taskMs);
    }
    this.#counted = { states, readyTasks: hasWorkers ? -1 : readyTasks, schedulerId, lastsUntil };
    return states;
  }

  /** Only a state dump names the tasks that have no worker. Without it, they count as never seen. */
  #dump(tasks: number): Promise<replies.Dump> {
    const exclude = tasks <= MOST_TASKS_READ ? replies.NOT_ANNOTATIONS : replies.NOT_TASK_GROUPS;
    return this.#rpc
      .call(replies.dumpReply, "get_cluster_state", { exclude })
      .catch(() => ({ ready: new Map(), tasks: [] }));
  }
}
