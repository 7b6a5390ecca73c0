import { DEFAULT_POOL } from "../../policy/pools.ts";
import { capacityOf } from "../../policy/size.ts";
import type { DemandCause } from "../causes.ts";
import { type Need, takesTasks, usableThreads } from "../observation.ts";
import { servingSize } from "../pools/counts.ts";
import { bootMsOf, type ReadonlyPool } from "../pools/pool.ts";
import { tasksOf } from "../pools/work.ts";
import { isServing, sum } from "../state.ts";
import { DURATIONS, IDLE } from "../tuning.ts";
import { type Backlog, backlogOf, backlogOfNeeds } from "./backlog.ts";
import type { NamedAdvice } from "./custom.ts";
import { runningTasksOf } from "./learning.ts";
import { forData } from "./memory.ts";
import { sizeFor } from "./sizing.ts";

export interface Demand {
  /** Our machines that the work asks for, before the policy's bounds. */
  machines: number;
  causes: DemandCause[];
  busy: boolean;
  /** The threads wanted for tasks that any pool can run. */
  openThreads: number;
  /** The machines wanted for restricted tasks. */
  forResources: number;
  /** Where a surplus does not go by the usual rules: busy machines too, after a set time, or only some workers. */
  release?: { eager?: boolean; afterMs?: number; mayClose?: string[] };
  /** Tasks that wait although threads are free. */
  stuck: number;
  /** Since when data has filled the workers' memory. */
  fullSince?: number;
}

type Want = { machines: number; cause?: DemandCause };

/**
 * The largest of what the open tasks, the restricted tasks (`needs`) and the held data ask for.
 * `passedOn` is what earlier pools have no room for: threads for open tasks, and machines for restricted ones.
 */
export function demandOf(
  whole: ReadonlyPool,
  needs: Need[],
  passedOn: { threads: number; machines: number },
  advice?: NamedAdvice,
): Demand {
  if (advice?.target !== undefined) return asAdvised(whole, advice, advice.target);
  const isDefault = whole.name === DEFAULT_POOL;
  // Workers that we did not start count toward the default pool alone.
  const pool = isDefault ? whole : { ...whole, foreignWorkers: [], schedulerWorker: undefined };
  const { resources, shape } = pool.plan;
  const { cores } = capacityOf(1, shape);
  const backlog = isDefault ? backlogOf(pool) : undefined;
  const special = backlogOfNeeds(pool, needs);
  // The tasks that it has taken are no longer among the default pool's.
  const taken = isDefault ? 0 : runningTasksOf(pool.scheduler);
  const overflow = resources ? passedOn.machines : Math.ceil(Math.max(passedOn.threads, taken) / cores);
  const work: Want = backlog
    ? forWork(pool, backlog)
    : { machines: overflow, cause: overflow > 0 ? { kind: "overflow" } : undefined };
  const restricted = special && forResources(pool, special, needs);
  const stuck = backlog && forStuck(pool, backlog);
  const stalled = forStalled(pool);
  const data = forData(pool, backlog ?? special);

  const forTasks = Math.max(work.machines, restricted?.machines ?? 0);
  const ownThreads = pool.schedulerWorker ? usableThreads(pool.schedulerWorker) : 0;
  const threads = foreignThreadsOf(pool) - ownThreads;
  const expectedMs = backlog && work.cause?.kind === "tasks" ? backlog.expectedMs : 0;
  const causes = [
    restricted && work.machines === 0 ? undefined : work.cause,
    expectedMs > 0 ? ({ kind: "refilling-queue", workMs: expectedMs } as const) : undefined,
    restricted?.cause,
    stalled.cause,
    stuck?.cause,
    data.machines > forTasks ? data.cause : undefined,
    ownThreads > 0 ? ({ kind: "scheduler-worker", threads: ownThreads } as const) : undefined,
    threads > 0 ? ({ kind: "foreign-workers", threads } as const) : undefined,
  ].filter((cause) => cause !== undefined);
  return {
    machines: Math.max(forTasks, stuck?.machines ?? 0, stalled.machines, data.machines),
    causes: causes.length > 0 ? causes : [{ kind: "no-tasks-for-pool" }],
    busy: pool.scheduler.readyTasks > 0 || restricted !== undefined || overflow > 0,
    openThreads: work.machines * cores,
    forResources: Math.max(restricted?.machines ?? 0, resources ? overflow : 0),
    // Dask gives a special pool's workers any task, which must not keep them.
    release: {
      eager: !isDefault && resources !== undefined && !restricted && overflow === 0,
      mayClose: advice?.mayClose,
    },
    stuck: backlog?.stuck ?? 0,
    fullSince: data.fullSince,
  };
}

function asAdvised(pool: ReadonlyPool, { name, mayClose }: NamedAdvice, workers: number): Demand {
  const others = pool.foreignWorkers.filter(({ status }) => status !== "cordoned").length;
  return {
    machines: Math.ceil(Math.max(0, workers - others) / pool.plan.shape.processes),
    causes: [{ kind: "custom-logic", name, workers }],
    // Custom logic may follow anything, so it is asked on every tick.
    busy: true,
    openThreads: 0,
    forResources: 0,
    release: { eager: true, afterMs: IDLE.customLogicMs, mayClose },
    stuck: 0,
    fullSince: pool.memory.fullSince,
  };
}

const foreignThreadsOf = ({ foreignWorkers }: ReadonlyPool) => sum(foreignWorkers, usableThreads);

function forResources(pool: ReadonlyPool, backlog: Backlog, needs: Need[]): Want {
  const resources = [...new Set(needs.flatMap((need) => Object.keys(need.resources)))];
  const { taskMs, guessed, toldBy } = backlog;
  return {
    machines: Math.max(1, sizeFor({ ...pool, foreignWorkers: [] }, backlog).machines),
    cause: { kind: "restricted-tasks", tasks: sum(needs, tasksOf), resources, taskMs, guessed, toldBy },
  };
}

/** A job has only just begun on the scheduler's worker. A shuffle that waits cannot be timed. */
function isMeasuring(pool: ReadonlyPool): boolean {
  const { schedulerWorker, machines, launches, scheduler, experience, now } = pool;
  if (!schedulerWorker || !takesTasks(schedulerWorker) || machines.length + launches.length > 0) return false;
  const ageMs = now - (experience.bursts.at(-1)?.start ?? 0);
  return scheduler.shuffle?.state !== "waiting" && ageMs < DURATIONS.measureBoots * bootMsOf(pool);
}

function forWork(pool: ReadonlyPool, backlog: Backlog): Want {
  const { plan, scheduler } = pool;
  const ready = backlog.running + backlog.queued;
  if (ready === 0) {
    const tasks = sum(scheduler.workers, (worker) => worker.secededTasks);
    if (tasks > 0) return { machines: 0, cause: { kind: "seceded-tasks", tasks } };
    return { machines: 0, cause: backlog.stuck > 0 ? undefined : { kind: "no-tasks" } };
  }
  if (backlog.guessed && isMeasuring(pool))
    return { machines: 0, cause: { kind: "measuring", tasks: ready } };
  const waiting = sum(scheduler.prefixes, (prefix) => prefix.waiting);
  const withinMs = plan.targetDurationMs;
  if (withinMs !== undefined) {
    const workMs = ready * (backlog.toldBy ? backlog.taskMs : (scheduler.taskMs ?? backlog.taskMs));
    const threads = Math.max(backlog.running, Math.min(ready, workMs / withinMs));
    const machines = Math.ceil(
      Math.max(0, threads - foreignThreadsOf(pool)) / capacityOf(1, plan.shape).cores,
    );
    return { machines, cause: { kind: "target-duration", ready, waiting, workMs, withinMs } };
  }
  const { bounded, machines } = sizeFor(pool, backlog);
  const doneInMs = Number.isFinite(bounded.timeMs) ? bounded.timeMs : undefined;
  const { guessed, toldBy } = backlog;
  const work = { ready, waiting, workMs: backlog.workMs, guessed, toldBy };
  return {
    machines,
    cause: { kind: "tasks", ...work, machines: bounded.machines, doneInMs, bootMs: bootMsOf(pool) },
  };
}

/**
 * Tasks that an idle worker does not take would not go to a new one either. One idle machine stays as the
 * proof: without it they would look like any other tasks, and cause launch after launch.
 */
function forStuck(pool: ReadonlyPool, { stuck: tasks }: Backlog): Want {
  if (tasks === 0) return { machines: 0 };
  const atWork = pool.machines.filter((each) =>
    pool.workersOf(each).some(({ assignedTasks }) => assignedTasks > 0),
  );
  const machines = Math.min(atWork.length + 1, Math.ceil(servingSize(pool)));
  return { machines, cause: { kind: "stuck-tasks", tasks } };
}

/** Whatever the forecast says of silent workers, tasks that none of them was given need one that answers. */
function forStalled({ scheduler: { workers, readyTasks }, machines }: ReadonlyPool): Want {
  const unresponsive = machines.filter((machine) => isServing(machine) && machine.unusable).length;
  const waits = readyTasks > sum(workers, ({ assignedTasks }) => assignedTasks) && !workers.some(takesTasks);
  return waits && unresponsive > 0
    ? { machines: unresponsive + 1, cause: { kind: "no-usable-worker" } }
    : { machines: 0 };
}
