import { realpathSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { createServer } from "node:http";
import { hostname, userInfo } from "node:os";
import { createApi } from "../api/app.ts";
import { dynamoStore } from "../aws/store/store.ts";
import { LOOPBACK_RANGES, PRIVATE_RANGES } from "../dask/allowed-addresses.ts";
import { schedulerOpener } from "../dask/open.ts";
import type { Limits } from "../policy/limits.ts";
import { policyOfPool, workerPoolsOf } from "../policy/pools.ts";
import { messageOf } from "../policy/problems.ts";
import { MINUTE, SECOND } from "../policy/units.ts";
import { allClusters } from "../reconcile/all-clusters.ts";
import { removeOldEnded } from "../reconcile/ended.ts";
import { renewObjects } from "../reconcile/objects.ts";
import type { Log } from "../reconcile/ports.ts";
import { LEASE_TIMING, type RunServices } from "../reconcile/services.ts";
import { closeServer, isLoopback, listenOnLoopback } from "../shared/loopback.ts";
import { hasCode, randomId, systemClock } from "../shared/system.ts";
import { admitLocally } from "./admission.ts";
import { cachedStore } from "./cached-store.ts";
import { hostChecks } from "./checks.ts";
import { serversOf, tokenFor, UnwritableFolderError } from "./data-folder.ts";
import { EmbeddedTable } from "./embedded-table.ts";
import { watchDataFolder } from "./free-space.ts";
import { serveOn } from "./front.ts";
import { localDeploymentMachines } from "./machines/deployment-machines.ts";
import { Host } from "./machines/host.ts";
import { readLocalLogs } from "./machines/logs.ts";
import { localMachines } from "./machines/machines.ts";
import { installsPackages } from "./machines/packages.ts";
import { folderObjects } from "./objects.ts";
import { readSecretFile } from "./secrets.ts";
import { emulatorClient, ensureTable, LOCAL_TABLE } from "./table.ts";
import { startTimer } from "./timer.ts";

interface LocalOptions {
  port: number;
  dataDir: string;
  python: string;
  log: Log;
  bootDelayMs?: number;
  limits?: Limits;
  dynamodbEndpoint?: string;
}

export interface LocalService {
  url: string;
  token: string;
  /** Also stops the machines, unless another process serves from the same folder. */
  stop(): Promise<void>;
}

/** No call is as slow here as EC2's, and runs come often, so a dead holder's lease and ownership can lapse sooner. */
const LOCAL_TIMING = { ...LEASE_TIMING, durationMs: 8 * SECOND, renewAfterMs: SECOND, ownershipMs: MINUTE };

/** The policy and reconcile functions, in one process, with this host for a cloud. */
export async function startLocal(options: LocalOptions): Promise<LocalService> {
  const undo: (() => unknown)[] = [];
  const stop = async () => {
    for (const step of undo.splice(0).reverse()) await step();
  };
  try {
    return { ...(await start(options, (step) => undo.push(step))), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

type OnStop = (step: () => unknown) => void;

async function start(options: LocalOptions, onStop: OnStop) {
  const { dataDir, python, log, bootDelayMs = 0, limits = {} } = options;
  const servers = serversOf(dataDir);
  onStop(servers.unregister);
  await servers.register();
  const token = tokenFor(dataDir);
  const host = new Host(dataDir);
  const ranges = limits.allowedSchedulerRanges ?? [...LOOPBACK_RANGES, ...PRIVATE_RANGES];
  const price = limits.prices?.local;
  const { store, table } = await openStore(options, await servers.others(), onStop);
  const services: RunServices = {
    store,
    // The timer reads the table, so a cluster is its own schedule.
    schedules: { ensure: async () => {}, remove: async () => {} },
    clock: systemClock,
    log,
    limits,
    newId: randomId,
    timing: LOCAL_TIMING,
    deployment: `local mode in ${realpathSync(dataDir)} on ${hostname()}`,
    openMachines: async ({ id, policy }) =>
      localMachines(
        {
          host,
          python,
          bootDelayMs,
          price,
          installs: workerPoolsOf(policy).some((pool) => installsPackages(policyOfPool(policy, pool))),
        },
        id,
      ),
    openScheduler: schedulerOpener(ranges, () => readSecretFile),
  };

  // Where this fails, the deployment's checks say why.
  await mkdir(host.spillFolder, { recursive: true }).catch(() => {});
  const folders = { dataFolder: dataDir, spillFolder: host.spillFolder, table };
  const watcher = await watchDataFolder(folders, log);
  onStop(watcher.stop);

  const server = createServer();
  const url = await listenOnLoopback(server, options.port).catch((error) => {
    throw hasCode(error, "EADDRINUSE")
      ? new Error(`--port: ${options.port} is in use; choose another`)
      : error;
  });
  onStop(async () => {
    await servers.unregister();
    if ((await servers.others()).length === 0) await host.stop(await host.list());
  });
  const { objects, links, removeOld } = folderObjects(dataDir, url, token);
  const timer = startTimer(services, localDeploymentMachines(host), async () => {
    await renewObjects(objects, await allClusters(store));
    removeOld();
    await removeOldEnded(services);
  });
  onStop(timer.stop);
  const actor = `local:${userName()}`;
  const api = createApi({
    ...services,
    actorOf: () => actor,
    hardwareFor: (policy) => admitLocally(policy, ranges),
    objects,
    checkDeployment: hostChecks({ ...folders, python, limits }),
    surveyMachines: localDeploymentMachines(host).survey,
    deploymentWarnings: watcher.warnings,
    readLogs: (query) => readLocalLogs(host, query),
    startRun: timer.startRun,
  });
  serveOn(server, { api, links, token });
  onStop(() => closeServer(server));
  return { url, token };
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a user id that has no name.
    return String(process.getuid?.());
  }
}

async function openStore({ dataDir, dynamodbEndpoint }: LocalOptions, peers: number[], onStop: OnStop) {
  let table: EmbeddedTable | undefined;
  if (dynamodbEndpoint === undefined) {
    if (peers.length > 0) {
      throw new Error(
        `--data-dir: process ${peers[0]} already serves from ${dataDir}; stop it, use another folder, or give both one --dynamodb-endpoint`,
      );
    }
    table = new EmbeddedTable(dataDir);
    onStop(() => table?.close());
  } else if (!URL.canParse(dynamodbEndpoint) || !isLoopback(new URL(dynamodbEndpoint).hostname)) {
    throw new Error("--dynamodb-endpoint: must be an emulator on this host, such as http://127.0.0.1:8000");
  }
  const client = emulatorClient(dynamodbEndpoint ?? "http://127.0.0.1", table);
  onStop(() => client.destroy());
  await ensureTable(client, LOCAL_TABLE).catch((error) => {
    if (error instanceof UnwritableFolderError) throw error;
    throw new Error(`the table at ${dynamodbEndpoint ?? dataDir} cannot be opened: ${messageOf(error)}`);
  });
  const store = dynamoStore(client, LOCAL_TABLE);
  return { store: table ? cachedStore(store) : store, table };
}
