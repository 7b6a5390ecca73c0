import { describe, expect, test } from "vitest";
import { forecast } from "../../src/scaling/demand/forecast.ts";
import { stateSchema } from "../../src/scaling/state.ts";
import { seeing, story, storyWith, worker } from "../support/story.ts";
import { step, timeline } from "../support/timeline.ts";

const HOUR = 3_600_000;
const ADAPTIVE = { mode: "adaptive", minimum: 0, maximum: 10 };

/** A prefix as the plugin gives it. */
const prefix = (name, { ready = 0, running = 0, waiting = 0, ageMs = 0, ms = 0, ...detail }) => ({
  name,
  active: running || ready,
  waiting,
  finished: 0,
  told: ms ? { ms, by: "annotation" } : undefined,
  detail: { ready, running, agesMs: running ? [ageMs] : [], after: [], ...detail },
});

/** One worker of four threads runs what is running. */
function withWork(...prefixes) {
  const total = (field) => prefixes.reduce((tasks, { detail }) => tasks + detail[field], 0);
  const busy = worker("m0", { assignedTasks: total("running"), runningTasks: total("running") });
  return seeing([busy], { prefixes, readyTasks: total("ready"), idleSince: undefined });
}

function judged(...prefixes) {
  const tale = storyWith(1, ADAPTIVE);
  tale.pass(1, withWork(...prefixes));
  return tale.summary.causes[0];
}

describe("a forecast", () => {
  const stage = (tasks, taskMs, more = {}) => {
    return {
      tasks,
      taskMs,
      slowestMs: taskMs,
      width: tasks,
      running: [],
      parents: [],
      children: [],
      ...more,
    };
  };
  const terms = { bootMs: 40, minimumBillMs: 60 };
  const [present, unlaunched] = [
    { machines: 1, threads: 4, readyInMs: 0, prepaidMs: 0 },
    { machines: 1, threads: 4, readyInMs: 40 },
  ];

  test("runs stages side by side, unless one waits for the other", () => {
    expect(forecast([stage(2, 100), stage(2, 70)], [present], terms).timeMs).toBe(100);
    const chain = [stage(2, 100, { children: [1] }), stage(2, 70, { parents: [0] })];
    expect(forecast(chain, [present], terms)).toMatchObject({ timeMs: 170, billMs: 170 });
  });

  test("starts a stage beside its parent's slowest task, where both overlap", () => {
    const timeOf = (parent, child) => {
      const first = stage(4, 100, { slowestMs: 300, children: [1], overlaps: parent });
      return forecast([first, stage(4, 100, { parents: [0], width: 2, overlaps: child })], [present], terms)
        .timeMs;
    };
    expect([timeOf(true, true), timeOf(true, false), timeOf(false, true)]).toEqual([400, 500, 500]);
  });

  test("bills a machine from one boot before the stage that needs it", () => {
    const stages = [stage(1, 500, { children: [1] }), stage(8, 100, { parents: [0] })];
    expect(forecast(stages, [present], terms)).toEqual({ timeMs: 700, billMs: 700, fullAtMs: 500 });
    expect(forecast(stages, [present, unlaunched], terms)).toMatchObject({ timeMs: 600, billMs: 600 + 140 });
  });
});

describe("the graph", () => {
  test("machines go during a long narrow stage, and come back ahead of the wide one", () => {
    const chained = { chained: true };
    const job = [step("load", 24, 60), step("merge", 1, 600, chained), step("score", 24, 60, chained)];
    const plan = { priority: "speed" };
    const { launchesAt, releasesAt, seconds } = timeline(job, { plan, after: timeline(job, { plan }) });
    const mergeEnds = 60 + 60 + 600;
    const again = launchesAt.filter((at) => at > 0);
    expect(releasesAt.filter((at) => at < mergeEnds / 2)).toHaveLength(5);
    expect(again[0]).toBeGreaterThan(mergeEnds / 2);
    expect(again.at(-1)).toBeLessThan(mergeEnds - 30);
    expect(seconds).toBeLessThan(mergeEnds + 60 + 30);
  });

  test("a wide stage gets machines when its own parent is about to end, whatever else runs", () => {
    const parents = [
      prefix("quick", { ready: 1, running: 1, ms: 10_000 }),
      prefix("slow", { ready: 1, running: 1, ms: 600_000 }),
    ];
    const behind = (parent) => judged(...parents, prefix("wide", { waiting: 36, ms: HOUR, after: [parent] }));
    expect(behind("quick").machines).toBe(10);
    expect(behind("slow").machines).toBe(1);
  });

  test("prefixes that wait for each other, as in a loop, are all counted", () => {
    const cause = judged(
      prefix("a", { ready: 1, running: 1, waiting: 3, ms: 100_000, after: ["b"] }),
      prefix("b", { waiting: 4, ms: 100_000, after: ["a"] }),
    );
    expect(cause.workMs).toBeCloseTo(800_000, -5);
    expect(cause.doneInMs).toBeGreaterThan(250_000);
  });

  test("more prefixes than a forecast plays are all counted", () => {
    const many = Array.from({ length: 200 }, (_, at) => prefix(`p${at}`, { ready: 5 }));
    expect(judged(prefix("a", { ready: 4, running: 4 }), ...many)).toMatchObject({ ready: 1004 });
  });
});

describe("the prior", () => {
  const tasks = { ready: 40, running: 4 };

  test("tasks that run on without an end are believed ever longer, and stay a guess", () => {
    const causes = [0, 10_000, 300_000, 5 * HOUR].map((ageMs) => judged(prefix("fit", { ...tasks, ageMs })));
    const works = causes.map(({ workMs }) => workMs);
    expect(works).toEqual([...new Set(works)].sort((a, b) => a - b));
    expect(works[3]).toBeGreaterThan(36 * 5 * HOUR);
    expect(causes.map(({ guessed }) => guessed)).toEqual([true, true, true, true]);
    expect([causes[0].machines, causes[3].machines]).toEqual([1, 10]);
  });

  test("finished tasks replace it, and one straggler does not lengthen the rest", () => {
    const timed = { count: 200, meanMs: 2000, spread: 0.1 };
    const usual = judged(prefix("fit", { ...tasks, timed }));
    expect(usual).toMatchObject({ guessed: false, workMs: expect.closeTo(80_000, -4), machines: 1 });
    const agesMs = [100_000, 1000, 1000, 1000];
    expect(judged(prefix("fit", { ...tasks, timed, agesMs })).machines).toBe(1);
  });

  test("an unseen prefix is guessed longer after slow ones, and shorter after quick ones", () => {
    const guessAfter = (...durations) => {
      const tale = storyWith(1, ADAPTIVE);
      const kinds = durations.map((taskMs, at) => ({
        name: `p${at}`,
        taskMs,
        width: 40,
        measuredAt: tale.now,
      }));
      tale.state = { ...tale.state, experience: { ...tale.state.experience, kinds } };
      tale.pass(1, withWork(prefix("fit", tasks)));
      return tale.summary.causes[0];
    };
    const [quick, usual, slow] = [guessAfter(200, 300), guessAfter(), guessAfter(90_000, 120_000)];
    expect(quick.workMs).toBeLessThan(usual.workMs / 4);
    expect(slow.workMs).toBeGreaterThan(usual.workMs * 4);
    expect([quick.guessed, slow.guessed]).toEqual([true, true]);
  });

  test("a told duration holds until tasks have far outlasted it", () => {
    const at = (ageMs) => judged(prefix("fit", { ...tasks, ms: 10_000, ageMs }));
    expect(at(9000)).toMatchObject({ guessed: false, toldBy: "annotation" });
    expect(at(60_000)).toMatchObject({ guessed: true, toldBy: undefined });
    expect(at(60_000).workMs).toBeGreaterThan(36 * 60_000);
  });
});

test.each([
  ["a million short tasks", 1_000_000, 10_000],
  ["a few tasks of a day each", 40, 24 * HOUR],
])("%s get their machines at once, although a minute is nothing to them", (_, ready, ms) => {
  const prefixes = [prefix("fit", { ready, ms })];
  expect(story().pass(1, seeing([], { prefixes, readyTasks: ready, idleSince: undefined }))).toEqual([
    "launch 10",
  ]);
  expect(judged(prefix("fit", { ready, running: 4, ms })).machines).toBe(10);
});

test("a job's slow last task is no idle gap, so no machine waits for another such", () => {
  const job = [step("fit", 8, 5), step("report", 1, 80, { chained: true })];
  const { state, seconds, releasesAt } = timeline(job, { plan: { priority: "speed", maximum: 1 } });
  expect(state.experience.bursts).toHaveLength(1);
  expect(releasesAt[0] - seconds).toBeLessThan(40);
});

test("a run that was stored without the plugin's figures goes on", () => {
  const tale = storyWith(1, ADAPTIVE);
  const run = { since: tale.now - 60_000, busyMs: 240_000, done: 8, width: 40, finished: 8, running: 4 };
  const stored = { ...tale.state, experience: { ...tale.state.experience, kinds: [{ name: "fit", run }] } };
  tale.state = stateSchema.parse(JSON.parse(JSON.stringify(stored)));
  const { detail, ...stock } = prefix("fit", { ready: 32, running: 4 });
  const { scheduler } = withWork({ ...stock, detail });
  tale.pass(1, { scheduler: { ...scheduler, prefixes: [{ ...stock, finished: 8 }] } });
  expect(tale.summary.causes[0]).toMatchObject({ guessed: false, workMs: expect.closeTo(750_000, -5.3) });
});
