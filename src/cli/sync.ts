import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { ClusterView } from "../api/views.ts";
import { type Environment, environmentSchema } from "../policy/environment.ts";

interface SyncRequest {
  url: string;
  sync: string | true;
  ignored: string[];
  /** The service's answer for the policy without an environment. */
  planned: ClusterView;
  inForce?: Environment;
  /** One that is to be submitted. The modules beside it are synced too. */
  script?: string;
}

/** Only the active Python knows what it has installed, so our Python package does the work there. */
export async function storeEnvironment(request: SyncRequest) {
  const python = process.platform === "win32" ? "python" : "python3";
  const child = spawn(python, ["-m", "dask_autoscaler.sync"], { stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(child, "close").catch(() => []);
  // A Python that has failed reads no further.
  child.stdin.on("error", () => {}).write(`${JSON.stringify(request)}\n`);
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  if (typeof line !== "string")
    throw new Error(
      `${request.script ? "the script was not submitted" : "--sync: the environment was not stored, and nothing was applied"}; it needs ${python} on PATH to have the package dask-autoscaler`,
    );
  return {
    environment: environmentSchema.parse(JSON.parse(line)),
    /** Once the policy is applied, the running workers get the code. */
    async finish(isApplied: boolean): Promise<void> {
      child.stdin.end(isApplied ? "applied\n" : "");
      const [code] = await ended;
      if (code !== 0)
        throw new Error(
          "--sync: the policy is applied, but running workers did not get the code; apply it again",
        );
    },
  };
}
