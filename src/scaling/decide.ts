import { totalCapacity } from "../policy/size.ts";
import type { Cause } from "./causes.ts";
import { type Action, type Decision, eventsIn, type Result, type Standing } from "./decision.ts";
import { adviceIn } from "./demand/custom.ts";
import { elapsedSince, learn } from "./demand/learning.ts";
import { because, explain, explainAlert, explainHold, explainPools } from "./explain.ts";
import { holdAll } from "./holds.ts";
import { runScheduler } from "./launched-scheduler.ts";
import { countRetries } from "./machines/failed-boots.ts";
import { noteInterruptions } from "./machines/interruptions.ts";
import { adoptMachines, takeInventory } from "./machines/inventory.ts";
import { batchTerminations, terminateAtOnce, terminateEmpty } from "./machines/terminate.ts";
import { noteShortLived, trackMachines } from "./machines/track.ts";
import { newestHeartbeat, unusableAlerts, withSilence } from "./machines/unusable.ts";
import { noteDepartures, watchIdleData } from "./machines/warnings.ts";
import type { Observation, SchedulerView } from "./observation.ts";
import { noteShuffle } from "./pools/growth.ts";
import { type Pool, pollOf, workerPoolsOf } from "./pools/pool.ts";
import { keptAsItIs, scalePools } from "./pools/scale.ts";
import { countSpend } from "./pools/spend.ts";
import type { Spec } from "./spec.ts";
import { copyOf, type State, sum, withoutScheduler } from "./state.ts";
import { POLLS } from "./tuning.ts";

/**
 * One tick's decision. Pure: it reads no clock, does no I/O and leaves its arguments as they were.
 *
 * Each pool gets a target: the size that its tasks and data ask for (`demand/`), held between the policy's minimum,
 * its maximum and the budget. A pool below its target launches machines, and an outdated machine gets a successor
 * (`pools/`). A pool above its target drains and terminates machines (`machines/`), unless a rule keeps them.
 *
 * Read `causes.ts` next, for every reason to launch or end a machine, and then `holds.ts`, for why one stays. A
 * machine's state changes only in `machines/life-cycle.ts`. What came of the actions returns in `machines/outcomes.ts`.
 */
export function decide(observation: Observation, spec: Spec, before: State, now: number): Decision {
  const state = copyOf(before);
  for (const machine of state.machines) machine.hold = undefined;

  // What the cloud says. A machine's end is judged only once we know whether its workers had joined.
  const results = adoptMachines(state, observation.listing ?? [], spec);
  noteShortLived(state, observation.scheduler?.departures ?? [], now);
  if (observation.listing) results.push(...takeInventory(state, observation.listing, now));
  const { machines } = withoutScheduler(state);
  const cost = countSpend(state, before.machines, spec, now);
  results.push(...noteInterruptions(machines, spec.interrupted));
  countRetries(state, now);

  // What the scheduler says, and what follows for the workers.
  const pools = workerPoolsOf(spec, state, now);
  const { scheduler } = observation;
  const workers =
    scheduler && spec.leaving !== "forced-delete"
      ? whenReachable({ ...observation, scheduler }, spec, state, pools, results, now)
      : whenUnreachable(observation, spec, state, pools);
  results.push(...workers.results);

  // A scheduler of our own. While there is none to poll, it says how the cluster stands.
  const launched = runScheduler(spec, state, workers.view, results, now);
  results.push(...launched.results);
  const standing = launched.standing ?? workers.standing;

  const surplus = sum(workers.pools, (pool) => pool.surplus);
  const actions = [
    ...results.flatMap(({ action }) => action ?? []),
    ...batchTerminations(results, surplus, spec, state, now),
  ];
  const isWorkDue = spec.windowOpensSoon || spec.scheduler?.script;
  const isQuiet = standing.quiet && actions.length + state.launches.length === 0 && !isWorkDue;
  state.quietSince = isQuiet ? (state.quietSince ?? now) : undefined;
  const resting = now - Math.max(state.quietSince ?? now, spec.touchedAt) >= POLLS.dormantAfterMs;
  const summary = {
    ...workers.summary,
    ...reasonsOf(standing, results, state),
    phase: resting && standing.phase === "active" ? "dormant" : standing.phase,
    demand: totalCapacity(workers.pools.map(({ demand }) => demand)),
    target: totalCapacity(workers.pools.map(({ target }) => target)),
    // Unknown is not zero, so the last count stands.
    workers: scheduler || standing.phase === "unreachable" ? (state.workers ?? 0) : 0,
    pools: workers.pools.length > 1 ? workers.pools.map(({ surplus, ...pool }) => pool) : undefined,
    cost,
  } as const;
  const shuffleWaits = scheduler?.shuffle?.state === "waiting";
  const nextPollMs = nextPollAfter(actions, spec, state, shuffleWaits);
  return { state, actions, events: eventsIn(results), summary, resting, nextPollMs };
}

function whenReachable(
  { scheduler: answer, owner }: Observation & { scheduler: SchedulerView },
  spec: Spec,
  state: State,
  pools: Pool[],
  earlier: Result[],
  now: number,
) {
  const elapsed = elapsedSince(state, answer, spec.pools[0].plan.intervalMs, now);
  if (elapsed.wasUnreachable || elapsed.ms > POLLS.longestGapMs) state.sightedSince = now;
  state.workers = answer.workers.length;
  state.heartbeat = newestHeartbeat(answer, state.heartbeat, now);
  const scheduler = withSilence(answer, state.heartbeat, now);
  const { machines } = withoutScheduler(state);
  const matched = pollOf(scheduler, state);
  trackMachines(state, matched, spec.timing, elapsed, now);
  state.experience = learn(
    state.experience,
    scheduler,
    elapsed,
    state.bootMs ?? spec.timing.usualBootMs,
    now,
  );
  const poll = { ...matched, experience: state.experience };
  const polled = pools.map((pool) => ({ ...pool, ...poll }));
  const departures = noteDepartures(state, scheduler.departures ?? [], earlier, now);
  const ended = [
    ...terminateAtOnce(machines, spec),
    ...polled.flatMap((pool) => terminateEmpty(pool, state)),
  ];

  const conflict = owner && ({ kind: "conflict", owner: owner.name, deployment: owner.deployment } as const);
  const { custom, advice, alert } = adviceIn(spec.pools[0].plan, scheduler);
  const scaled = scalePools(polled, spec, state, advice, conflict);
  const idleData = watchIdleData(state, poll, scaled.least, elapsed.workedUnseen, now);
  const alerts = [alert, ...unusableAlerts(machines), idleData];
  const standing: Standing = {
    phase: conflict ? "conflict" : "active",
    reason: explainPools(scaled.pools),
    causes: scaled.pools.flatMap(({ causes = [] }) => causes),
    quiet:
      scaled.atRest && machines.every((each) => each.state === "ready" && !each.shortSince && !each.trouble),
  };
  return {
    view: scheduler,
    standing,
    pools: scaled.pools,
    summary: { custom, unrunnable: scaled.unrunnable },
    results: [
      ...departures,
      ...ended,
      ...scaled.results,
      noteShuffle(scheduler, pools),
      ...alerts.map((each) => ({ alert: each })),
    ],
  };
}

/** Unknown is not zero: without the scheduler's word, nothing is launched, drained or given up. */
function whenUnreachable({ pollError }: Observation, spec: Spec, state: State, pools: Pool[]) {
  const { machines } = withoutScheduler(state);
  state.sightedSince = undefined;
  const results = terminateAtOnce(machines, spec);
  holdAll(machines, spec);
  for (const { memory } of pools) Object.assign(memory, { surplusSince: undefined, thinSince: undefined });
  const cause: Cause =
    spec.leaving === "forced-delete"
      ? { kind: "deleting-by-force" }
      : { kind: "unreachable", error: pollError ?? "the scheduler was not asked" };
  const standing: Standing = { phase: "unreachable", ...because(cause), quiet: machines.length === 0 };
  const kept = pools.map((pool) => keptAsItIs(pool, cause));
  return { view: undefined, standing, pools: kept, summary: {}, results };
}

function reasonsOf({ reason, causes = [] }: Standing, results: Result[], { machines }: State) {
  const delays = new Map(results.flatMap(({ delay }) => (delay ? [[explain(delay), delay]] : [])));
  const holds = new Map(machines.flatMap(({ hold }) => (hold ? [[explainHold(hold), hold]] : [])));
  const alerts = results.flatMap(({ alert }) => alert ?? []);
  const warnings = alerts.map(explainAlert);
  return {
    reason: [reason, ...delays.keys(), ...holds.keys(), ...warnings].join("; "),
    causes: [...causes, ...delays.values()],
    holds: [...holds.values()],
    alerts,
    warnings: warnings.length > 0 ? warnings : undefined,
  };
}

function nextPollAfter(
  actions: Action[],
  { leaving }: Spec,
  { machines }: State,
  shuffleWaits: boolean,
): number {
  if (actions.some(({ kind }) => kind === "cordon" || kind === "retire")) return POLLS.nextDrainStepMs;
  if (shuffleWaits) return POLLS.whileShuffleWaitsMs;
  const isDraining = actions.some(({ kind }) => kind === "resume") || machines.some(({ drain }) => drain);
  return leaving || isDraining ? POLLS.whileDrainingMs : Number.POSITIVE_INFINITY;
}
