import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fakeServer } from "../support/aws/gateway.ts";
import { eventually } from "../support/basics.ts";
import { commandLine, NO_SCHEDULER } from "../support/command.ts";
import { localMode } from "../support/local-mode.ts";

const file = (name, maximum, address = NO_SCHEDULER) =>
  `name: ${name}\nscheduler:\n  address: ${address}\nworker:\n  processes: 4\nscaling:\n  maximum: ${maximum}\n`;

async function withCluster(policy = {}) {
  const service = await localMode();
  await service.api.put("a", { scheduler: { address: NO_SCHEDULER }, scaling: { maximum: 8 }, ...policy });
  return { service, cli: commandLine(service) };
}

test("init writes a file that is valid, and never overwrites one", async () => {
  const cli = commandLine();
  await cli.json("init demo --scheduler 127.0.0.1 --maximum 8");
  const written = readFileSync(join(cli.cwd, "demo.yaml"), "utf8");
  expect((await cli.json("validate demo.yaml")).policies).toEqual([
    {
      name: "demo",
      policy: { scheduler: { address: "tcp://127.0.0.1:8786" }, scaling: { maximum: 8 } },
      warnings: [],
    },
  ]);
  expect(await cli.run("init demo")).toMatchObject({ code: 1, stderr: expect.stringContaining("--output") });
  expect(readFileSync(join(cli.cwd, "demo.yaml"), "utf8")).toBe(written);
});

test("learned finds a cluster's workload, once the cluster has gone too", async () => {
  const { service, cli } = await withCluster({ workload: "etl" });
  expect(await cli.json("learned a")).toEqual({ name: "etl", boots: [], tasks: [] });
  await cli.json("delete a --force");
  await eventually(async () => expect((await service.api.call("GET", "/v1/clusters/a")).status).toBe(404));
  expect(await cli.json("learned a --clear")).toMatchObject({ name: "etl", clearedAt: expect.any(String) });
});

test("validate tells of bounds and rounding, but not where they hang on the machine's size", async () => {
  const cli = commandLine();
  const validate = (input) => cli.run("validate -", { input });
  expect(await validate(file("a", 10))).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^warning: .* 8 workers/),
  });
  expect(await validate(`${file("a", "2 machines")}  minimum: 97 cores\n`)).toMatchObject({
    code: 0,
    stderr: "",
  });
  expect(await validate(`${file("a", 4)}  minimum: 9\n`)).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/^error: <stdin>:8: scaling.minimum: /),
  });
});

test("apply shows the change and the rounding, and a dry run makes none", async () => {
  const service = await localMode();
  const cli = commandLine(service);
  cli.write("a.yaml", file("a", 8));
  expect((await cli.json("apply -f a.yaml")).results).toMatchObject([
    { action: "created", cluster: { version: 1 } },
  ]);
  expect((await cli.run("apply -f a.yaml")).stdout).toBe(
    "a unchanged: adaptive, 0 to 8 workers (version 1)\n",
  );

  cli.write("a.yaml", file("a", 14));
  expect(await cli.run("apply -f a.yaml --dry-run")).toEqual({
    code: 0,
    stdout: "a would be changed: adaptive, 0 to 14 workers (dry run)\n  ~ scaling.maximum: 8 -> 14\n",
    stderr: expect.stringMatching(/^warning: .*12 workers/),
  });
  expect((await service.api.get("a")).body).toMatchObject({
    version: 1,
    policy: { scaling: { maximum: 8 } },
  });
  expect((await service.api.events("a"))[0].client).toMatch(/^dask-autoscaler-cli\/\S+ \(.+@.+\)$/);
});

test("one policy that the service refuses is named by line, and none is applied", async () => {
  const service = await localMode({ limits: { maxWorkers: 20 } });
  const cli = commandLine(service);
  cli.write("all.yaml", `${file("a", 8)}---\n${file("b", 400, "127.0.0.1:2")}`);
  const { code, stdout, stderr } = await cli.run("apply -f all.yaml --json");
  expect([code, stdout]).toEqual([1, ""]);
  expect(JSON.parse(stderr).errors).toMatchObject([{ file: "all.yaml", line: 15, field: "scaling.maximum" }]);
  expect(await cli.json("list")).toEqual({ clusters: [] });
});

test("scale, pause and adapt change only what they name, even at the same time", async () => {
  const { service, cli } = await withCluster();
  const scaling = async () => (await service.api.get("a")).body.policy.scaling;
  await cli.json("scale a 96 Cores");
  expect(await scaling()).toEqual({ mode: "fixed", size: "96 cores", maximum: 8 });
  expect((await cli.json("pause a --wait")).changes).toEqual([
    { field: "scaling.mode", from: "fixed", to: "paused" },
  ]);
  await Promise.all([cli.json("adapt a --min 2"), cli.json("adapt a --priority cost")]);
  expect(await scaling()).toEqual({
    mode: "adaptive",
    size: "96 cores",
    minimum: 2,
    maximum: 8,
    priority: "cost",
  });
});

test("adapt overrides the autoscaler's judgement, and auto gives it back", async () => {
  const { cli } = await withCluster();
  const adapt = async (options) => (await cli.json(`adapt a ${options}`)).cluster.policy.scaling;
  const bounds = { mode: "adaptive", maximum: 8 };
  expect(await adapt("--target-duration 120 --idle-timeout 5s")).toEqual({
    ...bounds,
    targetDuration: "2m",
    idleTimeout: "5s",
  });
  expect(await adapt("--target-duration auto")).toEqual({ ...bounds, idleTimeout: "5s" });
  expect(await adapt("--idle-timeout Auto")).toEqual(bounds);
});

test("bad input changes nothing, and the exit code tells misuse from failure", async () => {
  const { service, cli } = await withCluster();
  const cases = [
    ["scale a -1", 1, /scaling.size: .*negative/],
    ["scale a 1 5", 1, /scaling.size: cannot read/],
    ["scale a +2", 2, /never a step/],
    ["scale b 1", 1, /no cluster "b"; "dask-autoscaler list"/],
    ["logs a --since 2027-02-30", 2, /--since.*Give a duration/],
    ["delete a ../b", 2, /lower-case letters/],
    ["delete --all", 2, /would delete 1 cluster \(a\); add --yes/],
    ["apply -f gone.yaml", 1, /gone.yaml: there is no such file/],
  ];
  for (const [line, code, message] of cases) {
    expect(await cli.run(line), line).toEqual({ code, stdout: "", stderr: expect.stringMatching(message) });
  }
  expect((await service.api.events("a")).map(({ type }) => type)).toEqual(["created"]);
});

test("every command that names a missing cluster suggests a near one, and only that", {
  tags: "long",
}, async () => {
  const service = await localMode();
  await service.api.put("team", { scheduler: { address: NO_SCHEDULER }, scaling: { maximum: 8 } });
  const cli = commandLine(service);
  const commands = ["status", "get", "events", "logs", "doctor", "adapt", "wake", "connect", "certs --fetch"];
  for (const { code, stderr } of await Promise.all(commands.map((command) => cli.run(`${command} taem`))))
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/no cluster "taem".*; did you mean "team"\?\n$/),
    ]);
  expect(await cli.run("delete taem")).toMatchObject({ code: 0, stderr: 'warning: did you mean "team"?\n' });
  expect((await cli.run("status other")).stderr).not.toContain("team");
  expect((await service.api.get("team")).body.version).toBe(1);
});

test("a wait that runs out fails, keeps the change, and doctor names the cause", async () => {
  const { service, cli } = await withCluster();
  const { code, stderr } = await cli.run("scale a 1 --timeout 200ms");
  expect([code, stderr]).toEqual([1, expect.stringContaining("dask-autoscaler doctor a")]);
  await expect.poll(() => service.api.status("a"), { timeout: 60_000 }).toMatchObject({ observedVersion: 2 });
  expect((await cli.run("status a")).stdout).toMatch(/^Workers +unknown$/m);
  const doctor = await cli.run("doctor a --json");
  expect(doctor.code).toBe(1);
  expect(JSON.parse(doctor.stdout)).toMatchObject({ healthy: false, findings: [{ code: "scheduler-down" }] });
});

test("following shows each event once, and ends with the cluster", async () => {
  const { service, cli } = await withCluster();
  const following = cli.start(["events", "a", "--follow", "--json"]);
  const watching = cli.start(["status", "a", "--watch"]);
  await Promise.all([following.printed(/created/), watching.printed(/unreachable/)]);
  for (const maximum of [9, 10]) await service.api.patch("a", { scaling: { maximum } });
  await following.printed(/"version":3/);
  expect(await cli.json("delete --all --yes --wait")).toEqual({ results: [{ name: "a", state: "deleted" }] });

  const { code, stdout } = await following.ended;
  const events = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(events.filter(({ type }) => type !== "delete-requested").map(({ version }) => version)).toEqual([
    1, 2, 3,
  ]);
  expect([code, (await watching.ended).code]).toEqual([0, 0]);
  expect(await cli.json("delete a")).toEqual({ results: [{ name: "a", state: "absent" }] });
});

test("others' text cannot drive the terminal, and survives get and apply", async () => {
  const text = '\x1b]0;title\x07\x9b2J\u202e"\\ é\nend';
  const { service, cli } = await withCluster({ worker: { env: { NOTE: text, DEBUG: "True" } } });
  await service.api.patch("a", { scaling: { maximum: 9 } }, { "user-agent": "other \x9b2J" });
  const outputs = await Promise.all(["events a", "get a", "status a --json"].map((line) => cli.run(line)));
  for (const { stdout } of outputs) {
    expect(stdout).toContain("\\u009b2J");
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect(JSON.parse(outputs[2].stdout).policy.worker.env.NOTE).toBe(text);
  expect((await cli.json("apply -f -", { input: outputs[1].stdout })).results[0].action).toBe("unchanged");
});

test("colour is for terminals or FORCE_COLOR, and NO_COLOR wins", async () => {
  const { cli } = await withCluster();
  const isColored = async (env) => (await cli.run("list", { env })).stdout.includes("\x1b[");
  const settings = [{}, { FORCE_COLOR: "1" }, { FORCE_COLOR: "1", NO_COLOR: "1" }];
  expect(await Promise.all(settings.map(isColored))).toEqual([false, true, false]);
});

test("no service and a wrong token each get their cure", async () => {
  expect((await commandLine().run("list")).stderr).toMatch(/no answer from .*"dask-autoscaler local"/);
  const { cli } = await withCluster();
  const { code, stderr } = await cli.run("list", { env: { DASK_AUTOSCALER_TOKEN: "not-the-token" } });
  expect([code, stderr]).toEqual([
    1,
    expect.stringContaining("the token in DASK_AUTOSCALER_TOKEN is not its own"),
  ]);
  expect(stderr).not.toContain("not-the-token");
});

test("--for and --pool change what they name, and the next change ends a temporary one", {
  tags: "long",
}, async () => {
  const schedule = [{ cron: "* * * * *", duration: "1h", size: 2 }];
  const custom = { name: "Mine", digest: "0123abcd" };
  const { cli } = await withCluster({
    scaling: { maximum: 8, custom },
    pools: { gpu: { scaling: { maximum: 2, schedule } } },
  });
  const policyAfter = async (line) => (await cli.json(line)).cluster.policy;
  const until = expect.stringMatching(/^\d{4}-/);
  const paused = await policyAfter("pause a --for 2h --wait");
  for (const { scaling } of [paused, paused.pools.gpu])
    expect(scaling.temporary).toEqual({ mode: "paused", until });

  const scaled = await cli.run("scale a 3 --for 1h");
  expect(scaled.stdout).toMatch(
    /^a changed: pool default: fixed at 3 workers until .*, then adaptive, 0 to 8 workers/,
  );
  expect(scaled.stderr).toContain("pool gpu stays paused");
  expect((await policyAfter("adapt a --max 20 --for 1h30m")).scaling).toEqual({
    maximum: 8,
    custom,
    temporary: { mode: "adaptive", maximum: 20, until },
  });
  expect((await cli.run("scale a 1 --pool gpu")).stderr).toMatch(/window "\* \* \* \* \*" is open/);

  const refusals = await Promise.all(
    ["scale a 1 --pool gpus", "scale a 1 --for 0", "adapt a --for 1h --priority cost"].map((line) =>
      cli.run(line),
    ),
  );
  expect(refusals).toMatchObject([
    { code: 1, stderr: expect.stringContaining('no pool "gpus"; use default or gpu') },
    { code: 2, stderr: expect.stringContaining("1s or more") },
    { code: 2, stderr: expect.stringContaining("--priority") },
  ]);
  const { scaling, pools } = await policyAfter("adapt a");
  expect([scaling, pools]).toEqual([
    { mode: "adaptive", maximum: 8 },
    { gpu: { scaling: { mode: "fixed", size: 1, maximum: 2, schedule } } },
  ]);
  expect(await cli.run("scale a 1 --for 2s --wait")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("ended before its target was reached"),
  });
});

test("custom logic outlasts a temporary change", async () => {
  const scaling = { maximum: 8, custom: { name: "Mine", digest: "0123abcd" } };
  const { service, cli } = await withCluster({ scaling });
  for (const line of ["pause a --for 1h", "scale a 1 --for 1h", "adapt a --max 2 --for 0m1s"])
    await cli.json(line);
  await eventually(async () => expect((await service.api.get("a")).body.policy.scaling).toEqual(scaling));
});

test("validate finds the faults of pools and windows, by line, and needs no scheduler", async () => {
  const cli = commandLine();
  await cli.json("init own --launch-scheduler");
  const sized = await cli.json("init sized --threads 8 --memory 32Gi --gpus 1 -o -");
  expect(sized.worker).toEqual({ threads: 8, memory: "32GiB", gpus: 1 });
  expect((await cli.run("validate own.yaml")).stdout).toContain("a scheduler is launched");
  expect(await cli.json("init far --url https://deployment.invalid -o -")).not.toHaveProperty("scheduler");
  cli.write("limits.yaml", "maxWorkers: 10");
  const input = `name: a
scaling:
  maximum: 8
  schedule:
    - {cron: "@daily", duration: 1h, minimum: 5, maximum: 2}
pools:
  gpu:
    scaling:
      maximum: 4
`;
  const { stderr } = await cli.run("validate - --limits limits.yaml --json", { input });
  expect(JSON.parse(stderr).errors).toMatchObject([
    { line: 5, field: "scaling.schedule.0.minimum" },
    { line: 9, field: "pools.gpu.scaling.maximum", message: expect.stringContaining("maxWorkers") },
  ]);
});

test("doctor --deployment gives each check with its cure, and fails only where one did", async () => {
  const checks = [
    { name: "launch", result: "ok", detail: "allowed" },
    { name: "quota", result: "skipped", detail: "not checked", cure: "allow the look-up" },
  ];
  const service = await fakeServer(() => Response.json({ checks }));
  const cli = commandLine(service);
  expect(await cli.run("doctor --deployment a")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /^ok +launch +allowed\nskipped +quota +not checked\n +- allow the look-up\n$/,
    ),
  });
  expect(service.requests).toMatchObject([
    { method: "POST", url: `${service.url}/v1/deployment/checks?cluster=a` },
  ]);
  checks[0].result = "failed";
  expect((await cli.run("doctor --deployment")).code).toBe(1);
});
