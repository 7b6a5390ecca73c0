import { sum } from "../state.ts";
import { SIZING } from "../tuning.ts";

/** Tasks of one prefix that are all ready, or all wait for the same stages. */
export interface Stage {
  /** Those that have not started: how many, their mean duration, and that of the slowest in the last wave. */
  tasks: number;
  taskMs: number;
  slowestMs: number;
  /** At most this many run at once. */
  width: number;
  running: { tasks: number; remainingMs: number }[];
  /** The places of the stages that it waits for, and of those that wait for it. */
  parents: number[];
  children: number[];
  /** Between two such stages, the child's tasks become ready at the rate at which the parent's end. */
  overlaps: boolean;
}

/** Machines that are used and released together. Times are from now. */
export interface Group {
  machines: number;
  threads: number;
  readyInMs: number;
  /** How much longer they are billed whatever we do. Absent for machines that are launched only if needed. */
  prepaidMs?: number;
}

export interface Terms {
  bootMs: number;
  minimumBillMs: number;
}

export interface Forecast {
  timeMs: number;
  /** Machine time, beyond what is prepaid. */
  billMs: number;
  /** When a ready task first finds no free thread. Until then, more machines change nothing. */
  fullAtMs: number;
}

const NEVER = Number.POSITIVE_INFINITY;

/** A stage under way. */
interface Progress {
  stage: Stage;
  total: number;
  running: number;
  /** Those that have not started, and how many of them are not ready either. */
  unstarted: number;
  waiting: number;
}

/** Tasks of one stage that end together. */
interface Batch {
  of: Progress;
  tasks: number;
  endMs: number;
}

const progressOf = (stage: Stage): Progress => ({
  stage,
  total: stage.tasks + sum(stage.running, ({ tasks }) => tasks),
  running: 0,
  unstarted: stage.tasks,
  waiting: stage.parents.length > 0 ? stage.tasks : 0,
});

/** The tasks that still wait, going by the parent that is furthest behind. */
function waitingIn({ tasks, parents, overlaps }: Stage, all: Progress[]): number {
  let share = 0;
  for (const at of parents) {
    const { stage, total, running, unstarted } = all[at] as Progress;
    const steps = overlaps && stage.overlaps ? SIZING.overlapSteps : 1;
    if (running + unstarted > 0)
      share = Math.max(share, Math.ceil((steps * (running + unstarted)) / total) / steps);
  }
  return Math.ceil(share * tasks);
}

/** Plays the stages through on these machines, which have the soonest ready first. */
export function forecast(stages: Stage[], fleet: Group[], terms: Terms): Forecast {
  const meter = new Meter(fleet, terms);
  const allThreads = sum(fleet, (group) => group.threads);
  const all = stages.map(progressOf);
  const ready = all.filter(({ unstarted, waiting }) => unstarted > waiting);
  /** The next to end is last. */
  const batches: Batch[] = [];
  let [now, busy, threads, joined, fullAtMs] = [0, 0, 0, 0, NEVER];

  function start(of: Progress, tasks: number, ms: number): void {
    if (tasks <= 0) return;
    const endMs = now + ms;
    let at = batches.length;
    for (; at > 0 && (batches[at - 1] as Batch).endMs < endMs; at--) batches[at] = batches[at - 1] as Batch;
    batches[at] = { of, tasks, endMs };
    of.running += tasks;
    busy += tasks;
  }

  function end({ of, tasks }: Batch): void {
    of.running -= tasks;
    busy -= tasks;
    if (!of.stage.overlaps && of.running + of.unstarted > 0) return;
    for (const at of of.stage.children) {
      const child = all[at] as Progress;
      const waiting = waitingIn(child.stage, all);
      if (waiting < child.waiting && child.unstarted === child.waiting) ready.push(child);
      child.waiting = waiting;
    }
  }

  function fillThreads(): void {
    for (let at = 0; at < ready.length; at++) {
      const next = ready[at] as Progress;
      const { taskMs, slowestMs, width } = next.stage;
      const queued = next.unstarted - next.waiting;
      const wanted = Math.min(queued, width - next.running);
      const tasks = Math.min(wanted, threads - busy);
      if (tasks > 0) {
        // These threads take their share of the stage in one go, so that a forecast's cost does not grow with it.
        const waves = Math.max(1, Math.floor(queued / Math.min(width, allThreads)));
        next.unstarted -= tasks * waves;
        const slowest = next.unstarted === 0 ? 1 : 0;
        start(next, tasks - slowest, waves * taskMs);
        start(next, slowest, (waves - 1) * taskMs + slowestMs);
        if (next.unstarted === next.waiting) ready.splice(at--, 1);
      }
      if (wanted > 0 && tasks < wanted) {
        fullAtMs = Math.min(fullAtMs, now);
        return;
      }
    }
  }

  const nextEndMs = () => (batches.length > 0 ? (batches[batches.length - 1] as Batch).endMs : NEVER);
  const nextJoinMs = () => (joined < fleet.length ? (fleet[joined] as Group).readyInMs : NEVER);
  for (const each of all)
    for (const { tasks, remainingMs } of each.stage.running) start(each, tasks, remainingMs);
  while (now < NEVER) {
    while (nextJoinMs() <= now) threads += (fleet[joined++] as Group).threads;
    while (nextEndMs() <= now) end(batches.pop() as Batch);
    fillThreads();
    meter.use(busy, now);
    if (busy === 0 && ready.length === 0) break;
    now = Math.min(nextEndMs(), ready.length > 0 ? nextJoinMs() : NEVER);
  }
  return { timeMs: now, billMs: meter.billMs, fullAtMs };
}

/** Bills each group while the busy threads reach it. Through a gap it stays, or boots again, whichever costs less. */
class Meter {
  billMs = 0;
  readonly #terms: Terms;
  readonly #fleet: { machines: number; threads: number; paidUntil: number }[];
  /** The groups in use, and their threads. */
  #groups = 0;
  #threads = 0;

  constructor(fleet: Group[], terms: Terms) {
    this.#terms = terms;
    this.#fleet = fleet.map(({ machines, threads, prepaidMs = -NEVER }) => ({
      machines,
      threads,
      paidUntil: prepaidMs,
    }));
  }

  use(busy: number, now: number): void {
    const launchMs = now - this.#terms.bootMs;
    while (busy > this.#threads) {
      const group = this.#fleet[this.#groups];
      if (!group) return;
      this.#groups++;
      this.#threads += group.threads;
      if (launchMs <= group.paidUntil) continue;
      group.paidUntil = launchMs + this.#terms.minimumBillMs;
      this.billMs += group.machines * this.#terms.minimumBillMs;
    }
    while (this.#groups > 0) {
      const group = this.#fleet[this.#groups - 1];
      if (!group || busy > this.#threads - group.threads) return;
      this.#groups--;
      this.#threads -= group.threads;
      this.billMs += group.machines * Math.max(0, now - group.paidUntil);
      group.paidUntil = Math.max(group.paidUntil, now);
    }
  }
}
