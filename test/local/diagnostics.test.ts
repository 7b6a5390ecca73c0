import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Host } from "../../src/local/machines/host.ts";
import { hostProcesses } from "../../src/shared/processes.ts";
import { eventually, onEachDask, pythons } from "../support/basics.ts";
import { daskSession } from "../support/dask.ts";
import { localMode } from "../support/local-mode.ts";

const scaling = { mode: "fixed", size: 1, interval: "400ms" };

const logOf = async (api, machine) =>
  (await api.call("GET", `/v1/clusters/a/logs?limit=1000&machine=${machine}`)).body.lines
    .map(({ text }) => text)
    .join("\n");

const eventOf = (api, type, text) =>
  eventually(async () => {
    const events = await api.events("a");
    expect(events).toContainEqual(expect.objectContaining({ type, reason: expect.stringMatching(text) }));
    return events.findLast((event) => event.type === type);
  });

const TASKS = `
def doomed(how):
    import os, time
    if os.path.exists(GATE + how):
        return "second try"
    print(f"about to die by {how}")
    while not os.path.exists(GATE + how):
        time.sleep(0.05)
    if how == "kill":
        os.kill(os.getpid(), 9)
    held = b"x" * 400_000_000
    time.sleep(600)
`;

onEachDask((dask) => {
  test("events and logs tell why a worker died mid-task, and a delete leaves only those", async () => {
    const { api, dataDir } = await localMode({ python: pythons[dask] });
    await api.put("a", { worker: { memory: "350MB" }, scaling });
    const { scheduler, machines } = await eventually(async () => {
      const status = await api.status("a");
      expect(status.workers).toBe(1);
      return status;
    });
    const [{ id }] = machines;
    const { py } = daskSession(scheduler.address, pythons[dask]);
    await py(`GATE = ${JSON.stringify(join(dataDir, "gate-"))}\n${TASKS}`);
    const dashboard = await py("client.dashboard_link");
    expect(await (await fetch(new URL("/health", dashboard))).text()).toBe("ok");

    for (const [how, cause] of [
      ["kill", "killed by signal 9"],
      ["memory", "out of memory, at over 95% of its limit"],
    ]) {
      await py(`future = client.submit(doomed, "${how}", key="doomed-${how}")`);
      await eventually(async () => expect(await logOf(api, id)).toContain(`about to die by ${how}`));
      await py(`wait_for_nannies(); open(GATE + "${how}", "w").close()`);
      expect(await eventOf(api, "worker-lost", cause)).toMatchObject({
        machines: [id],
        reason: expect.stringContaining(`doomed-${how}`),
      });
      // An old Dask's restart can hang on a worker that is just starting, or has a task.
      expect(await py("future.result()")).toBe("second try");
      await py("wait_for_nannies(); client.restart(); None");
    }

    await api.patch("a", { scaling: { size: 0 } });
    await eventually(async () => expect((await api.status("a")).machines).toEqual([]));
    expect((await logOf(api, id)).match(/(?<=dask-autoscaler: cause: ).*/g)).toEqual([
      expect.stringMatching(/^worker process \d+ was killed by signal 9$/),
      expect.stringMatching(/^worker tcp:\S+ was out of memory/),
    ]);
    expect(await logOf(api, scheduler.machine)).toContain("Scheduler at:");

    const groups = (await new Host(dataDir).list()).map(({ group }) => group);
    await api.delete("a");
    await eventually(async () => expect((await api.get("a")).status).toBe(404));
    expect(readdirSync(join(dataDir, "machines", id)).sort()).toEqual(["machine.json", "worker.log"]);
    expect(await logOf(api, id)).toContain("about to die by memory");
    expect((await hostProcesses()).filter(({ group }) => groups.includes(group))).toEqual([]);
  });
});

test("a machine that never joins shows its output in the status", async () => {
  const { api } = await localMode();
  await api.put("a", { worker: { args: ["--preload", "no_such_module"] }, scaling });
  await eventually(async () =>
    expect((await api.status("a")).bootFailure).toMatchObject({
      cause: expect.stringContaining("the worker command exited with code"),
      output: expect.stringContaining("No module named 'no_such_module'"),
    }),
  );
});

test("a launched scheduler that is killed has its cause in the events, and another takes its place", async () => {
  const { api } = await localMode();
  await api.put("a", { scaling: { ...scaling, size: 0 } });
  const running = (but) =>
    eventually(async () => {
      const { scheduler } = await api.status("a");
      expect([scheduler.state, scheduler.machine === but]).toEqual(["running", false]);
      return scheduler;
    });
  const { address, machine } = await running();
  process.kill(await daskSession(address).py("client.run_on_scheduler(__import__('os').getpid)"), "SIGKILL");
  expect((await eventOf(api, "machine-lost", "the scheduler was killed by signal 9")).machines).toEqual([
    machine,
  ]);
  await running(machine);
});
