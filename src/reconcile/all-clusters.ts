import pMap from "p-map";
import type { Store } from "./ports.ts";
import type { Cluster } from "./records.ts";

const PAGE = 200;
const CALLS_AT_ONCE = 16;

export async function allClusters(store: Store, after?: string): Promise<Cluster[]> {
  const { items, next } = await store.listClusters(PAGE, after);
  return next === undefined ? items : [...items, ...(await allClusters(store, next))];
}

/** The SDK's timeouts count the wait for a free socket, so a call for every cluster at once would fail others too. */
export const mapClusters = <Result>(clusters: Cluster[], call: (cluster: Cluster) => Promise<Result>) =>
  pMap(clusters, call, { concurrency: CALLS_AT_ONCE });
