import { join, resolve } from "node:path";
import * as z from "zod";
import { PYTHON_DIAGNOSTICS } from "../../aws/ec2/dask-command.ts";
import { shellQuote } from "../../aws/ec2/user-data.ts";
import { tlsFlags, workerFlags } from "../../dask/worker-flags.ts";
import { parseAddress } from "../../policy/address.ts";
import { schedulerWorkerShape } from "../../policy/launched-scheduler.ts";
import { roleOf } from "../../policy/pools.ts";
import { policySchema } from "../../policy/schema.ts";
import { shapeSchema } from "../../policy/size.ts";
import { MINUTE, SECOND } from "../../policy/units.ts";
import { readIfPresent } from "../../shared/files.ts";
import { isLoopback } from "../../shared/loopback.ts";
import { shippedFile } from "../../shared/system.ts";
import { pathOf } from "../secrets.ts";
import { type EnvironmentFolders, pythonWithPackages } from "./packages.ts";

/** Workers start up this long before they are due to join, so that start-up is inside the boot delay. */
const START_UP_LEAD_MS = 30 * SECOND;
const SCHEDULER_FILE = "scheduler.json";

/** A launch, as it is stored. */
export const requestSchema = z.object({
  token: z.string(),
  count: z.number(),
  pool: z.string().optional(),
  scheduler: policySchema.shape.scheduler,
  worker: policySchema.shape.worker,
  shape: shapeSchema,
});
export type Request = z.infer<typeof requestSchema>;

interface LocalMachine {
  id: string;
  folder: string;
  scratch: string;
  python: string;
  environmentFolders: EnvironmentFolders;
  /** When its workers are to join, where there is a boot delay. */
  joinAt?: number;
}

/** The arguments of supervise.py, and those of Python's -m. */
type Role = Record<"supervisor" | "dask", string[]>;

const flags = (values: Record<string, string | number | false | undefined>) =>
  Object.entries(values).flatMap(([name, value]) => (value ? [`--${name}`, String(value)] : []));

/** What one local machine runs. */
export function bootFor(request: Request, machine: LocalMachine) {
  const { python, scratch, joinAt = 0 } = machine;
  const tls = tlsFlags(request.scheduler).flatMap(([flag, secret]) => [`--tls-${flag}`, pathOf(secret)]);
  const hide = Object.entries(request.worker?.env ?? {}).flatMap(([name, value]) =>
    typeof value === "string" ? [] : ["--hide", name],
  );
  const { DASK_AUTOSCALER_TOKEN, ...inherited } = process.env;
  // A synced machine has only what was synced.
  if (request.worker?.environment) Object.assign(inherited, { PYTHONPATH: undefined, PYTHONNOUSERSITE: "1" });
  const installed = pythonWithPackages(request, python, machine.environmentFolders, scratch);
  const supervisor = [python, shippedFile("infra/machine/supervise.py"), "--stamp", ...hide];
  const commandOf = (role: Role) => [
    ...supervisor,
    ...role.supervisor,
    "--",
    ...installed,
    "-m",
    ...role.dask,
  ];
  const isScheduler = roleOf(request.pool) === "scheduler";
  const command = commandOf(isScheduler ? asScheduler(machine, tls) : asWorkers(machine, tls, request));
  const beside =
    isScheduler && request.scheduler?.worker && commandOf(asSchedulerWorker(machine, tls, request));
  return {
    command: beside
      ? ["/bin/sh", "-c", `${beside.map(shellQuote).join(" ")} & exec "$@"`, "sh", ...command]
      : command,
    env: {
      ...PYTHON_DIAGNOSTICS,
      DASK_TEMPORARY_DIRECTORY: scratch,
      ...inherited,
      DASK_AUTOSCALER_JOIN_AT: String(joinAt / SECOND),
    },
  };
}

function asScheduler({ folder }: LocalMachine, tls: string[]): Role {
  const where = flags({
    protocol: tls.length > 0 ? "tls" : "tcp",
    host: "127.0.0.1",
    port: "0",
    "dashboard-address": "127.0.0.1:0",
    "scheduler-file": resolve(folder, SCHEDULER_FILE),
  });
  return {
    supervisor: ["--label", "the scheduler"],
    dask: ["distributed.cli.dask_scheduler", ...where, ...tls],
  };
}

const startAt = ({ joinAt }: LocalMachine) => joinAt && (joinAt - START_UP_LEAD_MS) / SECOND;

function daskWorker({ id, scratch, joinAt }: LocalMachine, isOnLoopback: boolean): string[] {
  const own = flags({
    name: id,
    "local-directory": scratch,
    "death-timeout": `${(START_UP_LEAD_MS + MINUTE) / SECOND}s`,
    "dashboard-address": "127.0.0.1:0",
    host: isOnLoopback && "127.0.0.1",
    preload: joinAt && shippedFile("infra/machine/join_on_time.py"),
  });
  return ["distributed.cli.dask_worker", "--no-dashboard", ...own];
}

function asWorkers(machine: LocalMachine, tls: string[], request: Request): Role {
  const scheduler = request.scheduler?.address ?? "";
  const worker = daskWorker(machine, isLoopback(parseAddress(scheduler).host));
  return {
    supervisor: [...flags({ scheduler, "start-at": startAt(machine) }), ...tls],
    dask: [...worker, scheduler, ...tls, ...workerFlags(request.shape, request.worker)],
  };
}

function asSchedulerWorker(machine: LocalMachine, tls: string[], { shape, worker }: Request): Role {
  const where = flags({ "scheduler-file": resolve(machine.folder, SCHEDULER_FILE) });
  return {
    supervisor: flags({ label: "the scheduler's worker", "start-at": startAt(machine) }),
    dask: [
      ...daskWorker(machine, true),
      ...where,
      ...tls,
      ...workerFlags(schedulerWorkerShape(shape), worker),
    ],
  };
}

/** A scheduler takes a free port, and writes it down once it listens. The file may be half written. */
export const schedulerAddressIn = (folder: string): string | undefined =>
  /"address": "\w+:\/\/([^"]+)"/.exec(readIfPresent(join(folder, SCHEDULER_FILE)) ?? "")?.[1];
