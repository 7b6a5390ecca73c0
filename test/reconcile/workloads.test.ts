import { createServer } from "node:http";
import { GetItemCommand, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { expect, onTestFinished, test } from "vitest";
import { dynamoStore } from "../../src/aws/store/store.ts";
import { emulatorClient } from "../../src/local/table.ts";
import { DAY, MINUTE } from "../../src/policy/units.ts";
import { SharedLearning } from "../../src/reconcile/shared-learning.ts";
import { plannedClusterOf } from "../../src/reconcile/spec.ts";
import { emptyState } from "../../src/scaling/state.ts";
import { closeServer, listenOnLoopback } from "../../src/shared/loopback.ts";
import { eventually } from "../support/basics.ts";
import { realScheduler } from "../support/dask.ts";
import { manualService } from "../support/runs.ts";

const ITEM = { TableName: "clusters", Key: { pk: { S: "workload#nightly" }, sk: { S: "learned" } } };

async function deployment() {
  const service = await manualService();
  const { api, services } = service;
  const writes = [];
  const store = {
    ...services.store,
    writeWorkload(name, ...rest) {
      writes.push(name);
      return services.store.writeWorkload(name, ...rest);
    },
  };

  /** A run's part in the exchange, with the measuring left to the test. */
  async function open(name, policy = {}) {
    await api.put(name, { scaling: { maximum: 1 }, workload: "nightly", ...policy });
    const journal = {
      memory: { state: emptyState() },
      get state() {
        return this.memory.state;
      },
      update(change) {
        Object.assign(this.memory, change);
      },
    };
    const learning = new SharedLearning({ ...services, store }, journal);
    const current = async () => {
      const cluster = await store.readCluster(name);
      return [cluster, plannedClusterOf(cluster, {}).pools, await store.readSignals(cluster.id)];
    };
    const tick = async () => learning.exchange(...(await current()));
    await tick();
    const later = () => {
      service.skip(MINUTE);
      return services.clock.now();
    };
    return {
      tick,
      leave: async () => learning.leave(...(await current())),
      knows: () => ({
        boot: journal.state.bootMs,
        ...Object.fromEntries(journal.state.experience.kinds.map(({ name, taskMs }) => [name, taskMs])),
      }),
      measure(name, taskMs) {
        const { experience } = journal.state;
        const others = experience.kinds.filter((each) => each.name !== name);
        experience.kinds = [{ name, taskMs, measuredAt: later() }, ...others];
      },
      prefixes: () => journal.state.experience.kinds,
      async boot(bootMs) {
        const [, [{ specHash: build }]] = await current();
        Object.assign(journal.state, { bootMs, bootMeasured: { at: later(), build } });
      },
    };
  }
  const shown = async () => {
    const { boots, tasks } = (await api.call("GET", "/v1/workloads/nightly")).body;
    return {
      boot: boots[0]?.bootMs,
      ...Object.fromEntries(tasks.map(({ prefix, taskMs }) => [prefix, taskMs])),
    };
  };
  return { ...service, open, shown, writes };
}

test("clusters that store at once lose none of each other's figures, and the newest measurement wins", async () => {
  const { open, shown } = await deployment();
  const clusters = await Promise.all(["a", "b", "c", "d"].map((name) => open(name)));
  for (const [at, cluster] of clusters.entries()) {
    cluster.measure(`own${at}`, 1000);
    cluster.measure("shared", 1000 * 2 ** at);
  }
  await Promise.all(clusters.toReversed().map(({ leave }) => leave()));
  const all = { own0: 1000, own1: 1000, own2: 1000, own3: 1000, shared: 8000 };
  expect(await shown()).toEqual(all);
  expect((await open("e")).knows()).toEqual(all);
  expect((await open("f", { workload: "other" })).knows()).toEqual({});
  expect((await open("nightly", { workload: undefined })).knows()).toEqual(all);
});

test("a boot time is for machines of its kind, whatever their variables", async () => {
  const { open } = await deployment();
  const first = await open("a", { worker: { env: { RUN: "1" } } });
  await first.boot(80_000);
  first.measure("fit", 5000);
  await first.tick();
  expect((await open("b", { worker: { env: { RUN: "2" } } })).knows()).toEqual({ boot: 80_000, fit: 5000 });
  expect((await open("c", { worker: { pip: ["torch"] } })).knows()).toEqual({ fit: 5000 });
});

test("that work came back after a stored prefix reaches the next cluster", async () => {
  const { open } = await deployment();
  const first = await open("a");
  first.measure("fit", 5000);
  await first.tick();
  first.prefixes()[0].workCameBack = true;
  await first.leave();
  expect((await open("b")).prefixes()).toMatchObject([{ name: "fit", workCameBack: true }]);
});

test("a figure is written when it is new, has moved by a tenth or is a day old", async () => {
  const { open, writes, skip } = await deployment();
  const cluster = await open("a");
  const writesAfter = async (taskMs) => {
    cluster.measure("fit", taskMs);
    await cluster.tick();
    return writes.length;
  };
  expect(writes).toEqual([]);
  expect([await writesAfter(1000), await writesAfter(1050), await writesAfter(1200)]).toEqual([1, 1, 2]);
  skip(DAY);
  expect(await writesAfter(1200)).toBe(3);
});

test("each figure lasts 90 days from its measurement, however often it is read", async () => {
  const { open, shown, skip, client, services } = await deployment();
  const first = await open("a");
  first.measure("old", 1000);
  await first.leave();
  skip(89 * DAY);
  const second = await open("b");
  second.measure("new", 2000);
  await second.leave();
  expect(await shown()).toEqual({ old: 1000, new: 2000 });
  const { Item } = await client.send(new GetItemCommand(ITEM));
  expect(Item.format).toEqual({ N: "2" });
  expect((1000 * Item.ttl.N - services.clock.now()) / DAY).toBeCloseTo(90, 1);
  skip(2 * DAY);
  expect([await shown(), (await open("c")).knows()]).toEqual([{ new: 2000 }, { new: 2000 }]);
});

test("a clear reaches running clusters, and none writes its old figures back", async () => {
  const { open, shown, api } = await deployment();
  const [first, second] = [await open("a"), await open("b")];
  await first.boot(80_000);
  first.measure("fit", 1000);
  await first.tick();
  second.measure("unstored", 1000);
  expect((await api.call("DELETE", "/v1/workloads/nightly")).status).toBe(204);
  await Promise.all([first.tick(), second.leave()]);
  expect([await shown(), first.knows()]).toEqual([{}, {}]);

  first.measure("fit", 3000);
  await first.tick();
  expect([await shown(), first.knows()]).toEqual([{ fit: 3000 }, { fit: 3000 }]);
});

test("a cluster that changes its workload takes the new one's figures, and brings none", async () => {
  const { open, shown, api } = await deployment();
  const [first, mover] = [await open("a"), await open("b", { workload: "other" })];
  first.measure("fit", 1000);
  await first.tick();
  mover.measure("fit", 9000);
  await api.patch("b", { workload: "nightly" });
  await mover.tick();
  expect([await shown(), mover.knows()]).toEqual([{ fit: 1000 }, { fit: 1000 }]);
});

test("a workload's name is checked, in a policy and in a path", async () => {
  const { api } = await manualService();
  const { status, body } = await api.put("a", { scaling: { maximum: 1 }, workload: "Nightly ETL" });
  expect([status, body.errors[0].field]).toEqual([422, "workload"]);
  for (const method of ["GET", "DELETE"])
    expect((await api.call(method, "/v1/workloads/A%23b")).status).toBe(422);
});

test("an item that cannot be read, or a read that hangs, stops no scaling", async () => {
  const [{ api, client, services, startRun }, { address }] = await Promise.all([
    manualService(),
    realScheduler(),
  ]);
  await client.send(
    new PutItemCommand({ TableName: ITEM.TableName, Item: { ...ITEM.Key, format: { N: "99" } } }),
  );
  const warnings = [];
  const log = { info() {}, warn: (message) => warnings.push(message) };
  const silent = createServer(() => {});
  const endpoint = await listenOnLoopback(silent, 0);
  onTestFinished(() => closeServer(silent));
  const { readWorkload } = dynamoStore(emulatorClient(endpoint), ITEM.TableName);
  const hanging = { ...services.store, readWorkload };
  for (const [size, changes] of [
    [1, { log }],
    [2, { log, store: hanging }],
  ]) {
    await api.put("nightly", { scheduler: { address }, scaling: { mode: "fixed", size } });
    const run = await startRun("nightly", changes);
    await eventually(async () => expect((await api.status("nightly")).machines).toHaveLength(size));
    await run.stop();
  }
  expect(warnings).toEqual(
    expect.arrayContaining([/format 99/, /aborted/].map((why) => expect.stringMatching(why))),
  );
  await api.call("DELETE", "/v1/workloads/nightly");
  expect((await api.call("GET", "/v1/workloads/nightly")).body).toMatchObject({ boots: [], tasks: [] });
});
