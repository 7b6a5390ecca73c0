import * as z from "zod";
import { environmentSchema } from "./environment.ts";
import { bytesField, integerField, listField, mapField, patternField, reading, textField } from "./fields.ts";
import { quote, ValueError } from "./problems.ts";
import { secretField } from "./secrets.ts";

// Dask reads a limit of 1 or less as a share of the machine, and a bare "8" is surely not bytes.
const LEAST_WORKER_MEMORY = 1000;

/** Machines are recognised, counted and limited by these, so each has a field of its own or none. */
const OWN_FLAGS = new Map([
  ["--name", "workers are named after their machine"],
  ["--nworkers", "set worker.processes"],
  ["--nthreads", "set worker.threads"],
  ["--memory-limit", "set worker.memory"],
  ["--resources", "set worker.resources"],
  ["--scheduler-file", "set scheduler.address"],
  ["--tls-ca-file", "set scheduler.tls.ca"],
  ["--tls-cert", "set scheduler.tls.cert"],
  ["--tls-key", "set scheduler.tls.key"],
]);

const word = textField().transform(
  reading((text) => {
    const cure = OWN_FLAGS.get(text.split(/[= ]/)[0] ?? "");
    if (cure) throw new ValueError(`${quote(text)} is the autoscaler's to give; ${cure}`);
    return text;
  }),
);

const envValue = z.union([textField(), z.strictObject({ secret: secretField() })], {
  error: 'must be text without NUL, or a reference such as { "secret": "ssm:/PATH" }',
});

const amount = z.union([z.number(), z.string()], { error: "must be a number" }).transform(
  reading((value) => {
    if (Number(value) > 0 && Number.isFinite(Number(value))) return Number(value);
    throw new ValueError(`${quote(value)} will not do; use a number above 0`);
  }),
);

const requirement = (example: string) => patternField(/^[A-Za-z0-9][^\p{C}]{0,511}$/u, "a package", example);

export const workerSchema = z.strictObject({
  processes: integerField(1, 1024).optional().describe("Workers on one machine. Default: 1."),
  threads: integerField(1, 4096)
    .optional()
    .describe("Threads per worker. Default: the machine's vCPUs, shared out."),
  memory: bytesField(LEAST_WORKER_MEMORY)
    .optional()
    .describe("Memory per worker, such as `8GiB`. Default: the machine's memory, shared out."),
  gpus: integerField(0, 64)
    .transform((gpus) => gpus || undefined)
    .optional()
    .describe(
      "NVIDIA GPUs per worker. It gives each worker that much of the Dask resource `GPU`. Default: none.",
    ),
  image: patternField(/^[a-zA-Z0-9][\w./:@-]{0,511}$/, "a container image", "ghcr.io/dask/dask:2026.8.0")
    .optional()
    .describe(
      "The container image that workers run in; ignored in local mode. Default: the operator's, which is Dask's official one unless changed.",
    ),
  command: listField(word, 50)
    .optional()
    .describe(
      "The words that start workers, such as `[/opt/env/bin/dask, worker]`. Without `image`, they run on the machine itself. Ignored in local mode. Default: `[dask, worker]`.",
    ),
  args: listField(word, 100)
    .optional()
    .describe("More arguments for the command, one word each, such as `[--lifetime, 1h]`. Default: none."),
  env: mapField(/^[A-Za-z_]\w{0,255}$/, "use letters, digits and _, not starting with a digit", envValue, 200)
    .optional()
    .describe("The workers' environment: each value is text, or `{secret: REFERENCE}`. Default: none."),
  pip: listField(requirement("xarray==2026.7.0"), 100)
    .optional()
    .describe("Packages that pip installs before the workers start. Default: none."),
  conda: listField(requirement("xarray=2026.7"), 100)
    .optional()
    .describe("Packages that conda installs from conda-forge, before pip's. Default: none."),
  environment: environmentSchema
    .optional()
    .describe("A stored Python, packages and code, in place of an image. A sync sets it. Default: none."),
  resources: mapField(/^[A-Za-z][\w.-]{0,63}$/, "use a letter, then letters, digits, _, . or -", amount, 20)
    .optional()
    .describe("Dask resources per worker, such as `{GPU: 1}`. Default: none."),
});

/** A worker's Dask resources. A `GPU` of the policy's own lets several tasks share one. */
export const resourcesOf = ({
  gpus,
  resources,
}: z.output<typeof workerSchema> = {}): Record<string, number> | undefined =>
  gpus ? { GPU: gpus, ...resources } : resources;
