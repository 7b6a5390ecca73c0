import { groupByMachine, type SchedulerView, type Worker } from "../observation.ts";
import type { PoolSpec, Spec } from "../spec.ts";
import {
  type Experience,
  type Launch,
  type Machine,
  memoryOf,
  type PoolMemory,
  poolOf,
  type State,
  withoutScheduler,
} from "../state.ts";

/** One pool in one tick: its spec, and its own part of the state. */
export interface Pool extends PoolSpec, Pick<Spec, "timing" | "leaving" | "deletedAt"> {
  now: number;
  machines: Machine[];
  launches: Launch[];
  memory: PoolMemory;
}

/** The scheduler's answer, matched with our machines. */
export interface Poll {
  /** What is one pool's to see, and the whole. */
  scheduler: SchedulerView;
  wholeScheduler: SchedulerView;
  /** Those on no worker machine of ours. The one beside a scheduler that we launched is among them. */
  foreignWorkers: Worker[];
  schedulerWorker?: Worker;
  allMachines: readonly Machine[];
  workersOf(machine: Machine): Worker[];
}

/** Steps that need the scheduler's word take this, so none can run without it. */
export type PolledPool = Pool & Poll & { experience: Experience };

/** For all that only judges a pool: the demand, the target and the holds. */
export type ReadonlyPool = Readonly<Omit<PolledPool, "machines" | "memory">> & {
  machines: readonly Readonly<Machine>[];
  memory: Readonly<PoolMemory>;
};

export function poolInTick(
  own: PoolSpec,
  { timing, leaving, deletedAt }: Spec,
  state: State,
  now: number,
): Pool {
  const machines = state.machines.filter((machine) => poolOf(machine) === own.name);
  const launches = state.launches.filter((launch) => poolOf(launch) === own.name);
  return { ...own, timing, leaving, deletedAt, now, machines, launches, memory: memoryOf(state, own.name) };
}

/** The policy's pools, then those that it no longer has but that have machines left. */
export function workerPoolsOf(spec: Spec, state: State, now: number): Pool[] {
  const { machines, launches } = withoutScheduler(state);
  const removed = new Set([...machines, ...launches].map(poolOf));
  for (const { name } of spec.pools) removed.delete(name);
  const { resources, custom, mode, ...usual } = spec.pools[0].plan;
  const plan = { ...usual, mode: mode === "paused" ? mode : "fixed", minimum: 0, maximum: 0 } as const;
  const emptied = [...removed].map(
    (name): PoolSpec => ({ name, plan, specHash: "", planCause: { kind: "pool-removed" } }),
  );
  return [...spec.pools, ...emptied].map((own) => poolInTick(own, spec, state, now));
}

export function pollOf(scheduler: SchedulerView, state: State): Poll {
  const { machines: allMachines } = withoutScheduler(state);
  const ids = [...allMachines.map(({ id }) => id), ...Object.keys(state.ended)];
  const { byMachine, foreign: foreignWorkers } = groupByMachine(scheduler.workers, ids);
  const workersOf = ({ id }: Machine) => byMachine.get(id) ?? [];
  const schedulerWorker = foreignWorkers.find(({ name }) => name === state.scheduler?.machine);
  return { scheduler, wholeScheduler: scheduler, foreignWorkers, schedulerWorker, allMachines, workersOf };
}

export const bootMsOf = ({ memory, timing }: Pick<Pool, "memory" | "timing">): number =>
  memory.bootMs ?? timing.usualBootMs;
