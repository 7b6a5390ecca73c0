import { jobOf } from "../../bench/sim/job.ts";
import { underAutoscaler } from "../../src/simulation/autoscaler.ts";

export const CLOUD = { threads: 4, bootSeconds: 60, minimumBilledSeconds: 60, maximum: 30 };
export const step = (kind, tasks, seconds, more = {}) => ({
  kind,
  durations: Array(tasks).fill(seconds),
  pause: 0,
  ...more,
});

/** Runs steps or a graph in simulation, and gives when each launch and each first step of a release came. */
export function timeline(job, options = {}, cloud = CLOUD) {
  const [launchesAt, releasesAt] = [[], []];
  const onTick = ({ actions }, seconds) => {
    for (const { kind, count } of actions) {
      if (kind === "launch") launchesAt.push(...Array(count).fill(Math.floor(seconds)));
      if (kind === "cordon") releasesAt.push(Math.floor(seconds));
    }
  };
  return {
    ...underAutoscaler(job[0].graph ? job : jobOf(job), cloud, { ...options, onTick }),
    launchesAt,
    releasesAt,
  };
}
