import { createHash } from "node:crypto";
import { rm } from "node:fs/promises";
import { availableParallelism, totalmem } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Hardware } from "../../policy/plan.ts";
import { roleOf } from "../../policy/pools.ts";
import { messageOf } from "../../policy/problems.ts";
import type { Policy } from "../../policy/schema.ts";
import { DAY, MINUTE, SECOND } from "../../policy/units.ts";
import { LaunchRefusedError, type Machines } from "../../reconcile/ports.ts";
import { readConsoleTail } from "../../shared/console-tail.ts";
import { readSecretFile } from "../secrets.ts";
import { bootFor, type Request, requestSchema, schedulerAddressIn } from "./boot.ts";
import type { Host } from "./host.ts";
import { endOfLog } from "./log-file.ts";
import { condaTool } from "./packages.ts";

const OFFER = "local";
const USUAL_START_UP_MS = 3 * SECOND;
/** A nanny may write of a death just after the scheduler has reported it. */
const LOG_LAG_MS = SECOND / 4;
const LOG_RETENTION_MS = 7 * DAY;

/** A local machine is as large as its workers: a thread each unless set, with that share of the host's memory. */
export function localHardware({ worker }: Policy): Hardware {
  const { processes = 1, threads = 1 } = worker ?? {};
  const vcpus = processes * threads;
  const memoryBytes = Math.floor(totalmem() * Math.min(1, vcpus / availableParallelism()));
  return { vcpus, memoryBytes, ...(worker?.conda && condaTool() && { hasConda: true }) };
}

export interface LocalMachineOptions {
  host: Host;
  python: string;
  bootDelayMs: number;
  /** Of one machine, in US dollars an hour. */
  price?: number;
  /** A machine may have to install packages first. */
  installs?: boolean;
}

export function localMachines(options: LocalMachineOptions, clusterId: string): Machines {
  const { host, python, bootDelayMs, price, installs } = options;
  const environmentFolders = host.environmentFoldersOf(clusterId);
  const ours = () => host.list(clusterId);
  return {
    timing: {
      usualBootMs: Math.max(bootDelayMs, USUAL_START_UP_MS),
      bootTimeoutMs: bootDelayMs + (installs ? 15 : 2) * MINUTE,
      terminateEveryMs: 0,
      // With a boot delay, the host stands in for EC2, which bills a minute at least.
      minimumBillMs: bootDelayMs > 0 ? MINUTE : 0,
    },
    listingIsCheap: true,
    offers: () => [[OFFER]],
    prices: async (): Promise<Record<string, number>> => (price === undefined ? {} : { [OFFER]: price }),
    async prepare({ token, count, pool, cluster, shape }) {
      const { scheduler, worker } = cluster.policy;
      return JSON.stringify({ token, count, pool, scheduler, worker, shape } satisfies Request);
    },

    async launch(text) {
      const request = requestSchema.parse(JSON.parse(text));
      const { token, count, pool } = request;
      const variables = await variablesOf(request);
      const launchedAt = Date.now();
      const joinAt = bootDelayMs > 0 ? launchedAt + bootDelayMs : undefined;
      // Ids follow from the token, so a repeated request finds its machines already there.
      const machines = Array.from({ length: count }, (_, index) => {
        return `m${createHash("sha256").update(`${token} ${index}`).digest("hex").slice(0, 12)}`;
      });
      for (const id of machines) {
        const [folder, scratch] = [host.folderOf(id), host.scratchOf(id)];
        const { command, env } = bootFor(request, {
          id,
          folder,
          scratch,
          python,
          joinAt,
          environmentFolders,
        });
        await host.start({ id, clusterId, token, launchedAt, pool }, command, { ...env, ...variables });
      }
      return { machines };
    },

    async list() {
      const machines = await ours();
      for (const { id, alive, launchedAt } of machines) {
        if (!alive && Date.now() - launchedAt > LOG_RETENTION_MS) host.erase(id);
      }
      return machines.map(({ id, token, launchedAt, alive, pool }) => ({
        id,
        token,
        launchedAt,
        power: alive ? "on" : "gone",
        pool,
        offer: OFFER,
        listensAt: roleOf(pool) === "scheduler" ? schedulerAddressIn(host.folderOf(id)) : undefined,
      }));
    },

    async terminate(ids) {
      const found = (await ours()).filter(({ id }) => ids.includes(id));
      const notFound = ids.filter((id) => !found.some((machine) => machine.id === id));
      return { terminated: await host.stop(found), notFound };
    },

    async consoleTail(id) {
      const machine = (await ours()).find((each) => each.id === id);
      if (machine?.alive) await sleep(LOG_LAG_MS);
      return machine ? readConsoleTail(endOfLog(host.logOf(id))) : {};
    },

    async cleanUp() {
      // Their logs stay, until the sweep finds them old.
      for (const { id, alive } of await ours()) if (!alive) host.eraseScratch(id);
      await rm(environmentFolders.installs, { recursive: true, force: true });
    },
  };
}

async function variablesOf({ worker }: Request): Promise<Record<string, string>> {
  const entries = Object.entries(worker?.env ?? {}).map(async ([name, value]) => {
    if (typeof value === "string") return [name, value];
    return readSecretFile(value.secret).then(
      (secret) => [name, secret],
      (error) => Promise.reject(new LaunchRefusedError(`worker.env.${name}: ${messageOf(error)}`)),
    );
  });
  return Object.fromEntries(await Promise.all(entries));
}
