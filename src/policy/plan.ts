import * as z from "zod";
import type { Limits } from "./limits.ts";
import { choiceSchema } from "./need.ts";
import { objectionsTo } from "./objections.ts";
import type { Problem } from "./problems.ts";
import type { Scaling } from "./scaling.ts";
import type { Policy } from "./schema.ts";
import { capacityOf, describeSize, inMachines, parseSize, type Shape, type Size } from "./size.ts";
import { count, durationOf, MINUTE, parseBytes, SECOND } from "./units.ts";
import { resourcesOf } from "./worker.ts";

/** The smallest machine that a policy can get, looked up when the policy is set. */
export const hardwareSchema = z.object({
  vcpus: z.number(),
  memoryBytes: z.number(),
  /** The types that were looked up, so that a new default cannot change a cluster's. Absent in local mode. */
  ec2: z
    .object({
      instanceTypes: z.array(z.string()),
      architecture: z.string(),
      /** Every type has NVIDIA devices. */
      gpu: z.boolean().optional(),
      /** Present where they were chosen to fit the workers. */
      choice: choiceSchema.optional(),
    })
    .optional(),
  /** Local mode's host has a program that can install `worker.conda`. */
  hasConda: z.boolean().optional(),
});
export type Hardware = z.infer<typeof hardwareSchema>;

/** A policy with its defaults filled in and its sizes in whole machines. */
export interface Plan {
  mode: NonNullable<Scaling["mode"]>;
  priority: NonNullable<Scaling["priority"]>;
  shape: Shape;
  minimum: number;
  maximum: number;
  intervalMs: number;
  idleTimeoutMs?: number;
  targetDurationMs?: number;
  drainTimeoutMs?: number;
  /** The Dask resources of each worker. */
  resources?: Record<string, number>;
  /** The policy gives none, but its image, command, environment or machine could, or its own scheduler's plugins. */
  mayHaveResources?: boolean;
  custom?: Scaling["custom"];
  /** The bound was given in machines, so machines of any shape count alike. */
  countsMachines?: boolean;
}

export interface PlanNotes {
  /** Each reads as its field, then its message. */
  warnings: Problem[];
  /** Why the policy would be refused now. The plan keeps within the limits regardless. */
  problems: Problem[];
}

/** Keeps a cluster's state well inside one DynamoDB item. */
export const MOST_MACHINES = 5000;

/** What a cluster's other pools take of its limits. */
export type Taken = Record<"machines" | "workers" | "memoryBytes", number>;

/** The usual plan of a policy's top level. */
export function planFor(policy: Policy, hardware: Hardware, limits: Limits, taken?: Taken) {
  const scaling = policy.scaling ?? {};
  const notes: PlanNotes = { warnings: [], problems: [] };
  const shape = shapeFor(policy, hardware, limits, notes);
  const asked = scaling.mode ?? "adaptive";
  const mode = asked === "adaptive" && limits.autoscaling === false ? "fixed" : asked;
  const intervalMs = durationOf(scaling.interval) ?? SECOND;
  if (intervalMs > MINUTE) {
    warn(notes, "scaling.interval", "is over a minute, but every run, one a minute, starts with a poll");
  }
  if (mode !== asked) {
    const outcome = "the cluster holds scaling.size, or else the operator's defaultWorkers";
    warn(notes, "", `the operator has turned autoscaling off, so ${outcome}`);
  } else if (scaling.mode === undefined && scaling.size !== undefined) {
    warn(notes, "scaling.size", "is ignored in adaptive mode; set scaling.mode to fixed to use it");
  }
  if (policy.worker?.conda && !hardware.ec2 && !hardware.hasConda) {
    const cure = "put one of them on the service's PATH, or use sync";
    warn(notes, "worker.conda", `is not installed in local mode without micromamba, mamba or conda; ${cure}`);
  }
  const plan: Plan = {
    mode,
    priority: scaling.priority ?? "balanced",
    shape,
    ...boundsFor(mode, scaling, shape, limits, notes),
    intervalMs,
    countsMachines: parseSize((mode === "fixed" ? scaling.size : scaling.maximum) ?? 0).unit === "machines",
    targetDurationMs: durationOf(scaling.targetDuration),
    idleTimeoutMs: durationOf(scaling.idleTimeout),
    drainTimeoutMs: durationOf(scaling.drainTimeout),
    resources: resourcesOf(policy.worker),
    mayHaveResources: mayHaveResources(policy) || undefined,
    custom: mode === "adaptive" ? scaling.custom : undefined,
  };
  notes.problems.push(...objectionsTo(policy, hardware, shape, limits));
  return { plan: withinLimits(plan, limits, notes, taken), ...notes };
}

function mayHaveResources({ worker = {}, machine = {}, scheduler }: Policy): boolean {
  const { image, command, args, env = {} } = worker;
  const isOwnMachine = machine.ami || machine.bootstrap || machine.launchTemplate;
  const configuresDask = Object.keys(env).some((name) => name.startsWith("DASK_"));
  return (
    !resourcesOf(worker) &&
    Boolean(image || command || args || configuresDask || isOwnMachine || scheduler?.address)
  );
}

const warn = ({ warnings }: PlanNotes, field: string, message: string) => warnings.push({ field, message });

/** A default above the operator's limit is cut down to it. So is a figure that was set, but that is a problem. */
function shapeFor({ worker = {} }: Policy, hardware: Hardware, limits: Limits, notes: PlanNotes): Shape {
  const { processes = 1 } = worker;
  const threads = worker.threads ?? Math.max(1, Math.floor(hardware.vcpus / processes));
  const memoryBytes = worker.memory
    ? parseBytes(worker.memory)
    : Math.floor(hardware.memoryBytes / processes);
  const mostThreads = limits.maxWorkerThreads ?? threads;
  const mostBytes = limits.maxWorkerMemory ? parseBytes(limits.maxWorkerMemory) : memoryBytes;
  const over = (field: "threads" | "memory", limit: "maxWorkerThreads" | "maxWorkerMemory") => {
    if (worker[field] === undefined) {
      warn(notes, `worker.${field}`, `is held to the operator's ${limit} of ${limits[limit]}`);
    } else {
      const message = `${worker[field]} is over the operator's ${limit} of ${limits[limit]}; lower it`;
      notes.problems.push({ field: `worker.${field}`, message });
    }
  };
  if (threads > mostThreads) over("threads", "maxWorkerThreads");
  if (memoryBytes > mostBytes) over("memory", "maxWorkerMemory");
  return {
    processes,
    threads: Math.min(threads, mostThreads),
    memoryBytes: Math.min(memoryBytes, mostBytes),
  };
}

function boundsFor(mode: Plan["mode"], scaling: Scaling, shape: Shape, limits: Limits, notes: PlanNotes) {
  if (mode === "paused") return { minimum: 0, maximum: 0 };
  const field = mode === "fixed" ? "size" : "maximum";
  const written = scaling[field] ?? limits.defaultWorkers;
  if (written === undefined) {
    const message = `is required in ${mode} mode; give a size such as 24 or "2 machines"`;
    notes.problems.push({ field: `scaling.${field}`, message });
    return { minimum: 0, maximum: 0 };
  }
  const most = parseSize(written);
  if (mode === "fixed") {
    const machines = rounded("size", most, Math.ceil(inMachines(most, shape)), shape, notes);
    return { minimum: machines, maximum: machines };
  }
  const least = parseSize(scaling.minimum ?? 0);
  if (most.amount === 0) {
    const message = "must be 1 or more; to park the cluster, set scaling.mode to fixed and scaling.size to 0";
    notes.problems.push({ field: "scaling.maximum", message });
  } else if (inMachines(least, shape) > inMachines(most, shape)) {
    const message = `${describeSize(least)} is above scaling.maximum, ${describeSize(most)}; lower one or raise the other`;
    notes.problems.push({ field: "scaling.minimum", message });
  }
  const minimum = rounded("minimum", least, Math.ceil(inMachines(least, shape)), shape, notes);
  const maximum = Math.max(Math.floor(inMachines(most, shape)), minimum, 1);
  return { minimum, maximum: rounded("maximum", most, maximum, shape, notes) };
}

function rounded(field: string, size: Size, machines: number, shape: Shape, notes: PlanNotes): number {
  const amount = capacityOf(machines, shape)[size.unit];
  if (amount !== size.amount) {
    const direction = amount > size.amount ? "up" : "down";
    const to = `${describeSize({ ...size, amount })}: ${count(machines, "machine")} of ${count(shape.processes, "worker")}`;
    warn(notes, `scaling.${field}`, `of ${describeSize(size)} is rounded ${direction} to ${to}`);
  }
  return machines;
}

export const ceilingFieldOf = ({ mode }: Plan): string =>
  mode === "fixed" ? "scaling.size" : "scaling.maximum";

function withinLimits(plan: Plan, limits: Limits, notes: PlanNotes, taken?: Taken): Plan {
  const mostBytes = limits.maxClusterMemory ? parseBytes(limits.maxClusterMemory) : undefined;
  const ceilings: [name: string, unit: keyof Taken, limit?: number][] = [
    ["the limit", "machines", MOST_MACHINES],
    ["the operator's maxWorkers", "workers", limits.maxWorkers],
    ["the operator's maxClusterMemory", "memoryBytes", mostBytes],
    ["the operator's maxMachines", "machines", limits.maxMachines],
  ];
  let maximum = plan.maximum;
  for (const [name, unit, limit] of ceilings) {
    if (!limit) continue;
    const used = taken?.[unit] ?? 0;
    const allowed = Math.floor(inMachines({ amount: Math.max(0, limit - used), unit }, plan.shape));
    if (plan.maximum <= allowed) continue;
    const inUnit = (amount: number) => describeSize({ amount, unit });
    const asked = inUnit(capacityOf(plan.maximum, plan.shape)[unit]);
    const beside = used > 0 ? ` beside the cluster's other ${inUnit(used)}` : "";
    const message = `comes to ${asked}${beside}, over ${name} of ${inUnit(limit)}; lower it`;
    notes.problems.push({ field: ceilingFieldOf(plan), message });
    maximum = Math.min(maximum, allowed);
  }
  return { ...plan, maximum, minimum: Math.min(plan.minimum, maximum) };
}
