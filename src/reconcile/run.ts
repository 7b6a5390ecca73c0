import { messageOf } from "../policy/problems.ts";
import { SECOND } from "../policy/units.ts";
import type { RunContext } from "./context.ts";
import { expire } from "./expiry.ts";
import { Journal } from "./journal.ts";
import { Lease, LeaseLostError } from "./lease.ts";
import { Observer } from "./observer.ts";
import type { Cluster, ClusterRef, Signals } from "./records.ts";
import type { RunServices } from "./services.ts";
import { SharedLearning } from "./shared-learning.ts";
import { forget, removeLeftovers } from "./teardown.ts";
import { tick } from "./tick.ts";

// The policy and the signals are read before each tick, within these bounds: reads are billed, and a
// long interval must not delay a new policy or a successor.
const LEAST_READ_GAP_MS = SECOND / 4;
const GREATEST_READ_GAP_MS = SECOND;

export interface RunBounds {
  /** When to release the lease if no successor has come. */
  deadline: number;
  signal?: AbortSignal;
}

export type RunEnd = "stood-down" | "handed-over" | "rested" | "out-of-time" | "lease-lost" | "forgotten";

/** One invocation of the reconcile function: take the lease, and tick until there is reason to stop. */
export async function run(services: RunServices, ref: ClusterRef, bounds: RunBounds): Promise<RunEnd> {
  const cluster = await services.store.readCluster(ref.name);
  if (cluster?.id !== ref.id) {
    await removeLeftovers(services, ref);
    return "forgotten";
  }
  // Before the lease, so that the holder keeps watch while the role is assumed.
  const machines = await services.openMachines(cluster);
  for (;;) {
    const lease = await Lease.acquire(services, ref.id, bounds.signal);
    if (!lease) return "stood-down";
    const journal = new Journal(services, ref, lease);
    const observer = new Observer(services, journal, machines);
    const learning = new SharedLearning(services, journal);
    const context: RunContext = { services, journal, machines, observer, learning, done: new Set() };
    try {
      const { end, seen } = await tickUntilEnd(context, lease, ref, bounds);
      if (end === "forgotten") return end;
      // The service is stopping, so another that is pointed at this scheduler need not wait.
      if (bounds.signal?.aborted && seen?.cluster) await observer.clearOwner(seen.cluster);
      await journal.release();
      // A run that was started for a change may have stood down for us just as we left.
      if (end !== "rested" || !differs(seen, await readControls(services, ref))) return end;
    } catch (error) {
      if (error instanceof LeaseLostError) return "lease-lost";
      throw error;
    } finally {
      observer.disconnect();
    }
  }
}

interface Controls {
  cluster?: Cluster;
  signals: Signals;
  readAt: number;
}

async function readControls({ store, clock }: RunServices, { name, id }: ClusterRef): Promise<Controls> {
  const readAt = clock.now();
  const [cluster, signals] = await Promise.all([store.readCluster(name), store.readSignals(id)]);
  return { cluster: cluster?.id === id ? cluster : undefined, signals, readAt };
}

const differs = (a: Controls | undefined, b: Controls): boolean =>
  a?.cluster?.revision !== b.cluster?.revision ||
  a?.signals.wokenAt !== b.signals.wokenAt ||
  a?.signals.learnedClearedAt !== b.signals.learnedClearedAt ||
  Boolean(b.signals.interrupted?.some((id) => !a?.signals.interrupted?.includes(id)));

async function tickUntilEnd(context: RunContext, lease: Lease, ref: ClusterRef, bounds: RunBounds) {
  const { deadline, signal } = bounds;
  const { services, journal } = context;
  const { clock } = services;
  let seen: Controls | undefined;
  let nextTickAt = 0;
  const ended = (end: RunEnd) => ({ end, seen });

  while (clock.now() < deadline && !signal?.aborted) {
    const startedAt = clock.now();
    try {
      if (!seen || startedAt - seen.readAt >= LEAST_READ_GAP_MS) {
        const controls = await readControls(services, ref);
        if (differs(seen, controls)) nextTickAt = 0;
        seen = controls;
      }
      if (!seen.cluster) {
        await removeLeftovers(services, ref);
        return ended("forgotten");
      }
      if (await expire(services, seen.cluster)) {
        seen = undefined;
        continue;
      }
      if (startedAt >= nextTickAt) {
        const { intervalMs, resting, emptied } = await tick(context, seen.cluster, seen.signals);
        if (emptied) {
          await forget(context, seen.cluster);
          return ended("forgotten");
        }
        if (resting) return ended("rested");
        nextTickAt = startedAt + intervalMs;
      }
      if (seen.signals.handOverFence === lease.fence) return ended("handed-over");
      await journal.commit();
    } catch (error) {
      if (error instanceof LeaseLostError || lease.hasLapsed) throw error;
      services.log.warn(`a tick failed: ${messageOf(error)}`, { cluster: ref.name });
      services.count?.("FailedTicks");
      nextTickAt = clock.now() + GREATEST_READ_GAP_MS;
    }
    const wakeAt = Math.min(nextTickAt, clock.now() + GREATEST_READ_GAP_MS);
    await clock.sleep(Math.max(0, wakeAt - clock.now()), signal);
  }
  return ended("out-of-time");
}
