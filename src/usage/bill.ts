import { roleOf } from "../policy/pools.ts";
import { HOUR } from "../policy/units.ts";
import { runningTasksOf } from "../scaling/demand/learning.ts";
import { type Machine, poolOf, sum } from "../scaling/state.ts";
import type { Job } from "./records.ts";
import { billedIn, dollarsIn, isUnpriced, type Tick } from "./tick.ts";

// Both functions change the job in place.

function poolIn(job: Job, machine: Machine): Job["pools"][number] {
  const name = poolOf(machine);
  const pool = job.pools.find((each) => each.name === name) ?? { name, machineMs: 0, dollars: 0 };
  if (!job.pools.includes(pool)) job.pools.push(pool);
  return pool;
}

/** Machines that were launched since `since` came for this job, as a scheduler's does before any task can. */
export function billLead(job: Job, { decision, now }: Tick, since: number): void {
  for (const machine of decision.state.machines.filter(({ launchedAt }) => launchedAt >= since)) {
    const { launchedAt, joinedAt = now, hourly } = machine;
    const pool = poolIn(job, machine);
    const ms = Math.max(0, now - launchedAt);
    pool.machineMs += ms;
    pool.dollars += ((hourly ?? 0) * ms) / HOUR;
    job.billMs.booting += Math.min(ms, Math.max(0, joinedAt - launchedAt));
    if (roleOf(machine.pool) === "workers") job.leadMs += ms;
    if (hourly === undefined) job.unpriced = true;
  }
}

/** Workers' machines are busy by the share of threads in use, and a scheduler's for as long as it has tasks. */
export function billStep(job: Job, tick: Tick): void {
  const { decision, view, stepMs, now } = tick;
  const billed = billedIn(tick);
  const prices = new Map(decision.state.machines.map(({ id, hourly }) => [id, hourly]));
  const priceOf = ({ id, hourly }: Machine) => hourly ?? prices.get(id) ?? 0;
  const rate = sum(billed, priceOf);
  const dollars = dollarsIn(tick);
  const inUse = view ? runningTasksOf(view) / (sum(view.workers, ({ threads }) => threads) || 1) : 0;
  let busy = 0;
  for (const machine of billed) {
    const pool = poolIn(job, machine);
    pool.machineMs += stepMs;
    pool.dollars += dollars * (rate > 0 ? priceOf(machine) / rate : 1 / billed.length);
    if (machine.state === "booting") job.billMs.booting += stepMs;
    else busy += roleOf(machine.pool) === "workers" ? inUse : Number(job.state === "running");
  }
  job.billMs.busy += Math.floor(busy * stepMs);
  job.billedUntil = now;
  if (isUnpriced(tick)) job.unpriced = true;
}
