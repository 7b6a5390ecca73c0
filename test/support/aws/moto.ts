import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { pythons } from "../basics.ts";

/** It ends when its input does, and so with this process. */
const SERVE = `
import logging, os, sys
from moto.server import ThreadedMotoServer
from moto.ec2.models.instance_types import InstanceTypeBackend
logging.disable()
# moto lists instance types in one page, which with these parts takes longer than a client waits.
for each in InstanceTypeBackend.instance_types:
    for part in [name for name in each if name.startswith(("Network", "Ebs", "Placement", "InstanceStorageInfo", "Nitro"))]:
        del each[part]
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
os._exit(0)`;

// Loading EC2 takes moto seconds, so an emptied one serves the next test, in whichever file.
globalThis.spareMotos ??= [];

async function serve() {
  const child = spawn(pythons.tools, ["-c", SERVE], { stdio: ["pipe", "pipe", "ignore"] });
  for await (const port of createInterface(child.stdout)) return `http://127.0.0.1:${port}`;
  throw new Error("moto did not start");
}

/** A moto with nothing in it, for the caller alone. */
export async function borrowMoto() {
  const endpoint = globalThis.spareMotos.pop() ?? (await serve());
  return {
    endpoint,
    async giveBack() {
      const { ok } = await fetch(`${endpoint}/moto-api/reset`, { method: "POST" });
      if (ok) globalThis.spareMotos.push(endpoint);
    },
  };
}
