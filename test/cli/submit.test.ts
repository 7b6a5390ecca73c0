/** @module-tag long */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually, pythons } from "../support/basics.ts";
import { commandLine } from "../support/command.ts";
import { localMode } from "../support/local-mode.ts";

const ARGS = ["--date", "a b", "$(touch x); 'é\"", "", "--json"];
const JOB = `
import json, sys
from distributed import Client
with Client() as client:
    print(client.submit(sum, [1, 2]).result(), json.dumps(sys.argv[1:], ensure_ascii=False), sep="\\t")
    client.restart(wait_for_workers=False)
    client.shutdown()
print()
print("careful", file=sys.stderr)
sys.exit(3)
`;
/** It notes each start, with its scheduler's process id. */
const ENDLESS = `
import os, sys, time
with open(sys.argv[1], "a") as starts:
    print(os.getppid(), file=starts)
print("started")
time.sleep(600)
`;

async function scene(script, options = {}) {
  const service = await localMode(options);
  const command = commandLine(service);
  command.write("job.py", script);
  return {
    service,
    command,
    starts: join(command.cwd, "starts"),
    async expectNothingLeft() {
      expect((await command.json("list")).clusters).toEqual([]);
      expect(await service.liveMachines()).toEqual([]);
    },
  };
}

test.each(["newest", "oldest"])(
  "on the %s Dask, a script finds its cluster, and its output and code outlast that",
  async (dask) => {
    const { command, expectNothingLeft } = await scene(JOB, { python: pythons[dask] });
    const output = `3\t["--date", "a b", "$(touch x); 'é\\"", "", "--json"]\n\n`;
    const done = await command.start(["submit", "--no-sync", "--name", "a", "job.py", "--", ...ARGS]).ended;
    expect(done).toMatchObject({ code: 3, stdout: output });
    expect(done.stderr).toMatch(/^careful\n(.*\n)*job.py exited with code 3; a is gone$/m);
    await expectNothingLeft();

    expect((await command.run("wait a")).code).toBe(3);
    expect((await command.json("usage a")).jobs).toMatchObject([{ prefixes: [{ name: "sum", tasks: 1 }] }]);
    expect((await command.run("logs a script")).stdout).toBe(output);
    expect((await command.run("logs a script --tail 3")).stdout).toBe(output);
    expect((await command.run("logs a --follow")).stdout).toMatch(/ script: careful$/m);
    expect((await command.run("logs a scheduler")).stdout).toContain("Scheduler at:");
    expect((await command.run("events a --follow")).stdout).toMatch(/script-started[\s\S]*script-ended/);
    expect((await command.run("status a")).stderr).toMatch(/no cluster "a" since .*exited with code 3/);
    const [{ id }] = (await command.json("list --all")).ended;
    expect((await command.run("list --all")).stdout).toMatch(new RegExp(`^a +${id} .*code 3$`, "m"));

    command.write("job.py", "import os; os.kill(os.getpid(), 9)");
    await command.run("submit --no-sync --detach --name a job.py");
    expect(await command.run("wait a")).toMatchObject({
      code: 137,
      stderr: expect.stringContaining("SIGKILL"),
    });
    for (const earlier of [`a --id ${id}`, id]) expect((await command.run(`wait ${earlier}`)).code).toBe(3);
    expect((await command.run(`logs ${id} script`)).stdout).toBe(output);
  },
);

test("a lost scheduler fails the script with that cause, and no second one starts it again", async () => {
  const { command, service, starts, expectNothingLeft } = await scene(ENDLESS);
  await command.run(`submit --no-sync --detach --name a job.py ${starts}`);
  await command.start(["logs", "a", "script", "-f"]).printed(/started/);
  expect((await command.run("wait a --timeout 1s")).code).toBe(124);
  process.kill(Number(readFileSync(starts, "utf8")), "SIGKILL");

  const { code, stdout } = await command.run("wait a --json");
  expect([code, JSON.parse(stdout)]).toMatchObject([125, { outcome: "scheduler-lost" }]);
  expect(JSON.parse(stdout).reason).toContain("killed by signal 9");
  expect(readFileSync(starts, "utf8").trim().split("\n")).toHaveLength(1);
  expect((await service.api.events("a")).filter(({ type }) => type === "launch")).toHaveLength(1);
  await expectNothingLeft();
});

test("an interrupted command leaves the script running, with TLS and no client, until it is cancelled", async () => {
  const script = `from distributed import Client\nClient().close()\n${ENDLESS}`;
  const { command, service, starts, expectNothingLeft } = await scene(script);
  const { tls } = await command.json("certs a");
  command.write("policy.json", JSON.stringify({ scheduler: { tls, idleTimeout: "1s" } }));
  const running = command.start(["submit", "--no-sync", "-f", "policy.json", "job.py", starts]);
  await running.printed(/started/);
  const { code, stderr } = await running.stop("SIGINT");
  const [, name] = /^(job-[0-9a-f]{6}) goes on/m.exec(stderr);
  expect(code).toBe(130);

  expect((await command.run(`wait ${name} --timeout 4s`)).stderr).toContain("still running");
  expect((await service.api.get(name)).body.policy).toMatchObject({ workload: "job", ttl: "1d" });
  await command.run(`delete ${name} --force`);
  expect(JSON.parse((await command.run(`wait ${name} --json`)).stdout).outcome).toBe("cancelled");
  await expectNothingLeft();
});

test("a script that ends during its own long task leaves no machine to wait for that", async () => {
  const script = `
import os, sys, time
from distributed import Client
client = Client()
future = client.submit(lambda path: (open(path, "w").close(), time.sleep(600)), sys.argv[1])
while not os.path.exists(sys.argv[1]):
    time.sleep(0.1)
raise RuntimeError("oops")
`;
  const { command, starts, expectNothingLeft } = await scene(script);
  const { code, stderr } = await command.run(`submit --no-sync job.py ${starts}`);
  expect([code, existsSync(starts)]).toEqual([1, true]);
  expect(stderr).toContain("RuntimeError: oops");
  await expectNothingLeft();
});

test("a scheduler that cannot boot fails the script at once", async () => {
  const { command, service, expectNothingLeft } = await scene("");
  const env = { DASK_DISTRIBUTED__SCHEDULER__PRELOAD: "import os; os._exit(7)" };
  command.write("policy.json", JSON.stringify({ name: "a", worker: { env } }));
  const { code, stderr } = await command.run("submit --no-sync -f policy.json job.py");
  expect([code, stderr]).toEqual([125, expect.stringMatching(/the scheduler did not boot: .*code 7/)]);
  await eventually(async () => expect((await service.api.get("a")).status).toBe(404));
  await expectNothingLeft();
});
