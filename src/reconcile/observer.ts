import { messageOf } from "../policy/problems.ts";
import { SECOND } from "../policy/units.ts";
import { isListingDue } from "../scaling/machines/inventory.ts";
import type { Observation } from "../scaling/observation.ts";
import { growthOf } from "../scaling/pools/growth.ts";
import type { Spec } from "../scaling/spec.ts";
import { isServing, type State, schedulerMachineOf, withoutScheduler } from "../scaling/state.ts";
import type { Journal } from "./journal.ts";
import { Ownership } from "./ownership/ownership.ts";
import type { Machines, PollOptions, Scheduler } from "./ports.ts";
import type { Cluster } from "./records.ts";
import type { RunServices } from "./services.ts";

/** The wait before a failed listing is tried again. */
const RETRY_MS = 3 * SECOND;

/** Gathers a tick's observation: the scheduler, who owns it, and the provider's listing. */
export class Observer {
  /** When the scheduler answered, if it did so in this tick. */
  polledAt?: number;
  failedListing?: { cause: string; at: number };
  readonly #services: RunServices;
  readonly #journal: Journal;
  readonly #machines: Machines;
  readonly #ownership: Ownership;
  #link?: { key: string; scheduler: Scheduler };

  constructor(services: RunServices, journal: Journal, machines: Machines) {
    this.#services = services;
    this.#journal = journal;
    this.#machines = machines;
    this.#ownership = new Ownership(services, journal);
  }

  /** The scheduler that our machines were sent to. The address of one that has ended may be a stranger's by now. */
  schedulerOf(cluster: Cluster): Scheduler | undefined {
    const { state } = this.#journal;
    const { address, machine } = state.scheduler ?? {};
    if (!address || machine !== schedulerMachineOf(state)?.id) return undefined;
    const key = JSON.stringify([address, machine, cluster.policy.scheduler?.tls]);
    if (this.#link?.key !== key) {
      this.disconnect();
      this.#link = { key, scheduler: this.#services.openScheduler(address, cluster) };
    }
    return this.#link.scheduler;
  }

  disconnect(): void {
    this.#link?.scheduler.disconnect();
  }

  async observe(cluster: Cluster, specNow: () => Spec): Promise<Observation> {
    this.polledAt = undefined;
    const listing = await this.#list(cluster);
    if (cluster.deleting?.force) return { listing };
    const known = this.#journal.state.scheduler?.machine;
    await this.#followAddress(cluster);
    const { id, joinedAt } = schedulerMachineOf(this.#journal.state) ?? {};
    // A poll of a machine that has only just been launched would time out, and the first workers wait for this tick.
    if (
      id !== known &&
      id === this.#journal.state.scheduler?.machine &&
      !joinedAt &&
      !this.#machines.listingIsCheap
    )
      return { listing, pollError: "no scheduler is running" };
    const link = this.schedulerOf(cluster);
    if (!link) return { listing, pollError: "no scheduler is running" };
    // The scheduler comes last, so that its word is as fresh as can be when we act on it.
    const scheduler = await link.observe(this.#pollOptionsOf(cluster, specNow())).catch(messageOf);
    if (typeof scheduler === "string") return { listing, pollError: scheduler };
    this.polledAt = this.#services.clock.now();
    const claimed = await this.#ownership.assert(cluster, link, scheduler.id);
    return claimed.pollError ? { listing, ...claimed } : { listing, scheduler, ...claimed };
  }

  /** Gives up the ownership, for whoever comes next. */
  leave(cluster: Cluster): Promise<void> {
    return this.#ownership.release(cluster, this.schedulerOf(cluster), this.#journal.state.scheduler?.id);
  }

  clearOwner(cluster: Cluster): Promise<void> {
    return this.#ownership.clearOwner(cluster, this.schedulerOf(cluster));
  }

  #pollOptionsOf({ policy }: Cluster, spec: Spec): PollOptions {
    const { state, status } = this.#journal.memory;
    const plugin = policy.scheduler?.plugin ?? true;
    const growth = state.scheduler?.rival ? undefined : growthOf(spec, state, this.#services.clock.now());
    const [{ plan }] = spec.pools;
    if (!plan.custom) return { plugin, growth };
    const { processes } = plan.shape;
    const namesOn = (id: string) =>
      processes === 1 ? [id] : Array.from({ length: processes }, (_, at) => `${id}-${at}`);
    const custom = {
      digest: plan.custom.digest,
      threads: plan.shape.threads,
      minimum: plan.minimum * processes,
      maximum: plan.maximum * processes,
      target: (status?.pools?.[0] ?? status)?.target.workers ?? 0,
      plan: state.machines.filter((each) => !each.pool && isServing(each)).flatMap(({ id }) => namesOn(id)),
    };
    return { plugin, growth, custom };
  }

  async #list(cluster: Cluster): Promise<Observation["listing"]> {
    const { state } = this.#journal;
    const now = this.#services.clock.now();
    // A cluster is forgotten only on the word of a fresh listing.
    const mayBeEmpty = cluster.deleting && state.machines.length + state.launches.length === 0;
    const due = mayBeEmpty || isListingDue(state, now, this.#machines.listingIsCheap);
    if (!due || (this.failedListing && now - this.failedListing.at < RETRY_MS)) return undefined;
    try {
      const listing = await this.#machines.list();
      this.failedListing = undefined;
      return listing;
    } catch (error) {
      this.failedListing = { cause: `the machines could not be listed: ${messageOf(error)}`, at: now };
      return undefined;
    }
  }

  /** Turns to the policy's scheduler once no machine is left at the old one, or both addresses reach one. */
  async #followAddress(cluster: Cluster): Promise<void> {
    const { state } = this.#journal;
    const next = wantedScheduler(cluster, state);
    if (state.scheduler?.address === next?.address && state.scheduler?.machine === next?.machine) return;
    const { machines, launches } = withoutScheduler(state);
    if (machines.length + launches.length === 0) {
      const [link, id] = [this.schedulerOf(cluster), state.scheduler?.id];
      this.#journal.note({ ...state, scheduler: next, sightedSince: undefined });
      // Stored first: a claim holds for as long as its holder's state names it.
      await this.#journal.commit();
      await this.#ownership.release(cluster, link, id);
    } else if (next && !next.machine) {
      const probe = this.#services.openScheduler(next.address, cluster);
      const id = await probe.identify().catch(() => undefined);
      probe.disconnect();
      if (id !== undefined && id === state.scheduler?.id)
        this.#journal.note({ ...state, scheduler: { ...state.scheduler, ...next } });
    }
  }
}

function wantedScheduler({ policy }: Cluster, state: State): State["scheduler"] {
  const { address, tls } = policy.scheduler ?? {};
  if (address) return { address };
  const { id, listensAt } = schedulerMachineOf(state) ?? {};
  return listensAt ? { address: `${tls ? "tls" : "tcp"}://${listensAt}`, machine: id } : undefined;
}
