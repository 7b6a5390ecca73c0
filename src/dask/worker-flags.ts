import type { Policy } from "../policy/schema.ts";
import type { Shape } from "../policy/size.ts";
import { resourcesOf } from "../policy/worker.ts";

/**
 * A preload that gives each worker of a machine its own GPUs, by the number that ends its name. They would all use
 * the first. Devices that `dask cuda worker` or the policy has set stay.
 */
const ownGpus = (gpus: number): string =>
  `import os; dask_setup = lambda worker: os.environ.setdefault("CUDA_VISIBLE_DEVICES", ",".join(str(int(worker.name.split("-")[-1]) * ${gpus} + at) for at in range(${gpus})))`;

/** The arguments of `dask worker` that follow from a policy, the same on EC2 and in local mode. */
export function workerFlags({ processes, threads, memoryBytes }: Shape, worker: Policy["worker"]): string[] {
  const resources = Object.entries(resourcesOf(worker) ?? {}).map(([name, amount]) => `${name}=${amount}`);
  return [
    ...["--nworkers", processes, "--nthreads", threads, "--memory-limit", memoryBytes].map(String),
    ...(resources.length > 0 ? ["--resources", resources.join(",")] : []),
    ...(worker?.gpus && processes > 1 ? ["--preload", ownGpus(worker.gpus)] : []),
    ...(worker?.args ?? []),
  ];
}

/** Each of Dask's `--tls-…` flags, with the reference to the file that it takes. */
export const tlsFlags = ({ tls }: Policy["scheduler"] = {}): [flag: string, reference: string][] =>
  tls ? Object.entries({ "ca-file": tls.ca, cert: tls.cert, key: tls.key }) : [];
