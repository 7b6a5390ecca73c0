import { expect, test } from "vitest";
import { eventually, onEachDask, pythons } from "../support/basics.ts";
import { realCluster } from "../support/cluster.ts";
import { daskSession, linkTo, realScheduler, realWorkers } from "../support/dask.ts";

const INPUTS = `
import dask, dask.array as da, numpy as np
dask.config.set({"array.chunk-size": "3KiB"})
def logged(block, block_id=None):
    work(f"input-{block_id[0]}")
    return block
def rechunked(rows, columns):
    source = da.ones((rows * 10, columns), chunks=(10, columns)).map_blocks(logged, meta=np.ones((1, 1)))
    return source.rechunk((rows * 10, columns // 10), method="p2p")
def holders(collection):
    distributed.wait(collection, timeout=200)
    return len({worker for workers in client.who_has(collection).values() for worker in workers})
`;
const FRAMES = `${INPUTS}
import dask.dataframe as dd, pandas as pd
def frame(side):
    def part(n):
        work(f"{side}-{n}")
        return pd.DataFrame({"k": np.arange(n * 100, n * 100 + 100), side: n})
    return dd.from_map(part, range(40), meta=pd.DataFrame({"k": [0], side: [0]}))
`;
const ranOnce = (cluster) => expect(new Set(cluster.labels()).size).toBe(cluster.labels().length);
const growable = { worker: { threads: 1, memory: "1GiB" }, scaling: { maximum: 2, priority: "speed" } };

test.each([
  ["shuffle", 'frame("a").shuffle("k")'],
  ["merge", 'frame("a").merge(frame("b"), on="k", broadcast=False)'],
])("a %s from zero, after a small first task, is spread over the fleet", { tags: "long" }, async (_, job) => {
  // A scale-down would move the output before it is counted.
  const policy = { ...growable, scaling: { ...growable.scaling, idleTimeout: "5m" } };
  const cluster = await realCluster(policy, { python: pythons.frames });
  await cluster.py(`${FRAMES}\nfirst = client.submit(work, "first"); first.result(200)`);

  expect(await cluster.py(`result = ${job}.persist(); holders(result)`)).toBe(2);
  expect(await cluster.py("len(result)")).toBe(4000);
  ranOnce(cluster);
});

test("a rechunk waits for the machine that it brings, and says so", async () => {
  const cluster = await realCluster(growable, { python: pythons.arrays });
  await cluster.py(`${INPUTS}\nfirst = client.submit(work, "first"); first.result(200)`);

  await cluster.py("result = rechunked(40, 100).persist()");
  await cluster.until(({ causes }) => expect(causes).toContainEqual({ kind: "shuffle-waits" }));
  expect(await cluster.py("holders(result)")).toBe(2);
  ranOnce(cluster);
});

test("a rechunk waits for the next poll of a long interval", { tags: "long" }, async () => {
  const scaling = { ...growable.scaling, minimum: 1, interval: "8s" };
  const cluster = await realCluster({ ...growable, scaling }, { python: pythons.arrays });
  await cluster.py(INPUTS);
  await cluster.untilStates("ready");

  expect(await cluster.py("holders(rechunked(40, 100).persist())")).toBe(2);
});

test("without the plugin a shuffle starts at once, and the status gives the cure", async () => {
  const cluster = await realCluster(
    { ...growable, scheduler: { plugin: false }, scaling: { minimum: 1, maximum: 2, priority: "cost" } },
    { python: pythons.arrays },
  );
  await cluster.untilStates("ready");
  await cluster.py(`${INPUTS}
def logged(block, block_id=None):
    work(f"input-{block_id[0]}", gate="go" if block_id[0] == 3 else None)
    return block
result = rechunked(6, 100).persist()`);

  const { reason } = await cluster.until(({ alerts }) =>
    expect(alerts).toEqual([{ kind: "shuffle-without-plugin" }]),
  );
  expect(reason).toContain("scale up and wait for the workers before you submit");
  cluster.open("go");
  expect(await cluster.py("holders(result)")).toBe(1);
  expect(await cluster.py("client.get_metadata(['dask-autoscaler', 'plugin'], None)")).toBeNull();
});

onEachDask((version) => {
  const python = pythons[version === "newest" ? "arrays" : version];

  test("the plugin tells a waiting shuffle's size, and lets it go on our word or by itself", async () => {
    const { address } = await realScheduler(python);
    const { py } = daskSession(address, python);
    const link = linkTo(address);
    realWorkers(address, "only", { python });
    const poll = (waitMs, longestMs = 600_000) =>
      link.observe({ plugin: true, growth: { mayGrow: false, intervalMs: 1000, waitMs, longestMs } });
    await py(`${INPUTS}\nclient.wait_for_workers(1)`);

    await poll(600_000);
    await py("result = rechunked(8, 100).persist()");
    await eventually(async () =>
      expect((await poll(600_000)).shuffle).toEqual({ state: "waiting", bytes: 64_000 }),
    );
    await poll(0);
    expect(await py("holders(result)")).toBe(1);

    // These inputs are views of one item, so only the shape tells the size.
    await poll(600_000);
    await py(`result = da.ones((40, 100), chunks=(10, 100)).rechunk((40, 10), method="p2p").persist()`);
    await eventually(async () =>
      expect((await poll(600_000)).shuffle).toEqual({ state: "waiting", bytes: 32_000 }),
    );
    await poll(0);
    expect(await py("holders(result)")).toBe(1);

    // The last poll promises machines, and no other follows.
    await poll(600_000, 1000);
    expect(await py("holders(rechunked(9, 100).persist())")).toBe(1);
  });
});
