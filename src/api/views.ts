import * as z from "zod";
import { SCHEDULER_POOL } from "../policy/pools.ts";
import { policySchema } from "../policy/schema.ts";
import { totalCapacity } from "../policy/size.ts";
import { count } from "../policy/units.ts";
import { expiryOf } from "../reconcile/expiry.ts";
import {
  type Cluster,
  type ClusterEvent,
  eventSchema,
  lastBootSchema,
  type Sample,
  sampleSchema,
} from "../reconcile/records.ts";
import { plannedClusterOf } from "../reconcile/spec.ts";
import { holdSchema, troubleSchema, whySchema } from "../scaling/causes.ts";
import { summarySchema } from "../scaling/decision.ts";
import { explainHold } from "../scaling/explain.ts";
import {
  emptyState,
  type Machine,
  machinesInDoubt,
  memoryOf,
  poolOf,
  type State,
  schedulerMachineOf,
  withoutScheduler,
} from "../scaling/state.ts";
import { boundsSchema, boundsView } from "./bounds.ts";
import { platformsOf } from "./environments.ts";
import { hardwareView, hardwareViewSchema, hardwareWarnings } from "./hardware.ts";
import type { ApiServices } from "./services.ts";

export const instant = z.iso.datetime();
const packages = z.record(z.string(), z.string());
export const toInstant = (ms: number) => new Date(ms).toISOString();

const machineViewSchema = z.object({
  id: z.string(),
  pool: z.string(),
  state: z.enum(["booting", "ready", "draining", "terminating"]),
  launchedAt: instant,
  offer: z.string().optional().describe("Its market, instance type and subnet, once known."),
  perHour: z.number().optional().describe("Its price in US dollars, where known."),
  reason: z.string().optional().describe("Why it is draining or terminating."),
  causes: whySchema.shape.causes,
  unusable: troubleSchema.optional().describe("Why it can take no task."),
  hold: holdSchema.optional(),
  holdReason: z.string().optional().describe("Why it stays, in words."),
});

export const clusterViewSchema = z.object({
  name: z.string(),
  id: z.string().describe("Tells the cluster from any earlier or later one of the same name."),
  version: z.number(),
  policy: policySchema,
  warnings: z.array(z.string()),
  defaultImage: z
    .string()
    .optional()
    .describe("The operator's image, for a policy that names none. Absent in local mode."),
  platforms: z.array(z.string()).describe("What a synced environment must be locked for, by conda's names."),
  syncByDefault: z.boolean().optional().describe("The operator's limit of that name, where it is set."),
  bounds: boundsSchema,
  status: summarySchema.omit({ warnings: true }).extend({
    observedAt: instant.nullable(),
    observedVersion: z.number().nullable().describe("The version of the policy that the last tick acted on."),
    scheduler: z.object({
      address: z
        .string()
        .nullable()
        .describe("Null until a launched scheduler answers, and while it is stopped."),
      launched: z.boolean().describe("The autoscaler launches it, since the policy names none."),
      state: z.enum(["starting", "running", "stopped"]).optional().describe("Only for a launched one."),
      machine: z.string().optional().describe("A launched one's machine, which `machines` does not list."),
      instance: machineViewSchema
        .optional()
        .describe("That machine's state and price, for as long as it is billed."),
    }),
    hardware: hardwareViewSchema,
    expiresAt: instant.optional().describe("When the policy's `ttl` deletes the cluster."),
    versions: z
      .object({ scheduler: packages, workers: z.record(z.string(), packages) })
      .optional()
      .describe("The software last seen on the scheduler, and on one worker of each pool."),
    lastBoot: lastBootSchema.optional().describe("Where the time went for the last synced machine to join."),
    bootFailure: z
      .object({ machine: z.string(), pool: z.string(), cause: z.string(), output: z.string().optional() })
      .optional()
      .describe(
        "The last machine that never joined, with the end of its console output, until another joins.",
      ),
    machines: z.array(machineViewSchema),
  }),
});
export type ClusterView = z.infer<typeof clusterViewSchema>;

export const eventViewSchema = eventSchema.omit({ key: true }).extend({ at: instant });
export type EventView = z.infer<typeof eventViewSchema>;

export const eventView = ({ key, at, ...event }: ClusterEvent): EventView => ({
  at: toInstant(at),
  ...event,
});

export const sampleViewSchema = sampleSchema.extend({ at: instant });
export type SampleView = z.infer<typeof sampleViewSchema>;

export const sampleView = (sample: Sample): SampleView => ({ ...sample, at: toInstant(sample.at) });

export async function clusterView(services: ApiServices, cluster: Cluster): Promise<ClusterView> {
  const { store, limits, defaultImage } = services;
  const { name, id, version, policy } = cluster;
  const { pools, all, warnings, breaches } = plannedClusterOf(cluster, limits);
  const {
    state = emptyState(),
    status,
    versions,
    lastBoot,
  } = (await store.readLease(cluster.id))?.memory ?? {};
  const { warnings: noticed = [], alerts, observedAt, observedVersion = null, ...summary } = status ?? {};
  const none = totalCapacity([]);
  const workers = withoutScheduler(state);
  const expiresAt = expiryOf(cluster);
  return {
    name,
    id,
    version,
    policy,
    // What a run noticed under an earlier policy may be just what this one mends.
    warnings: [
      ...warnings,
      ...hardwareWarnings(pools),
      ...breaches,
      ...(observedVersion === version ? noticed : []),
      ...(services.deploymentWarnings?.() ?? []),
    ],
    defaultImage,
    platforms: platformsOf(cluster),
    syncByDefault: limits.syncByDefault,
    bounds: boundsView(pools, services.clock.now()),
    status: {
      phase: "pending",
      observedAt: observedAt === undefined ? null : toInstant(observedAt),
      observedVersion,
      demand: none,
      target: none,
      workers: 0,
      ...summary,
      alerts: observedVersion === version ? alerts : [],
      ...(cluster.deleting && { phase: "deleting" }),
      reason: status
        ? [status.reason, ...underWay(workers.machines, machinesInDoubt(workers))].join("; ")
        : "no run has polled it yet",
      scheduler: schedulerView(cluster, state),
      machines: workers.machines.map(machineView),
      hardware: hardwareView(pools),
      expiresAt: expiresAt === undefined ? undefined : toInstant(Math.min(expiresAt, Date.UTC(9999, 0))),
      versions: versions && {
        scheduler: versions.scheduler,
        workers: Object.fromEntries(versions.workers.map(({ pool, packages }) => [pool, packages])),
      },
      lastBoot,
      bootFailure: all.flatMap(({ name: pool, specHash }) => {
        const { broken } = memoryOf(state, pool);
        return broken?.build === specHash
          ? { machine: broken.machine, pool, cause: broken.cause, output: broken.output }
          : [];
      })[0],
    },
  };
}

function machineView(machine: Machine): ClusterView["status"]["machines"][number] {
  const { id, state, offer, hourly: perHour, reason, causes, unusable, hold } = machine;
  const [launchedAt, holdReason] = [toInstant(machine.launchedAt), hold && explainHold(hold)];
  return {
    id,
    pool: poolOf(machine),
    state,
    launchedAt,
    offer,
    perHour,
    reason,
    causes,
    unusable,
    hold,
    holdReason,
  };
}

function schedulerView({ policy, deleting }: Cluster, state: State): ClusterView["status"]["scheduler"] {
  if (policy.scheduler?.address) return { address: policy.scheduler.address, launched: false };
  const machine = schedulerMachineOf(state);
  const billed = machine ?? state.machines.find(({ pool }) => pool === SCHEDULER_POOL);
  const launched = { launched: true, machine: machine?.id, instance: billed && machineView(billed) };
  if (machine?.state === "ready" && state.scheduler?.machine === machine.id)
    return { address: state.scheduler.address, ...launched, state: "running" };
  const isStopped = !machine && (deleting || state.stoppedAfter !== undefined);
  return { address: null, ...launched, state: isStopped ? "stopped" : "starting" };
}

function underWay(machines: Machine[], inDoubt: number): string[] {
  const tell = (amount: number, doing: string) =>
    amount > 0 ? [`${count(amount, "machine")} ${amount === 1 ? "is" : "are"} ${doing}`] : [];
  return [
    ...tell(inDoubt, "being launched"),
    ...["booting", "draining"].flatMap((name) =>
      tell(machines.filter(({ state }) => state === name).length, name),
    ),
  ];
}
