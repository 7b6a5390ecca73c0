import { keyOf, runningTasksOf } from "../scaling/demand/learning.ts";
import { hasWaitingTasks, type PrefixView, type SchedulerView } from "../scaling/observation.ts";
import { sum } from "../scaling/state.ts";
import type { Job, Stage } from "./records.ts";
import type { Tick } from "./tick.ts";

const MOST_STAGES = 12;

/** Without the plugin, tasks whose results are released at once are never counted. */
export const tasksOf = ({ finished, most, meanMs }: Stage): number =>
  Math.max(1, meanMs === undefined ? Math.max(finished, most) : finished);

/** By the workers' own clocks, where the plugin tells. */
export const threadMsOf = (stage: Stage): number =>
  stage.meanMs === undefined ? stage.busyMs : stage.meanMs * stage.finished;

/** Adds one poll to the job's stages, in place. When the list is full, the least of those that have ended goes. */
export function noteStages(job: Job, view: SchedulerView, { before, now, stepMs }: Tick): void {
  const atMs = now - job.startedAt;
  const active = sum(view.prefixes, (each) => each.active);
  const busyMs = job.startedAt === now ? 0 : runningTasksOf(view) * stepMs;
  const names = new Set(view.prefixes.map(keyOf));

  function begin(name: string): Stage | undefined {
    if (job.stages.length >= MOST_STAGES) {
      const ended = job.stages.filter((each) => !names.has(each.name) || each.toMs < atMs - 2 * stepMs);
      const [least] = ended.sort((a, b) => threadMsOf(a) - threadMsOf(b));
      if (!least) return undefined;
      job.stages.splice(job.stages.indexOf(least), 1);
    }
    const wasKnown = before.experience.kinds.some((each) => each.name === name && each.taskMs !== undefined);
    const counts = { finished: 0, counted: 0, width: 0, most: 0, busyMs: 0 };
    const stage = { name, fromMs: atMs, toMs: atMs, waited: job.hasWaitingTasks, wasKnown, ...counts };
    job.stages.push(stage);
    return stage;
  }

  for (const prefix of view.prefixes) {
    const name = keyOf(prefix);
    const ready = prefix.detail?.ready ?? (prefix.active > 0 ? shareOf(view.readyTasks, prefix, active) : 0);
    const hasRun = ready > 0 || prefix.detail?.timed !== undefined;
    const known = job.stages.find((each) => each.name === name);
    const stage = known ?? (hasRun ? begin(name) : undefined);
    if (!stage) continue;
    // A stock scheduler's count includes the results of earlier jobs.
    if (!known && !view.report) stage.counted = prefix.finished;
    if (hasRun) stage.toMs = atMs;
    stage.busyMs += shareOf(busyMs, prefix, active);
    noteCounts(stage, prefix, ready, view.report !== undefined);
  }
  job.busyMs += busyMs;
  job.hasWaitingTasks = hasWaitingTasks(view);
}

const shareOf = (total: number, { active }: PrefixView, allActive: number): number =>
  Math.round((total * active) / (allActive || 1));

function noteCounts(stage: Stage, prefix: PrefixView, ready: number, hasPlugin: boolean): void {
  const { finished, waiting, detail, told } = prefix;
  const added = Math.max(0, finished - stage.counted);
  stage.finished += added;
  // The plugin counts from zero again once a prefix has no task left.
  stage.counted = hasPlugin && ready + waiting === 0 ? 0 : finished;
  stage.width = Math.max(stage.width, ready);
  stage.most = Math.max(stage.most, ready + waiting);
  if (told) stage.wasKnown = true;
  if (!detail) return;
  stage.slowestMs = Math.round(Math.max(stage.slowestMs ?? 0, ...detail.agesMs));
  if (!detail.timed || added === 0) return;
  // `timed` covers only this run of the prefix, and a job may have several.
  const own = Math.min(1, finished / stage.finished);
  const meanMs = own * detail.timed.meanMs + (1 - own) * (stage.meanMs ?? detail.timed.meanMs);
  stage.meanMs = Number(meanMs.toPrecision(4));
  stage.spread = Number(detail.timed.spread.toFixed(2));
}
