export interface Task {
  prefix: string;
  seconds: number;
  /** The places in the graph of the tasks that it waits for. */
  parents: number[];
}

/** Tasks in the order of their priority, so each comes after its parents. */
export type Graph = Task[];

/** What a client submits at once, and then waits for. Times are in seconds. */
export interface Submission {
  graph: Graph;
  /** The idle time after it. */
  pause: number;
  /** The client keeps only this many tasks submitted, and releases each result as it arrives. They have no parents. */
  window?: number;
}

export type Job = Submission[];

export interface Result {
  seconds: number;
  /** Machine-seconds, from each launch to its termination. */
  bill: number;
  launches: number;
}

export interface Cloud {
  threads: number;
  bootSeconds: number;
  minimumBilledSeconds: number;
  maximum: number;
}
