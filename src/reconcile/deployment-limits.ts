import { planCluster } from "../policy/cluster-plan.ts";
import type { Limits } from "../policy/limits.ts";
import { count } from "../policy/units.ts";
import { machinesInDoubt, sum } from "../scaling/state.ts";
import { allClusters, mapClusters } from "./all-clusters.ts";
import type { Cluster } from "./records.ts";
import type { Services } from "./services.ts";

/** What the limits on the whole deployment leave for one cluster, where that is less than it asks for. */
export interface DeploymentRoom {
  machines: number;
  why: string;
}

export const hasSharedLimits = ({ maxClusters, maxMachines }: Limits): boolean =>
  maxClusters !== undefined || maxMachines !== undefined;

/** A cluster reserves its maximum, so that clusters need no agreement when they launch. */
export const reservedBy = (cluster: Cluster, limits: Limits): number =>
  cluster.deleting ? 0 : planCluster(cluster, limits).peak;

export async function otherClusters({ store }: Services, { id }: Cluster): Promise<Cluster[]> {
  return (await allClusters(store)).filter((other) => other.id !== id);
}

/** After a limit is lowered, the oldest clusters keep what they had. */
export async function roomFor(services: Services, cluster: Cluster): Promise<DeploymentRoom | undefined> {
  const { limits } = services;
  if (!hasSharedLimits(limits) || cluster.deleting) return undefined;
  const older = (await otherClusters(services, cluster)).filter(
    ({ createdAt, id, deleting }) =>
      !deleting && (createdAt === cluster.createdAt ? id < cluster.id : createdAt < cluster.createdAt),
  );
  if (limits.maxClusters && older.length >= limits.maxClusters) {
    const why = `older clusters fill the operator's maxClusters of ${limits.maxClusters}; delete one`;
    return { machines: 0, why };
  }
  if (!limits.maxMachines) return undefined;
  const machines = Math.max(0, limits.maxMachines - sum(older, (each) => reservedBy(each, limits)));
  if (machines >= reservedBy(cluster, limits)) return undefined;
  const why = `older clusters leave ${count(machines, "machine")} of the operator's maxMachines of ${limits.maxMachines}`;
  return { machines, why };
}

/** Machines that others have beyond their reservations count too: those of a paused or draining cluster. */
export async function machinesOfOthers(services: Services, cluster: Cluster): Promise<number> {
  const others = await otherClusters(services, cluster);
  const leases = await mapClusters(others, ({ id }) => services.store.readLease(id));
  const states = leases.flatMap((lease) => lease?.memory.state ?? []);
  return sum(states, (state) => state.machines.length + machinesInDoubt(state));
}
