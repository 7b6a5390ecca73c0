import { type ChildProcess, fork } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** A packaged function in a process of its own, which starts at the first invocation, under any wrapping command. */
export function lambdaFunction(folder, env, timeoutMs, wrapper = []) {
  const waiting = [];
  let child: ChildProcess | undefined;
  function start() {
    const [execPath, ...execArgv] = [...wrapper, process.execPath];
    child = fork(join(import.meta.dirname, "lambda-host.mjs"), [join(folder, "index.mjs")], {
      env,
      execPath,
      execArgv,
      silent: true,
    });
    for (const stream of [child.stdout, child.stderr])
      createInterface(stream).on("line", (line) => self.lines.push(line));
    child.on("message", ({ id, result, error, peakBytes }) => {
      self.peakBytes = peakBytes;
      if (error) waiting[id].reject(new Error(error));
      else waiting[id].resolve(result);
    });
    child.on("close", () => {
      for (const { reject } of waiting) reject(new Error(`the function died:\n${self.lines.join("\n")}`));
    });
  }
  const self = {
    lines: [],
    peakBytes: 0,
    invoke: (event = {}) =>
      new Promise((resolve, reject) => {
        if (!child) start();
        child.send({ id: waiting.push({ resolve, reject }) - 1, event, timeoutMs });
      }),
    stop: () => child?.kill("SIGKILL"),
  };
  return self;
}
