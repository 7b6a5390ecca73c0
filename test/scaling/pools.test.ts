import { expect, test } from "vitest";
import { need, seeing, story, storyWith, worker } from "../support/story.ts";

const reporting = (workers, needs, changes = {}) => {
  const prefixes = needs.flatMap(({ ready }) => Object.entries(ready));
  return seeing(workers, {
    readyTasks: prefixes.reduce((all, [, tasks]) => all + tasks, 0),
    prefixes: prefixes.map(([name, active]) => ({ name, active, waiting: 0, finished: 0 })),
    idleSince: undefined,
    report: { needs, clients: 1 },
    ...changes,
  });
};

test("a task that takes a worker's one GPU counts as the whole worker", () => {
  const tale = story();
  tale.addPool("small", { resources: { GPU: 0.5 } });
  tale.addPool("gpu", { resources: { GPU: 1 } });
  expect(tale.pass(30, reporting([], [need({ GPU: 1 }, 3)]))).toEqual(["launch 3 gpu"]);
  expect(tale.summary.pools.map(({ target }) => target.machines)).toEqual([0, 0, 3]);
});

test.each([
  [need({ TPU: 1 }, 400), /400 tasks needing \{TPU: 1\}, which no pool has/],
  [need({}, 400, { bound: true }), /400 tasks restricted to workers that are not there/],
])("tasks that no pool can run grow nothing", (tasks, reason) => {
  const tale = story();
  tale.addPool("gpu", { resources: { GPU: 1 } });
  expect(tale.pass(30, reporting([], [tasks]))).toEqual([]);
  expect(tale.summary).toMatchObject({ unrunnable: 400, reason: expect.stringMatching(reason) });
});

test("open work fills the default pool, then a plain pool, and never one with resources", () => {
  const tale = story({ maximum: 2, targetDurationMs: 1000 });
  tale.addPool("gpu", { resources: { GPU: 1 }, maximum: 9 });
  tale.addPool("spot", { maximum: 9 });
  const work = reporting([], [need({}, 20)], { taskMs: 60_000 });
  expect(tale.pass(30, work)).toEqual(["launch 2", "launch 3 spot"]);
});

test("open tasks do not keep a GPU machine, and a pool that is removed drains", () => {
  for (const change of ["no GPU task", "removed"]) {
    const tale = storyWith(1);
    const pool = tale.addPool("gpu", { mode: "adaptive", minimum: 1, resources: { GPU: 1 } });
    const workers = ["m0", "m1"].map((name) => worker(name, { assignedTasks: 4, runningTasks: 4 }));
    const work = reporting(workers, [need({}, 99, { assigned: 8 })]);
    expect(tale.pass(70, work)).toEqual(["launch 1 gpu"]);
    if (change === "removed") tale.spec.pools.pop();
    pool.plan.minimum = 0;
    expect(new Set(tale.pass(40, work))).toEqual(new Set(["cordon m1"]));
  }
});

const advising = (workers, advice) => seeing(workers, { report: { needs: [], clients: 0, advice } });
const custom = { name: "Mine", digest: "0123abcd" };

test("custom logic sets the size within the bounds, and names who may go", () => {
  const tale = storyWith(2, { mode: "adaptive", minimum: 1, maximum: 3, custom });
  expect(tale.pass(9, advising(tale.workers, { target: 0, mayClose: [] }))).toEqual([]);
  expect(tale.pass(1, advising(tale.workers, { target: 0, mayClose: ["m1"] }))).toEqual(["cordon m1"]);
  expect(tale.pass(1, advising(tale.workers, { target: 99 }))).toEqual(["launch 1"]);
  expect(tale.reason).toBe("Mine asks for 99 workers; the maximum is 3 machines");
});

test.each([
  [{ error: "ZeroDivisionError" }, /it failed: ZeroDivisionError/],
  [undefined, /not on the scheduler/],
])("the built-in decision serves where custom logic gives %j", (advice, problem) => {
  const tale = story({ custom });
  const { scheduler } = advising([], advice);
  expect(tale.pass(1, { scheduler: { ...scheduler, readyTasks: 3 } })).toEqual(["launch 1"]);
  expect(tale.summary.custom).toEqual({
    name: "Mine",
    inForce: false,
    problem: expect.stringMatching(problem),
  });
});

test("open tasks that Dask has piled on a GPU worker grow the default pool", () => {
  const tale = story();
  tale.addPool("gpu", { minimum: 1, resources: { GPU: 1 } });
  expect(tale.pass(45, seeing([]))).toEqual(["launch 1 gpu"]);
  const piled = reporting(
    [worker("m0", { assignedTasks: 5000, runningTasks: 4 })],
    [need({}, 5000, { assigned: 5000 })],
  );
  expect(tale.pass(1, piled)).toEqual(["launch 10"]);
});

test("a pool that took the overflow keeps its busy machines once the queue is empty", () => {
  const tale = story({ maximum: 1, targetDurationMs: 1000 });
  tale.addPool("extra", { maximum: 1 });
  expect(tale.pass(45, reporting([], [need({}, 8)], { taskMs: 60_000 }))).toEqual([
    "launch 1",
    "launch 1 extra",
  ]);
  const workers = ["m0", "m1"].map((name) => worker(name, { assignedTasks: 4, runningTasks: 4 }));
  expect(tale.pass(300, reporting(workers, [need({}, 8, { assigned: 8 })]))).toEqual([]);
});

test("restricted tasks over one pool's maximum go to the next pool that has the resource", () => {
  const tale = story();
  tale.addPool("first", { resources: { GPU: 1 }, maximum: 2 });
  tale.addPool("other", { resources: { TPU: 1 } });
  tale.addPool("next", { resources: { GPU: 2 } });
  expect(tale.pass(30, reporting([], [need({ GPU: 1 }, 6)]))).toEqual(["launch 2 first", "launch 2 next"]);
});

test("a lone pool whose own arguments may give resources gets a machine for tasks that need them", () => {
  const work = reporting([], [need({ GPU: 1 }, 1)]);
  expect(story().pass(5, work)).toEqual([]);
  expect(story({ mayHaveResources: true }).pass(5, work)).toEqual(["launch 1"]);
});

test("tasks that need different resources share a machine", () => {
  const tale = story({ resources: { GPU: 1, DB: 1 }, priority: "speed" });
  expect(tale.pass(5, reporting([], [need({ GPU: 1 }, 2), need({ DB: 1 }, 2)]))).toEqual(["launch 2"]);
});
