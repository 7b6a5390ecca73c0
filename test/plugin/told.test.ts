import { expect, test, vi } from "vitest";
import { eventually, onEachDask, pythons } from "../support/basics.ts";
import { daskSession, linkTo, realScheduler, realWorkers } from "../support/dask.ts";
import { story } from "../support/story.ts";

const HOUR = 3_600_000;

async function session(python, settings, options) {
  for (const [name, value] of Object.entries(settings))
    vi.stubEnv(`DASK_DISTRIBUTED__SCHEDULER__${name}`, value);
  const { address } = await realScheduler(python).finally(vi.unstubAllEnvs);
  const link = linkTo(address);
  const { py, open } = daskSession(address, python);
  await py("import dask, datetime");
  const untilTold = (expected) =>
    eventually(async () => {
      const view = await link.observe(options);
      const unfinished = view.prefixes.filter(({ active, waiting }) => active + waiting > 0);
      expect(Object.fromEntries(unfinished.map(({ name, told }) => [name, told ?? null]))).toEqual(expected);
      return view;
    });
  return { address, py, open, untilTold, link };
}

const launchesFor = (scheduler) =>
  story({ shape: { processes: 1, threads: 1, memoryBytes: 2 ** 33 } }).pass(1, { scheduler });

onEachDask((version) => {
  const python = pythons[version];
  // The oldest client cannot send a timedelta.
  const twoHours = version === "newest" ? "datetime.timedelta(hours=2)" : "7200.0";

  test("the plugin tells of durations in annotations and the scheduler's settings", {
    tags: "long",
  }, async () => {
    const settings = { DEFAULT_TASK_DURATIONS__FIT: "1h" };
    const { address, py, open, untilTold } = await session(python, settings, { plugin: true });
    await py("fit = client.map(work, range(2), gate='go', key='fit')");
    const fit = { ms: HOUR, by: "default-task-durations" };
    expect(launchesFor(await untilTold({ fit }))).toEqual(["launch 2"]);

    // Dask's own entries, and a setting that only the client has, say nothing.
    await py(`
dask.config.set({"distributed.scheduler.default-task-durations.here": "1h"})
plain = [client.submit(work, 0, gate="go", key=key) for key in ("rechunk-split-1", "here-1")]
def told(key, duration):
    with dask.annotate(duration=duration):
        return client.submit(work, 0, gate="go", key=key)
good = [told("text-1", "10m"), told("text-2", "20 minutes"), told("number-1", 90), told("delta-1", ${twoHours})]
values = ["soon", "", "1e999", -1, float("nan"), float("inf"), 1e12, 10**18, True, [1], {"a": 1}, b"1h"]
bad = [told(f"bad-{at}", value) for at, value in enumerate(values)]
few = [told("mixed-0", "1h"), *(client.submit(work, 0, gate="go", key=f"mixed-{at}") for at in range(1, 9))]
with dask.annotate(duration="5m"):
    graph = dask.delayed(len)(plain, dask_key_name="later-1")
later = client.compute(graph, optimize_graph=False)`);
    const annotated = (minutes) => ({ ms: minutes * 60_000, by: "annotation" });
    await untilTold({
      ...{ fit, text: annotated(15), number: annotated(1.5), delta: annotated(120), later: annotated(5) },
      ...{ "rechunk-split": null, here: null, bad: null, mixed: null },
    });

    const { stop } = realWorkers(address, "w", { python });
    open("go");
    await py("client.gather([fit, good, bad, few, later]) and None");
    await py("del fit, good, bad, few, later, plain, graph");
    await untilTold({});
    await stop();
    await py("again = [client.submit(work, 0, gate='never', key=key) for key in ('fit-7', 'text-7')]");
    await untilTold({ fit: null, text: null });
  });

  test("an annotated prefix keeps its mean as its tasks finish", { tags: "long" }, async () => {
    const { address, py, untilTold } = await session(python, {}, { plugin: true });
    await py(`
def told(key, duration, gate):
    with dask.annotate(duration=duration):
        return client.submit(work, 0, gate=gate, key=key)
quick = told("fit-1", "1m", None)`);
    await untilTold({ fit: { ms: 60_000, by: "annotation" } });
    await py(`slow = told("fit-2", "119m", "never")`);
    const fit = { ms: HOUR, by: "annotation" };
    await untilTold({ fit });
    realWorkers(address, "w", { python });
    await py("quick.result()");
    await untilTold({ fit });
  });

  test("unknown-task-duration is for tasks that nothing else speaks of", { tags: "long" }, async () => {
    const settings = { UNKNOWN_TASK_DURATION: "1h" };
    const { py, untilTold } = await session(python, settings, { plugin: true });
    await py("held = [client.submit(work, 0, key=key) for key in ('fit-1', 'fit-2', 'rechunk-split-1')]");
    await untilTold({ fit: { ms: HOUR, by: "unknown-task-duration" }, "rechunk-split": null });
  });

  test("stock calls tell of both, and a later run still knows once there is a worker", {
    tags: "long",
  }, async () => {
    const settings = { DEFAULT_TASK_DURATIONS: "{'fit': '1h'}" };
    const { address, py, open, untilTold, link } = await session(python, settings, { plugin: false });
    await py("plain = client.map(work, range(9), key='plain')");
    await untilTold({ plain: null });
    await py("del plain");
    await untilTold({});

    await py("fit = client.map(work, range(2), gate='go', key='fit')");
    const fit = { ms: expect.toSatisfy((ms) => Math.abs(ms / HOUR - 1) < 0.1), by: "estimate" };
    expect(launchesFor(await untilTold({ fit }))).toEqual(["launch 2"]);
    await py("del fit");
    await untilTold({});

    await py(`
def told(key, duration):
    with dask.annotate(duration=duration):
        return client.submit(work, 0, gate="go", key=key)
train = [told("train-1", "30m"), told("train-2", 5400)]
bad = [told(f"bad-{at}", value) for at, value in enumerate(["soon", -1, float("nan"), 1e12, True, [1], {"a": 1}])]`);
    const train = { ms: HOUR, by: "annotation" };
    await untilTold({ train, bad: null });
    await py("del bad");
    // Stock calls read the queue before the prefixes, so a poll can straddle the release.
    await untilTold({ train });
    expect(launchesFor(await untilTold({ train }))).toEqual(["launch 2"]);

    realWorkers(address, "w", { python });
    await py("client.wait_for_workers(1)");
    const { prefixes } = await linkTo(address).observe({ plugin: false });
    expect(prefixes.find(({ name }) => name === "train").told).toEqual(train);
    open("go");
    await eventually(async () => {
      await link.observe({ plugin: false });
      expect(await py("client.get_metadata(['dask-autoscaler', 'told'])")).toEqual({});
    });
  });
});
