import type { RunContext } from "./context.ts";
import { endedRecordOf } from "./ended.ts";
import { addressClaim } from "./ownership/claims.ts";
import type { Cluster, ClusterRef } from "./records.ts";
import type { Services } from "./services.ts";
import { publishLastUsage } from "./usage.ts";

/** Forgets a cluster that has no machine left. The record goes last, so that a repeated delete can finish. */
export async function forget(context: RunContext, cluster: Cluster): Promise<void> {
  const { services, observer, machines, learning, planned } = context;
  const { store } = services;
  await learning.leave(cluster, planned?.pools ?? []);
  await machines.cleanUp();
  await observer.leave(cluster);
  const claim = addressClaim(cluster);
  if (claim) await store.releaseClaim(claim, cluster.id);
  await publishLastUsage(context, cluster);
  await store.writeEnded(endedRecordOf(cluster, context.journal.memory, services.clock.now()));
  await removeLeftovers(services, cluster);
  await store.removeCluster(cluster);
}

export async function removeLeftovers({ store, schedules }: Services, cluster: ClusterRef): Promise<void> {
  await store.removeClusterItems(cluster.id);
  await schedules.remove(cluster);
}
