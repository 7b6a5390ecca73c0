import { decide } from "../scaling/decide.ts";
import { act } from "./actions/act.ts";
import { noteBoots } from "./boots.ts";
import type { RunContext } from "./context.ts";
import { roomFor } from "./deployment-limits.ts";
import { addDiagnostics, readVersions } from "./diagnostics.ts";
import { lookUpImage, shareBootedImages } from "./images.ts";
import type { Cluster, Signals } from "./records.ts";
import { followScript } from "./script.ts";
import { type PlannedCluster, plannedClusterOf, specFor } from "./spec.ts";
import { publishUsage, usageAfter } from "./usage.ts";

/** Observe, decide, store, act. */
export async function tick(context: RunContext, cluster: Cluster, signals: Signals) {
  const { services, journal, machines, observer, learning, done } = context;
  const planned = await plan(context, cluster);
  await learning.exchange(cluster, planned.pools, signals);
  const specAt = (now: number) =>
    specFor(cluster, planned, {
      signals,
      state: journal.state,
      script: journal.memory.script,
      timing: machines.timing,
      now,
    });
  const observation = await observer.observe(cluster, () => specAt(services.clock.now()));

  const now = services.clock.now();
  const spec = specAt(now);
  const before = journal.state;
  const decision = decide(observation, spec, before, now);
  const { summary } = decision;
  const report = (failures: string[]) => {
    const clauses = [summary.reason, ...planned.breaches, observer.failedListing?.cause, ...failures];
    const reason = clauses.filter(Boolean).join("; ");
    journal.update({ status: { ...summary, reason, observedAt: now, observedVersion: cluster.version } });
  };
  const events = journal.note(decision.state, decision.events);
  const view = observation.scheduler;
  if (view) noteBoots(journal, view, before);
  journal.update({ usage: usageAfter(journal.memory.usage, { now, spec, before, decision, view }) });
  report([]);

  const scheduler = observer.schedulerOf(cluster);
  const failures = await act({ ...context, scheduler, cluster, pools: planned.all }, decision.actions);
  for (const failure of failures) services.log.warn(failure, { cluster: cluster.name });
  if (failures.length > 0) services.count?.("FailedTicks");
  if (summary.alerts?.some(({ kind }) => kind === "idle-data") && !done.has("idle-data")) {
    done.add("idle-data");
    services.count?.("ForgottenData");
  }
  report(failures);
  await shareBootedImages(context, before);
  await addDiagnostics(context, events);
  await followScript(context, cluster, view);
  await journal.commit();
  await journal.publish();
  await publishUsage(context, cluster, decision.resting);
  if (scheduler && view) await readVersions(context, scheduler, view);

  const { machines: left, launches } = journal.state;
  // A notice is dropped once the state has it, or a listing shows that its machine is none of ours.
  const settled = signals.interrupted?.filter((id) => {
    const machine = left.find((each) => each.id === id);
    return machine ? machine.interrupted : observation.listing && launches.length === 0;
  });
  if (settled?.length) await services.store.clearInterruptions(cluster.id, settled);
  return {
    intervalMs: Math.min(spec.pools[0].plan.intervalMs, decision.nextPollMs),
    resting: decision.resting,
    /** The cluster is being deleted, and a fresh listing shows nothing left of it. */
    emptied: Boolean(cluster.deleting && observation.listing) && left.length + launches.length === 0,
  };
}

async function plan(context: RunContext, cluster: Cluster): Promise<PlannedCluster> {
  if (context.planned?.revision === cluster.revision) return context.planned;
  const { services, machines } = context;
  const planned = plannedClusterOf(cluster, services.limits, await roomFor(services, cluster));
  // A price that cannot be read is unknown, which the decision knows how to treat.
  for (const pool of planned.all) pool.prices = await machines.prices?.(pool.cluster).catch(() => undefined);
  for (const pool of planned.all) await lookUpImage(context, pool);
  context.planned = { ...planned, revision: cluster.revision };
  return planned;
}
