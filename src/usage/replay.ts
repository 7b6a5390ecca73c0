import { SECOND } from "../policy/units.ts";
import { sum } from "../scaling/state.ts";
import type { Submission, Task } from "../simulation/job.ts";
import { SAME_JOB_MS } from "./jobs.ts";
import type { Job, Stage } from "./records.ts";
import { tasksOf, threadMsOf } from "./stages.ts";

/** A replay has to be quick, so a large job is shrunk. Each figure divides what it names. */
export interface Scale {
  /** Tasks and threads alike, which leaves the job's time as it is. */
  width: number;
  time: number;
}

/** Beyond this, a stage has fewer and longer tasks. */
const MOST_TASKS = 1000;
/** A stage that never showed more than this share of its tasks was submitted as its results arrived. */
const REFILLED = 0.5;

/** Two durations, a usual and a slowest, that have the stage's mean and variance. */
function durationsOf(stage: Stage, tasks: number, meanMs: number): number[] {
  const variance = Math.expm1((stage.spread ?? 0) ** 2);
  const excess = stage.meanMs ? (stage.slowestMs ?? 0) / stage.meanMs - 1 : 0;
  const isEven = excess <= variance || tasks < 2 || tasks < tasksOf(stage) / 2;
  const slow = isEven ? 0 : Math.min(tasks - 1, Math.round((tasks * variance) / (variance + excess ** 2)));
  const usual = Math.max(0, 1 - (slow * excess) / (tasks - slow));
  const slowUpTo = (at: number) => Math.round((at * slow) / tasks);
  return Array.from({ length: tasks }, (_, at) => {
    const factor = slowUpTo(at + 1) > slowUpTo(at) ? 1 + excess : usual;
    return (factor * meanMs) / SECOND;
  });
}

interface Placed {
  stage: Stage;
  /** The place of its first task in the graph, and its tasks' durations. */
  first: number;
  seconds: number[];
}

/**
 * What a task waits for, from when its stage began. After a stage that had ended, it waits for the tasks of that which
 * end last. Beside one that still ran, it waits for its own share of that.
 */
function parentsOf(stage: Stage, earlier: Placed[], tasks: number): (at: number) => number[] {
  if (!stage.waited) return () => [];
  const ended = earlier.filter((each) => each.stage.toMs <= stage.fromMs);
  const last = ended.toSorted((a, b) => a.stage.toMs - b.stage.toMs).at(-1);
  const beside = earlier.findLast((each) => !ended.includes(each));
  if (last && (!beside || last.stage.toMs === stage.fromMs)) {
    const { first, seconds } = last;
    const ends = new Set([seconds.length - 1, seconds.lastIndexOf(Math.max(...seconds))]);
    return () => [...ends].map((at) => first + at);
  }
  if (!beside) return () => [];
  return (at) => [beside.first + Math.ceil(((at + 1) * beside.seconds.length) / tasks) - 1];
}

/** A job like the recorded one: the same work, in the same stages and order. It has no data. */
export function submissionsOf(job: Job, scale: Scale): Submission[] {
  // Transfers, and the stages that were dropped from the record, are spread over the tasks.
  const overhead = Math.max(1, job.busyMs / (sum(job.stages, threadMsOf) || 1));
  const submissions: Submission[] = [];
  let placed: Placed[] = [];
  let isClosed = true;
  for (const stage of job.stages) {
    const tasks = Math.min(MOST_TASKS, Math.ceil(tasksOf(stage) / scale.width));
    const workMs = (threadMsOf(stage) * overhead * Math.ceil(tasksOf(stage) / scale.width)) / tasksOf(stage);
    const seconds = durationsOf(stage, tasks, workMs / tasks / scale.time);
    const atOnce = (count: number) => Math.max(1, Math.ceil(count / scale.width));
    const isRefilled = !stage.waited && stage.most > 0 && stage.most < REFILLED * tasksOf(stage);
    const pauseMs = stage.fromMs - Math.max(...placed.map((each) => each.stage.toMs));
    if (isClosed || isRefilled || (!stage.waited && pauseMs >= 0)) {
      const before = submissions.at(-1);
      // A longer gap was the time of a stage that the record has dropped.
      if (before) before.pause = Math.min(Math.max(0, pauseMs), SAME_JOB_MS) / SECOND / scale.time;
      submissions.push({ graph: [], pause: 0, window: isRefilled ? atOnce(stage.most) : undefined });
      placed = [];
    }
    isClosed = isRefilled;
    const { graph } = submissions.at(-1) as Submission;
    const first = graph.length;
    const inputsOf = parentsOf(stage, placed, tasks);
    // Tasks that waited while no other stage ran were waiting for each other.
    const isAlone = job.stages.every(
      (each) => each === stage || each.toMs <= stage.fromMs || each.fromMs >= stage.toMs,
    );
    const lanes =
      isAlone && !isRefilled && stage.width > 0 && stage.width < REFILLED * stage.most
        ? atOnce(stage.width)
        : tasks;
    for (const [at, own] of seconds.entries()) {
      const task: Task = {
        prefix: stage.name,
        seconds: own,
        parents: at < lanes ? inputsOf(at) : [first + at - lanes],
      };
      graph.push(task);
    }
    placed.push({ stage, first, seconds });
  }
  return submissions;
}
