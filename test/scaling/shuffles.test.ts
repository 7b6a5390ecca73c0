import { expect, test } from "vitest";
import { growthOf } from "../../src/scaling/pools/growth.ts";
import { GIB, need, seeing, storyWith, worker } from "../support/story.ts";

const CHEAP = { mode: "adaptive", priority: "cost", minimum: 0, maximum: 10 };
const waiting = (bytes, changes = {}) =>
  seeing([worker("m0", { assignedTasks: 4, runningTasks: 4, pinned: true, ...changes })], {
    readyTasks: 4,
    idleSince: undefined,
    shuffle: { state: "waiting", bytes },
  });
const growth = (tale) => growthOf(tale.spec, tale.state, tale.now);

test.each([
  ["fits", 4 * GIB, 0, []],
  ["does not fit", 16 * GIB, 0, ["launch 3"]],
  ["fits only without the unmanaged memory", 4 * GIB, 4 * GIB, ["launch 1"]],
])(
  "under the cheapest priority, a shuffle that %s gets the memory that it needs",
  (_, bytes, unmanagedBytes, actions) => {
    expect(storyWith(1, CHEAP).pass(3, waiting(bytes, { unmanagedBytes }))).toEqual(actions);
  },
);

test("a launch that could wait for other tasks is made at once for a shuffle", () => {
  const detail = { ready: 200, running: 4, agesMs: [400], after: [] };
  const work = {
    prefixes: [{ name: "transfer", active: 4, waiting: 0, finished: 0, detail }],
    readyTasks: 200,
  };
  const { scheduler } = waiting(1000);
  const actionsWith = (shuffle) =>
    storyWith(1, { ...CHEAP, priority: "balanced" }).pass(1, {
      scheduler: { ...scheduler, ...work, shuffle },
    });
  expect(actionsWith(undefined)).toEqual([]);
  expect(actionsWith(scheduler.shuffle)).toEqual([expect.stringMatching(/^launch/)]);
});

test("a shuffle waits for a decision only with room to grow, and then for one boot and a margin", () => {
  const tale = storyWith(1, { ...CHEAP, maximum: 2 });
  expect(growth(tale)).toEqual({ mayGrow: true, intervalMs: 1000, waitMs: 0, longestMs: 67_500 });
  tale.pass(1, waiting(16 * GIB));
  expect(growth(tale)).toMatchObject({ mayGrow: false, waitMs: 67_500 });
  tale.pass(68, waiting(16 * GIB));
  expect(growth(tale).waitMs).toBe(0);
});

test("a shuffle does not wait past a failed launch", () => {
  const tale = storyWith(1, CHEAP);
  tale.pass(1, waiting(16 * GIB), { replies: false });
  expect(growth(tale).waitMs).toBeGreaterThan(0);
  tale.apply({ kind: "launch-refused", token: "t1", cause: "no capacity", mayHaveLaunched: false });
  expect(growth(tale)).toMatchObject({ mayGrow: false, waitMs: 0 });
});

test("tasks that are bound to a worker, as a started shuffle's outputs are, launch nothing", () => {
  const bound = seeing([worker("m0", { assignedTasks: 400, runningTasks: 4 })], {
    prefixes: [{ name: "train", active: 400, waiting: 0, finished: 0 }],
    readyTasks: 400,
    idleSince: undefined,
    report: { needs: [need({}, 400, { bound: true, assigned: 400 })], clients: 1 },
  });
  expect(storyWith(1, { ...CHEAP, priority: "speed" }).pass(120, bound)).toEqual([]);
});
