import { expect, test } from "vitest";
import { pythons } from "../support/basics.ts";
import { realCluster } from "../support/cluster.ts";

const gpus = (maximum) => ({
  worker: { threads: 4, resources: { GPU: 1 } },
  scaling: { maximum, priority: "speed" },
});
const TRAIN = "train = [client.submit(work, n, gate=f'go{n}', resources={'GPU': 1}) for n in range(4)]";

test.each([
  ["a second machine", { gpu: gpus(2) }],
  ["the next pool, past the first one's maximum", { first: gpus(1), next: gpus(1) }],
])("tasks that wait for a GPU on a worker with free threads move to %s", async (_, pools) => {
  const cluster = await realCluster({ scaling: { maximum: 1 }, pools });
  await cluster.py(TRAIN);

  await cluster.untilStarted(2);
  expect(new Set(cluster.starts().map(([, worker]) => worker)).size).toBe(2);
  // Whichever machine comes free gets the next task, even one that has given tasks away.
  const [[first], [second]] = cluster.starts();
  cluster.open(`go${second}`);
  await cluster.untilStarted(3);
  cluster.open(`go${first}`);
  await cluster.untilStarted(4);
  for (const label of cluster.labels()) cluster.open(`go${label}`);
  expect(await cluster.py("client.gather(train)")).toEqual([0, 1, 2, 3]);
  expect(cluster.labels()).toEqual([0, 1, 2, 3]);
  expect(await cluster.machinesIn("launch")).toHaveLength(2);
});

test.each(["newest", "oldest"])(
  "worker.gpus gives each worker the resource and devices of its own, on the %s Dask",
  { tags: "long" },
  async (version) => {
    const gpu = { worker: { processes: 2, gpus: 2 }, scaling: { maximum: "1 machine" } };
    const cluster = await realCluster(
      { scaling: { maximum: 1 }, pools: { gpu } },
      { python: pythons[version] },
    );
    expect(cluster.created.warnings).toEqual([
      expect.stringMatching(/^pools.gpu.worker.gpus reserves no GPU/),
    ]);
    expect(await cluster.py("client.submit(work, 'train', resources={'GPU': 2}).result(100)")).toBe("train");
    await cluster.until(({ workers }) => expect(workers).toBe(2));
    const devices = "client.run(lambda: __import__('os').environ['CUDA_VISIBLE_DEVICES'])";
    expect(await cluster.py(`sorted(${devices}.values())`)).toEqual(["0,1", "2,3"]);
  },
);

test("a task for the scheduler's own host brings a machine", async () => {
  const cluster = await realCluster({ scaling: { maximum: 1 } });
  expect(await cluster.py("client.submit(work, 'here', workers=['127.0.0.1']).result(100)")).toBe("here");
});
