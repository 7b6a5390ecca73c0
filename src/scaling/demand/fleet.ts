import { capacityOf } from "../../policy/size.ts";
import { usableThreads } from "../observation.ts";
import { weightOf } from "../pools/counts.ts";
import { bootMsOf, type ReadonlyPool } from "../pools/pool.ts";
import { machinesInDoubt, mustGo, sum } from "../state.ts";
import { SIZING } from "../tuning.ts";
import type { Group } from "./forecast.ts";

/** Every machine that can serve, draining ones too, grouped by the second in which it is ready and paid up. */
export function presentFleet(pool: ReadonlyPool): Required<Group>[] {
  const { plan, timing, now } = pool;
  const bootMs = bootMsOf(pool);
  const { cores } = capacityOf(1, plan.shape);
  const groups = new Map<string, Required<Group>>();
  const add = (machines: number, threads: number, ageMs: number, joined: boolean) => {
    const readyInMs = joined ? 0 : Math.max(bootMs - ageMs, bootMs * SIZING.overdueBoots);
    const prepaidMs = Math.max(0, timing.minimumBillMs - ageMs);
    const key = `${Math.round(readyInMs / 1000)} ${Math.round(prepaidMs / 1000)} ${threads}`;
    const group = groups.get(key) ?? { machines: 0, threads: 0, readyInMs, prepaidMs };
    groups.set(key, {
      ...group,
      machines: group.machines + machines,
      threads: group.threads + machines * threads,
    });
  };
  for (const machine of pool.machines) {
    const { drain } = machine;
    if (machine.state === "terminating" || mustGo(machine) || drain?.closing || drain?.replaced) continue;
    const workers = pool.workersOf(machine);
    const joined = machine.joinedAt !== undefined && workers.length > 0;
    // Our own cordon can be undone.
    const threads = sum(workers, (each) => usableThreads(drain ? { ...each, status: "running" } : each));
    const weight = weightOf(plan, machine);
    add(weight, joined ? threads / weight : cores, now - machine.launchedAt, joined);
  }
  if (pool.launches.length > 0) add(machinesInDoubt(pool), cores, 0, false);
  return [...groups.values()].sort((a, b) => a.readyInMs - b.readyInMs);
}

export function firstOf(fleet: Required<Group>[], machines: number): Required<Group>[] {
  let left = machines;
  return fleet.map((group) => {
    const taken = Math.min(group.machines, left);
    left -= taken;
    return { ...group, machines: taken, threads: taken && (group.threads * taken) / group.machines };
  });
}

/** In parts of at most `unit` machines, so that a forecast can release some of a group. */
export function split({ machines, threads, readyInMs, prepaidMs }: Group, unit: number): Group[] {
  const parts = Math.ceil(machines / unit);
  const threadsUpTo = (part: number) => Math.round((threads * part) / parts);
  const all: Group[] = [];
  for (let at = 0; at < parts; at++)
    all.push({
      machines: machines / parts,
      threads: threadsUpTo(at + 1) - threadsUpTo(at),
      readyInMs,
      prepaidMs,
    });
  return all;
}
