import { messageOf } from "../policy/problems.ts";
import { SECOND } from "../policy/units.ts";
import { applyOutcomes, type Outcome } from "../scaling/machines/outcomes.ts";
import { lastingPartOf, type State, withoutScheduler } from "../scaling/state.ts";
import type { Lease } from "./lease.ts";
import { type ClusterEvent, type ClusterRef, eventKey, type Memory, type Sample } from "./records.ts";
import type { Services } from "./services.ts";

/** While the history cannot be written, only this many events wait, so that the state still fits. */
const LONGEST_OUTBOX = 200;
/** Demand can change on every tick, and by itself is worth a sample only this often. */
const DEMAND_SAMPLE_MS = 10 * SECOND;

/** A run's working copy of the cluster's memory, and when that is worth a write. */
export class Journal {
  readonly #services: Services;
  readonly #cluster: ClusterRef;
  readonly #lease: Lease;
  #memory: Memory;
  #events = 0;
  #sampled?: Sample;

  constructor(services: Services, cluster: ClusterRef, lease: Lease) {
    this.#services = services;
    this.#cluster = cluster;
    this.#lease = lease;
    this.#memory = lease.stored;
  }

  get state(): State {
    return this.#memory.state;
  }

  /** What this run has not replaced is an earlier one's. */
  get memory(): Memory {
    return this.#memory;
  }

  update(change: Partial<Memory>): void {
    this.#memory = { ...this.#memory, ...change };
  }

  note(state: State, decided: Omit<ClusterEvent, "at" | "key">[] = []): ClusterEvent[] {
    const at = this.#services.clock.now();
    const events = decided.map((event) => {
      const { reason, ...details } = event;
      this.#services.log.info(reason, { cluster: this.#cluster.name, ...details });
      this.#events += 1;
      const key = eventKey(at, `run-${this.#lease.fence}-${String(this.#events).padStart(6, "0")}`);
      return { ...event, at, key };
    });
    this.update({ state, outbox: [...this.#memory.outbox, ...events].slice(-LONGEST_OUTBOX) });
    return events;
  }

  /** Replaces an event that has yet to reach the history. */
  amend(event: ClusterEvent): void {
    const { reason, type, machines } = event;
    if (this.#memory.outbox.some((other) => other.key === event.key && other.reason !== reason))
      this.#services.log.info(reason, { cluster: this.#cluster.name, type, machines });
    this.update({ outbox: this.#memory.outbox.map((other) => (other.key === event.key ? event : other)) });
  }

  noteOutcomes(outcomes: Outcome[]): void {
    if (outcomes.length === 0) return;
    const { state, events } = applyOutcomes(this.state, outcomes, this.#services.clock.now());
    this.note(state, events);
  }

  /** Stores all that an effect relies on, and makes sure of the lease. */
  async commit(): Promise<void> {
    const { stored } = this.#lease;
    if (fingerprintOf(this.#memory) !== fingerprintOf(stored)) await this.#lease.save(this.#memory);
    await this.#lease.hold(this.#memory);
  }

  /** Copies stored events, and the size if it has changed, to the history. */
  async publish(): Promise<void> {
    const { store, log } = this.#services;
    const { id, name } = this.#cluster;
    const stored = new Set(this.#lease.stored.outbox.map(({ key }) => key));
    const due = this.#memory.outbox.filter(({ key }) => stored.has(key));
    try {
      await Promise.all(due.map((event) => store.appendEvent(id, event)));
      this.update({ outbox: this.#memory.outbox.filter(({ key }) => !stored.has(key)) });
      await this.#sample();
    } catch (error) {
      log.warn(`the history will be written later: ${messageOf(error)}`, { cluster: name });
    }
  }

  async #sample(): Promise<void> {
    const { status, state } = this.#memory;
    if (!status) return;
    const { machines } = withoutScheduler(state);
    const sample: Sample = {
      at: status.observedAt,
      demand: status.phase === "unreachable" ? null : status.demand.machines,
      target: status.target.machines,
      machines: machines.length,
      ready: machines.filter((machine) => machine.state === "ready").length,
      workers: status.workers,
    };
    const last = this.#sampled;
    const changed = (...figures: (keyof Sample)[]) =>
      figures.some((figure) => sample[figure] !== last?.[figure]);
    const due = last
      ? changed("machines", "ready") ||
        (changed("demand", "target", "workers") && sample.at - last.at >= DEMAND_SAMPLE_MS)
      : status.phase !== "dormant";
    if (!due) return;
    await this.#services.store.appendSample(this.#cluster.id, sample);
    this.#sampled = sample;
  }

  release(): Promise<void> {
    return this.#lease.release(this.#memory);
  }
}

const fingerprints = new WeakMap<Memory, string>();

/** Writes are billed, so what changes on most ticks and decides no effect waits for the next renewal. */
function fingerprintOf(memory: Memory): string {
  const known = fingerprints.get(memory);
  if (known) return known;
  const { state, status, versions, script, outbox } = memory;
  const { phase, target, workers, observedVersion, warnings, custom } = status ?? {};
  const figures = [phase, target, workers, observedVersion, warnings?.length, custom?.inForce];
  const fingerprint = JSON.stringify([lastingPartOf(state), figures, versions, script, outbox.at(-1)?.key]);
  fingerprints.set(memory, fingerprint);
  return fingerprint;
}
