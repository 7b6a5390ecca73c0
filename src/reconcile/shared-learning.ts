import { shortHash } from "../policy/hash.ts";
import { messageOf } from "../policy/problems.ts";
import { SECOND } from "../policy/units.ts";
import {
  type BootingPool,
  type Learned,
  learnedIn,
  withLearned,
  withoutLearned,
} from "../scaling/learned.ts";
import type { Journal } from "./journal.ts";
import type { Cluster, Signals, Workload } from "./records.ts";
import type { Services } from "./services.ts";
import type { PlannedPool } from "./spec.ts";
import { figuresOf, isWorthStoring, workloadOf } from "./workload.ts";

/** How long a run leaves the item alone after an exchange, and after one that failed. */
const GAP_MS = { done: 10 * SECOND, failed: 30 * SECOND };
const MOST_ATTEMPTS = 5;

/**
 * Exchanges figures between a run's state and its workload's item: at the run's start, after a clear or a new
 * policy, and when the cluster has learned something. A failure costs only the figures.
 */
export class SharedLearning {
  readonly #services: Services;
  readonly #journal: Journal;
  #last?: { occasion: string; nextAt: number; read?: { stored?: Workload } };

  constructor(services: Services, journal: Journal) {
    this.#services = services;
    this.#journal = journal;
  }

  async exchange(cluster: Cluster, planned: PlannedPool[], { learnedClearedAt }: Signals): Promise<void> {
    const { clock } = this.#services;
    const [name, now] = [workloadOf(cluster), clock.now()];
    const occasion = `${cluster.revision} ${learnedClearedAt}`;
    const last = this.#last?.occasion === occasion ? this.#last : undefined;
    if (last && now < last.nextAt) return;

    const { workload = name } = this.#journal.memory;
    // One workload's figures must not end up in another's.
    if (workload !== name) this.#forget(now);
    this.#journal.update({ workload: name });
    const pools = planned.map(bootingPool);
    const own = learnedIn(this.#journal.state, pools);
    if (last?.read && !isWorthStoring(figuresOf(last.read.stored, now, own), last.read.stored)) return;

    const read = await this.#share(cluster, own);
    this.#last = { occasion, read, nextAt: clock.now() + (read ? GAP_MS.done : GAP_MS.failed) };
    if (!read?.stored) return;
    if (read.stored.clearedAt !== undefined) this.#forget(read.stored.clearedAt);
    this.#journal.update({ state: withLearned(this.#journal.state, figuresOf(read.stored, now), pools) });
  }

  /** Before the cluster's state is removed. */
  async leave(cluster: Cluster, planned: PlannedPool[]): Promise<void> {
    await this.#share(cluster, learnedIn(this.#journal.state, planned.map(bootingPool)));
  }

  #forget(until: number): void {
    this.#journal.update({ state: withoutLearned(this.#journal.state, until) });
  }

  async #share(cluster: Cluster, own: Learned): Promise<{ stored?: Workload } | undefined> {
    const name = workloadOf(cluster);
    try {
      return { stored: await this.#merge(name, own) };
    } catch (error) {
      const message = `the figures of workload ${name} could not be read or stored: ${messageOf(error)}`;
      this.#services.log.warn(message, { cluster: cluster.name });
      return undefined;
    }
  }

  /** Where other clusters keep writing first, it gives what they wrote, and ours is still worth storing later. */
  async #merge(name: string, own: Learned): Promise<Workload | undefined> {
    const { store, clock, newId } = this.#services;
    for (let attempt = 1; ; attempt++) {
      const stored = await store.readWorkload(name);
      const figures = figuresOf(stored, clock.now(), own);
      if (attempt > MOST_ATTEMPTS || !isWorthStoring(figures, stored)) return stored;
      const merged = { ...figures, clearedAt: stored?.clearedAt, revision: newId() };
      if (await store.writeWorkload(name, merged, stored?.revision)) return merged;
    }
  }
}

/** Unlike the spec hash, its key leaves out what often differs from run to run, such as tags and variables. */
function bootingPool({ name, specHash, policy, hardware, image: imageKey }: PlannedPool): BootingPool {
  const { processes = 1, image, command, pip, conda, environment } = policy.worker ?? {};
  const { ami, bootstrap, launchTemplate, region } = policy.machine ?? {};
  const software = [imageKey, image, command, pip, conda, environment?.packages];
  const rest = shortHash(JSON.stringify([processes, software, ami, bootstrap, launchTemplate, region]));
  const types = hardware.ec2?.instanceTypes.toSorted().join(",") ?? "local";
  return { name, specHash, bootKey: [types, image, rest].filter(Boolean).join(" ") };
}
