import { expect, test } from "vitest";
import { eventually, onEachDask, pythons } from "../support/basics.ts";
import { daskSession, linkTo, realScheduler, realWorkers } from "../support/dask.ts";

onEachDask((version) => {
  const python = pythons[version];

  test("the plugin tells what each prefix waits for, and how long its tasks run", {
    tags: "long",
  }, async () => {
    const { address } = await realScheduler(python);
    const link = linkTo(address);
    const { py, open } = daskSession(address, python);
    const details = async () => {
      const { prefixes } = await link.observe({ plugin: true });
      return Object.fromEntries(prefixes.map(({ name, detail }) => [name, detail]));
    };
    await py(`
import time
quick = client.map(time.sleep, [0.1, 0.4], key="quick")
held = client.submit(work, 0, gate="go", key="held-0")
merged = client.submit(len, [*quick, held], key="merged-0")
last = client.submit(lambda *_: None, merged, key="quick-9")
wide = [client.submit(abs, merged, key=("wide-token", at)) for at in range(50)]`);
    await eventually(async () =>
      expect(await details()).toEqual({
        quick: { ready: 2, running: 0, agesMs: [], after: ["merged"] },
        held: { ready: 1, running: 0, agesMs: [], after: [] },
        merged: { ready: 0, running: 0, agesMs: [], after: ["held", "quick"] },
        "wide-token": { ready: 0, running: 0, agesMs: [], after: ["merged"] },
      }),
    );

    realWorkers(address, "w", { python, threads: 4 });
    const { quick, held } = await eventually(async () => {
      const found = await details();
      expect([found.quick.timed?.count, found.held.agesMs[0] > 500]).toEqual([2, true]);
      return found;
    });
    expect(quick.timed.meanMs).toBeGreaterThan(240);
    expect(quick.timed.spread).toBeGreaterThan(0);
    expect(held).toMatchObject({ ready: 1, running: 1, timed: undefined });

    // A prefix that ran between two polls is given once, with its timing.
    open("go");
    await py("client.gather([last, wide]) and None");
    expect(await details()).toMatchObject({ "wide-token": { ready: 0, timed: { count: 50 } } });
    expect(await details()).toEqual({});
  });
});
