import type { Job, Result, Submission } from "../../src/simulation/job.ts";
import { durationsOf, type Phase } from "../workloads.ts";

/** A short way to write tasks of one prefix that do not wait for each other. */
export interface Step extends Omit<Submission, "graph"> {
  kind: string;
  durations: number[];
  /** It is submitted with the step before it, as one graph, and each of its tasks waits for all of that step. */
  chained?: boolean;
}

export function jobOf(steps: Step[]): Job {
  const job: Job = [];
  let previous: number[] = [];
  for (const { kind, durations, pause, window, chained } of steps) {
    const before = (chained && job.pop()?.graph) || [];
    const parents = chained ? previous : [];
    const tasks = durations.map((seconds) => ({ prefix: kind, seconds, parents }));
    job.push({ graph: [...before, ...tasks], pause, window });
    previous = tasks.map((_, at) => before.length + at);
  }
  return job;
}

export const stepOf = (phase: Phase): Step => ({
  kind: phase.name,
  durations: durationsOf(phase),
  pause: phase.pause ?? 0,
});

export const productOf = ({ seconds, bill }: Result): number => seconds * bill;
