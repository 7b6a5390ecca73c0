import { MOST_MACHINES } from "../../policy/plan.ts";
import { capacityOf } from "../../policy/size.ts";
import { usableThreads } from "../observation.ts";
import { roundOff } from "../pools/counts.ts";
import { bootMsOf, type ReadonlyPool } from "../pools/pool.ts";
import { type Burst, sum } from "../state.ts";
import { PRIORITIES, SIZING } from "../tuning.ts";
import type { Backlog } from "./backlog.ts";
import { firstOf, presentFleet, split } from "./fleet.ts";
import { type Forecast, forecast, type Stage } from "./forecast.ts";
import { casesOf } from "./stages.ts";

const NEVER = Number.POSITIVE_INFINITY;

/** A size with its forecast. `cost` is the logarithm of time ^ timeWeight × bill. */
type Judged = Omit<Forecast, "billMs"> & { machines: number; cost: number };
type Judge = ReturnType<typeof judgeOf>;

/** The size within the maximum, with the time in which it would be done, and the size without a maximum. */
export function sizeFor(pool: ReadonlyPool, backlog: Backlog) {
  const { maximum } = pool.plan;
  const [judge, cases] = [judgeOf(pool, backlog), casesOf(backlog.parts)];
  const bounded = bestSize(judge, cases, Math.min(judge.useful, Math.max(1, maximum)));
  const isHeldBack = bounded.machines >= maximum && judge.useful > maximum;
  const free = isHeldBack ? bestSize(judge, cases, Math.min(judge.useful, MOST_MACHINES)) : bounded;
  return { bounded, machines: Math.max(bounded.machines, free.machines) };
}

/**
 * The number of machines to have now, up to `most`, that costs least over all cases. A size is not for ever: each
 * case launches what it turns out to lack a little later. So a machine that can wait is not launched yet.
 */
function bestSize(judge: Judge, cases: Stage[][], most: number) {
  const least = Math.min(judge.least, most);
  const alone = cases.map((stages) => judge.of(stages, least, least));
  let best = overall(judge, alone, least);
  if (least < most && best.fullAtMs < judge.laterMs) {
    const mostLater = judge.laterMs < NEVER ? most : least;
    const later = cases.map((stages, at) =>
      search(judge, alone[at] as Judged, { most: mostLater, step: SIZING.laterStep, untilMs: NEVER }, (all) =>
        judge.of(stages, least, all),
      ),
    );
    const inEachCase = (machines: number) =>
      cases.map((stages, at) => {
        const [asItIs, all] = [judge.of(stages, machines, machines), later[at]?.machines ?? 0];
        const grown = all > machines ? judge.of(stages, machines, all) : asItIs;
        return grown.cost < asItIs.cost ? grown : asItIs;
      });
    best = search(
      judge,
      overall(judge, later, least),
      { most, step: SIZING.step, untilMs: judge.laterMs },
      (machines) => overall(judge, inEachCase(machines), machines),
    );
  }
  return { machines: Math.ceil(roundOff(best.machines)), timeMs: best.timeMs };
}

/** Tries ever larger sizes, the present one among them, while tasks lack a thread before `untilMs`. */
function search(
  { size, timeWeight, spentMs }: Judge,
  first: Judged,
  { most, step, untilMs }: { most: number; step: number; untilMs: number },
  judged: (machines: number) => Judged,
): Judged {
  let [best, last] = [first, first];
  while (last.machines < most && last.fullAtMs < untilMs) {
    const larger = Math.min(most, Math.floor(last.machines * (1 + step)) + 1);
    last = judged(last.machines < size ? Math.min(larger, size) : larger);
    const leastGain = (timeWeight * SIZING.leastGainMs) / (spentMs + last.timeMs + 1);
    if (last.cost < best.cost - leastGain) best = last;
    else if (last.machines > size && last.cost > best.cost + SIZING.hopelessLoss * timeWeight) break;
  }
  return best;
}

/** The cases as one, with the middle one's time. A case in which the job is large counts for a little more. */
function overall({ timeWeight }: Judge, cases: Judged[], machines: number): Judged {
  const power = SIZING.largeCasePower / (1 + timeWeight);
  const { timeMs } = cases.toSorted((a, b) => a.timeMs - b.timeMs)[cases.length >> 1] as Judged;
  const cost = Math.log(sum(cases, (each) => Math.exp(power * each.cost)) / cases.length) / power;
  return { machines, timeMs, cost, fullAtMs: Math.min(...cases.map(({ fullAtMs }) => fullAtMs)) };
}

/** What all forecasts of one tick share. */
function judgeOf(pool: ReadonlyPool, backlog: Backlog) {
  const { plan, timing, foreignWorkers, experience, now } = pool;
  const terms = { bootMs: bootMsOf(pool), minimumBillMs: timing.minimumBillMs };
  const { bootMs, minimumBillMs } = terms;
  const { cores } = capacityOf(1, plan.shape);
  const { timeWeight } = PRIORITIES[plan.priority];
  const foreign = { machines: 0, threads: sum(foreignWorkers, usableThreads), readyInMs: 0, prepaidMs: 0 };
  const present = presentFleet(pool);
  const size = roundOff(sum(present, ({ machines }) => machines));
  const firstThreadMs = foreign.threads > 0 ? 0 : (present[0]?.readyInMs ?? bootMs);
  // A shuffle's output never goes to a machine that comes later.
  const laterMs =
    pool.scheduler.shuffle?.state === "waiting"
      ? NEVER
      : firstThreadMs + learningMs(backlog, bootMs, Math.max(1, plan.maximum) * cores) + bootMs;
  const spentMs = now - jobStart(experience.bursts, bootMs, now);
  const spentBillMs =
    sum(pool.machines, ({ launchedAt }) => Math.min(now - launchedAt, spentMs)) +
    sum(present, ({ machines, prepaidMs }) => machines * prepaidMs);

  /** One case, with some machines from now on, and up to `all` from `laterMs` on. */
  function of(stages: Stage[], machines: number, all: number): Judged {
    const [added, lacking] = [Math.max(0, machines - size), all - machines];
    const launch = { machines: added, threads: added * cores, readyInMs: bootMs, prepaidMs: minimumBillMs };
    const later = { machines: lacking, threads: lacking * cores, readyInMs: laterMs };
    const kept = firstOf(present, machines);
    // Whether a machine is needed shows only once tasks run, so it is billed until then in every case.
    const held = [...kept, launch].map((each) => ({
      ...each,
      prepaidMs: Math.max(each.prepaidMs, firstThreadMs),
    }));
    const heldMs = prepaidOf(held) - prepaidOf(kept);
    const unit = Math.ceil(all / SIZING.mostGroups);
    const fleet = [foreign, ...[...held, later].flatMap((group) => split(group, unit))];
    const { timeMs, billMs, fullAtMs } = forecast(stages, fleet, terms);
    // Others' workers are not free, or no machine of ours could ever be worth adding to them.
    const totalBillMs = spentBillMs + heldMs + billMs + (foreign.threads / cores) * (spentMs + timeMs);
    const cost = timeWeight * Math.log(spentMs + timeMs + 1) + Math.log(totalBillMs + 1);
    return { timeMs, fullAtMs, machines: all, cost: Number.isFinite(timeMs) ? cost : NEVER };
  }

  const needed = (tasks: number) => Math.ceil(Math.max(0, tasks - foreign.threads) / cores);
  const tasks = sum(backlog.parts, ({ ready, view }) => ready + view.waiting);
  const idleOrPaused = size - Math.floor(sum(present, ({ threads }) => threads) / cores);
  const useful = needed(tasks) + (backlog.queued > 0 ? Math.max(0, idleOrPaused) : 0);
  return {
    of,
    least: Math.max(Math.min(needed(backlog.running), size), needed(1)),
    useful,
    size,
    timeWeight,
    spentMs,
    laterMs,
  };
}

const prepaidOf = (groups: { machines: number; prepaidMs: number }[]) =>
  sum(groups, ({ machines, prepaidMs }) => machines * prepaidMs);

/**
 * How long tasks must run before we know better. It grows with the work, or for a job of days a short wait would
 * always look free, and no launch would ever be due.
 */
function learningMs(backlog: Backlog, bootMs: number, mostThreads: number): number {
  const { boots, ofAge, ofQueue } = SIZING.learning;
  const { parts, queued, taskMs, expectedMs } = backlog;
  // How far a refilling queue goes shows only at its end.
  if (expectedMs > 0) return NEVER;
  const ageMs = Math.max(0, ...parts.map(({ belief }) => belief.leastMs));
  const queueMs = Math.ceil(queued / mostThreads) * taskMs;
  return boots * bootMs + Math.max(ofAge * ageMs, ofQueue * queueMs);
}

/** Bursts that follow each other within a boot are one job. */
function jobStart(bursts: Burst[], bootMs: number, now: number): number {
  return bursts.reduceRight(
    (start, { start: earlier, end = start }) => (start - end <= bootMs ? earlier : start),
    now,
  );
}
