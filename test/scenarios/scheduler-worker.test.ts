import { expect, test } from "vitest";
import { eventually, onEachDask, pythons } from "../support/basics.ts";
import { daskSession } from "../support/dask.ts";
import { localMode } from "../support/local-mode.ts";

/** A cluster with a launched scheduler that has a worker, and a user's session on it. */
async function clusterWith(policy, options = {}) {
  const { api } = await localMode(options);
  const scaling = { maximum: 2, interval: "400ms", ...policy.scaling };
  const created = await api.put("own", { scheduler: { worker: true }, ...policy, scaling });
  expect(created.body).toMatchObject({ version: 1, warnings: [] });
  const until = (expected) =>
    eventually(async () => {
      const status = await api.status("own");
      expect(status).toMatchObject(expected);
      return status;
    });
  const { scheduler } = await until({ scheduler: { state: "running" } });
  return { ...daskSession(scheduler.address, options.python), api, until, own: scheduler.machine };
}

test("under the operator's defaults a small job launches nothing, and the idle scheduler then stops", async () => {
  const limits = { defaultSchedulerWorker: true, defaultSchedulerIdleTimeout: "1h" };
  const { api, py, starts, until, own } = await clusterWith({ scheduler: {} }, { limits });
  await py("client.gather(client.map(work, ['a', 'b']))");
  expect(starts().map(([, worker]) => worker)).toEqual([own, own]);

  await api.patch("own", { scheduler: { idleTimeout: "1s" } });
  await py("client.close()");
  await until({ phase: "dormant", scheduler: { state: "stopped" } });
  const launches = (await api.events("own")).filter(({ type }) => type === "launch");
  expect(launches.flatMap(({ machines }) => machines)).toEqual([own]);
});

test("a delete lets the task that runs beside the scheduler finish, and starts no other", {
  tags: "long",
}, async () => {
  const { api, py, starts, open, until } = await clusterWith({ scaling: { mode: "fixed", size: 0 } });
  await py("first = client.submit(lambda: (work('first', gate='go'), work('done')))");
  await eventually(() => expect(starts()).toHaveLength(1));
  await py("second = client.submit(work, 'second')");
  await api.delete("own");
  await until({ holds: [{ kind: "running-tasks" }] });
  await eventually(async () => expect(await py("len(client.sync(client.scheduler.ncores_running))")).toBe(0));

  open("go");
  await eventually(async () => expect((await api.get("own")).status).toBe(404));
  expect(starts().map(([label]) => label)).toEqual(["first", "done"]);
});

onEachDask((dask) =>
  test("a task that kills the scheduler's worker runs on a machine next", { tags: "long" }, async () => {
    const { py, starts, until, own } = await clusterWith({}, { python: pythons[dask] });
    const result = await py(`import os
def hungry():
    work("hungry")
    return os._exit(1) if distributed.get_worker().name == "${own}" else "done"
wait_for_nannies()
client.submit(hungry).result(200)`);
    expect(result).toBe("done");
    // A nanny that is restarting its worker ends only once that has joined, and may have taken the task again.
    expect(
      starts()
        .map(([, worker]) => (worker === own ? "own" : "machine"))
        .join(),
    ).toMatch(/^(own,){1,2}machine$/);
    await until({ alerts: [{ kind: "no-scheduler-worker", machine: own }] });
  }),
);

test("a shuffle's output goes to the machines alone", { tags: "long" }, async () => {
  const scaling = { mode: "fixed", size: 2 };
  const { py, own } = await clusterWith({ scaling, worker: { threads: 1 } }, { python: pythons.arrays });
  const holders = await py(`import dask, dask.array as da
client.wait_for_workers(3)
dask.config.set({"array.chunk-size": "3KiB"})
result = da.ones((400, 100), chunks=(10, 100)).rechunk((400, 10), method="p2p").persist()
distributed.wait(result, timeout=200)
names = {at: each["name"] for at, each in client.scheduler_info()["workers"].items()}
list({names[at] for workers in client.who_has(result).values() for at in workers})`);
  expect(holders).toHaveLength(2);
  expect(holders).not.toContain(own);
});
