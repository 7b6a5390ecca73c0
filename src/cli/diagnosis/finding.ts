import type { Check as DeploymentCheck } from "../../api/checks.ts";
import type { ClusterView, EventView } from "../../api/views.ts";
import type { PoolView } from "../../client/pools.ts";
import { DEFAULT_POOL } from "../../policy/pools.ts";
import { MINUTE } from "../../policy/units.ts";
import type { Packages } from "../../reconcile/ports.ts";

/** Longer than the longest wait between failed launches. */
const RECENT_MS = 30 * MINUTE;

export interface Diagnostics {
  cluster: ClusterView;
  /** Newest first. */
  events: EventView[];
  now: number;
  isLocal: boolean;
  /** Whether this host can connect to a scheduler that the autoscaler cannot. */
  portIsOpen: boolean;
  /** The deployment's checks, where they were run. */
  checks?: DeploymentCheck[];
  /** This host's Python, where it has Dask. */
  client?: { python: string; packages: Packages };
}

export interface Finding {
  /** Stays the same across releases, for scripts. */
  code: string;
  /** A problem will not pass until someone acts. */
  level: "problem" | "note" | "ok";
  summary: string;
  cures: string[];
  /** The end of what a machine printed. */
  output?: string;
}

export type Check = (diagnostics: Diagnostics) => Finding | Finding[] | undefined;

const finding =
  (level: Finding["level"]) =>
  (code: string, summary: string, ...cures: string[]): Finding => ({ code, level, summary, cures });
export const [problem, note, ok] = [finding("problem"), finding("note"), finding("ok")];

export const run = (verb: string, { name }: ClusterView, rest = ""): string =>
  `dask-autoscaler ${verb} ${name} ${rest}`.trim();

export const runInPool = (verb: string, cluster: ClusterView, { name }: PoolView, rest = ""): string =>
  run(verb, cluster, name === DEFAULT_POOL ? rest : `${rest} --pool ${name}`.trim());

export const readLog = (cluster: ClusterView, id = ""): string => `Read the log: ${run("logs", cluster, id)}`;

export const inState = ({ status }: ClusterView, state: string): ClusterView["status"]["machines"] =>
  status.machines.filter((machine) => machine.state === state);

export const isShort = (cluster: ClusterView): boolean =>
  inState(cluster, "ready").length < cluster.status.target.machines;

export const recent = ({ events, now }: Diagnostics, ...types: string[]): EventView[] =>
  events.filter(({ at, type }) => types.includes(type) && now - Date.parse(at) < RECENT_MS);
