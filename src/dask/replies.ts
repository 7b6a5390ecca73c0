import * as z from "zod";
import { bootStepSchema, toldBySchema } from "../scaling/causes.ts";
import type { PrefixDetail, PrefixView, Worker } from "../scaling/observation.ts";
import { entryOf, sum } from "../scaling/state.ts";
import { type Picked, textOf } from "./wire/msgpack.ts";

/** Unlike `z.record`, it can stop at the first wrong value. */
export const mapOf = <Value extends z.ZodType>(value: Value) => z.object({}).catchall(value);

export const counts = mapOf(z.number());

export const identityReply = z.object({
  type: z.string(),
  id: z.string().max(200),
  workers: mapOf(
    z.object({
      name: z.unknown(),
      local_directory: z.string().nullish(),
      nthreads: z.number(),
      memory_limit: z.number().nullish(),
      status: z.string(),
      last_seen: z.number(),
      /** From infra/machine/environment.py. */
      boot_steps: z.array(bootStepSchema).max(20).optional().catch(undefined),
      metrics: z.object({
        memory: z.number().optional(),
        managed_bytes: z.number().optional(),
        spilled_bytes: z.object({ memory: z.number() }).optional(),
        task_counts: counts.optional(),
      }),
    }),
  ),
});
export const processingReply = counts;

export const keysReply = mapOf(z.array(z.unknown()));
export const addressesReply = z.array(z.string());
export const prefixStatesReply = mapOf(counts);
export const toldReply = mapOf(z.object({ ms: z.number().positive(), by: toldBySchema }));
export type ToldByPrefix = z.infer<typeof toldReply>;
const amount = z.number().nonnegative();
const timed = z.object({ count: z.int().positive(), meanMs: amount, spread: amount });
export const detailsReply = mapOf(
  z.object({
    ready: amount,
    running: amount,
    agesMs: z.array(amount),
    timed: timed.nullish().transform((value) => value ?? undefined),
    after: z.array(z.string()),
  }),
);
export const byAddressReply = mapOf(z.unknown());

export type Identity = z.infer<typeof identityReply>;

/** One that is under way or still to start. */
export const hasShuffle = (prefixes: PrefixStates): boolean =>
  isShuffling(prefixes) || (prefixes["shuffle-barrier"]?.waiting ?? 0) > 0;

/** Dask 2023 lets `workers_to_close` name workers that a shuffle needs, so we also look for one ourselves. */
export function isShuffling(prefixes: PrefixStates): boolean {
  const begun = (states?: Record<string, number>) => (states?.processing ?? 0) + (states?.memory ?? 0) > 0;
  const barrier = prefixes["shuffle-barrier"];
  const transferring = Object.entries(prefixes).some(
    ([name, states]) => name.includes("transfer") && begun(states),
  );
  return begun(barrier) || ((barrier?.waiting ?? 0) > 0 && transferring);
}

export function toWorkers(
  identity: Identity,
  assigned: Record<string, number>,
  isPinned: (address: string) => boolean,
): Worker[] {
  return Object.entries(identity.workers).map(([address, worker]) => {
    const {
      memory = 0,
      managed_bytes: heldBytes = 0,
      spilled_bytes,
      task_counts: states = {},
    } = worker.metrics;
    return {
      address,
      name: textOf(worker.name),
      threads: worker.nthreads,
      memoryLimitBytes: worker.memory_limit ?? 0,
      heldBytes,
      unmanagedBytes: Math.max(0, memory - heldBytes + (spilled_bytes?.memory ?? 0)),
      processBytes: memory,
      status: worker.status.startsWith("clos")
        ? "cordoned"
        : worker.status === "paused"
          ? "paused"
          : "running",
      assignedTasks: assigned[address] ?? 0,
      runningTasks: (states.executing ?? 0) + (states["long-running"] ?? 0) + (states.resumed ?? 0),
      secededTasks: Math.min(assigned[address] ?? 0, states["long-running"] ?? 0),
      bootSteps: worker.boot_steps,
      heartbeatAt: worker.last_seen,
      starting: worker.status === "init" || undefined,
      // Dask 2023 would close a worker with a seceded task.
      pinned: isPinned(address) || (states["long-running"] ?? 0) > 0,
    };
  });
}

export type PrefixStates = z.infer<typeof prefixStatesReply>;

/** Tasks that have no worker yet count as active only while there is no worker at all. */
export function toPrefixes(
  prefixes: PrefixStates,
  hasWorkers: boolean,
  { told, details }: { told?: ToldByPrefix; details?: Record<string, PrefixDetail> } = {},
): PrefixView[] {
  return Object.entries(prefixes).map(([name, states]) => {
    const of = (...names: string[]) => sum(names, (state) => states[state] ?? 0);
    const active = hasWorkers ? of("processing") : of("queued", "no-worker");
    const finished = of("finished", "memory", "released", "erred");
    return {
      name,
      active,
      waiting: of("waiting"),
      finished,
      told: entryOf(told, name),
      detail: entryOf(details, name),
    };
  });
}

/** Everything in a state dump but the task groups. `config` may hold the user's secrets. */
export const NOT_TASK_GROUPS = [
  "tasks",
  "transition_log",
  "workers",
  "clients",
  "memory",
  "events",
  "extensions",
  "config",
  "dependencies",
  "last_worker",
];

/** A prefix is dumped as its repr: `<load: queued: 5, waiting: 2>`. */
const nameOfPrefix = (repr: string): string => repr.slice(1, repr.indexOf(": "));

/** Likewise, but for the tasks' own states and annotations too. */
export const NOT_ANNOTATIONS = [
  ...NOT_TASK_GROUPS.filter((part) => part !== "tasks"),
  ...["run_spec", "dependents", "waiting_on", "waiters", "who_wants", "group", "metadata"],
];

const dumpedTask = z.object({
  prefix: z.string().transform(nameOfPrefix),
  state: z.string(),
  annotations: z.object({ duration: z.unknown().optional() }).optional().catch(undefined),
});

export const dumpReply = z
  .object({
    scheduler: z.object({
      task_groups: mapOf(z.object({ prefix: z.string(), states: counts })),
      tasks: mapOf(dumpedTask).catch({}),
    }),
  })
  .transform(({ scheduler }) => {
    const ready = new Map<string, number>();
    for (const { prefix, states } of Object.values(scheduler.task_groups)) {
      const name = nameOfPrefix(prefix);
      const tasks = (states.queued ?? 0) + (states["no-worker"] ?? 0);
      if (tasks > 0) ready.set(name, (ready.get(name) ?? 0) + tasks);
    }
    return { ready, tasks: Object.values(scheduler.tasks) };
  });
export type Dump = z.infer<typeof dumpReply>;

export const FAILURE: Record<string, Picked> = { status: true, exception_text: true };

/** The parts of large replies that are read. The rest is stepped over. */
export const PICKS: Record<string, Picked> = {
  identity: {
    ...FAILURE,
    type: true,
    id: true,
    workers: {
      "*": {
        name: true,
        local_directory: true,
        nthreads: true,
        memory_limit: true,
        status: true,
        last_seen: true,
        boot_steps: true,
        metrics: { memory: true, managed_bytes: true, spilled_bytes: { memory: true }, task_counts: true },
      },
    },
  },
  ncores: "length",
  processing: { ...FAILURE, "*": "length" },
  get_cluster_state: {
    ...FAILURE,
    scheduler: {
      task_groups: { "*": { prefix: true, states: true } },
      tasks: { "*": { prefix: true, state: true, annotations: { duration: true } } },
    },
  },
};
