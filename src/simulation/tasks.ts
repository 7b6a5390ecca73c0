import type { Graph } from "./job.ts";

const UNKNOWN_SECONDS = 0.5;

/** The tasks that share a name. With keys like ours, Dask's task group is the same tasks. */
export class SimPrefix {
  readonly name: string;
  /** The prefixes that its tasks wait for, or did. */
  readonly dependencies = new Set<SimPrefix>();
  /** Its tasks by state. `queued` includes Dask's `no-worker`, and `memory` lasts until the client releases them. */
  readonly counts = { waiting: 0, queued: 0, processing: 0, memory: 0 };
  /** Of all that have ever finished: how many, and the sums of their durations and of those squared. */
  readonly totals = { count: 0, seconds: 0, squares: 0 };
  #average?: number;
  #longest = 0;

  constructor(name: string) {
    this.name = name;
  }

  get ready(): number {
    return this.counts.queued + this.counts.processing;
  }

  get size(): number {
    return this.counts.waiting + this.ready + this.counts.memory;
  }

  /** Dask's estimate of one task. */
  get seconds(): number {
    return this.#average ?? (2 * this.#longest || UNKNOWN_SECONDS);
  }

  noteFinished(seconds: number): void {
    this.#average = (seconds + (this.#average ?? seconds)) / 2;
    this.totals.count += 1;
    this.totals.seconds += seconds;
    this.totals.squares += seconds ** 2;
  }

  /** A heartbeat says that a task has run this long. */
  noteRunning(seconds: number): void {
    this.#longest = Math.max(this.#longest, seconds);
    if (seconds > 2 * (this.#average ?? 0)) this.#average = undefined;
  }
}

export interface SimTask {
  prefix: SimPrefix;
  /** The least goes first. */
  priority: number;
  /** The truth, which no autoscaler may see. */
  seconds: number;
  parents: SimTask[];
  children: SimTask[];
  /** Its parents that have not finished. */
  waitingOn: number;
  state: keyof SimPrefix["counts"];
}

/** Every task that a scheduler knows, with its state and dependencies, singly and by prefix. */
export class SimTasks {
  readonly all: SimTask[] = [];
  readonly prefixes = new Map<string, SimPrefix>();
  unfinished = 0;

  /** Gives the tasks that are ready at once. */
  add(graph: Graph): SimTask[] {
    const first = this.all.length;
    for (const { prefix: name, seconds, parents: places } of graph) {
      const prefix = this.prefixes.get(name) ?? new SimPrefix(name);
      this.prefixes.set(name, prefix);
      const parents = places.map((at) => this.all[first + at] as SimTask);
      const [priority, waitingOn] = [this.all.length, parents.length];
      const task: SimTask = { prefix, priority, seconds, parents, children: [], waitingOn, state: "waiting" };
      for (const parent of parents) {
        parent.children.push(task);
        prefix.dependencies.add(parent.prefix);
      }
      prefix.counts.waiting += 1;
      this.all.push(task);
    }
    this.unfinished += graph.length;
    return this.all.slice(first).filter(({ waitingOn }) => waitingOn === 0);
  }

  move(task: SimTask, state: SimTask["state"]): void {
    task.prefix.counts[task.state] -= 1;
    task.prefix.counts[state] += 1;
    task.state = state;
  }

  /** Gives the tasks that this makes ready. */
  finish(task: SimTask): SimTask[] {
    this.move(task, "memory");
    task.prefix.noteFinished(task.seconds);
    this.unfinished -= 1;
    return task.children.filter((child) => --child.waitingOn === 0);
  }

  /** The client lets go of its results. Dask keeps its estimates. */
  release(): void {
    for (const prefix of this.prefixes.values()) {
      prefix.counts.memory = 0;
      if (prefix.size === 0) prefix.dependencies.clear();
    }
    if (this.unfinished === 0) this.all.length = 0;
  }

  /** The tasks that run or could run, and Dask's estimate of their work. */
  backlog(): { ready: number; seconds: number } {
    let [ready, seconds] = [0, 0];
    for (const prefix of this.prefixes.values()) {
      ready += prefix.ready;
      seconds += prefix.ready * prefix.seconds;
    }
    return { ready, seconds };
  }
}
