import * as z from "zod";
import { DEFAULT_POOL, roleOf } from "../policy/pools.ts";
import { shapeSchema } from "../policy/size.ts";
import { type Cause, holdSchema, troubleSchema, type Why, whySchema } from "./causes.ts";
import { because } from "./explain.ts";
import { SIZING } from "./tuning.ts";

// All that outlives a tick. It is stored, so no field can be renamed: `build` is a spec hash, `kind` a task prefix.
// Times are epoch milliseconds, and mark when something began, so that most ticks change nothing.
const time = z.number();

const machineSchema = z.object({
  id: z.string(),
  state: z.enum(["booting", "ready", "draining", "terminating"]),
  launchedAt: time,
  token: z.string(),
  pool: z.string().optional(),
  shape: shapeSchema,
  build: z.string(),
  /** The provider's key for its image. Absent where the provider has none. */
  image: z.string().optional(),
  /** Why it is draining or terminating. */
  ...whySchema.partial().shape,
  /** Why the last tick kept it, where it could otherwise have gone. */
  hold: holdSchema.optional(),
  joinedAt: time.optional(),
  idleSince: time.optional(),
  /** Since when it has had no worker at all, and since when fewer than its shape. */
  emptySince: time.optional(),
  shortSince: time.optional(),
  /** Since when a worker of it has taken no tasks, and why. Once that has lasted, the machine is `unusable`. */
  trouble: z.object({ kind: troubleSchema, since: time }).optional(),
  unusable: troubleSchema.optional(),
  /** Since when neither a listing nor the scheduler has told of it. */
  missingSince: time.optional(),
  stopped: z.boolean().optional(),
  /** The cloud has given notice that it takes the machine back. */
  interrupted: z.boolean().optional(),
  /** What the provider gave, and its last known price in dollars an hour. */
  offer: z.string().optional(),
  hourly: z.number().optional(),
  /** Its pool's highest price at its launch, for when the policy no longer has that pool. */
  quote: z.number().optional(),
  /** `HOST:PORT` of the scheduler that it runs. */
  listensAt: z.string().optional(),
  /** We have told the worker beside that scheduler to take no tasks. */
  stoodDown: z.boolean().optional(),
  /** It is terminating after a drain, and so powers itself off too. */
  retired: z.boolean().optional(),
  drain: z
    .object({
      /** The scheduler was asked to close its workers, so their absence confirms the retirement. */
      closing: z.boolean(),
      /** It drains to be replaced, so a need for machines does not bring it back. */
      replaced: z.boolean(),
      since: time.optional(),
      /** Rounds of heartbeats since the cordon, and the newest heartbeat of the last round. */
      heartbeats: z.object({ rounds: z.number(), newest: z.number() }).optional(),
    })
    .optional(),
  undoneAt: time.optional(),
  /** Drains that the scheduler refused, and when to try again. */
  refusal: z.object({ count: z.number(), until: time }).optional(),
});

/** A launch that may or may not have happened. Stored before the call, dropped once the outcome is known. */
const launchSchema = z.object({
  token: z.string(),
  count: z.number(),
  pool: z.string().optional(),
  shape: shapeSchema,
  build: z.string(),
  image: z.string().optional(),
  ...whySchema.shape,
  /** The provider's own words for the request. Every retry sends exactly this. */
  request: z.string(),
  quote: z.number().optional(),
  triedAt: time,
  /** Retries that were refused, which says nothing of the first try. */
  refusals: z.number().optional(),
  /** It is not sent again: only a late listing can settle it. */
  abandoned: z.boolean().optional(),
});

/** What is known of a task prefix. */
export const prefixSchema = z.object({
  name: z.string(),
  /** From its last run: a task's mean duration, and the most tasks that were ready at once. */
  taskMs: z.number().optional(),
  width: z.number().optional(),
  /** They were all of its tasks, so a larger run may well be wider. */
  wasAllReady: z.boolean().optional(),
  /** How its tasks differed, as a deviation of the logarithm. Only the plugin tells. */
  spread: z.number().optional(),
  /** How many tasks it came to, where the client submitted them as results arrived. */
  refilledTo: z.number().optional(),
  /** A short idle gap has followed it, and then more work. */
  workCameBack: z.boolean().optional(),
  measuredAt: time.optional(),
  /** The duration that the user had given for that run. */
  toldMs: z.number().optional(),
  run: z
    .object({
      since: time,
      busyMs: z.number(),
      done: z.number(),
      width: z.number(),
      /** The most tasks that were unfinished at once. */
      tasks: z.number().optional(),
      daskMs: z.number().optional(),
      /** The mean that the plugin gives. */
      timedMs: z.number().optional(),
      /** The scheduler's counts at the last poll. */
      finished: z.number(),
      running: z.number(),
    })
    .optional(),
});

/** A stretch of work between two idle gaps. */
const burstSchema = z.object({
  kind: z.string(),
  start: time,
  end: time.optional(),
  busyMs: z.number(),
  /** The most tasks that were ready at once, and the most that were ready or waiting. */
  width: z.number(),
  tasks: z.number(),
});

/** What the cluster's work has taught us. It outlasts the scheduler, and both lists are bounded. */
const experienceSchema = z.object({
  /** The most recently used first. */
  kinds: z.array(prefixSchema),
  /** Oldest first. */
  bursts: z.array(burstSchema),
  /** When the newest task prefix began to run, and when any was last seen running. */
  step: z.object({ since: time, seenAt: time }).optional(),
  lastLook: z.object({ at: time, readyTasks: z.number(), running: z.number() }).optional(),
});

/** What each pool keeps for itself. */
const poolMemorySchema = z.object({
  surplusSince: time.optional(),
  /** Since when there has been a surplus although every machine has work. */
  thinSince: time.optional(),
  /** Since when data has filled the workers' memory. */
  fullSince: time.optional(),
  /** The learned time from a launch until its workers have joined. */
  bootMs: z.number().optional(),
  /** When that was last measured, and on which spec hash. It has none where another cluster measured it. */
  bootMeasured: z.object({ at: time, build: z.string().optional() }).optional(),
  backoff: z.object({ failures: z.number(), until: time, cause: z.string() }).optional(),
  /** Offers that had no capacity, and when to try each again. */
  setAside: z.record(z.string(), time).optional(),
  /** When the newest machine that has joined was launched. */
  provenAt: time.optional(),
  /** The image that has booted in this pool most recently. */
  bootedImage: z.string().optional(),
  /** A spec hash whose machines do not join, with the last hour's launches. */
  broken: z
    .object({
      build: z.string(),
      machine: z.string(),
      cause: z.string(),
      output: z.string().optional(),
      launches: z.record(z.string(), time),
    })
    .optional(),
});

export const stateSchema = z.object({
  machines: z.array(machineSchema),
  launches: z.array(launchSchema),
  /** Machines that ended lately, so that a stale listing cannot bring them back. */
  ended: z.record(z.string(), time),
  listedAt: time.optional(),
  terminatedAt: time.optional(),
  /** The scheduler that our machines were sent to, and its id once it has answered. */
  scheduler: z
    .object({
      address: z.string(),
      id: z.string().optional(),
      /** Its machine, where we launched it. */
      machine: z.string().optional(),
      /** The other cluster that owned it last. After a restart, that one has until `yieldsUntil` to claim it again. */
      rival: z.object({ name: z.string(), deployment: z.string().optional() }).optional(),
      yieldsUntil: time.optional(),
    })
    .optional(),
  /** Since when a scheduler of ours has been unused, and the spec's `touchedAt` when it was stopped for that. */
  unusedSince: time.optional(),
  stoppedAfter: time.optional(),
  /** Since when the scheduler has answered every poll. */
  sightedSince: time.optional(),
  /** The newest heartbeat of any worker, on the scheduler's clock, and when we first saw it. */
  heartbeat: z.object({ newest: z.number(), at: time }).optional(),
  /** The scheduler's workers, when it last answered. */
  workers: z.number().optional(),
  schedulerIdleSince: z.number().optional(),
  quietSince: time.optional(),
  /** Since when machines have stayed only for the data that they hold. */
  hoardingSince: time.optional(),
  retiredByOthersAt: time.optional(),
  /** Dollars spent until `at`. It is `partial` once a machine has had no price. */
  spend: z
    .object({ at: time, today: z.number(), total: z.number(), partial: z.boolean().optional() })
    .optional(),
  experience: experienceSchema.default({ kinds: [], bursts: [] }),
  /** The default pool's memory is at the top, as the pool is in the policy. */
  ...poolMemorySchema.shape,
  pools: z.record(z.string(), poolMemorySchema).optional(),
});

export type PoolMemory = z.infer<typeof poolMemorySchema>;
/** Only `transition` changes its state. */
export type Machine = Omit<StoredMachine, "state"> & Readonly<Pick<StoredMachine, "state">>;
type StoredMachine = z.infer<typeof machineSchema>;
export type State = Omit<z.infer<typeof stateSchema>, "machines"> & { machines: Machine[] };
export type Launch = z.infer<typeof launchSchema>;

export type Experience = z.infer<typeof experienceSchema>;
export type LearnedPrefix = z.infer<typeof prefixSchema>;
export type Burst = z.infer<typeof burstSchema>;

export const emptyState = (): State => ({
  machines: [],
  launches: [],
  ended: {},
  experience: { kinds: [], bursts: [] },
});

/** A copy in which all that a decision changes in place is new. The rest it only ever replaces. */
export const copyOf = (state: State): State => ({
  ...state,
  machines: state.machines.map((machine) => ({ ...machine, drain: machine.drain && { ...machine.drain } })),
  launches: state.launches.map((launch) => ({ ...launch })),
  ended: { ...state.ended },
  pools:
    state.pools && Object.fromEntries(Object.entries(state.pools).map(([name, each]) => [name, { ...each }])),
});

export const poolOf = ({ pool = DEFAULT_POOL }: { pool?: string }): string => pool;

/** A pool's memory in a copy of the state, to be changed in place. */
export function memoryOf(state: State, pool = DEFAULT_POOL): PoolMemory {
  if (pool === DEFAULT_POOL) return state;
  const memory = entryOf(state.pools, pool) ?? {};
  state.pools = { ...state.pools, [pool]: memory };
  return memory;
}

/** For maps with users' names as keys, "constructor" among them. */
export const entryOf = <Value>(map: Record<string, Value> | undefined, key: string): Value | undefined =>
  map && Object.hasOwn(map, key) ? map[key] : undefined;

/** Booting or ready, and here to stay: it counts toward the target. */
export const isServing = (machine: Machine): boolean =>
  (machine.state === "booting" || machine.state === "ready") && !mustGo(machine);

/** It drains whatever the target is. An unresponsive machine may only be busy, so it gets longer. */
export const mustGo = ({ interrupted, unusable }: Machine): boolean =>
  Boolean(interrupted) || (unusable !== undefined && unusable !== "unresponsive");

/** It has had no task for so long that Dask would have given it one, if any were to be had. */
export const hasIdled = ({ idleSince }: Machine, now: number): boolean =>
  now - (idleSince ?? now) >= SIZING.stealingMs;

/** The reason that is stored with a machine or a launch. */
export const whyOf = ({ reason, causes }: Partial<Why> = {}, otherwise: Cause = { kind: "retired" }): Why =>
  reason === undefined ? because(otherwise) : { reason, causes };

/** When a condition began to hold, for as long as it does. */
export const sinceWhen = (holds: boolean, began: number | undefined, now: number): number | undefined =>
  holds ? (began ?? now) : undefined;

export type Fleet = { machines: readonly Machine[]; launches: Launch[] };

/** A launched scheduler's machine is stored among the others. These two are all that tell them apart. */
export function withoutScheduler({ machines, launches }: Fleet) {
  const hasWorkers = ({ pool }: { pool?: string }) => roleOf(pool) === "workers";
  return { machines: machines.filter(hasWorkers), launches: launches.filter(hasWorkers) };
}

/** The machine that runs our scheduler, or is about to. A second can come only from a very late listing. */
export function schedulerMachineOf({ machines, scheduler }: State): Machine | undefined {
  const all = machines.filter(({ pool, state }) => roleOf(pool) === "scheduler" && state !== "terminating");
  return all.find(({ id }) => id === scheduler?.machine) ?? all[0];
}

/** Machines that may exist without our knowing their ids. */
export function machinesInDoubt(state: Fleet, launches = state.launches): number {
  const known = (launch: Launch) => state.machines.filter(({ token }) => token === launch.token).length;
  return sum(launches, (launch) => Math.max(0, launch.count - known(launch)));
}

export const sum = <Item>(items: readonly Item[], of: (item: Item) => number): number =>
  items.reduce((total, item) => total + of(item), 0);

const lastingMemory = <Memory extends PoolMemory>({ surplusSince, thinSince, ...rest }: Memory) => rest;

/** The state without what changes on most ticks. Losing a few seconds of that only blurs an estimate. */
export function lastingPartOf(state: State) {
  const {
    listedAt,
    heartbeat,
    workers,
    schedulerIdleSince,
    quietSince,
    hoardingSince,
    spend,
    experience,
    ...rest
  } = state;
  return {
    ...lastingMemory(rest),
    machines: state.machines.map(({ idleSince, hold, trouble, ...machine }) => machine),
    pools: state.pools && Object.values(state.pools).map(lastingMemory),
  };
}
