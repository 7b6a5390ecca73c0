import type { Graph, Job, Submission } from "./job.ts";
import {
  assignedTo,
  isRootish,
  relieveCordoned,
  type SimWorker,
  steal,
  threadsOf,
  workerFor,
  workerWithRoom,
} from "./placement.ts";
import { insertSorted } from "./sorted.ts";
import { type SimPrefix, type SimTask, SimTasks } from "./tasks.ts";

/** What a round trip to the client adds between two submissions. */
const CLIENT_SECONDS = 0.1;
/** Heartbeats and work stealing come this often, and first at this time, which is out of step with polls. */
const ROUND = { seconds: 1, first: 0.25 };
const NEVER = Number.POSITIVE_INFINITY;

interface Execution {
  task: SimTask;
  worker: SimWorker;
  endsAt: number;
}

const priorityOf = ({ priority }: SimTask) => priority;
const endOf = ({ endsAt }: Execution) => endsAt;

/** A Dask scheduler and one client's job, on a virtual clock in seconds. Results have no size. */
export class SimScheduler {
  readonly id: string;
  readonly tasks = new SimTasks();
  workers: SimWorker[] = [];
  now: number;
  idleSince?: number;
  finishedAt?: number;
  /** Tasks that were cut short by the loss of their worker. */
  reruns = 0;
  /** From each submission to its last result. */
  readonly spans: { from: number; to?: number }[] = [];
  /** These four have their next item last. */
  readonly #submissions: Job;
  readonly #queue: SimTask[] = [];
  #executions: Execution[] = [];
  #unsubmitted: Graph = [];
  /** Tasks other than root tasks, while no worker takes any. */
  readonly #unrunnable: SimTask[] = [];
  readonly #onStart?: (task: SimTask) => void;
  #submitAt: number;
  #roundAt: number;

  constructor(job: Job, start = 0, onStart?: (task: SimTask) => void, submitAt = start) {
    this.#onStart = onStart;
    this.#submissions = job.toReversed();
    this.id = `Scheduler-${start}`;
    this.now = start;
    this.#submitAt = submitAt;
    this.#roundAt = start + ROUND.first;
  }

  addWorker(name: string, threads: number): void {
    this.workers.push({ name, threads, cordoned: false, running: [], unstarted: [], results: new Set() });
    this.#schedule(this.#unrunnable.splice(0));
  }

  /** As a retirement: its results move to another worker. */
  removeWorker(name: string): void {
    const worker = this.workers.find((each) => each.name === name);
    if (!worker) return;
    this.workers = this.workers.filter((each) => each !== worker);
    this.#executions = this.#executions.filter((each) => each.worker !== worker);
    this.reruns += worker.running.length;
    const heirs = this.workers.filter(({ cordoned }) => !cordoned);
    for (const task of worker.results) {
      const isNeeded = task.children.some(({ state }) => state !== "memory");
      if (isNeeded && !heirs.some(({ results }) => results.has(task)))
        heirs[task.priority % heirs.length]?.results.add(task);
    }
    this.#schedule([...worker.running, ...worker.unstarted.toReversed()]);
  }

  cordon(name: string, cordoned: boolean): void {
    const worker = this.workers.find((each) => each.name === name);
    if (!worker) return;
    worker.cordoned = cordoned;
    this.#start(worker);
    this.#schedule(this.#unrunnable.splice(0));
  }

  relieveCordoned(): void {
    relieveCordoned(this.workers, this.#move);
  }

  /** How long each task that still runs had run at the last heartbeat. */
  agesAtHeartbeat(): Map<SimPrefix, number[]> {
    const ages = new Map<SimPrefix, number[]>();
    for (const { task, endsAt } of this.#executions) {
      const age = this.#roundAt - ROUND.seconds + task.seconds - endsAt;
      if (age >= 0 && !ages.get(task.prefix)?.push(age)) ages.set(task.prefix, [age]);
    }
    return ages;
  }

  advanceTo(time: number): void {
    for (;;) {
      const endsAt = this.#executions.at(-1)?.endsAt ?? NEVER;
      const next = Math.min(endsAt, this.#submitAt, this.#roundAt);
      if (next > time) break;
      this.now = next;
      if (next === endsAt) this.#finish(this.#executions.pop() as Execution);
      else if (next === this.#submitAt) this.#submit();
      else this.#round();
    }
    this.now = time;
  }

  /** Dask's `adaptive_target`: threads while there is no worker, and workers after that. */
  adaptiveTarget(targetSeconds: number): number {
    const { workers } = this;
    const { ready, seconds } = this.tasks.backlog();
    const threads = Math.min(ready, Math.ceil(seconds / targetSeconds));
    if (workers.length === 0) return Math.max(threads, Math.min(1, ready));
    const wanted = Math.ceil((threads / threadsOf(workers)) * workers.length);
    return wanted >= workers.length ? wanted : workers.filter((worker) => assignedTo(worker) > 0).length;
  }

  #submit(): void {
    const { graph, window = graph.length } = this.#submissions.at(-1) as Submission;
    this.spans.push({ from: this.now });
    this.#unsubmitted = graph.slice(window).reverse();
    [this.#submitAt, this.idleSince] = [NEVER, undefined];
    this.#schedule(this.tasks.add(graph.slice(0, window)));
  }

  #finish({ task, worker }: Execution): void {
    const { pause, window } = this.#submissions.at(-1) as Submission;
    worker.running.splice(worker.running.indexOf(task), 1);
    if (task.children.length > 0) worker.results.add(task);
    // The worker has started its next task before the scheduler hears of this one.
    this.#start(worker);
    this.#schedule(this.tasks.finish(task));
    if (window) {
      this.#schedule(this.tasks.add(this.#unsubmitted.splice(-1)));
      this.tasks.release();
    }
    if (this.tasks.unfinished > 0) return;
    this.tasks.release();
    this.#submissions.pop();
    Object.assign(this.spans.at(-1) ?? {}, { to: this.now });
    this.idleSince = this.now;
    if (this.#submissions.length > 0) this.#submitAt = this.now + pause + CLIENT_SECONDS;
    else this.finishedAt = this.now;
  }

  #round(): void {
    this.#roundAt += ROUND.seconds;
    for (const { task, endsAt } of this.#executions)
      task.prefix.noteRunning(this.now + task.seconds - endsAt);
    steal(this.workers, this.#move);
  }

  #schedule(ready: SimTask[]): void {
    for (const task of ready) {
      this.tasks.move(task, "queued");
      if (isRootish(task, this.workers)) insertSorted(this.#queue, task, priorityOf);
      else {
        const worker = workerFor(task, this.workers);
        if (worker) this.#assign(task, worker);
        else this.#unrunnable.push(task);
      }
    }
    while (this.#queue.length > 0) {
      const worker = workerWithRoom(this.workers);
      if (!worker) return;
      this.#assign(this.#queue.pop() as SimTask, worker);
    }
  }

  readonly #move = (task: SimTask, victim: SimWorker, thief: SimWorker): void => {
    victim.unstarted.splice(victim.unstarted.indexOf(task), 1);
    this.#assign(task, thief);
  };

  #assign(task: SimTask, worker: SimWorker): void {
    this.tasks.move(task, "processing");
    for (const parent of task.parents) worker.results.add(parent);
    insertSorted(worker.unstarted, task, priorityOf);
    this.#start(worker);
  }

  #start(worker: SimWorker): void {
    while (!worker.cordoned && worker.running.length < worker.threads && worker.unstarted.length > 0) {
      const task = worker.unstarted.pop() as SimTask;
      worker.running.push(task);
      this.#onStart?.(task);
      insertSorted(this.#executions, { task, worker, endsAt: this.now + task.seconds }, endOf);
    }
  }
}
