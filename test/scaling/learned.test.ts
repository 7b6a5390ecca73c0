import { expect, test } from "vitest";
import { learnedIn, withLearned } from "../../src/scaling/learned.ts";
import { need, seeing, story, storyWith, worker } from "../support/story.ts";

const HOUR = 3_600_000;
const ONE_THREAD = { shape: { processes: 1, threads: 1, memoryBytes: 2 ** 33 } };
const ADAPTIVE = { mode: "adaptive", minimum: 0, maximum: 10 };

const queued = (tasks, prefix = {}) =>
  seeing([], {
    prefixes: [{ name: "fit", active: tasks, waiting: 0, finished: 0, ...prefix }],
    readyTasks: tasks,
    idleSince: undefined,
  });

/** One worker runs four tasks at a time, of `seconds` each. */
function work(tale, { seconds, waves = 3, readyTasks = 4, ...prefix }) {
  for (let second = 0; second <= waves * seconds; second++) {
    const finished = 4 * Math.floor(second / seconds);
    const prefixes = [{ name: "fit", active: 4, waiting: 0, finished, ...prefix }];
    const busy = worker("m0", { assignedTasks: 4, runningTasks: 4 });
    tale.pass(1, seeing([busy], { prefixes, readyTasks, idleSince: undefined }));
  }
}
const finish = (tale) => tale.pass(1, seeing([worker("m0")]));

function after(earlier, plan = {}) {
  const tale = story(plan);
  tale.state = withLearned(tale.state, learnedIn(earlier.state, earlier.spec.pools), tale.spec.pools);
  return tale;
}

test.each([
  ["annotation", "the duration annotation"],
  ["default-task-durations", "Dask's default-task-durations"],
  ["unknown-task-duration", "Dask's unknown-task-duration"],
])("two tasks that take an hour by %s get two machines from zero", (by, words) => {
  const tale = story(ONE_THREAD);
  expect(tale.pass(1, queued(2, { told: { ms: HOUR, by } }))).toEqual(["launch 2"]);
  expect(tale.summary.causes[0]).toMatchObject({ workMs: 2 * HOUR, guessed: false, toldBy: by });
  expect(tale.reason).toContain(`of work according to ${words}`);
  expect(story(ONE_THREAD).pass(1, queued(2))).toEqual(["launch 1"]);
});

test("tasks that need a resource take as long as they are told to", () => {
  const tale = story();
  tale.addPool("gpu", { resources: { GPU: 1 } });
  const { scheduler } = queued(2, { name: "train", told: { ms: HOUR, by: "annotation" } });
  const report = { needs: [need({ GPU: 1 }, 2, { taskMs: undefined })], clients: 1 };
  expect(tale.pass(1, { scheduler: { ...scheduler, report } })).toEqual(["launch 2 gpu"]);
});

test("a measured duration replaces the user's word, until the user gives another", () => {
  const first = storyWith(1);
  const told = { ms: HOUR, by: "annotation" };
  work(first, { seconds: 2, told });
  finish(first);
  const launches = (prefix) => after(first, ONE_THREAD).pass(1, queued(2, prefix));
  expect(launches({ told })).toEqual(["launch 1"]);
  expect(launches({ told: { ms: 2 * HOUR, by: "unknown-task-duration" } })).toEqual(["launch 1"]);
  expect(launches({ told: { ...told, ms: 2 * HOUR } })).toEqual(["launch 2"]);
});

test("a new cluster starts with the boot time and the durations of the last, its unfinished stage too", () => {
  const first = storyWith(1);
  work(first, { seconds: 100, waves: 2 });
  const second = after(first, ONE_THREAD);
  second.spec.timing.usualBootMs = 100_000;
  expect(second.pass(1, queued(2))).toEqual(["launch 2"]);
  expect(second.summary.causes[0]).toMatchObject({ guessed: false, bootMs: 45_000 });
});

test("a boot time is only for machines of its kind, and the first new boot replaces it", () => {
  const first = storyWith(1);
  const learned = learnedIn(first.state, first.spec.pools);
  const other = [{ name: "default", specHash: "b" }];
  expect(withLearned(story().state, learned, other).bootMs).toBeUndefined();
  expect(learnedIn(first.state, other).boots).toEqual([]);

  const second = after(first, { mode: "fixed", minimum: 1, maximum: 1 });
  expect(learnedIn(second.state, second.spec.pools).boots).toEqual([]);
  second.pass(90, seeing([]));
  finish(second);
  expect(learnedIn(second.state, second.spec.pools).boots).toMatchObject([{ bootMs: 90_000 }]);
});

test.each([
  [3600, 2],
  [1, 20],
])("a remembered %d s yields to %d s within a run", (was, seconds) => {
  const tale = storyWith(1, { ...ADAPTIVE, maximum: 1 });
  const prefixes = [{ name: "fit", taskMs: 1000 * was, measuredAt: 0 }];
  tale.state = withLearned(tale.state, { boots: [], prefixes }, []);
  work(tale, { seconds, waves: 10, readyTasks: 100 });
  const taskSeconds = tale.summary.causes[0].workMs / 100 / 1000;
  expect(Math.abs(Math.log2(taskSeconds / seconds))).toBeLessThan(1);
});

test("75 task prefixes are all remembered, and a thousand are not", () => {
  const remembered = (length) => {
    const tale = storyWith(1);
    const prefixes = Array.from({ length }, (_, at) => ({
      name: `step${at}`,
      active: 1,
      waiting: 0,
      finished: 0,
    }));
    const busy = worker("m0", { threads: length, assignedTasks: length });
    tale.pass(3, seeing([busy], { prefixes, readyTasks: length }));
    const done = prefixes.map((each) => ({ ...each, active: 0, finished: 1 }));
    tale.pass(1, seeing([worker("m0")], { prefixes: done }));
    return learnedIn(tale.state, []).prefixes.length;
  };
  expect([remembered(75), remembered(1000)]).toEqual([75, 200]);
});
