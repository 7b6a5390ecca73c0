import { expect, test } from "vitest";
import { eventually } from "../support/basics.ts";
import { commandLine } from "../support/command.ts";
import { daskSession, realScheduler } from "../support/dask.ts";
import { localMode } from "../support/local-mode.ts";

test("a later cluster starts with what the first learned, until that is cleared", {
  tags: "long",
}, async () => {
  const before = await localMode();
  async function submitTo({ api }, name, policy, task) {
    const { address } = await realScheduler();
    const { py } = daskSession(address);
    await py(`futures = client.map(work, range(2), key="fit", ${task})`);
    const scaling = { maximum: 1, interval: "400ms" };
    await api.put(name, { scheduler: { address }, worker: { threads: 1 }, scaling, ...policy });
    return py;
  }
  async function remove({ api }, name) {
    await api.delete(name, "?force=true");
    await eventually(async () => expect((await api.get(name)).status).toBe(404));
  }

  const py = await submitTo(before, "nightly", {}, "seconds=4");
  await py("client.gather(futures)");
  await remove(before, "nightly");
  await before.stop();

  // The boots of this service never end, so all that its clusters know is what they were given.
  const local = await localMode({ dataDir: before.dataDir, bootDelayMs: 3_600_000 });
  const command = commandLine(local);
  const { boots, tasks } = await command.json("learned nightly");
  expect([boots, tasks]).toMatchObject([[{ pool: "default" }], [{ prefix: "fit" }]]);
  expect(tasks[0].taskMs).toBeGreaterThan(2000);
  const known = { guessed: false, workMs: 2 * tasks[0].taskMs, bootMs: boots[0].bootMs };
  for (const [name, policy] of [
    ["nightly", {}],
    ["run-2", { workload: "nightly" }],
  ]) {
    await submitTo(local, name, policy, "gate='never'");
    await eventually(async () => {
      const launch = (await local.api.events(name)).find(({ type }) => type === "launch");
      expect(launch.causes[0]).toMatchObject(known);
    });
  }
  expect((await command.run("learned run-2")).stdout).toMatch(
    /^Workload nightly\n.*\ndefault +local.*\nfit +\d/s,
  );

  expect(await command.json("learned run-2 --clear")).toMatchObject({
    name: "nightly",
    boots: [],
    tasks: [],
  });
  for (const name of ["nightly", "run-2"]) {
    await eventually(async () => {
      const [cause] = (await local.api.status(name)).causes;
      expect(cause.guessed).toBe(true);
      expect(cause.bootMs).not.toBe(known.bootMs);
    });
    await remove(local, name);
  }
  expect((await command.run("learned nightly")).stdout).toBe("Nothing is known of workload nightly.\n");
});

test("two tasks that a launched scheduler's settings put at an hour get two machines", {
  tags: "long",
}, async () => {
  const { api } = await localMode();
  const env = { DASK_DISTRIBUTED__SCHEDULER__DEFAULT_TASK_DURATIONS: "{'train': '1h'}" };
  await api.put("etl", { worker: { threads: 1, env }, scaling: { maximum: 4, interval: "400ms" } });
  const address = await eventually(async () => {
    const { scheduler } = await api.status("etl");
    expect(scheduler.state).toBe("running");
    return scheduler.address;
  });
  const { py, starts } = daskSession(address);
  await py("futures = client.map(work, range(2), key='train', gate='never')");
  await eventually(() => expect(starts()).toHaveLength(2));
  const launches = (await api.events("etl")).filter(
    ({ type, pool }) => type === "launch" && pool !== "_scheduler",
  );
  expect(launches).toMatchObject([{ machines: { length: 2 } }]);
  expect(launches[0].reason).toContain(
    "2 tasks to run, about 2 h of work according to Dask's default-task-durations",
  );
});
