import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { fakeServer } from "../support/aws/gateway.ts";
import { eventually, pythons, tempFolder } from "../support/basics.ts";
import { schedulerAnswering, standInMachine, userData } from "./machine.ts";

const LOGS = { logGroup: "/machines", logPrefix: "research/c1" };
const STREAM = "machines/research/c1/i-0abc";
const UNTIL_OPENED = "until [ -e gate ]; do sleep .1; done";

async function booted(script, world, env) {
  const machine = standInMachine();
  const policy = {
    scheduler: { address: await schedulerAnswering() },
    worker: { command: ["sh", "-c", script], env },
    machine: { bootstrap: ["echo booting"] },
  };
  const open = () => writeFileSync(join(machine.home, "gate"), "");
  return { ...machine, ...machine.boot(userData(policy, LOGS), world), open };
}

test("all output reaches the stream while the machine runs and before it powers off, without secrets", async () => {
  const flood = "seq 30000; echo; head -c 400000 /dev/zero | tr '\\0' '\\377'; echo";
  const machine = await booted(
    `echo "password is $DB"; ${UNTIL_OPENED}; ${flood}; exit 3`,
    { secrets: { "ssm:/db": "hunter2\nsecond half" } },
    { DB: { secret: "ssm:/db" } },
  );
  await eventually(() => expect(machine.stream(STREAM)).toBe("booting\npassword is [hidden]\n[hidden]\n"));
  machine.open();
  expect(await machine.ended).toBe(1);

  const lines = machine.stream(STREAM).trimEnd().split("\n");
  expect(lines.slice(3, 30_003)).toEqual(Array.from({ length: 30_000 }, (_, index) => String(index + 1)));
  expect(lines.slice(-3)).toEqual([
    "dask-autoscaler: cause: the worker command exited with code 3",
    "the workers have ended and their scheduler lives on",
    "dask-autoscaler: i-0abc ended with status 1 at: workers",
  ]);
  expect(machine.log()).toContain(lines.at(-3));
  expect(machine.log()).not.toContain("hunter2");
  expect(machine.calls().at(-1)).toEqual(["poweroff"]);
});

test("where CloudWatch refuses, the console says so once, and the workers run on", async () => {
  const machine = await booted(`${UNTIL_OPENED}; echo worked`, { failing: ["aws", "logs"] });
  await eventually(() => expect(machine.log()).toContain("logs are not reaching CloudWatch"));
  machine.open();
  expect(await machine.ended).toBe(0);
  expect(machine.log().match(/not reaching|worked/g)).toEqual(["not reaching", "worked"]);
  expect(machine.calls().at(-1)).toEqual(["poweroff", "--force"]);
});

test("lines that CloudWatch refused at first are sent later", async () => {
  const machine = await booted(UNTIL_OPENED, { failing: ["aws", "logs"], failures: 1 });
  await eventually(() => expect(machine.log()).toContain("logs are not reaching CloudWatch"));
  machine.open();
  await machine.ended;
  expect(machine.stream(STREAM)).toMatch(/^booting\n.*\n.* ended with status 0 at: retired\n$/);
});

test("where the AWS CLI is a package of the machine's Python, lines are sent without starting it", async () => {
  const cloudWatch = await fakeServer(() => new Response("{}"));
  const folder = tempFolder();
  // As in version 1 of the CLI, botocore lies beside it. The rehearsal has version 2, which holds its own.
  writeFileSync(join(folder, "awscli.py"), "");
  writeFileSync(join(folder, "output"), "café\nthe end\n");
  const shipper = ["infra/machine/ship_logs.py", folder, "us-east-1", "/machines", "i-0abc", "the end"];
  const env = { ...process.env, PATH: "", PYTHONPATH: folder, AWS_ENDPOINT_URL: cloudWatch.url };
  await promisify(execFile)(pythons.newest, shipper, { env });

  const stream = { logGroupName: "/machines", logStreamName: "i-0abc" };
  expect(cloudWatch.requests.map(({ body }) => JSON.parse(body))).toMatchObject([
    stream,
    { ...stream, logEvents: [{ message: "café" }, { message: "the end" }] },
  ]);
});

test("steady output is sent ever less often", async () => {
  // Each line is printed once the one before it has arrived.
  const printed = (line) => `echo ${line}; until grep -qs "${line}" streams/${STREAM}; do sleep .1; done`;
  const stamp = "date +%s.%N >>stamps";
  const lines = ["first", "second", "third"];
  const machine = await booted(lines.map((line) => `${printed(line)}; ${stamp}`).join("; "));
  expect(await machine.ended).toBe(0);
  // After a slow boot the first line follows a quiet spell, which starts the waits anew.
  const [, second, third] = readFileSync(join(machine.home, "stamps"), "utf8").split("\n").map(Number);
  expect(third - second).toBeGreaterThan(3);
});

test("after the boot's share, the console gets only our own lines and those just before them", async () => {
  const machine = await booted(
    "seq 200000; echo Registered to: x; seq 200001 300000; echo Traceback; exit 3",
  );
  expect(await machine.ended).toBe(1);
  expect(machine.log().length).toBeLessThan(52_000);
  expect(machine.log()).toMatch(/^booting\n.*Registered to: x\n.*Traceback\n.*cause: .* at: workers\n$/s);
  expect(machine.stream(STREAM).split("\n")).toContain("150000");
});
