import { DAY } from "../policy/units.ts";
import { timeKey } from "../shared/time-key.ts";
import type { Cluster, EndedCluster, Memory } from "./records.ts";
import { scriptAtDelete } from "./script.ts";
import type { Services } from "./services.ts";

export const ENDED_RETENTION_MS = 30 * DAY;
const PAGE = 200;

/** The table removes an item up to days after its time, and an emulator never does. */
export const isKept = ({ endedAt }: EndedCluster, now: number): boolean => now - endedAt < ENDED_RETENTION_MS;

/** In order of the deletes. It stays the same when a half-done delete is repeated. */
export const endedKeyOf = ({ cluster }: EndedCluster): string =>
  `${timeKey(cluster.lastChange.at)}-${cluster.id}`;

export const endedRecordOf = (cluster: Cluster, memory: Memory, now: number): EndedCluster => ({
  cluster,
  endedAt: now,
  cost: memory.status?.cost,
  script: cluster.script && scriptAtDelete(cluster, memory.script, now),
});

/** For a table that has no time-to-live. */
export async function removeOldEnded(services: Services, before?: string): Promise<void> {
  const { store, clock } = services;
  const { items, next } = await store.listEnded(PAGE, before);
  for (const ended of items) if (!isKept(ended, clock.now())) await store.removeEnded(ended);
  if (next !== undefined) await removeOldEnded(services, next);
}
