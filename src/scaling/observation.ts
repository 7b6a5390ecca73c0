import type { BootStep, ExitReason, ToldBy } from "./causes.ts";

/** One Dask worker, as its scheduler sees it. */
export interface Worker {
  address: string;
  name: string;
  threads: number;
  memoryLimitBytes: number;
  /** Results and scattered data, as of the last heartbeat. */
  heldBytes: number;
  /** The rest of its process's memory, which it cannot spill. */
  unmanagedBytes: number;
  /** Its process's memory, which is what its limit applies to. */
  processBytes?: number;
  /** `paused` is short of memory. `cordoned` takes no tasks, and starts none of those it has. */
  status: "running" | "paused" | "cordoned";
  /** Tasks assigned to it, started or not. Exact. */
  assignedTasks: number;
  /** Tasks that have started, as of the last heartbeat. */
  runningTasks: number;
  /** Of those, the ones that have given their thread up, as `worker_client` does. */
  secededTasks: number;
  /** In seconds, on the scheduler's clock. */
  heartbeatAt: number;
  /** It has registered and is setting up its plugins, so it sends no heartbeats yet. */
  starting?: boolean;
  /** Its heartbeats have stopped: it is frozen, or a task holds the GIL. The decision works this out. */
  silent?: boolean;
  /** A shuffle, a seceded task or a task that can run nowhere else needs it, so it must not be cordoned. */
  pinned: boolean;
  /** What its machine did before it started. Only a synced machine tells. */
  bootSteps?: BootStep[];
}

/** The tasks that share a name, which Dask calls a prefix. */
export interface PrefixView {
  name: string;
  /** Assigned to a worker. Where there is no worker, ready to be. */
  active: number;
  /** Waiting for other tasks. */
  waiting: number;
  /** Grows as its tasks finish. Without the plugin, it drops again as the scheduler forgets them. */
  finished: number;
  /** How long the user has told Dask that one of them takes. */
  told?: { ms: number; by: ToldBy };
  /** Absent without the plugin. */
  detail?: PrefixDetail;
}

export interface PrefixDetail {
  /** Its tasks that run or could run now, and those that have started, as of the last heartbeats. */
  ready: number;
  running: number;
  /** How long a few of them have run, evenly picked from the oldest to the newest. */
  agesMs: number[];
  /** The tasks that have finished, by their workers' clocks. `spread` is a deviation of the logarithm. */
  timed?: { count: number; meanMs: number; spread: number };
  /** The unfinished prefixes that its waiting tasks depend on. */
  after: string[];
}

/** A worker that has left since the last poll, other than by our retirement or `client.restart()`. */
export interface Departure {
  name: string;
  how: "retired" | "died";
  /** Some of the tasks that it had. */
  tasks: string[];
  /** Where the scheduler knows. */
  exit?: ExitReason;
}

/** The ready and running tasks that ask for the same resources. */
export interface Need {
  /** For each task. Empty for tasks that any worker can run. */
  resources: Record<string, number>;
  /** They are restricted to workers or hosts, so no new machine can run them. */
  bound: boolean;
  /** How many of them have each task prefix. */
  ready: Record<string, number>;
  /** Likewise, the tasks that ask the same but wait for others. Empty where any worker can run them. */
  waiting: Record<string, number>;
  /** Of the ready and running ones, those that are assigned to a worker. */
  assigned: number;
  /** Their mean duration, where Dask has seen any of them finish. */
  taskMs?: number;
  /** The results that they take as input. */
  memoryBytes: number;
}

/** What the user's own logic says. */
export interface Advice {
  /** In workers. Absent where it does not override `target`. */
  target?: number;
  /** The addresses of the workers that may go. Absent where it does not override `workers_to_close`. */
  mayClose?: string[];
  /** It raised, took too long or gave nonsense, and so says nothing. */
  error?: string;
}

/** What only our plugin can tell. */
export interface Report {
  needs: Need[];
  /** Connected clients, not counting those inside workers. */
  clients: number;
  /** Absent unless the logic that was asked for is installed. */
  advice?: Advice;
}

export interface SchedulerView {
  id: string;
  workers: Worker[];
  prefixes: PrefixView[];
  /** Tasks that run or could run now. Without the plugin, a queue is rounded up to whole workers. */
  readyTasks: number;
  /** Dask's own estimate of a ready task's duration. It can be read only while tasks queue. */
  taskMs?: number;
  /** When the scheduler last fell idle, on its own clock. Any task, however short, changes it. */
  idleSince?: number;
  /** A P2P shuffle: one that our plugin keeps `waiting` to start, with the size of its data, or one without the plugin. */
  shuffle?: { state: "waiting"; bytes: number } | { state: "cannot-wait" };
  departures?: Departure[];
  /** Absent without the plugin. */
  report?: Report;
}

export interface ListedMachine {
  id: string;
  /** The client token of the launch that made it. */
  token: string;
  launchedAt: number;
  power: "on" | "stopped" | "gone";
  /** As its launch order gave it. */
  pool?: string;
  /** Which of the provider's offers it is. */
  offer?: string;
  /** `HOST:PORT`, where it is a scheduler's machine and that is known. */
  listensAt?: string;
}

export interface Observation {
  /** Absent where the scheduler could not be read; `pollError` then says why. */
  scheduler?: SchedulerView;
  pollError?: string;
  /** A complete listing from this tick. Most ticks have none. */
  listing?: ListedMachine[];
  /** The cluster that owns this scheduler, where it is not this one, with its deployment where that is another. */
  owner?: { name: string; deployment?: string };
}

/** A worker is named after its machine: `i-0abc` when alone, else `i-0abc-0`, `i-0abc-1`, … */
export function groupByMachine(workers: Worker[], machineIds: Iterable<string>) {
  const byMachine = new Map([...machineIds].map((id): [string, Worker[]] => [id, []]));
  const foreign: Worker[] = [];
  for (const worker of workers) (machineOf(worker.name, byMachine) ?? foreign).push(worker);
  return { byMachine, foreign };
}

export const machineOf = <Item>(workerName: string, byId: Map<string, Item>): Item | undefined =>
  byId.get(workerName) ?? byId.get(workerName.replace(/-\d+$/, ""));

/** The threads that can start a task. A silent worker has at most those that it may be using now. */
export const usableThreads = ({ status, silent, threads, assignedTasks }: Worker): number =>
  status !== "running" ? 0 : silent ? Math.min(threads, assignedTasks) : threads;

export const takesTasks = ({ status, silent }: Worker): boolean => status === "running" && !silent;

/** Some tasks wait for others, so a graph has stages to come. */
export const hasWaitingTasks = ({ prefixes }: SchedulerView): boolean =>
  prefixes.some(({ waiting }) => waiting > 0);
