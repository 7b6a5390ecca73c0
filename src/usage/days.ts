import { DAY } from "../policy/units.ts";
import { type Day, dayOf } from "./records.ts";
import { billedIn, dollarsIn, isUnpriced, type Tick } from "./tick.ts";

/** The days after one more tick. A day's dollars are the budget's `today`, as that stood at midnight. */
export function noteDays(days: Day[], tick: Tick, newJobs: number): Day[] {
  const { now, stepMs, decision } = tick;
  const machines = billedIn(tick).length;
  const todayMs = Math.min(stepMs, now % DAY);
  const spentToday = decision.state.spend?.today ?? 0;
  const added = (list: Day[], day: string, change: (old: Day) => Partial<Day>): Day[] => {
    const old = list.find((each) => each.day === day) ?? { day, machineMs: 0, dollars: 0, jobs: 0 };
    const next = { ...old, ...change(old), unpriced: old.unpriced || isUnpriced(tick) || undefined };
    const isEmpty = next.machineMs + next.dollars + next.jobs === 0;
    return isEmpty ? list : [...list.filter((each) => each !== old), next];
  };
  const closed =
    todayMs < stepMs && tick.before.machines.length > 0
      ? added(days, dayOf(now - stepMs), (old) => ({
          machineMs: old.machineMs + machines * (stepMs - todayMs),
          dollars: old.dollars + Math.max(0, dollarsIn(tick) - spentToday),
        }))
      : days;
  return added(closed, dayOf(now), (old) => ({
    machineMs: old.machineMs + machines * todayMs,
    dollars: spentToday,
    jobs: old.jobs + newJobs,
  }));
}
