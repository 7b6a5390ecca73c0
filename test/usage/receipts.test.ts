import { deflateRawSync } from "node:zlib";
import { expect, test } from "vitest";
import { jobOf } from "../../bench/sim/job.ts";
import { receiptOf } from "../../src/api/receipts.ts";
import { HOUR, MINUTE } from "../../src/policy/units.ts";
import { usageAfter } from "../../src/reconcile/usage.ts";
import { sum } from "../../src/scaling/state.ts";
import { underAutoscaler } from "../../src/simulation/autoscaler.ts";
import { toEnd } from "../../src/simulation/cloud.ts";
import { estimatesFor } from "../../src/usage/estimates.ts";
import { submissionsOf } from "../../src/usage/replay.ts";
import { totalsOf } from "../../src/usage/totals.ts";
import { recorded } from "./simulated.ts";

const CLOUD = { threads: 2, bootSeconds: 20, minimumBilledSeconds: 30, maximum: 4 };
const CLUSTER = { name: "a", id: "id", createdBy: "someone" };
const WHOLE = { width: 1, time: 1 };

const step = (kind, tasks, seconds, more = {}) => ({
  kind,
  durations: Array(tasks).fill(seconds),
  pause: 0,
  ...more,
});
const within = (actual, expected, share) =>
  expect(Math.abs(actual / expected - 1)).toBeLessThanOrEqual(share);

function run(steps, cloud = CLOUD, options = {}) {
  const { truth, jobs } = recorded(jobOf(steps), cloud, options);
  return { truth, jobs, receipts: jobs.map((job) => receiptOf(CLUSTER, job)) };
}

test("a receipt has the job's time and bill, and says where each went", () => {
  const { truth, receipts } = run([step("load", 200, 4), step("sum", 1, 10)]);
  expect(receipts).toMatchObject([
    {
      ...{ heldBy: "maximum", peakMachines: 4, dollars: null, partial: true, workersLost: 0 },
      prefixes: [
        { name: "load", tasks: 200, threadSeconds: 800 },
        { name: "sum", tasks: 1, threadSeconds: 10 },
      ],
    },
  ]);
  const [{ seconds, machineSeconds, time, bill }] = receipts;
  within(seconds, truth.seconds, 0.01);
  within(machineSeconds, truth.bill, 0.01);
  within(bill.booting, truth.launches * CLOUD.bootSeconds, 0.06);
  within(bill.busy, 810 / CLOUD.threads, 0.03);
  expect(time.waitingForBoots).toBeGreaterThanOrEqual(20);
  expect(time.held).toBeGreaterThan(20);
  expect(time.running).toBeGreaterThanOrEqual(10);
});

test("a pause parts two jobs, and the machines that wait through it are billed to the first", () => {
  const { truth, receipts } = run(
    [step("a", 8, 2, { pause: 8 }), step("b", 8, 2, { pause: 2 }), step("c", 8, 2)],
    CLOUD,
    { plan: { idleTimeoutMs: 20_000 } },
  );
  expect(receipts.map(({ prefixes }) => prefixes.map(({ name }) => name))).toEqual([["a"], ["b", "c"]]);
  within(
    sum(receipts, ({ machineSeconds }) => machineSeconds),
    truth.bill,
    0.03,
  );
  expect(receipts[0].bill.idle).toBeGreaterThan(6);
});

test("a minimum's machines are billed to a job only around its tasks, even tasks that no poll saw", () => {
  const steps = [step("a", 2, 10, { pause: 300.2 }), step("quick", 2, 0.01, { pause: 20 }), step("b", 2, 10)];
  const { receipts } = run(steps, CLOUD, { plan: { minimum: 1 } });
  expect(receipts.map(({ prefixes }) => prefixes[0].name)).toEqual(["a", "quick", "b"]);
  expect(receipts[0].machineSeconds).toBeLessThan(40);
  expect(receipts[1].machineSeconds).toBeLessThan(10);
});

test("a job whose scheduler is lost ends where it was last seen", () => {
  const { ticks } = recorded(jobOf([step("a", 2, 10)]), CLOUD);
  const seen = ticks.slice(0, 10).reduce(usageAfter, undefined);
  const { view, now, ...rest } = ticks[9];
  expect(usageAfter(seen, { ...rest, now: now + MINUTE }).jobs).toMatchObject([{ state: "running" }]);
  expect(usageAfter(seen, { ...rest, view, now: now + HOUR }).jobs).toMatchObject([
    { state: "settled", endedAt: now },
    { startedAt: now + HOUR },
  ]);
});

test("a machine that ended while the service was stopped is not billed for that time", () => {
  const { ticks } = recorded(jobOf([step("a", 2, 10)]), CLOUD);
  const seen = ticks.slice(0, 10).reduce(usageAfter, undefined);
  const { decision, now, ...rest } = ticks[9];
  const emptied = { ...decision, state: { ...decision.state, machines: [] } };
  const { jobs, days } = usageAfter(seen, { ...rest, view: undefined, decision: emptied, now: now + HOUR });
  expect([jobs[0].pools[0].machineMs, days[0].machineMs]).toEqual([9000, 9000]);
});

test("an estimate has no idle time past its cluster's end", () => {
  const { jobs } = run([step("a", 8, 2)], CLOUD, { plan: { idleTimeoutMs: 10 * MINUTE } });
  const [[cost]] = toEnd(estimatesFor([{ ...jobs[0], pauseMs: 4000 }]));
  within(cost.machineSeconds, cost.seconds + 4, 0.05);
});

test("the sessions of one role count as one creator, unless they are named for people", () => {
  const sessions = ["botocore-session-17", "botocore-session-18", "ana"];
  const days = sessions.map((session) => ({
    createdBy: `ci/${session}`,
    tags: {},
    jobs: 1,
    machineMs: 1,
    dollars: 1,
  }));
  expect(totalsOf(days).byCreator).toMatchObject([{ createdBy: "ci", jobs: 2 }, { createdBy: "ci/ana" }]);
});

test("without the plugin, thread time comes from the polls", () => {
  const { receipts } = run([step("load", 100, 4)], CLOUD, { hasPlugin: false });
  expect(receipts).toMatchObject([{ prefixes: [{ name: "load", tasks: 100 }] }]);
  within(receipts[0].prefixes[0].threadSeconds, 400, 0.05);
});

test("a job of many prefixes keeps the longest in under 1 kB, and its replay all the work", () => {
  const steps = Array.from({ length: 40 }, (_, at) =>
    step(`prefix-${(at * 7919).toString(36)}`, 4, at === 5 ? 30 : 3),
  );
  const { jobs, receipts } = run(steps);
  expect(deflateRawSync(JSON.stringify(jobs[0])).length).toBeLessThan(1000);
  expect(receipts[0].prefixes[0]).toMatchObject({ name: steps[5].kind, threadSeconds: 120 });
  const replayed = submissionsOf(jobs[0], WHOLE);
  within(
    sum(replayed, ({ graph }) => sum(graph, ({ seconds }) => seconds)),
    39 * 12 + 120,
    0.05,
  );
  expect(Math.max(...replayed.map(({ pause }) => pause))).toBeLessThanOrEqual(5);
});

test("a replay keeps the slow tasks, the order of stages and a short queue", () => {
  const uneven = {
    ...step("fit", 0, 0),
    durations: Array.from({ length: 40 }, (_, at) => (at % 20 === 7 ? 30 : 2)),
  };
  const { jobs } = run([uneven, step("sum", 1, 5, { chained: true }), step("feed", 60, 2, { window: 6 })]);
  const [{ graph }, feed] = submissionsOf(jobs[0], WHOLE);
  expect(graph.filter(({ seconds }) => seconds > 25)).toHaveLength(2);
  expect(graph.at(-1)).toMatchObject({ prefix: "sum", parents: expect.arrayContaining([39]) });
  expect([feed.window, feed.graph.length]).toEqual([6, 60]);
});

test.each([
  ["stages", [step("load", 120, 4), step("merge", 1, 15), step("score", 120, 4)], CLOUD],
  [
    "cells",
    [step("cell", 24, 1, { pause: 12 }), step("cell", 24, 1, { pause: 12 }), step("cell", 24, 1)],
    CLOUD,
  ],
  ["wide machines", [step("load", 1600, 4)], { ...CLOUD, threads: 32 }],
  ["an hour", [step("train", 32, 900)], CLOUD],
])("the estimates for %s are near what those settings then take", (_, steps, cloud) => {
  const plan = { intervalMs: steps[0].durations[0] > 100 ? 30_000 : 1000 };
  const { jobs } = run(steps, cloud, { plan });
  const estimates = toEnd(estimatesFor(jobs));
  expect(estimates[0].map(({ priority, maximum }) => `${priority} ${maximum}`)).toEqual([
    "cost 4",
    "speed 4",
    "balanced 8",
  ]);
  const errors = estimates[0].flatMap(({ priority, maximum }, at) => {
    const truth = underAutoscaler(jobOf(steps), { ...cloud, maximum }, { plan: { ...plan, priority } });
    const seconds = sum(estimates, (each) => each[at].seconds) + sum(steps, ({ pause }) => pause);
    return [seconds / truth.seconds, sum(estimates, (each) => each[at].machineSeconds) / truth.bill];
  });
  // One machine more or less is a large share of so few, so it is the mean that has to be near.
  expect(sum(errors, (ratio) => Math.abs(ratio - 1)) / errors.length).toBeLessThan(0.15);
});

test("a fixed size has no estimates", () => {
  const { jobs } = run([step("load", 8, 2)], CLOUD, { plan: { mode: "fixed", minimum: 4 } });
  expect(toEnd(estimatesFor(jobs))).toEqual([[]]);
});
