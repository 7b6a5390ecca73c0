import { PLUGIN_VERSION } from "../../src/dask/plugin.ts";
import { SECOND } from "../../src/policy/units.ts";
import { type StandInWorker, THREADS, WORKER_MEMORY_BYTES, type World } from "./world.ts";

interface Request {
  workers?: string[];
  address?: string;
  remove?: boolean;
  topic?: string;
  msg?: { op?: string };
  keys?: string[];
  value?: unknown;
}

const EVENTS_KEPT = 1000;
const VERSIONS = { packages: { python: "3.12.0.final.0", dask: "2026.8.0", distributed: "2026.8.0" } };
const DASK_GUESS_MS = 500;
const PREFIX = "convert";
const keyOf = (end: number) => `${PREFIX}-${Math.round(end).toString(16).padStart(32, "5e")}`;

const byWorker = (world: World, value: (worker: StandInWorker) => unknown, among?: string[]) =>
  Object.fromEntries(
    (among ?? [...world.workers.keys()]).flatMap((address) => {
      const worker = world.workers.get(address);
      return worker ? [[address, value(worker)]] : [];
    }),
  );

/** With the fields of a real worker's entry, so that it costs as much to read. */
const describe = ({ name, address, cordoned, tasks }: StandInWorker, now: number) => ({
  type: "Worker",
  id: name,
  host: address.slice("tcp://".length, address.lastIndexOf(":")),
  resources: {},
  local_directory: "/tmp/dask-scratch-space/worker-k2v8x0qa",
  name,
  nthreads: THREADS,
  memory_limit: WORKER_MEMORY_BYTES,
  last_seen: now / SECOND,
  services: { dashboard: 41_873 },
  metrics: {
    task_counts: tasks.length > 0 ? { executing: tasks.length } : {},
    bandwidth: { total: 100_000_000, workers: {}, types: {} },
    digests_total_since_heartbeat: { latency: 0.0021, "tick-duration": 0.4993 },
    managed_bytes: 0,
    spilled_bytes: { memory: 0, disk: 0 },
    transfer: Object.fromEntries(
      ["incoming", "outgoing"].flatMap((way) =>
        ["bytes", "count", "count_total"].map((figure) => [`${way}_${figure}`, 0]),
      ),
    ),
    event_loop_interval: 0.0201,
    cpu: 97.5,
    memory: 181_403_648,
    time: now / SECOND,
    host_net_io: { read_bps: 28_461.7, write_bps: 30_112.3 },
    host_disk_io: { read_bps: 0.5, write_bps: 8190.4 },
    num_fds: 24,
  },
  status: cordoned ? "closing_gracefully" : "running",
  nanny: address,
});

function report(world: World) {
  const { workers, queued, running, finished, idleSince = null } = world;
  const readyTasks = queued + running;
  const learnedMs = finished > 0 ? world.taskMs : null;
  const busy = [...workers.values()].filter(({ tasks }) => tasks.length > 0);
  const need = { resources: {}, bound: false, waiting: {}, memoryBytes: 0, taskMs: learnedMs };
  const agesMs = Array.from({ length: Math.min(8, running) }, (_, at) => (world.taskMs * (7 - at)) / 8);
  const timed = learnedMs && { count: finished, meanMs: learnedMs, spread: 0.2 };
  const detail = { ready: readyTasks, running, agesMs, timed, after: [] };
  return {
    needs: readyTasks > 0 ? [{ ...need, kinds: { [PREFIX]: readyTasks }, assigned: running }] : [],
    clients: readyTasks > 0 ? 1 : 0,
    advice: null,
    work: {
      assigned: Object.fromEntries(busy.map(({ address, tasks }) => [address, tasks.length])),
      pinned: [],
      prefixes: readyTasks > 0 ? { [PREFIX]: { queued, processing: running, finished } } : {},
      details: readyTasks > 0 ? { [PREFIX]: detail } : {},
      readyTasks,
      taskMs: readyTasks > Math.max(1, workers.size * THREADS) ? (learnedMs ?? DASK_GUESS_MS) : null,
      idleSince,
      shuffling: false,
      waitingShuffleBytes: null,
      shortLived: [],
    },
  };
}

/** What a scheduler with our plugin answers to each op. An op that is missing here fails the benchmark. */
export const REPLIES: Record<string, (world: World, request: Request) => unknown> = {
  identity: (world) => ({
    type: "Scheduler",
    id: world.schedulerId,
    workers: byWorker(world, (worker) => describe(worker, world.now())),
  }),
  dask_autoscaler_report: report,
  processing: (world) => byWorker(world, ({ tasks }) => tasks.map(keyOf)),
  get_task_prefix_states: ({ running, finished }) => ({
    [PREFIX]: { memory: 0, erred: 0, released: finished, processing: running, waiting: 0 },
  }),
  get_task_status: () => ({}),
  workers_to_close: ({ workers }) => [...workers.keys()],
  retire_workers: (world, { workers, remove }) =>
    byWorker(
      world,
      (worker) => {
        worker.cordoned = true;
        if (remove) world.remove(worker.address);
        return describe(worker, world.now());
      },
      workers,
    ),
  broadcast: (world, { workers, msg }) =>
    byWorker(world, () => (msg?.op === "versions" ? VERSIONS : { status: "OK" }), workers),
  unregister(world, { address = "" }) {
    world.remove(address);
    return "OK";
  },
  log_event({ events, now }, { topic = "", msg }) {
    events.set(topic, [...(events.get(topic) ?? []), [now() / SECOND, msg]].slice(-EVENTS_KEPT));
    return null;
  },
  events: ({ events }, { topic = "" }) => events.get(topic) ?? [],
  set_metadata({ metadata }, { keys = [], value }) {
    metadata.set(keys.join(), value);
    for (const [key, each] of Object.entries(value ?? {})) metadata.set([...keys, key].join(), each);
    return null;
  },
  get_metadata: ({ metadata }, { keys = [] }) =>
    keys.at(-1) === "plugin" ? PLUGIN_VERSION : (metadata.get(keys.join()) ?? null),
  versions: () => VERSIONS,
};
