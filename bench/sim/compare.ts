import { type SimOptions, underAutoscaler } from "../../src/simulation/autoscaler.ts";
import type { Cloud, Job, Result } from "../../src/simulation/job.ts";
import { ADAPTIVE_SETTINGS } from "../workloads.ts";
import { underAdaptive } from "./adaptive.ts";
import { cached } from "./cache.ts";
import { withForesight } from "./foresight.ts";
import { onAnotherDay } from "./generate.ts";

export type Peer = keyof typeof ADAPTIVE_SETTINGS;
export const PEERS = Object.keys(ADAPTIVE_SETTINGS) as Peer[];

export type Run = Peer | "balanced" | "foresight" | "later" | "later foresight";
export type Comparison = { name: string; family: string } & Record<Run, Result> & {
    speed?: Result;
    cost?: Result;
  };

/** From the project's root, where npm runs its scripts. */
const sourcesWith = (...names: string[]) => [
  ...["cloud", "placement", "scheduler", "sorted", "tasks"].map((name) => `src/simulation/${name}.ts`),
  ...["../graph", "job", ...names].map((name) => `bench/sim/${name}.ts`),
];

const underPeers = (job: Job, cloud: Cloud) =>
  Object.fromEntries(
    PEERS.map((peer) => [peer, underAdaptive(job, cloud, ADAPTIVE_SETTINGS[peer])]),
  ) as Record<Peer, Result>;

/** Gives a function that runs a job in every way. What does not depend on our decision is kept in the folder. */
export function comparer(cacheFolder: string) {
  const peers = cached(cacheFolder, sourcesWith("../workloads", "adaptive", "compare"), underPeers);
  const foresight = cached(cacheFolder, sourcesWith("foresight"), withForesight);
  return (
    name: string,
    family: string,
    job: Job,
    cloud: Cloud,
    priorities: ("speed" | "cost")[] = [],
  ): Comparison => {
    function ours(work: Job, options?: SimOptions) {
      const result = underAutoscaler(work, cloud, options);
      if (result.reruns > 0) throw new Error(`a task of ${name} ran twice`);
      return result;
    }
    const [balanced, laterJob] = [ours(job), onAnotherDay(job)];
    return {
      ...{ name, family, ...peers(job, cloud), balanced, foresight: foresight(job, cloud) },
      later: ours(laterJob, { after: balanced }),
      "later foresight": foresight(laterJob, cloud),
      ...Object.fromEntries(priorities.map((priority) => [priority, ours(job, { plan: { priority } })])),
    };
  };
}
