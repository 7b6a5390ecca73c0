import type { Plan } from "../policy/plan.ts";
import { decide } from "../scaling/decide.ts";
import type { Action, Decision } from "../scaling/decision.ts";
import { type Learned, learnedIn, withLearned } from "../scaling/learned.ts";
import { applyOutcomes, type Outcome } from "../scaling/machines/outcomes.ts";
import type { SchedulerView } from "../scaling/observation.ts";
import type { Spec } from "../scaling/spec.ts";
import { emptyState, type State } from "../scaling/state.ts";
import { SimCloud, toEnd } from "./cloud.ts";
import type { Cloud, Job, Result } from "./job.ts";
import { pollerOf } from "./plugin.ts";
import { SimScheduler } from "./scheduler.ts";

export interface SimOptions {
  plan?: Partial<Plan>;
  /** What an earlier run left. The job then starts a day later, in a new cluster. */
  after?: SimResult;
  /** False for a scheduler that has only the stock calls. */
  hasPlugin?: boolean;
  /** What the cluster has when the job comes: machines that are ready, others' threads, and known durations. */
  given?: { machines: number; otherThreads: number; prefixes: Learned["prefixes"] };
  onTick?(
    decision: Decision,
    seconds: number,
    given: { view: SchedulerView; spec: Spec; before: State },
  ): void;
}

export type SimResult = Result & Pick<SimScheduler, "reruns" | "spans"> & { state: State; endedAt: number };

export const underAutoscaler = (job: Job, terms: Cloud, options?: SimOptions): SimResult =>
  toEnd(stepsUnderAutoscaler(job, terms, options));

/** A job under the real decision. */
export function* stepsUnderAutoscaler(
  job: Job,
  terms: Cloud,
  { plan: changes, after, hasPlugin, given, onTick }: SimOptions = {},
): Generator<void, SimResult> {
  const start = after ? after.endedAt + 86_400 : 0;
  const submitAt =
    start + (given?.machines ? terms.bootSeconds + (2 * (changes?.intervalMs ?? 1000)) / 1000 : 0);
  const scheduler = new SimScheduler(job, start, undefined, submitAt);
  if (given?.otherThreads) scheduler.addWorker("other", given.otherThreads);
  const cloud = new SimCloud(terms, scheduler);
  const poll = pollerOf(scheduler, hasPlugin);
  const shape = { processes: 1, threads: terms.threads, memoryBytes: 2 ** 33 };
  const usual = { mode: "adaptive", priority: "balanced", minimum: 0, intervalMs: 1000 } as const;
  const plan = { ...usual, shape, maximum: terms.maximum, ...changes };
  const spec: Spec = {
    pools: [{ name: "default", plan, specHash: "" }],
    timing: {
      usualBootMs: terms.bootSeconds * 1000,
      bootTimeoutMs: 3_600_000,
      terminateEveryMs: 0,
      minimumBillMs: terms.minimumBilledSeconds * 1000,
    },
    touchedAt: 0,
  };

  function carryOut(action: Action, now: number): Outcome[] {
    if (action.kind === "launch") {
      const launch = {
        token: String(now),
        count: action.count,
        shape,
        build: "",
        reason: action.reason,
        request: "",
        triedAt: now,
      };
      return [
        { kind: "launch-prepared", launch },
        { kind: "launched", token: launch.token, machines: cloud.launch(action.count) },
      ];
    }
    if (action.kind === "terminate") {
      cloud.terminate(action.machine);
      return [{ kind: "terminated", machine: action.machine }];
    }
    if (action.kind === "retire" || action.kind === "dismiss") scheduler.removeWorker(action.machine);
    else if (action.kind !== "repeat-launch") scheduler.cordon(action.machine, action.kind !== "resume");
    return [];
  }

  const learned = after ? learnedIn(after.state, spec.pools) : { boots: [], prefixes: given?.prefixes ?? [] };
  let state = withLearned(emptyState(), learned, spec.pools);
  const warmUp: Spec = {
    ...spec,
    pools: [{ ...spec.pools[0], plan: { ...plan, minimum: Math.min(plan.maximum, given?.machines ?? 0) } }],
  };
  const result = yield* cloud.drive(
    () => {
      const now = scheduler.now * 1000;
      const view = poll();
      const decision = decide({ scheduler: view }, scheduler.now < submitAt ? warmUp : spec, state, now);
      onTick?.(decision, scheduler.now - start, { view, spec, before: state });
      const outcomes = decision.actions.flatMap((action) => carryOut(action, now));
      state = outcomes.length > 0 ? applyOutcomes(decision.state, outcomes, now).state : decision.state;
      return Math.min(plan.intervalMs, decision.nextPollMs) / 1000;
    },
    plan.intervalMs / 1000,
    plan.minimum,
  );
  return { ...result, reruns: scheduler.reruns, spans: scheduler.spans, state, endedAt: scheduler.now };
}
