import { deflateRawSync } from "node:zlib";
import { expect, test } from "vitest";
import { generate } from "../../bench/sim/generate.ts";
import { stateSchema } from "../../src/scaling/state.ts";
import { underAutoscaler } from "../../src/simulation/autoscaler.ts";
import { GIB, seeing, storyWith, worker } from "../support/story.ts";
import { CLOUD, step, timeline } from "../support/timeline.ts";

test("a dozen long tasks of a new prefix get more machines while the first still run", () => {
  const { launchesAt, seconds } = timeline([step("fit", 12, 240)]);
  expect(launchesAt).toHaveLength(3);
  // The last has joined before the first tasks end, so no thread runs two.
  expect(launchesAt.at(-1)).toBeLessThan(240);
  expect(seconds).toBeLessThan(2 * 240);
});

test("machines stay through a small step of one graph", () => {
  const job = [
    step("a", 400, 4),
    step("merge", 1, 50, { chained: true }),
    step("b", 400, 4, { chained: true }),
  ];
  const { releasesAt, seconds } = timeline(job);
  expect(releasesAt[0]).toBeGreaterThan(seconds - 10);
});

test("machines stay through a small step that the client submits as they fall idle", () => {
  const job = [step("a", 16, 4), step("merge", 1, 50), step("b", 16, 4)];
  const { releasesAt, launchesAt, seconds } = timeline(job, { plan: { priority: "speed", maximum: 4 } });
  expect(launchesAt).toEqual([0, 0, 0, 0]);
  expect(releasesAt[0]).toBeGreaterThan(seconds - 5);
});

test("machines stay through an idle gap once one like it has been seen", () => {
  const { launchesAt, releasesAt } = timeline(Array(3).fill(step("a", 400, 4, { pause: 40 })));
  const [firstGap, secondGap] = [releasesAt[0], launchesAt.at(-1)];
  expect(secondGap).toBeGreaterThan(firstGap);
  expect(launchesAt.filter((at) => at > firstGap + 45)).toEqual([]);
});

test("a machine waits briefly in a workload's first gap, and longer once work has come back", () => {
  const cells = [step("a", 4, 2, { pause: 25 }), step("b", 4, 2)];
  const first = timeline(cells);
  expect(first.launches).toBe(2);
  expect(timeline(cells, { after: first }).launches).toBe(1);
  expect(timeline(cells, { plan: { priority: "speed" } }).launches).toBe(1);
});

test("a backlog that the ready machines finish within a boot launches nothing", () => {
  const job = [step("map", 8, 2, { pause: 100 }), step("map", 200, 2)];
  for (const priority of ["cost", "balanced", "speed"]) {
    expect(timeline(job, { plan: { priority, minimum: 2 } }).launchesAt).toEqual([0, 0]);
  }
});

test("data that fills the workers brings machines, which stay until it is released", () => {
  const tale = storyWith(2, { mode: "adaptive", minimum: 0, maximum: 10 });
  const holding = (gib) => tale.workers.map((one) => ({ ...one, heldBytes: gib * GIB }));
  expect(tale.pass(100, seeing(holding(4.5)))).toEqual([]);
  expect(tale.pass(45, seeing(holding(5.5)))).toEqual(["launch 1"]);
  expect(tale.reason).toContain("11 GiB of data");
  expect(tale.pass(600, seeing([...holding(4.5), worker("m2")]))).toEqual([]);
  expect(tale.pass(1, seeing([...holding(3), worker("m2")]))).toEqual(["cordon m2"]);
});

test("durations are remembered across schedulers, in a state that can be stored", () => {
  const job = [step("tiny", 1000, 0.1)];
  const first = timeline(job);
  const state = stateSchema.parse(JSON.parse(JSON.stringify(first.state)));
  expect(first.launches).toBeGreaterThan(2);
  expect(timeline(job, { after: { ...first, state } }).launches).toBe(1);
});

test("a machine stays for the time that is paid for, unless idleTimeout says otherwise", () => {
  const quick = { ...CLOUD, bootSeconds: 10 };
  expect(timeline([step("one", 1, 1)], {}, quick).releasesAt).toEqual([58]);
  expect(timeline([step("one", 1, 1)], { plan: { idleTimeoutMs: 5000 } }, quick).releasesAt).toEqual([16]);
});

test("a client that keeps its queue short still gets machines", () => {
  expect(timeline([step("map", 5000, 2, { window: 40 })]).launches).toBeGreaterThan(5);
});

test("a queue that refills gets its machines once that shows, and not near its end", () => {
  const { launchesAt } = timeline(
    [{ ...step("map", 725, 0.6), window: 31 }],
    {},
    { ...CLOUD, bootSeconds: 19 },
  );
  expect(launchesAt.length).toBeGreaterThan(1);
  expect(launchesAt[1]).toBeLessThan(19 + 5);
});

test("a small trial run does not hold back the launch for a wide stage", () => {
  const job = (tasks) => [step("load", 1, 100), step("fit", tasks, 20, { chained: true })];
  const { launchesAt } = timeline(job(200), { after: timeline(job(2)) });
  expect(launchesAt[3]).toBeLessThan(CLOUD.bootSeconds + 100 - 30);
});

test("priority trades time for money, and targetDuration overrides it", () => {
  const job = [step("map", 600, 4)];
  const [cost, balanced, speed] = ["cost", "balanced", "speed"].map((priority) =>
    timeline(job, { plan: { priority } }),
  );
  expect([speed.seconds < balanced.seconds, balanced.seconds < cost.seconds]).toEqual([true, true]);
  expect([cost.bill < balanced.bill, balanced.bill < speed.bill]).toEqual([true, true]);
  // Dask counts 600 unseen tasks as 300 s of work: 10 threads for 30 s.
  const { launchesAt } = timeline(job, { plan: { targetDurationMs: 30_000 } });
  expect(launchesAt.filter((at) => at === 0)).toHaveLength(3);
});

test("tasks that no worker takes keep one machine, launch no more, and are named", () => {
  const tale = storyWith(1, { mode: "adaptive", minimum: 0, maximum: 10 });
  expect(tale.pass(600, seeing(tale.workers, { readyTasks: 400, idleSince: undefined }))).toEqual([]);
  expect(tale.reason).toContain("no free worker takes about 400 tasks");
});

test("what is remembered stays bounded, however many task prefixes there are", () => {
  const job = Array.from({ length: 300 }, (_, at) =>
    step(`kind-${at}-${"x".repeat(500)}`, 4, 2, { pause: 2 }),
  );
  // As it is stored. DynamoDB bills a write by the kilobyte.
  const bytes = deflateRawSync(JSON.stringify(timeline(job).state)).length;
  expect(bytes).toBeLessThan(5000);
});

test("generated jobs finish, within the maximum, with no task rerun and no machine left", () => {
  for (let seed = 0; seed < 48; seed++) {
    const { job, cloud } = generate(seed);
    let most = 0;
    const onTick = ({ state }) => {
      most = Math.max(most, state.machines.length);
    };
    const plan = { priority: ["cost", "balanced", "speed"][seed % 3] };
    expect(underAutoscaler(job, cloud, { plan, onTick })).toMatchObject({
      reruns: 0,
      state: { machines: [] },
    });
    expect(most).toBeLessThanOrEqual(cloud.maximum);
  }
});

const ADAPTIVE = { mode: "adaptive", minimum: 0, maximum: 10 };
const atWork = (name, tasks, more = {}) =>
  worker(name, { assignedTasks: tasks, runningTasks: Math.min(4, tasks), ...more });

test("a thin stream over all machines drains one, but never while another is idle", () => {
  const spread = storyWith(3, ADAPTIVE);
  const thin = seeing(
    ["m0", "m1", "m2"].map((name) => atWork(name, 1)),
    { readyTasks: 3 },
  );
  expect(spread.pass(121, thin)).toEqual(["cordon m0"]);

  const held = storyWith(3, { ...ADAPTIVE, idleTimeoutMs: 1_800_000 });
  held.pass(130, seeing(held.workers));
  expect(held.pass(300, seeing([atWork("m0", 1), ...held.workers.slice(1)], { readyTasks: 1 }))).toEqual([]);
});

test("a graph's narrow stage that is spread over all machines drains one within seconds", () => {
  const prefixes = [
    { name: "merge", active: 3, waiting: 0, finished: 0 },
    { name: "store", active: 0, waiting: 1, finished: 0 },
  ];
  const workers = ["m0", "m1", "m2"].map((name) => atWork(name, 1));
  expect(storyWith(3, ADAPTIVE).pass(6, seeing(workers, { readyTasks: 3, prefixes }))).toEqual(["cordon m0"]);
});

test("a machine that was drained with a long task stays, once another is idle and can go instead", () => {
  const tale = storyWith(2, ADAPTIVE);
  const both = seeing([atWork("m0", 1), atWork("m1", 1)], { readyTasks: 2 });
  expect(tale.pass(121, both)).toEqual(["cordon m0"]);
  const outlasting = seeing([atWork("m0", 1, { status: "cordoned" }), worker("m1")], { readyTasks: 1 });
  expect(tale.pass(1, outlasting)).toEqual(["resume m0"]);
  expect(tale.pass(3, seeing([atWork("m0", 1), worker("m1")], { readyTasks: 1 }))).toContain("cordon m1");
});

test("seceded tasks, and tasks that an idle worker does not steal, launch nothing", () => {
  const prefixes = [{ name: "wait", active: 40, waiting: 0, finished: 0 }];
  const seceded = atWork("m0", 40, { runningTasks: 40, secededTasks: 40, pinned: true });
  expect(storyWith(1, ADAPTIVE).pass(600, seeing([seceded], { readyTasks: 40, prefixes }))).toEqual([]);

  const tale = storyWith(2, ADAPTIVE);
  expect(tale.pass(600, seeing([atWork("m0", 40), worker("m1")], { readyTasks: 40, prefixes }))).toEqual([]);
});

test("a worker that is paused for memory is no capacity", () => {
  const paused = seeing([worker("m0", { status: "paused" })], { readyTasks: 1, idleSince: undefined });
  expect(storyWith(1, ADAPTIVE).pass(30, paused)).toEqual(["launch 1"]);
});

test("data that fills the workers during a short job gets time to pass, but a boot at most", () => {
  const tale = storyWith(1, ADAPTIVE);
  const lastTask = (finished) => {
    const prefixes = [{ name: "sum", active: 1, waiting: 0, finished }];
    return seeing([atWork("m0", 1, { heldBytes: 7 * GIB })], { readyTasks: 1, prefixes });
  };
  const actions = Array.from({ length: 50 }, (_, second) => tale.pass(1, lastTask(second)));
  expect(actions.flat()).toEqual(["launch 1"]);
  expect(actions.findIndex((one) => one.length > 0)).toBe(45);
});
