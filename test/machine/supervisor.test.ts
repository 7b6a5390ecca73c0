import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { readConsoleTail, withoutKeys } from "../../src/shared/console-tail.ts";
import { shippedFile } from "../../src/shared/system.ts";
import { pythons, tempFolder } from "../support/basics.ts";
import { SCHEDULER_ID, schedulerAnswering } from "./machine.ts";

const supervise = (...words) =>
  new Promise((resolve) => {
    execFile(pythons.newest, [shippedFile("infra/machine/supervise.py"), ...words], (error, stdout) =>
      resolve({ code: error?.code ?? 0, stdout, cause: readConsoleTail(stdout).cause?.text }),
    );
  });

test("retired workers do not start again where their scheduler is slow to answer", async () => {
  const address = await schedulerAnswering((nth) => setTimeout(nth === 1 ? 11_000 : 0, SCHEDULER_ID));
  expect(await supervise("--scheduler", address, "--", "echo", "started")).toEqual({
    code: 0,
    stdout: "started\nthe workers have ended and their scheduler lives on\n",
  });
});

test("the supervisor gives up on a scheduler that stays lost", async () => {
  const ended = await supervise(
    "--scheduler",
    "tcp://127.0.0.1:9",
    "--rejoin-seconds",
    "0",
    "echo",
    "started",
  );
  expect(ended).toMatchObject({ code: 1, cause: "tcp://127.0.0.1:9 gave no answer for 0 s" });
  expect(ended.stdout).not.toContain("started");
});

const STARVE = 'echo "oom_kill 8" >"$0"';

test.each([
  ["exit 3", "the worker command exited with code 3"],
  ["kill -9 $$", "the worker command was killed by signal 9"],
  [`${STARVE}; exit 137`, "the worker command exited with code 137, out of memory"],
  [`${STARVE}; exit 1`, "the worker command exited with code 1"],
  [
    `${STARVE}; echo Worker process 7 was killed by signal 9`,
    "worker process 7 was killed by signal 9, out of memory",
  ],
  ["echo Worker process 7 exited with status 2", "worker process 7 exited with code 2"],
  [
    "echo Worker process still alive after 4 seconds; echo Worker process 7 was killed by signal 9",
    undefined,
  ],
])("the cause after `%s` is: %s", async (script, cause) => {
  const vmstat = join(tempFolder(), "vmstat");
  writeFileSync(vmstat, "pgfault 1\noom_kill 7\n");
  expect((await supervise("--vmstat", vmstat, "--", "sh", "-c", script, vmstat)).cause).toBe(cause);
});

test("a command that is not there is a cause", async () => {
  expect((await supervise("no-such-dask")).cause).toMatch(/could not start: .*no-such-dask/);
});

test("a console tail is read with the last cause and without keys", () => {
  const screen = [
    "dask-autoscaler: cause: an earlier one",
    "AWS_SECRET_ACCESS_KEY=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY for AKIAIOSFODNN7EXAMPLE",
    "-----BEGIN PRIVATE KEY-----\r\nshort\r\n-----END PRIVATE KEY-----",
    "pip install https://ada:hunter2@example.com/a.whl",
    "[  9.1] cloud-init[7]: \x1b[0;31mdask-autoscaler: cause: the step docker failed\x1b[0m",
  ];
  const { cause, output } = readConsoleTail(screen.join("\r\n"));
  expect(cause.text).toBe("the step docker failed");
  expect(output).not.toMatch(/EXAMPLE|short|hunter2/);
  const harmless = `tcp://10.0.0.1:8786 sha256:${"0af3".repeat(16)} /opt/Conda3/lib/${"a/".repeat(30)} KeyError: 'token'`;
  expect(withoutKeys(harmless)).toBe(harmless);
  expect(withoutKeys('pad_token=0 {"token": "the"} token=0123456789ab')).toBe(
    'pad_token=0 {"token": "the"} token=[hidden]',
  );
});

test("the output of a failed boot ends with the boot script's last line, and not with the system's shutdown", () => {
  const lines = [
    "ls: cannot access '/missing'",
    "dask-autoscaler: i-0abc ended with status 2 at: machine.bootstrap",
  ];
  const screen = lines.map((line) => `[   26.087232] cloud-init[191]: ${line}\r\n`).join("");
  const shutdown = "[  OK  ] Stopped target swap.target - Swaps.\r\n".repeat(300);
  expect(readConsoleTail(screen + shutdown).output).toBe(lines.join("\n"));
});

test("a cause that a worker outlived is marked, so that it is not blamed for the machine's end", () => {
  const death = "dask-autoscaler: cause: worker process 9 was killed by signal 9\n";
  expect(readConsoleTail(`Registered to: x\n${death}`).wasSurvived).toBeUndefined();
  expect(readConsoleTail(`${death}Registered to: x`).wasSurvived).toBe(true);
});
