import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { tlsFlags } from "../../dask/worker-flags.ts";
import { hashesIn } from "../../policy/environment.ts";
import { schedulerWorkerShape } from "../../policy/launched-scheduler.ts";
import { InvalidInputError } from "../../policy/problems.ts";
import type { Policy } from "../../policy/schema.ts";
import type { Shape } from "../../policy/size.ts";
import { shippedFile } from "../../shared/system.ts";
import { checkDevices, PYTHON_DIAGNOSTICS, readCommand, schedulerRole, workersRole } from "./dask-command.ts";

/** EC2's limit, before Base64. */
export const LARGEST_USER_DATA = 16_384;
/** A policy's part of that, as quoted. It is not compressed first, so that users can tell what fits. */
const LARGEST_SETTINGS = 11_750;
/** Compressed: the operator's image or the bucket; the region, the log's names and a launched scheduler's address. */
const ROOM_FOR = { image: 450, names: 200 };

/** Of every key in the bucket. infra/machine-roles.yml lets machines read by it. */
export const OBJECT_PREFIX = "dask-autoscaler-environments/";

export const shellQuote = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;

const assign = (variables: Record<string, string | string[]>) =>
  Object.entries(variables)
    .map(([name, value]) =>
      Array.isArray(value) ? `${name}=(${value.map(shellQuote).join(" ")})` : `${name}=${shellQuote(value)}`,
    )
    .join("\n");

/** Comments, type annotations and wide spaces are for readers of the source, and would take the room of users' text. */
export const script = (name: string) =>
  readFileSync(shippedFile(`infra/machine/${name}`), "utf8")
    .replace(/^"""[^"]*"""\n/, "")
    .replace(/^ *#.*\n| {2}# .*|^from (typing|__future__) .*/gm, "")
    .replace(/^ *def .*(?=:$)/gm, (line) => line.replace(/: ([^,)[]|\[[^\]]*\])+| -> .*/g, ""))
    .replace(/^( *\w[\w, ]*)(: [\w[\], |]+)? = /gm, "$1=")
    .replace(/(?<=[(,])\n +/g, "")
    .replace(/^ +/gm, (indent) => " ".repeat(indent.length / 4))
    .replace(/\n{2,}/g, "\n");

export interface BootDefaults {
  image: string;
  region: string;
  /** The CloudWatch group for the machine's output. Without it, nothing is sent. */
  logGroup?: string;
  /** `NAME/ID` of the cluster. The instance's id completes the stream's name. */
  logPrefix?: string;
  /** Where synced environments are. */
  bucket?: string;
  bucketRegion?: string;
  /** Default: workers. */
  role?: "workers" | "scheduler";
  /** The machine has NVIDIA devices, and its AMI their driver. */
  gpu?: boolean;
}

/** Absent where the command runs on the machine itself. */
export const imageOf = ({ worker }: Policy, usual: string): string | undefined =>
  worker?.image ?? (worker?.command || worker?.environment ? undefined : usual);

/** The variables that the boot script reads. Users' text is only ever a quoted value. */
function settingsFor(policy: Policy, shape: Shape, defaults: BootDefaults): string {
  const { scheduler, worker = {}, machine = {} } = policy;
  const { image, region, logGroup = "", logPrefix = "", role = "workers", gpu } = defaults;
  const dask = role === "scheduler" ? schedulerRole(policy) : workersRole(policy, shape);
  const env = Object.entries<NonNullable<typeof worker.env>[string]>({
    AWS_DEFAULT_REGION: region,
    ...PYTHON_DIAGNOSTICS,
    ...dask.env,
    ...worker.env,
  });
  return assign({
    ROLE: role,
    SCHEDULER: scheduler?.address ?? "",
    REGION: region,
    LOG_GROUP: logGroup,
    LOG_PREFIX: logPrefix,
    IMAGE: imageOf(policy, image) ?? "",
    DEVICES: gpu ? ["--gpus", "all"] : [],
    COMMAND: dask.command,
    FLAGS: dask.flags,
    VARIABLES: env.flatMap(([name, value]) => (typeof value === "string" ? [`${name}=${value}`] : [])),
    SECRETS: env.flatMap(([name, value]) => (typeof value === "string" ? [] : [`${name}=${value.secret}`])),
    TLS: tlsFlags(scheduler).map(([flag, reference]) => `${flag}=${reference}`),
    CONDA: worker.conda ?? [],
    PIP: worker.pip ?? [],
    BOOTSTRAP: machine.bootstrap?.join("\n") ?? "",
  });
}

/** Only a synced machine gets the installer, which would take the room of other policies' text. */
function environmentSteps(policy: Policy, { bucket = "", bucketRegion = "" }: BootDefaults): string[] {
  if (!policy.worker?.environment) return [];
  const source = { BUCKET: bucket, BUCKET_REGION: bucketRegion, PREFIX: OBJECT_PREFIX };
  const variables = { ...source, OBJECTS: hashesIn(policy), ENVIRONMENT: script("environment.py") };
  return [assign(variables), script("environment.sh")];
}

/** Beyond the worker's own limit, for its nanny. */
const WORKER_HEADROOM = 1.25;

function schedulerWorkerSteps(policy: Policy, machine: Shape, { role }: BootDefaults): string[] {
  if (role !== "scheduler" || !policy.scheduler?.worker) return [];
  const shape = schedulerWorkerShape(machine);
  const { command, flags } = workersRole(policy, shape);
  const variables = {
    WORKER: [...command, ...flags],
    WORKER_BYTES: String(Math.round(WORKER_HEADROOM * shape.memoryBytes)),
    PROTOCOL: policy.scheduler.tls ? "tls" : "tcp",
  };
  return [assign(variables), script("scheduler-worker.sh")];
}

/** The boot script in two parts: the policy's settings, and our programs. */
function bootScriptFor(policy: Policy, shape: Shape, defaults: BootDefaults, tunes: boolean): string[] {
  const { worker = {} } = policy;
  const { launcher, program } = readCommand(worker);
  const installs = worker.pip?.length || worker.conda?.length;
  const programs = assign({
    INSTALLER: installs ? [...launcher, "/bin/sh", "-c", script("install.sh"), "install", program] : [],
    SHIPPER: script("ship_logs.py"),
    SUPERVISOR: script("supervise.py"),
  });
  // How many workers share out the machine's memory. A limit that the user set stays.
  const shares = assign({ SHARES: String(worker.memory ? 0 : shape.processes) });
  const beside = tunes ? schedulerWorkerSteps(policy, shape, defaults) : [];
  const boot = script("boot.sh")
    .replace(/^use_environment\n/m, worker.environment ? "$&" : "")
    .replace(/^start_worker &\n/m, beside.length > 0 ? "$&" : "");
  const steps = [
    ...environmentSteps(policy, defaults),
    ...beside,
    ...(tunes ? [shares, script("tune.sh"), boot] : [boot.replace(/^tune_\w+\n/gm, "")]),
  ];
  // SC2016 warns that "$" is not expanded in single quotes, which is their purpose here.
  const head = "#!/bin/bash\n# shellcheck disable=SC2016";
  return [`${head}\n${settingsFor(policy, shape, defaults)}\n`, [programs, ...steps].join("\n")];
}

/** Each part is a gzip member, so that users' text and our code are each coded as suits them. */
const compress = (parts: string[]) => Buffer.concat(parts.map((part) => gzipSync(part, { level: 9 })));

/**
 * The boot script as it is where it fits, so that it can be read in EC2's console. cloud-init takes gzip too.
 * Where the longest settings hardly compress, the machine boots without tune.sh, and a scheduler without its worker.
 */
export function userDataFor(policy: Policy, shape: Shape, defaults: BootDefaults): Buffer {
  const parts = bootScriptFor(policy, shape, defaults, true);
  const fits = (data: Buffer) => data.length <= LARGEST_USER_DATA;
  return (
    [Buffer.from(parts.join("")), compress(parts)].find(fits) ??
    compress(bootScriptFor(policy, shape, defaults, false))
  );
}

/** Refuses a policy that has no boot script that fits. It leaves room for any later shape or default. */
export function checkUserDataFits(policy: Policy): void {
  checkDevices(policy);
  const { worker = {}, machine = {} } = policy;
  const shape = { processes: worker.processes ?? 1, threads: 4096, memoryBytes: Number.MAX_SAFE_INTEGER };
  const defaults = { image: "", region: "", gpu: true };
  const room = ROOM_FOR.names + (worker.image || worker.command ? 0 : ROOM_FOR.image);
  const excess = Math.max(
    Buffer.byteLength(settingsFor(policy, shape, defaults)) - LARGEST_SETTINGS,
    compress(bootScriptFor(policy, shape, defaults, false)).length + room - LARGEST_USER_DATA,
  );
  if (excess <= 0) return;
  const texts = {
    "worker.env": worker.env,
    "worker.args": worker.args,
    "worker.command": worker.command,
    "worker.pip": worker.pip,
    "worker.conda": worker.conda,
    "machine.bootstrap": machine.bootstrap,
  };
  const message = `helps make the machine's user data ${excess} bytes too long for EC2's 16 KB; move long text into a secret or the image`;
  throw new InvalidInputError(
    Object.entries(texts)
      .filter(([, text]) => text !== undefined)
      .sort(([, a], [, b]) => JSON.stringify(b).length - JSON.stringify(a).length)
      .map(([field]) => ({ field, message })),
  );
}
