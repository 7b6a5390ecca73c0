import type { Decision } from "../scaling/decision.ts";
import type { SchedulerView } from "../scaling/observation.ts";
import type { Spec } from "../scaling/spec.ts";
import type { Machine, State } from "../scaling/state.ts";
import { POLLS } from "../scaling/tuning.ts";

/** One tick, as all that counts usage reads it. */
export interface Tick {
  now: number;
  /** Since the tick before. */
  stepMs: number;
  spec: Spec;
  before: State;
  decision: Decision;
  /** Absent where the scheduler did not answer. */
  view?: SchedulerView;
}

/** Nobody knows when a machine ended while the service was stopped, and in local mode it ended with the service. */
export function billedIn({ before, decision, stepMs }: Tick): Machine[] {
  if (stepMs <= POLLS.longestGapMs) return before.machines;
  const left = new Set(decision.state.machines.map(({ id }) => id));
  return before.machines.filter(({ id }) => left.has(id));
}

/** By the budget's own count. */
export const dollarsIn = ({ before, decision }: Tick): number =>
  (decision.state.spend?.total ?? 0) - (before.spend?.total ?? 0);

export const isUnpriced = ({ decision: { state, summary }, before }: Tick): boolean =>
  summary.cost ? summary.cost.perHour === null : before.machines.length + state.machines.length > 0;
