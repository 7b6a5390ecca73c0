import type { Journal } from "./journal.ts";
import type { Observer } from "./observer.ts";
import type { Machines, Scheduler } from "./ports.ts";
import type { Cluster } from "./records.ts";
import type { RunServices } from "./services.ts";
import type { SharedLearning } from "./shared-learning.ts";
import type { PlannedCluster, PlannedPool } from "./spec.ts";

/** What lasts for one run. */
export interface RunContext {
  services: RunServices;
  journal: Journal;
  machines: Machines;
  observer: Observer;
  learning: SharedLearning;
  /** Made once a run, and again for each new policy. */
  planned?: PlannedCluster & { revision: string };
  /** What is done at most once a run, and has been. */
  done: Set<string>;
}

/** All that one tick's actions work with. */
export interface ActionContext extends RunContext {
  /** Absent while a scheduler of our own has no address. No worker can then be acted on. */
  scheduler?: Scheduler;
  cluster: Cluster;
  pools: PlannedPool[];
}
