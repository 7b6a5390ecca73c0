/** @module-tag long */
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually, pythons } from "../support/basics.ts";
import { realCluster } from "../support/cluster.ts";
import { commandLine } from "../support/command.ts";

const JOB = `
import os, signal, time
def dies_once(mark):
    if not os.path.exists(mark):
        open(mark, "w").close()
        time.sleep(2)
        os.kill(os.getpid(), signal.SIGKILL)
client.gather(client.map(time.sleep, [1] * 4, key=[f"=cmd;@x-{n}" for n in range(4)]))
client.submit(dies_once, MARK).result()
`;

test.each(["newest", "oldest"])("on the %s Dask, a job has a receipt as text, JSON and CSV", async (dask) => {
  const { name, py, local, untilStates, status } = await realCluster(
    { worker: { threads: 2, memory: "1GiB" }, scaling: { maximum: "1 machine" } },
    { python: pythons[dask], limits: { prices: { local: 36 } } },
  );
  const command = commandLine(local);
  expect((await command.run(`usage ${name}`)).stdout).toContain(`No job of ${name} has ended.`);
  await py(`MARK = ${JSON.stringify(join(command.cwd, "mark"))}${JOB}`);
  await untilStates();
  await eventually(async () =>
    expect((await command.json(`usage ${name} --no-estimates`)).jobs).toMatchObject([{ settled: true }]),
  );

  const { jobs, totals } = await command.json("usage --since 7d");
  const [job] = jobs;
  expect(job).toMatchObject({
    ...{ cluster: name, workersLost: 1, partial: false, peakMemory: { limitBytes: 2 ** 30 } },
    ...{ pools: [{ name: "default" }], estimates: { length: 3 } },
  });
  expect(job.prefixes[0]).toMatchObject({ name: "=cmd;@x", tasks: 4 });
  expect(job.peakMemory.bytes).toBeGreaterThan(2 ** 24);
  const { total } = (await status()).cost;
  for (const dollars of [job.dollars, job.machineSeconds / 100, totals.all.dollars])
    expect(dollars).toBeCloseTo(total, 2);

  const text = (await command.run("usage")).stdout;
  expect(text).toMatch(
    /^Job of research at [\s\S]*^Lost +1 worker$[\s\S]*^priority speed +\d+ s[\s\S]*^Since .*: 1 job, /m,
  );
  const [heading, row, ...rest] = (await command.run(`usage ${name} --csv`)).stdout.split("\n");
  expect([heading, rest]).toEqual([expect.stringMatching(/^cluster,.*,speedEstimatedDollars,/), [""]]);
  expect(row).toContain(`,"'=cmd;@x `);
  expect((await command.run("usage --csv --json")).stderr).toContain("not both");
  expect((await command.run("usage reserch")).stderr).toContain('did you mean "research"?');
});
