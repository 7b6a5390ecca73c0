import type { Plan } from "../../policy/plan.ts";
import { DEFAULT_POOL } from "../../policy/pools.ts";
import type { Alert } from "../causes.ts";
import type { Need, SchedulerView, Worker } from "../observation.ts";
import { entryOf, sum } from "../state.ts";
import type { PolledPool } from "./pool.ts";

export const tasksOf = ({ ready }: Need): number => sum(Object.values(ready), (tasks) => tasks);

/** How many such tasks one of the plan's workers can run at once. */
export const slotsFor = (need: Need, { shape, resources }: Plan): number =>
  Math.min(
    shape.threads,
    ...Object.entries(need.resources).map(([name, amount]) => {
      const has = entryOf(resources, name);
      return has === undefined ? 0 : Math.floor(has / amount + 1e-9);
    }),
  );

export const slotsOfMachine = (need: Need, plan: Plan): number => slotsFor(need, plan) * plan.shape.processes;

/** The machines for restricted tasks that go to an earlier pool first. `unmet` is the slots that it lacks. */
export function machinesFor(pool: PolledPool, shared: Need[], unmet: Map<Need, number>): number {
  const needs = shared.filter((need) => tasksOf(need) > 0);
  if (needs.length === 0) return 0;
  // The tasks that it has taken already keep their machines.
  const atWork = pool.machines.filter((each) =>
    pool.workersOf(each).some(({ assignedTasks }) => assignedTasks > 0),
  );
  const wanted = needs.map((need) => Math.ceil((unmet.get(need) ?? 0) / slotsOfMachine(need, pool.plan)));
  return Math.max(atWork.length, ...wanted);
}

const isRestricted = ({ bound, resources }: Need) => bound || Object.keys(resources).length > 0;

/**
 * Gives each group of restricted tasks to the first pool that can run it, names it `shared` in later ones,
 * and counts those that none can. All other tasks are the default pool's.
 */
export function divideWork(pools: PolledPool[]) {
  const report = pools[0]?.scheduler.report;
  // Where a lone pool may have resources that the policy does not name, only a machine of it can tell.
  const mayRunAll = pools.length === 1 && pools[0]?.plan.mayHaveResources;
  const restricted = report?.needs.filter((need) => (mayRunAll ? need.bound : isRestricted(need))) ?? [];
  const parts = pools.map((pool) => ({ pool, needs: [] as Need[], shared: [] as Need[] }));
  const alerts: Alert[] = [];
  let unrunnable = 0;
  if (!report && pools.some(({ plan }) => plan.resources)) alerts.push({ kind: "no-plugin" });
  if (pools.length === 1 && restricted.length === 0) return { parts, alerts, unrunnable };

  for (const need of restricted) {
    const { bound, resources } = need;
    const able = parts.filter(({ pool }) => !bound && slotsFor(need, pool.plan) > 0);
    const chosen = able.find(({ pool }) => pool.plan.maximum > 0) ?? able[0];
    const tasks = tasksOf(need) - need.assigned;
    chosen?.needs.push(need);
    for (const later of chosen ? able.slice(able.indexOf(chosen) + 1) : []) later.shared.push(need);
    if (chosen || tasks <= 0) continue;
    unrunnable += tasks;
    alerts.push(bound ? { kind: "missing-workers", tasks } : { kind: "missing-resources", tasks, resources });
  }
  for (const part of parts)
    part.pool = { ...part.pool, scheduler: viewOf(part.pool, part.needs, restricted) };
  return { parts, alerts, unrunnable };
}

/** The scheduler as one pool sees it: without the workers of other pools, or the tasks that are not for it. */
function viewOf(pool: PolledPool, needs: Need[], restricted: Need[]): SchedulerView {
  const { scheduler, foreignWorkers } = pool;
  const own = pool.machines.flatMap(pool.workersOf);
  if (pool.name !== DEFAULT_POOL)
    return { ...scheduler, workers: own, prefixes: [], readyTasks: sum(needs, tasksOf) };

  const workers = [...own, ...foreignWorkers];
  const assignedTo = (some: Worker[]) => sum(some, ({ assignedTasks }) => assignedTasks);
  const open = scheduler.report?.needs.filter((need) => !restricted.includes(need)) ?? [];
  const unassigned =
    restricted.length > 0
      ? sum(open, (need) => tasksOf(need) - need.assigned)
      : scheduler.readyTasks - assignedTo(scheduler.workers);
  const less = (tasks: number, name: string, part: "ready" | "waiting") =>
    Math.max(0, tasks - sum(restricted, (need) => entryOf(need[part], name) ?? 0));
  const prefixes = scheduler.prefixes.map(({ name, active, waiting, ...rest }) => {
    const detail = rest.detail && { ...rest.detail, ready: less(rest.detail.ready, name, "ready") };
    return {
      ...rest,
      name,
      detail,
      active: less(active, name, "ready"),
      waiting: less(waiting, name, "waiting"),
    };
  });
  // Dask gives open tasks to any worker. Those that wait at another pool's are stolen by a new machine.
  const others = pool.allMachines.filter((machine) => machine.pool).flatMap(pool.workersOf);
  const waitingElsewhere =
    sum(others, (each) => Math.max(0, each.assignedTasks - each.secededTasks - each.threads)) -
    sum(restricted, ({ assigned }) => assigned);
  // Tasks that wait for one particular worker would not move to a new one.
  const behind = sum(workers, (each) => Math.max(0, each.assignedTasks - each.secededTasks - each.threads));
  const unmovable = Math.min(
    behind,
    sum(restricted, ({ bound, assigned }) => (bound ? assigned : 0)),
  );
  const readyTasks =
    Math.max(0, unassigned) + Math.max(0, waitingElsewhere) + assignedTo(workers) - unmovable;
  return { ...scheduler, workers, prefixes, readyTasks };
}
