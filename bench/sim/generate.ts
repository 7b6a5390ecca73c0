import { sum } from "../../src/scaling/state.ts";
import type { Cloud, Job } from "../../src/simulation/job.ts";
import { jobOf, type Step } from "./job.ts";

/** mulberry32, so that a seed always gives the same workload. */
function randomFrom(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const uniform = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  /** Evenly spread over orders of magnitude. */
  const between = (least: number, most: number) => least * (most / least) ** uniform();
  const whole = (least: number, most: number) => Math.round(between(least, most));
  const normal = () => Math.sqrt(-2 * Math.log(1 - uniform())) * Math.cos(2 * Math.PI * uniform());
  const step = (kind: string, tasks: number, seconds: number, pause = 0): Step => {
    const spread = uniform() < 0.4 ? 0 : between(0.1, 0.8);
    return {
      kind,
      pause,
      durations: Array.from({ length: tasks }, () => seconds * Math.exp(spread * normal())),
    };
  };
  return { uniform, between, whole, normal, step };
}

const FAMILIES: Record<string, (random: ReturnType<typeof randomFrom>) => Step[]> = {
  short: ({ step, whole, between }) => [step("map", whole(20, 2000), between(0.02, 1))],
  batch: ({ step, whole, between }) => [step("map", whole(50, 1500), between(1, 30))],
  long: ({ step, whole, between }) => [step("map", whole(3, 60), between(30, 300))],
  stragglers({ step, whole, between, uniform }) {
    const fit = step("map", whole(50, 800), between(1, 10));
    const [share, factor] = [between(0.005, 0.05), between(8, 40)];
    return [
      { ...fit, durations: fit.durations.map((seconds) => (uniform() < share ? seconds * factor : seconds)) },
    ];
  },
  notebook({ step, whole, between }) {
    const [tasks, seconds, pause] = [whole(4, 300), between(0.3, 8), between(4, 90)];
    return Array.from({ length: whole(3, 8) }, () => step("cell", tasks, seconds, pause * between(0.7, 1.4)));
  },
  script: (random) => stagesOf(random, false),
  graph: (random) => stagesOf(random, true),
  stream: ({ step, whole, between }) => [
    { ...step("map", whole(500, 2000), between(0.5, 6)), window: whole(16, 200) },
  ],
};

function stagesOf({ step, whole, between }: ReturnType<typeof randomFrom>, chained: boolean): Step[] {
  return Array.from({ length: whole(2, 5) }, (_, at) => {
    const stage =
      at % 2
        ? step(`reduce${at}`, whole(1, 4), between(3, 90))
        : step(`map${at}`, whole(40, 600), between(0.5, 12));
    return { ...stage, chained };
  });
}

/** How much a day changes all tasks of a prefix together, and each task besides, as deviations of the logarithm. */
const DAILY_SPREAD = { prefix: 0.1, task: 0.05 };

/** The same job, with durations that differ a little. */
export function onAnotherDay(job: Job): Job {
  const { normal } = randomFrom(
    Math.round(1000 * sum(job, ({ graph }) => sum(graph, ({ seconds }) => seconds))),
  );
  const shifts = new Map<string, number>();
  return job.map((submission) => ({
    ...submission,
    graph: submission.graph.map((task) => {
      const shift = shifts.get(task.prefix) ?? DAILY_SPREAD.prefix * normal();
      shifts.set(task.prefix, shift);
      return { ...task, seconds: task.seconds * Math.exp(shift + DAILY_SPREAD.task * normal()) };
    }),
  }));
}

export function generate(seed: number): { family: string; job: Job; cloud: Cloud } {
  const random = randomFrom(seed);
  const [family, make] = Object.entries(FAMILIES)[seed % Object.keys(FAMILIES).length] as [
    string,
    (typeof FAMILIES)[string],
  ];
  const cloud = {
    threads: 2 ** random.whole(1, 3),
    bootSeconds: random.whole(10, 300),
    minimumBilledSeconds: 60,
    maximum: random.whole(8, 40),
  };
  return { family, job: jobOf(make(random)), cloud };
}
