import { expect, test } from "vitest";
import { jobOf } from "../../bench/sim/job.ts";
import { DAY, HOUR, MINUTE } from "../../src/policy/units.ts";
import { dayOf } from "../../src/usage/records.ts";
import { eventually } from "../support/basics.ts";
import { NO_SCHEDULER } from "../support/command.ts";
import { realScheduler } from "../support/dask.ts";
import { manualService } from "../support/runs.ts";
import { recorded } from "./simulated.ts";

const CLOUD = { threads: 2, bootSeconds: 5, minimumBilledSeconds: 5, maximum: 2 };

test("jobs come in pages, newest first, with the same estimates wherever a page ends, and outlast a delete", async () => {
  const { api, services, startRun, skip } = await manualService();
  const { id } = (await api.put("a", { scheduler: { address: NO_SCHEDULER }, scaling: { maximum: 2 } })).body;
  const { jobs } = recorded(
    jobOf(["x", "y", "z"].map((kind) => ({ kind, durations: [3, 3], pause: 8 }))),
    CLOUD,
  );
  const start = Date.now() - HOUR;
  for (const { startedAt, endedAt, ...job } of jobs) {
    const times = { startedAt: Math.round(start + startedAt), endedAt: Math.round(start + endedAt) };
    await services.store.writeJob(id, { ...job, ...times, billedUntil: times.endedAt });
  }
  const read = async (query = "") => (await api.call("GET", `/v1/clusters/a/usage${query}`)).body;
  async function readAll(limit, cursor = "") {
    const page = await read(`?limit=${limit}&cursor=${cursor}`);
    return page.next ? [...page.jobs, ...(await readAll(limit, page.next))] : page.jobs;
  }

  const all = await readAll(100);
  expect(all.map(({ prefixes, estimates }) => [prefixes[0].name, estimates.length])).toEqual([
    ["z", 3],
    ["y", 3],
    ["x", 3],
  ]);
  const times = (list) =>
    list.map(({ startedAt, estimates }) => [startedAt, estimates.map(({ seconds }) => seconds)]);
  expect(times(await readAll(1))).toEqual(times(all));
  expect((await read(`?until=${all[1].startedAt}&limit=1`)).jobs).toMatchObject([
    { startedAt: all[1].startedAt },
  ]);
  expect((await read(`?since=${all[1].endedAt}&estimates=false`)).jobs).toEqual(
    all.slice(0, 2).map(({ estimates, ...rest }) => rest),
  );
  expect(await read("?since=10m")).toMatchObject({ jobs: [], next: null });
  expect(await read("?since=soon")).toMatchObject({ status: 400, errors: [{ field: "since" }] });

  await api.delete("a", "?force=true");
  await (await startRun("a")).ended;
  expect(await read("?estimates=false")).toMatchObject({ jobs: { length: 3 }, endedAt: expect.any(String) });
  skip(31 * DAY);
  expect((await read()).status).toBe(404);
});

test("totals agree with the budget's count, over midnight and after a delete", async () => {
  const { api, services, startRun, skip } = await manualService({ limits: { prices: { local: 6 } } });
  skip(DAY - (Date.now() % DAY) - 20 * MINUTE);
  const { address } = await realScheduler();
  const tags = { team: "=ml" };
  await api.put("a", {
    scheduler: { address },
    machine: { tags },
    scaling: { mode: "fixed", size: "2 machines" },
  });
  const totals = async (since) => (await api.call("GET", `/v1/usage?since=${since}`)).body.totals;
  const tickUntil = async (check) => {
    const run = await startRun("a");
    await eventually(async () => check(await api.status("a")));
    await run.stop();
    return (await api.status("a")).cost;
  };

  await tickUntil(({ machines, cost }) => expect([machines.length, cost.perHour]).toEqual([2, 12]));
  skip(30 * MINUTE);
  const cost = await tickUntil(({ cost }) => expect(cost.today).toBeGreaterThan(1));
  const [both, today] = [await totals("2d"), await totals(`${dayOf(services.clock.now())}T00:00:00Z`)];
  expect(today.all.dollars).toBeCloseTo(cost.today, 4);
  expect(both.all.dollars).toBeCloseTo(cost.total, 4);
  expect(both.all.dollars - today.all.dollars).toBeGreaterThan(3);
  expect((both.all.machineSeconds * 6) / 3600).toBeCloseTo(cost.total, 2);
  expect(both).toMatchObject({
    byCluster: [{ name: "a", ...both.all }],
    byCreator: [{ createdBy: "tester", ...both.all }],
    byTag: [{ key: "team", value: "=ml", ...both.all }],
  });

  await api.delete("a", "?force=true");
  await (await startRun("a")).ended;
  const ended = (await api.call("GET", "/v1/clusters/a/ended")).body;
  expect((await totals("2d")).all.dollars).toBeCloseTo(ended.cost.total, 4);
});
