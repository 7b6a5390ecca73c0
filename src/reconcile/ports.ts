import type { Role } from "../policy/pools.ts";
import type { Script } from "../policy/script.ts";
import type { Shape } from "../policy/size.ts";
import { MINUTE } from "../policy/units.ts";
import type { Cause } from "../scaling/causes.ts";
import type { ListedMachine, SchedulerView } from "../scaling/observation.ts";
import type { Growth } from "../scaling/pools/growth.ts";
import type { MachineTiming } from "../scaling/spec.ts";
import type { ClusterDay, Job } from "../usage/records.ts";
import type {
  Claim,
  Cluster,
  ClusterEvent,
  ClusterRef,
  EndedCluster,
  LeaseRecord,
  Sample,
  Signals,
  Workload,
} from "./records.ts";

/** Several runs of a dormant cluster can fail before its ownership lapses. */
export const OWNERSHIP_LASTS_MS = 10 * MINUTE;

export interface Clock {
  now(): number;
  /** Returns early, without an error, when the signal aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

export interface Log {
  info(message: string, details?: Record<string, unknown>): void;
  warn(message: string, details?: Record<string, unknown>): void;
}

export interface Page<Item> {
  items: Item[];
  /** Where the next page starts. */
  next?: string;
}

/**
 * The table. Every read is strongly consistent. A conditional write answers false where its condition
 * fails, and true for a repeat of itself, since the SDK sends it again when a reply is lost.
 */
export interface Store {
  readCluster(name: string): Promise<Cluster | undefined>;
  listClusters(limit: number, after?: string): Promise<Page<Cluster>>;
  /** Writes if the stored revision is `replacing`, or if there is no such cluster and it is undefined. */
  writeCluster(cluster: Cluster, replacing: string | undefined): Promise<boolean>;
  removeCluster(cluster: ClusterRef): Promise<void>;

  readLease(clusterId: string): Promise<LeaseRecord | undefined>;
  /** Writes if the stored lease is still `seen`. */
  takeLease(clusterId: string, lease: LeaseRecord, seen: LeaseRecord | undefined): Promise<boolean>;
  /** Writes if the fence and the holder are the same, and no later sequence is stored. */
  writeLease(clusterId: string, lease: LeaseRecord): Promise<boolean>;

  readSignals(clusterId: string): Promise<Signals>;
  signal(clusterId: string, signals: Omit<Signals, "interrupted">): Promise<void>;
  /** Adds to and takes from `Signals.interrupted`. Any number of callers may do so at once. */
  noteInterruption(clusterId: string, machineId: string): Promise<void>;
  clearInterruptions(clusterId: string, machineIds: string[]): Promise<void>;

  readClaim(key: string): Promise<Claim | undefined>;
  /** Writes if the stored claim is still `seen`. */
  writeClaim(key: string, claim: Claim, seen: Claim | undefined): Promise<boolean>;
  releaseClaim(key: string, clusterId: string): Promise<void>;

  readWorkload(name: string): Promise<Workload | undefined>;
  /** Writes if the stored revision is `replacing`, or if there is no such item and it is undefined. */
  writeWorkload(name: string, workload: Workload, replacing: string | undefined): Promise<boolean>;
  /** Writes whatever is stored. */
  clearWorkload(name: string, cleared: Workload): Promise<void>;

  appendEvent(clusterId: string, event: ClusterEvent): Promise<void>;
  /** Newest first. */
  listEvents(clusterId: string, limit: number, before?: string): Promise<Page<ClusterEvent>>;

  appendSample(clusterId: string, sample: Sample): Promise<void>;
  /** Newest first. */
  listSamples(clusterId: string, limit: number, before?: string): Promise<Page<Sample>>;

  /** Both replace an earlier record of the same job or day. */
  writeJob(clusterId: string, job: Job): Promise<void>;
  writeDay(day: ClusterDay): Promise<void>;
  /** Both newest first. The days are those of all clusters. */
  listJobs(clusterId: string, limit: number, before?: string): Promise<Page<Job>>;
  listDays(limit: number, before?: string): Promise<Page<ClusterDay>>;

  readScript(clusterId: string): Promise<Script | undefined>;
  /** Before its cluster is written, which may fail, so the item expires by itself. */
  writeScript(cluster: Cluster, script: Script): Promise<void>;

  /** Removes the script, the samples, the signals and the lease. The events and the jobs stay. */
  removeClusterItems(clusterId: string): Promise<void>;

  /** The first record of a cluster holds, since the repeat of a delete knows less. */
  writeEnded(ended: EndedCluster): Promise<void>;
  /** Without an id, the latest of that name. */
  readEnded(name: string, id?: string): Promise<EndedCluster | undefined>;
  /** Newest first. */
  listEnded(limit: number, before?: string): Promise<Page<EndedCluster>>;
  /** With its events and jobs. */
  removeEnded(ended: EndedCluster): Promise<void>;
}

/** Each cluster's timer. Both calls can be repeated. */
export interface Schedules {
  ensure(cluster: ClusterRef): Promise<void>;
  remove(cluster: ClusterRef): Promise<void>;
}

export interface LaunchOrder {
  /** With the policy and hardware of the one pool. For workers, `scheduler.address` is always set. */
  cluster: Cluster;
  role: Role;
  /** For its tags. Absent for the default pool. */
  pool?: string;
  shape: Shape;
  count: number;
  token: string;
  /** The offers to choose from, all of one tier. Absent where the provider has none. */
  offers?: string[];
  /** The provider launches as near to them as the offers allow. */
  neighbours?: Neighbours;
}

/** The rest of a cluster, as far as it is known. */
export interface Neighbours {
  /** A launched scheduler's offer, or else a running one's address. */
  scheduler: { offer?: string; address?: string };
  /** The offer of each machine. */
  machines: string[];
  /** The request of each launch in doubt. */
  launches: string[];
  /** The offers of each pool, the default one first. */
  pools: string[][];
}

/** The provider said no, and launched nothing on this try. Any other error leaves a launch in doubt. */
export class LaunchRefusedError extends Error {
  override name = "LaunchRefusedError";
  /** As in `LaunchResult`. */
  readonly refused?: string[];

  constructor(message: string, refused?: string[]) {
    super(message);
    this.refused = refused;
  }
}

export interface LaunchResult {
  machines: string[];
  /** The offer of each, by its id, where the reply tells. */
  offers?: Record<string, string>;
  /** Why there are fewer than asked, and the cure. */
  shortfall?: string;
  /** The offers that had no capacity or quota left. Others may still have. */
  refused?: string[];
}

/** What a machine left behind. Neither part holds a key. */
export interface ConsoleTail {
  cause?: Cause;
  /** A worker joined after that cause, so it is not what ended the machine. */
  wasSurvived?: boolean;
  /** The end of its console output. */
  output?: string;
}

/** Which images have booted in the deployment, in any cluster. */
export interface Images {
  /** How many machines of a pool may try an image that has not. */
  readonly firstBoots: number;
  /** Empty for a pool that runs no image. */
  keyOf(pool: Cluster): string;
  hasBooted(key: string): Promise<boolean>;
  noteBooted(key: string): Promise<void>;
}

/** One cluster's machines, for the length of one run. */
export interface Machines {
  readonly timing: MachineTiming;
  /** No rate limit stands against listing often. */
  readonly listingIsCheap: boolean;
  /**
   * The ways to get a machine of one pool, each a text such as "spot m7i.large subnet-0a1b". A later tier is
   * tried only once all of the earlier have refused.
   */
  offers?(pool: Cluster): string[][];
  /** US dollars an hour, by offer. One that is missing is unknown. It is called once a run, and has to be quick. */
  prices?(pool: Cluster): Promise<Record<string, number>>;
  /** Absent where workers run in no container. */
  readonly images?: Images;
  /** Launches nothing. Returns a request that can be stored, and that holds no secret. */
  prepare(order: LaunchOrder): Promise<string>;
  /** The same request again launches nothing more. It gives the same machines, or none. */
  launch(request: string): Promise<LaunchResult>;
  /** All of this cluster's machines, or an error: never a part. */
  list(): Promise<ListedMachine[]>;
  /** A machine in neither list could not be terminated this time. */
  terminate(ids: string[]): Promise<{ terminated: string[]; notFound: string[] }>;
  /** Of a machine that never joined, lost a worker or ended by itself. It may be gone. */
  consoleTail?(id: string): Promise<ConsoleTail>;
  /** Removes what `prepare` made. */
  cleanUp(): Promise<void>;
}

/** What became of each worker's data. It is `moving` where the scheduler has not answered yet. */
export type Evacuation = Map<string, "done" | "refused" | "moving">;

/** What a poll wants beyond a stock scheduler's word. */
export interface PollOptions {
  /** True installs our plugin where it is missing. False leaves it alone even where it is there. */
  plugin?: boolean;
  /** Only the scheduler's owner gives this, and only then does the plugin act. */
  growth?: Growth;
  /** The custom logic to consult. Sizes are in workers; `target` is the last one, and `plan` names those launched. */
  custom?: {
    digest: string;
    minimum: number;
    maximum: number;
    target: number;
    plan: string[];
    threads: number;
  };
}

/** Says on a scheduler who scales it, for deployments that share no table. */
export interface Owner {
  deployment: string;
  cluster: string;
  clusterId: string;
}

/** Python's version and those of the packages that Dask checks, by name. */
export type Packages = Record<string, string>;

export interface ScriptExit {
  code: number;
  signal: string | null;
  lines: number;
}

/** A Dask scheduler. Workers are given by address. It connects on first use, and again after a failure. */
export interface Scheduler {
  identify(): Promise<string>;
  observe(options?: PollOptions): Promise<SchedulerView>;
  /**
   * Names us as its owner, or gives the owner that stands in the way. One of the same deployment or the same cluster
   * id is us. Ownership lapses `lastsMs` after its last renewal, and of two that race only one wins.
   */
  setOwner(ours: Owner, lastsMs: number): Promise<Owner | undefined>;
  /** Gives the ownership up, if it has our cluster id. */
  clearOwner(ours: Owner): Promise<void>;
  /** A worker that does not answer at once is left out. */
  versions(workers: string[]): Promise<{ scheduler: Packages; workers: Record<string, Packages> }>;
  pinned(workers: string[]): Promise<string[]>;
  cordon(workers: string[]): Promise<Evacuation>;
  close(workers: string[]): Promise<Evacuation>;
  standDown(workers: string[]): Promise<void>;
  dismiss(workers: string[]): Promise<void>;
  resume(workers: string[]): Promise<void>;
  /** Starts the script if this is that scheduler and it has not. Gives its exit, once it has ended. */
  runScript?(schedulerId: string, read: () => Promise<Script | undefined>): Promise<ScriptExit | undefined>;
  disconnect(): void;
}
