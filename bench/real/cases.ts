import type { Cloud, Graph } from "../../src/simulation/job.ts";
import type { Trace } from "../traces.ts";
import { ADAPTIVE_SETTINGS, CLOUD, durationsOf, type Phase, WORKLOADS } from "../workloads.ts";

export const PRIORITIES = ["balanced", "speed", "cost"];
export const BASELINES = Object.keys(ADAPTIVE_SETTINGS);
export const SETTINGS = [...BASELINES, ...PRIORITIES];
/** `balanced` with twice the maximum. It runs only when it is named, to check the receipts' estimates. */
export const DOUBLED = "doubled";

/** The jobs of computations.py. More machines give them more memory, but no more of the host's cores. */
export const COMPUTATIONS = ["shuffle", "memory"];
const MOST_COMPUTING_MACHINES = 8;
export const WORKLOAD_NAMES = [...Object.keys(WORKLOADS), ...COMPUTATIONS];

/** One workload under one autoscaler. */
export interface Case {
  workload: string;
  setting: string;
  cloud: Cloud;
  /** What job.py is told. */
  job:
    | { computation: string }
    | { graph: Graph }
    | { phases: { name: string; durations: number[]; pause: number }[] };
}

export const computes = ({ workload }: { workload: string }): boolean => COMPUTATIONS.includes(workload);

/** Our own workloads that have a result, in their order, and then the traces. */
export function workloadsIn(results: { workload: string }[]): string[] {
  const names = new Set(results.map(({ workload }) => workload));
  return [...new Set([...WORKLOAD_NAMES.filter((name) => names.has(name)), ...[...names].sort()])];
}

export function caseOf(
  workload: string | Trace,
  setting: string,
  bootSeconds: number,
  timeScale: number,
): Case {
  const cloud = { ...CLOUD, bootSeconds, maximum: (setting === DOUBLED ? 2 : 1) * CLOUD.maximum };
  if (typeof workload !== "string") {
    const graph = workload.graph.map((task) => ({ ...task, seconds: task.seconds * timeScale }));
    return { workload: workload.name, setting, cloud, job: { graph } };
  }
  const phases = WORKLOADS[workload];
  if (!phases) {
    const small = { ...cloud, maximum: MOST_COMPUTING_MACHINES };
    return { workload, setting, cloud: small, job: { computation: workload } };
  }
  const scaled = (phase: Phase) => ({
    name: phase.name,
    durations: durationsOf(phase).map((seconds) => seconds * timeScale),
    pause: (phase.pause ?? 0) * timeScale,
  });
  return { workload, setting, cloud, job: { phases: phases.map(scaled) } };
}
