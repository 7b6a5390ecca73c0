import { usageAfter } from "../../src/reconcile/usage.ts";
import { underAutoscaler } from "../../src/simulation/autoscaler.ts";

/** A job in the simulator, whose own figures are the truth, and the records that a run would have made of it. */
export function recorded(job, cloud, options = {}) {
  let usage: ReturnType<typeof usageAfter>;
  const jobs = new Map();
  const ticks = [];
  const truth = underAutoscaler(job, cloud, {
    ...options,
    onTick(decision, seconds, given) {
      ticks.push({ ...given, decision, now: seconds * 1000 });
      usage = usageAfter(usage, ticks.at(-1));
      for (const each of usage.jobs) jobs.set(each.startedAt, each);
    },
  });
  return { truth, ticks, jobs: [...jobs.values()] };
}
