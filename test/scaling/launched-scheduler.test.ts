import { describe, expect, test } from "vitest";
import { listed, seeing, story, worker } from "../support/story.ts";

const UNREACHABLE = { pollError: "no answer" };
const withClients = (clients, workers = []) => seeing(workers, { report: { needs: [], clients } });

/** A cluster whose own scheduler, on m0, has just answered. */
function hosted(plan) {
  const tale = story(plan);
  tale.addPool("_scheduler", { mode: "fixed", minimum: 1, maximum: 1 });
  expect(tale.pass(30, UNREACHABLE)).toEqual(["launch 1 _scheduler"]);
  expect(tale.summary.phase).toBe("pending");
  tale.state = { ...tale.state, scheduler: { address: "tcp://host:8786", machine: "m0" } };
  return Object.assign(tale, { first: tale.pass(1, withClients(1)) });
}

test("the scheduler takes no room from the workers, and is kept however long it is silent", () => {
  const tale = hosted({ minimum: 2, maximum: 2 });
  expect(tale.first).toEqual(["launch 2"]);
  expect(tale.pass(3600, UNREACHABLE)).toEqual([]);
  expect(tale.summary.phase).toBe("unreachable");
});

test("a scheduler that never answers is given up, and tried again", () => {
  const tale = story();
  tale.addPool("_scheduler", { mode: "fixed", minimum: 1, maximum: 1 });
  expect(tale.pass(700, UNREACHABLE)).toEqual(["launch 1 _scheduler", "terminate m0", "launch 1 _scheduler"]);
});

test("when the scheduler's machine ends, its workers go and another is launched", () => {
  const tale = hosted({ minimum: 1 });
  const listing = [listed("m0", "gone")];
  expect(tale.pass(3, { ...UNREACHABLE, listing })).toEqual(["launch 1 _scheduler", "terminate m1"]);
});

test("on a delete the scheduler goes last", () => {
  const tale = hosted({ minimum: 1 });
  tale.spec.leaving = "delete";
  expect(tale.pass(1, withClients(1, [worker("m1")]))).toEqual(["stand-down m1"]);
  expect(tale.pass(1, withClients(1, [worker("m1", { status: "cordoned" })]))).toEqual(["dismiss m1"]);
  expect(tale.pass(3, withClients(1))).toEqual(["terminate m1", "terminate m0"]);
});

test("it stops once it has had no client for its idle time, and returns on a wake", () => {
  const tale = hosted();
  tale.spec.scheduler.idleTimeoutMs = 60_000;
  expect([...tale.pass(100, withClients(1)), ...tale.pass(100, seeing([]))]).toEqual([]);
  expect(tale.pass(60, withClients(0))).toEqual([]);
  expect(tale.pass(1, withClients(0))).toEqual(["terminate m0"]);
  expect(tale.pass(100, UNREACHABLE)).toEqual([]);
  expect(tale.summary.phase).toBe("dormant");
  tale.spec.touchedAt = tale.now;
  expect(tale.pass(5, UNREACHABLE)).toEqual(["launch 1 _scheduler"]);
});

test("a changed image replaces the scheduler only once nobody uses it", () => {
  const tale = hosted();
  tale.spec.scheduler.specHash = "new";
  expect(tale.pass(5, withClients(1))).toEqual([]);
  expect(tale.summary.warnings).toEqual([expect.stringMatching(/built from an earlier policy/)]);
  expect(tale.pass(2, withClients(0))).toEqual(["terminate m0", "launch 1 _scheduler"]);
});

test("a silent scheduler whose end no listing showed is replaced after 15 minutes of listings without it", () => {
  const tale = hosted();
  const minute = () => {
    tale.now += 59_000;
    return tale.pass(1, { ...UNREACHABLE, listing: [] });
  };
  expect(Array.from({ length: 15 }).flatMap(minute)).toEqual([]);
  expect(Array.from({ length: 3 }).flatMap(minute)).toEqual(["launch 1 _scheduler"]);
});

/** A cluster whose scheduler has an address, on m0, and has not answered yet. */
function booting(plan, own = {}) {
  const tale = story(plan);
  Object.assign(tale.addPool("_scheduler", { mode: "fixed", minimum: 1, maximum: 1 }), own);
  expect(tale.pass(2, UNREACHABLE)).toEqual(["launch 1 _scheduler"]);
  tale.state = { ...tale.state, scheduler: { address: "tcp://host:8786", machine: "m0" } };
  return tale;
}

describe("beside a scheduler that boots", () => {
  test("each pool's minimum boots too, once", () => {
    const tale = booting({ minimum: 2 });
    tale.addPool("gpu", { mode: "fixed", minimum: 1, maximum: 1 });
    expect(tale.pass(100, UNREACHABLE)).toEqual(["launch 2", "launch 1 gpu"]);
    expect(tale.summary).toMatchObject({ phase: "pending", holds: [], target: { machines: 3 } });
  });

  test("only a few machines try an image that has never booted", () => {
    const tale = booting({ minimum: 9 });
    tale.pool.untried = { image: "new", machines: 2 };
    expect(tale.pass(100, UNREACHABLE)).toEqual(["launch 2"]);
  });

  test("workers go with a scheduler that never answers, and do not boot beside its successor", () => {
    const tale = booting({ minimum: 1 });
    expect(tale.pass(610, UNREACHABLE)).toEqual([
      "launch 1",
      "terminate m0",
      "launch 1 _scheduler",
      "terminate m1",
    ]);
    tale.state = { ...tale.state, scheduler: { address: "tcp://next:8786", machine: "m2" } };
    expect(tale.pass(100, UNREACHABLE)).toEqual([]);
    expect(tale.pass(1, withClients(0))).toEqual(["launch 1"]);
  });

  test("a delete does not wait for its answer", () => {
    const tale = booting({ minimum: 1 });
    tale.pass(5, UNREACHABLE);
    tale.spec.leaving = "delete";
    expect(tale.pass(3, UNREACHABLE)).toEqual(["terminate m1", "terminate m0"]);
  });
});

describe("the scheduler's worker", () => {
  const own = (changes) => worker("m0", { threads: 1, ...changes });
  const busy = own({ assignedTasks: 1, runningTasks: 1 });
  const job = (tasks, finished = 0, workers = [busy]) =>
    seeing(workers, {
      readyTasks: tasks,
      prefixes: [{ name: "step", active: tasks, waiting: 0, finished }],
      report: { needs: [], clients: 1 },
    });
  function withWorker(plan) {
    const tale = booting(plan, { hasWorker: true, idleTimeoutMs: 60_000 });
    tale.pass(2, withClients(1, [own()]));
    return tale;
  }

  test("clients are let in once it has joined, or is long overdue", () => {
    const tale = booting({}, { hasWorker: true });
    tale.pass(60, withClients(0));
    expect(tale.summary.phase).toBe("pending");
    tale.pass(20, withClients(0));
    expect(tale.summary).toMatchObject({ phase: "active", alerts: [{ kind: "no-scheduler-worker" }] });
    expect(withWorker().summary).toMatchObject({ phase: "active", alerts: [] });
  });

  test("it times the first tasks: quick ones launch nothing, and slow ones do", () => {
    const quick = withWorker();
    expect(
      [300, 260, 220, 180, 140, 100, 60].flatMap((left) => quick.pass(1, job(left, 300 - left))),
    ).toEqual([]);
    const slow = withWorker();
    expect(slow.pass(4, job(300))).toEqual([]);
    expect(slow.summary.causes).toEqual([
      { kind: "measuring", tasks: 300 },
      { kind: "scheduler-worker", threads: 1 },
    ]);
    expect(slow.pass(2, job(300))).toEqual([expect.stringMatching(/^launch/)]);
  });

  test("it does not keep an idle scheduler, unless it holds data", () => {
    const tale = withWorker();
    expect(tale.pass(100, withClients(0, [own({ heldBytes: 1 })]))).toEqual([]);
    expect(tale.summary.holds).toEqual([{ kind: "last-copy" }]);
    expect(tale.pass(62, withClients(0, [own()]))[0]).toBe("terminate m0");
  });

  test("a delete waits for its task, also while the scheduler is silent", () => {
    const tale = withWorker();
    tale.spec.leaving = "delete";
    expect(tale.pass(1, job(1))).toEqual(["stand-down m0"]);
    expect(tale.pass(100, job(1, 0, [{ ...busy, status: "cordoned" }]))).toEqual([]);
    expect(tale.pass(100, UNREACHABLE)).toEqual([]);
    expect(tale.pass(1, job(0, 1, [own({ status: "cordoned" })]))).toEqual(["terminate m0"]);
  });

  test.each([{}, { targetDurationMs: 60_000 }])(
    "once outdated it leaves tasks to new machines, with %j",
    (plan) => {
      const tale = withWorker(plan);
      const cordoned = [own({ status: "cordoned" })];
      tale.spec.scheduler.specHash = "new";
      expect(tale.pass(1, withClients(1, [own()]))).toEqual(["stand-down m0"]);
      expect(tale.pass(5, job(1, 0, cordoned))).toEqual(["launch 1"]);
      tale.spec.scheduler.specHash = "_scheduler";
      expect(tale.pass(1, job(1, 0, cordoned))).toEqual(["resume m0"]);
    },
  );
});
