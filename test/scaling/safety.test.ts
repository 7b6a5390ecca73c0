import { expect, test } from "vitest";
import { seeing, story, storyWith, worker } from "../support/story.ts";

const UNREACHABLE = { pollError: "no answer" };
const PARKED = { minimum: 0, maximum: 0 };
const listed = (id, power = "on", token = "t0") => ({ id, token, launchedAt: 1e12, power });

test("an unreachable scheduler launches and terminates nothing, however long it lasts, and workers then get time to rejoin", () => {
  const tale = storyWith(2, PARKED);
  expect(tale.pass(3600, UNREACHABLE)).toEqual([]);
  Object.assign(tale.pool.plan, { minimum: 2, maximum: 2 });
  expect(tale.pass(1, seeing([]))).toEqual([]);
  expect(tale.pass(3600, UNREACHABLE)).toEqual([]);
  expect(tale.pass(59, seeing([]))).toEqual([]);
  expect(tale.pass(3, seeing([]))).toEqual(["terminate m0", "terminate m1", "launch 2"]);
});

test("a machine that is missing from a listing stays, and one that a stale listing revives does not come back", () => {
  const tale = storyWith(2);
  expect(tale.pass(400, { ...seeing(tale.workers), listing: [] })).toEqual([]);
  const rest = seeing([tale.workers[0]]);
  expect(tale.pass(1, { ...rest, listing: [listed("m1", "gone")] })).toEqual(["launch 1"]);
  expect(tale.pass(5, { ...rest, listing: [listed("m1")] })).toEqual([]);
  expect(tale.state.machines.map(({ id }) => id)).toEqual(["m0", "m2"]);
});

test("while paused, only machines that are stopped or never join are terminated", () => {
  const tale = story({ mode: "fixed", minimum: 3, maximum: 3 });
  tale.pass(1, seeing([]));
  tale.pool.plan.mode = "paused";
  const view = seeing([worker("m0")], { readyTasks: 500 });
  expect(tale.pass(1, { ...view, listing: [listed("m1", "stopped")] })).toEqual(["terminate m1"]);
  expect(tale.pass(590, view)).toEqual([]);
  expect(tale.pass(20, view)).toEqual(["terminate m2"]);
});

test("a pause lets closing workers go, but does not cordon those that a restart has brought back", () => {
  const tale = storyWith(1, { minimum: 0, maximum: 0 });
  const cordoned = seeing([worker("m0", { status: "cordoned" })]);
  expect([tale.pass(1, seeing(tale.workers)), tale.pass(1, cordoned)]).toEqual([
    ["cordon m0"],
    ["retire m0"],
  ]);
  tale.pool.plan.mode = "paused";
  expect(tale.pass(1, cordoned)).toEqual(["retire m0"]);
  expect(tale.pass(1, seeing(tale.workers))).toEqual([]);
  expect(tale.state.machines).toMatchObject([{ state: "ready" }]);
});

test("a launch in doubt counts, is repeated, and is not repeated past a lowered maximum", () => {
  const tale = story({ mode: "fixed", minimum: 3, maximum: 3 });
  expect(tale.pass(3, seeing([]), { replies: false })).toEqual(["launch 3", "repeat-launch"]);
  Object.assign(tale.pool.plan, { minimum: 2, maximum: 2 });
  expect(tale.pass(200, { ...seeing([]), listing: [] })).toEqual([]);
  expect(tale.pass(110, { ...seeing([]), listing: [] })).toEqual(["launch 2"]);
});

test("a refused launch backs off, and the status gives the cause", () => {
  const tale = story({ mode: "fixed", minimum: 1, maximum: 1 });
  let launches = 0;
  for (let second = 0; second < 600; second++) {
    if (tale.pass(1, seeing([]), { replies: false }).length === 0) continue;
    tale.apply({
      kind: "launch-refused",
      token: `t${launches++}`,
      cause: "VcpuLimitExceeded",
      mayHaveLaunched: false,
    });
  }
  expect(launches).toBe(9);
  expect(tale.reason).toContain("VcpuLimitExceeded");
});

test("a drain trusts only the second heartbeat after its cordon", () => {
  const tale = storyWith(1, PARKED);
  expect(tale.pass(1, seeing(tale.workers))).toEqual(["cordon m0"]);
  const at = (heartbeatAt) => seeing([worker("m0", { status: "cordoned", assignedTasks: 1, heartbeatAt })]);
  expect([1, 1, 2, 2].flatMap((beat) => tale.pass(1, at(beat)))).not.toContain("retire m0");
  expect(tale.pass(1, at(3))).toEqual(["retire m0"]);
  expect(tale.pass(1, seeing([]))).toEqual(["terminate m0"]);
});

test("a shuffle that starts during a drain undoes it on the whole machine", () => {
  const tale = storyWith(1, PARKED);
  tale.pass(1, seeing(tale.workers));
  expect(tale.pass(1, seeing([worker("m0", { status: "cordoned", pinned: true })]))).toEqual(["resume m0"]);
  expect(tale.pass(100, seeing([worker("m0", { pinned: true })]))).toEqual([]);
  expect(tale.reason).toContain("a shuffle");
});

test("workers that vanish in a drain before they were retired may be restarting, so the machine stays", () => {
  const tale = storyWith(1, PARKED);
  tale.pass(1, seeing(tale.workers));
  expect(tale.pass(30, seeing([]))).toEqual([]);
  expect(tale.pass(1, seeing(tale.workers))).toEqual(["cordon m0"]);
});

test("a machine whose termination failed, and whose worker then joined, is drained first", () => {
  const tale = story({ mode: "fixed", minimum: 1, maximum: 1 });
  tale.pass(1, seeing([]));
  Object.assign(tale.pool.plan, PARKED);
  expect(tale.pass(1, seeing([]), { replies: false })).toEqual(["terminate m0"]);
  expect(tale.pass(1, seeing([worker("m0", { assignedTasks: 1 })]))).toEqual(["cordon m0"]);
});

test("a new spec hash replaces one machine at a time, the successor first where there is room", () => {
  const tale = storyWith(2, { mode: "adaptive", maximum: 3 });
  tale.pool.specHash = "b";
  expect(tale.pass(100, seeing(tale.workers))).toEqual(["launch 1"]);
  expect(tale.pass(1, seeing([...tale.workers, worker("m2")]))).toEqual(["cordon m0"]);

  const full = storyWith(2);
  full.pool.specHash = "b";
  expect(full.pass(1, seeing(full.workers))).toEqual(["cordon m0"]);
});

test("larger machines of an earlier policy count for what they hold", () => {
  const tale = storyWith(2, {
    shape: { processes: 1, threads: 1, memoryBytes: 2 ** 31 },
    minimum: 9,
    maximum: 9,
  });
  tale.pool.specHash = "b";
  expect(tale.pass(1, seeing(tale.workers))).toEqual(["launch 1"]);
});

test("under a rate limit, retired machines share a call with the last of their scale-down", () => {
  const tale = storyWith(3, PARKED);
  tale.spec.timing.terminateEveryMs = 120_000;
  const busy = (name) => worker(name, { status: "cordoned", assignedTasks: 1, runningTasks: 1 });
  const retire = (name, ...others) => {
    tale.pass(1, seeing([worker(name, { status: "cordoned" }), ...others.map(busy)]));
    return tale.pass(5, seeing(others.map(busy)));
  };
  expect(retire("m0", "m1", "m2")).toEqual(["terminate m0"]);
  expect(retire("m1", "m2")).toEqual([]);
  expect(retire("m2")).toEqual(["terminate m1", "terminate m2"]);
});

test("the only machine is replaced only while idle, and comes back for a task that arrives meanwhile", () => {
  const tale = storyWith(1);
  tale.pool.specHash = "b";
  const busy = (status) =>
    seeing([worker("m0", { status, assignedTasks: 1, runningTasks: 1 })], { readyTasks: 1 });
  expect(tale.pass(100, busy("running"))).toEqual([]);
  expect(tale.pass(1, seeing(tale.workers))).toEqual(["cordon m0"]);
  expect(tale.pass(1, busy("cordoned"))).toEqual(["resume m0"]);
});

test("a move to larger machines drains the small ones one by one", () => {
  const tale = storyWith(24, {
    shape: { processes: 12, threads: 4, memoryBytes: 2 ** 33 },
    minimum: 2,
    maximum: 2,
  });
  tale.pool.specHash = "b";
  expect(tale.pass(1, seeing(tale.workers))).toEqual(["cordon m0"]);
});

test("a booting machine goes before an idle one, even within its paid minute", () => {
  const tale = storyWith(1, { mode: "adaptive", minimum: 2, maximum: 4 });
  expect(tale.pass(10, seeing(tale.workers))).toEqual(["launch 1"]);
  tale.pool.plan.minimum = 1;
  expect(tale.pass(30, seeing(tale.workers))).toEqual(["terminate m1"]);
});

test("while a graph has stages to come, a boot that is paid for goes on, and no idle machine goes before it", () => {
  const tale = storyWith(2, { mode: "adaptive", minimum: 3, maximum: 4 });
  const workers = [{ ...tale.workers[0], assignedTasks: 1, runningTasks: 1 }, tale.workers[1]];
  const prefixes = [
    { name: "load", active: 1, waiting: 0, finished: 0 },
    { name: "merge", active: 0, waiting: 1, finished: 0 },
  ];
  const graph = seeing(workers, { prefixes, readyTasks: 1, idleSince: undefined });
  expect(tale.pass(1, graph)).toEqual(["launch 1"]);
  tale.pool.plan.minimum = 2;
  expect(tale.pass(56, graph)).toEqual([]);
  expect(tale.pass(50, graph)).toEqual(["terminate m2"]);
});
