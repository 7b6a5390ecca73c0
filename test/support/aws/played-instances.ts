import { spawn } from "node:child_process";
import { gunzipSync } from "node:zlib";
import { onTestFinished } from "vitest";
import { signalGroup } from "../../../src/shared/processes.ts";
import { pythons, tempFolder } from "../basics.ts";

/** What an instance was launched from, as the parameters of the call that made its template. */
export function templateOf({ calls }, { template }) {
  const { params } = calls.find(
    ({ action, params }) => action === "CreateLaunchTemplate" && params.LaunchTemplateName === template,
  );
  const data = Object.fromEntries(
    Object.entries(params).map(([name, value]) => [name.replace("LaunchTemplateData.", ""), value]),
  );
  const bytes = Buffer.from(data.UserData, "base64");
  const script = String(bytes[0] === 0x1f ? gunzipSync(bytes) : bytes);
  const wordsOf = (variable) =>
    [...(new RegExp(`^${variable}=(.*)$`, "m").exec(script)?.[1] ?? "").matchAll(/'([^']*)'/g)].map(
      ([, word]) => word,
    );
  return { data, script, wordsOf };
}

/**
 * Gives each instance of the stand-in real Dask processes, as its user data says, once `booted` has resolved for it.
 * Only its end stops them.
 */
export function playInstances(standIn, emulators, booted = () => {}) {
  const children = new Map();
  const scratch = tempFolder();
  const quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"];
  standIn.onLaunch = async (instance) => {
    const { wordsOf } = templateOf(emulators, instance);
    const started = [];
    children.set(instance.id, started);
    await booted(instance);
    if (!children.has(instance.id)) return;
    const start = (...command) => {
      const args = ["-m", ...command, "--host", instance.address, ...quiet];
      started.push(spawn(pythons.newest, args, { stdio: "ignore", detached: true }));
    };
    const startWorkers = (...args) =>
      start("distributed.cli.dask_worker", ...args, "--name", instance.id, "--local-directory", scratch);
    const [address] = wordsOf("SCHEDULER");
    if (address) return startWorkers(address, ...wordsOf("FLAGS"));
    start("distributed.cli.dask_scheduler");
    const [, , ...flags] = wordsOf("WORKER");
    if (flags.length > 0) startWorkers(`tcp://${instance.address}:8786`, ...flags);
  };
  standIn.onEnd = ({ id }) => {
    for (const { pid, exitCode, signalCode } of children.get(id) ?? [])
      if (exitCode === null && signalCode === null) signalGroup(pid, "SIGKILL");
    children.delete(id);
  };
  onTestFinished(() => {
    standIn.onLaunch = () => {};
    for (const id of children.keys()) standIn.onEnd({ id });
    standIn.onEnd = () => {};
  });
}
