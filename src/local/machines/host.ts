import { spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, closeSync, constants, mkdirSync, openSync, rmSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import * as z from "zod";
import { MINUTE, SECOND } from "../../policy/units.ts";
import { createOnce, entriesOf, readIfPresent } from "../../shared/files.ts";
import { hostProcesses, signalGroup } from "../../shared/processes.ts";
import { systemClock } from "../../shared/system.ts";
import { writingTo } from "../data-folder.ts";
import { objectsFolderOf } from "../objects.ts";

const KILL_AFTER_MS = 2 * SECOND;
const STOP_TIMEOUT_MS = 5 * SECOND;
/** A start takes milliseconds from making the folder to writing the record. */
const UNRECORDED_MS = MINUTE;

/**
 * It runs the command only once told that its record is written, so a crash leaves no unrecorded process.
 * When the command ends, the machine powers off: nothing else in its group lives on.
 */
const MACHINE_SCRIPT = `read -r _ && {
  "$@" </dev/null; code=$?
  [ $code -le 1 ] || echo "dask-autoscaler: cause: its supervisor exited with code $code"
}; kill -s KILL 0`;

const recordSchema = z.object({
  format: z.literal(1),
  id: z.string(),
  clusterId: z.string(),
  token: z.string(),
  launchedAt: z.number(),
  pool: z.string().optional(),
  /** The process group, whose members have the machine's id on their command lines. */
  group: z.number(),
  /** Where it spills. Without this, that is `scratch` in its own folder. */
  scratch: z.string().optional(),
});
type MachineRecord = z.infer<typeof recordSchema>;
export type HostedMachine = MachineRecord & { alive: boolean };

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** This host as a small cloud: a machine is a process group and a folder, and outlives whoever started it. */
export class Host {
  /** Outside the data folder, so that spill does not take the table's room. Not /tmp, which may be memory. */
  readonly spillFolder: string;
  readonly #dataDir: string;
  readonly #root: string;
  /** A machine never changes its cluster, so no cluster's tick reads the records of the others twice. */
  readonly #clusterIds = new Map<string, string>();

  constructor(dataDir: string) {
    const { DASK_TEMPORARY_DIRECTORY: chosen, TMPDIR } = process.env;
    const usual = TMPDIR || "/var/tmp";
    this.spillFolder = resolve(chosen || (isWritable(usual) ? usual : dataDir));
    this.#dataDir = resolve(dataDir);
    this.#root = join(dataDir, "machines");
  }

  scratchOf(id: string): string {
    return this.#recordOf(id)?.scratch ?? join(this.spillFolder, `dask-autoscaler-${id}`);
  }

  folderOf(id: string): string {
    return join(this.#root, id);
  }

  /** For synced environments. Each cluster has its own installs, so that its tasks cannot change another's. */
  environmentFoldersOf(clusterId: string) {
    return {
      objects: objectsFolderOf(this.#dataDir),
      cache: join(this.#dataDir, "downloads"),
      installs: join(this.#dataDir, "environments", clusterId),
    };
  }

  clustersWithInstalls(): string[] {
    return entriesOf(join(this.#dataDir, "environments"));
  }

  logOf(id: string): string {
    return join(this.folderOf(id), "worker.log");
  }

  /** Starts the machine unless one of this id was ever started, by any process. */
  async start(
    machine: Omit<MachineRecord, "format" | "group" | "scratch">,
    command: string[],
    env: NodeJS.ProcessEnv,
  ) {
    const folder = this.folderOf(machine.id);
    if (this.#recordOf(machine.id)) return;
    const scratch = this.scratchOf(machine.id);
    const log = writingTo(this.#root, () => {
      mkdirSync(folder, { recursive: true });
      return openSync(this.logOf(machine.id), "a");
    });
    const child = spawn("/bin/sh", ["-c", MACHINE_SCRIPT, machine.id, ...command], {
      detached: true,
      stdio: ["pipe", log, log],
      env,
    });
    closeSync(log);
    await once(child, "spawn");
    child.unref();
    const record = JSON.stringify({ format: 1, ...machine, group: child.pid, scratch });
    let recorded = false;
    try {
      writingTo(this.spillFolder, () => mkdirSync(scratch, { recursive: true, mode: 0o700 }));
      recorded = writingTo(this.#root, () => createOnce(join(folder, "machine.json"), record));
    } finally {
      await new Promise((done) => child.stdin?.on("error", done).end(recorded ? "\n" : "", () => done(null)));
    }
  }

  /** The machines of one cluster, or of all. */
  async list(clusterId?: string): Promise<HostedMachine[]> {
    const isWanted = (id: string) => !clusterId || (this.#clusterIds.get(id) ?? clusterId) === clusterId;
    const records = entriesOf(this.#root)
      .filter(isWanted)
      .flatMap((id) => this.#recordOf(id) ?? [])
      .filter(({ id }) => isWanted(id));
    const processes = records.length === 0 ? [] : await hostProcesses();
    return records.map((record) => ({
      ...record,
      alive: processes.some(({ group, command }) => group === record.group && command.includes(record.id)),
    }));
  }

  /** Gives the ids of those that are no longer running. */
  async stop(machines: HostedMachine[]): Promise<string[]> {
    const began = Date.now();
    let alive = machines.filter((machine) => machine.alive);
    for (const { group } of alive) signalGroup(group, "SIGTERM");
    while (alive.length > 0 && Date.now() - began < STOP_TIMEOUT_MS) {
      await systemClock.sleep(50);
      const groups = new Set((await hostProcesses()).map(({ group }) => group));
      alive = alive.filter(({ group }) => groups.has(group));
      if (Date.now() - began >= KILL_AFTER_MS) for (const { group } of alive) signalGroup(group, "SIGKILL");
    }
    const stopped = machines.filter((machine) => !alive.includes(machine)).map(({ id }) => id);
    for (const id of stopped) this.eraseScratch(id);
    return stopped;
  }

  eraseScratch(id: string): void {
    for (const folder of [this.scratchOf(id), join(this.folderOf(id), "scratch")])
      rmSync(folder, { recursive: true, force: true });
  }

  erase(id: string): void {
    this.eraseScratch(id);
    this.#clusterIds.delete(id);
    rmSync(this.folderOf(id), { recursive: true, force: true });
  }

  /** A crash in `start` can leave a folder that names no cluster, and that no delete would find. */
  eraseUnrecorded(): void {
    for (const id of entriesOf(this.#root).filter((entry) => !this.#recordOf(entry))) {
      const found = statSync(this.folderOf(id), { throwIfNoEntry: false });
      if (found?.isDirectory() && Date.now() - found.mtimeMs > UNRECORDED_MS) this.erase(id);
    }
  }

  #recordOf(id: string): MachineRecord | undefined {
    const text = readIfPresent(join(this.folderOf(id), "machine.json"));
    if (text === undefined) return undefined;
    const record = recordSchema.parse(JSON.parse(text));
    this.#clusterIds.set(id, record.clusterId);
    return record;
  }
}
