import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { scriptSchema } from "../../policy/script.ts";
import { ENDED_RETENTION_MS, endedKeyOf } from "../../reconcile/ended.ts";
import type { Store } from "../../reconcile/ports.ts";
import * as records from "../../reconcile/records.ts";
import { expiryOfWorkload } from "../../reconcile/workload.ts";
import * as usage from "../../usage/records.ts";
import {
  CLUSTERS,
  DAY_PREFIX,
  ENDED,
  EVENT_PREFIX,
  EVENT_RETENTION_MS,
  expiring,
  FORMAT,
  type Item,
  JOB_PREFIX,
  type Key,
  keys,
  partitionOf,
  SAMPLE_PREFIX,
  SAMPLE_RETENTION_MS,
  toDeflatedItem,
  toItem,
  USAGE,
} from "./items.ts";
import { tableCalls } from "./table.ts";

/** A tick waits for a workload's figures, and can do without them. */
const WORKLOAD_TIMEOUT_MS = 2000;
const briefly = () => ({ abortSignal: AbortSignal.timeout(WORKLOAD_TIMEOUT_MS) });
const ABSENT = "attribute_not_exists(pk)";

/** By id, as the latest of its name, and in the list. The list's goes last, since it leads to the others. */
function keysOfEnded(ended: records.EndedCluster): Key[] {
  const { name, id } = ended.cluster;
  return [keys.ended(name, id), keys.ended(name), keys.endedInList(endedKeyOf(ended))];
}

/** Only single-item conditional writes, and each condition also admits a repeat of its own write. */
export function dynamoStore(client: DynamoDBClient, TableName: string): Store {
  const { get, list, put, putIf, update, removeIfOwned, removeAll, removeSeries } = tableCalls(
    client,
    TableName,
  );
  const putUntil = (key: Key, record: object, expiresAt: number) =>
    put(toItem(key, record, expiring(expiresAt)));

  function updateSignals(clusterId: string, signals: Item, verb?: "ADD" | "DELETE", ids?: string[]) {
    const values = { ...signals, format: FORMAT };
    const settings = Object.keys(values).map((name) => `#${name} = :${name}`);
    const expression = `SET ${settings}${verb ? ` ${verb} #interrupted :ids` : ""}`;
    return update(keys.signals(clusterId), expression, { ...values, ids: new Set(ids) });
  }

  const leaseItem = (clusterId: string, lease: records.LeaseRecord) => {
    const { fence, sequence, holder } = lease;
    return toDeflatedItem(keys.lease(clusterId), lease, { fence, sequence, holder });
  };

  const workloadItem = (name: string, workload: records.Workload) =>
    toDeflatedItem(keys.workload(name), workload, {
      revision: workload.revision,
      ...expiring(expiryOfWorkload(workload)),
    });

  return {
    readCluster: (name) => get(records.clusterSchema, keys.cluster(name)),
    listClusters: (limit, from) => list(records.clusterSchema, CLUSTERS, limit, from),
    writeCluster(cluster, replacing) {
      const { id, revision } = cluster;
      const condition = `${replacing ? "#revision = :replacing" : ABSENT} OR #revision = :revision`;
      const item = toItem(keys.cluster(cluster.name), cluster, { id, revision });
      return putIf(item, condition, { replacing, revision });
    },
    removeCluster: ({ name, id }) => removeIfOwned(keys.cluster(name), id),

    readLease: (clusterId) => get(records.leaseSchema, keys.lease(clusterId)),
    takeLease(clusterId, lease, seen) {
      const unchanged = seen ? "(#holder = :seenHolder AND #sequence = :seenSequence)" : ABSENT;
      const condition = `${unchanged} OR (#holder = :holder AND #sequence = :sequence)`;
      const values = { ...lease, seenHolder: seen?.holder, seenSequence: seen?.sequence };
      return putIf(leaseItem(clusterId, lease), condition, values);
    },
    writeLease(clusterId, lease) {
      const condition = "#fence = :fence AND #holder = :holder AND #sequence <= :sequence";
      return putIf(leaseItem(clusterId, lease), condition, lease);
    },

    readSignals: async (clusterId) => (await get(records.signalsSchema, keys.signals(clusterId))) ?? {},
    signal: (clusterId, signals) => updateSignals(clusterId, signals),
    noteInterruption: (clusterId, id) => updateSignals(clusterId, {}, "ADD", [id]),
    clearInterruptions: (clusterId, ids) => updateSignals(clusterId, {}, "DELETE", ids),

    readClaim: (key) => get(records.claimSchema, keys.claim(key)),
    writeClaim(key, claim, seen) {
      const { id, at } = claim;
      const condition = `${seen ? "(#id = :seenId AND #at = :seenAt)" : ABSENT} OR #id = :id`;
      const item = toItem(keys.claim(key), claim, { id, at });
      return putIf(item, condition, { id, seenId: seen?.id, seenAt: seen?.at });
    },
    releaseClaim: (key, clusterId) => removeIfOwned(keys.claim(key), clusterId),

    readWorkload: (name) => get(records.workloadSchema, keys.workload(name), briefly()),
    writeWorkload(name, workload, replacing) {
      const condition = `${replacing ? "#revision = :replacing" : ABSENT} OR #revision = :revision`;
      return putIf(
        workloadItem(name, workload),
        condition,
        { replacing, revision: workload.revision },
        briefly(),
      );
    },
    clearWorkload: (name, cleared) => put(workloadItem(name, cleared)),

    appendEvent: (clusterId, event) =>
      putUntil(keys.event(clusterId, event.key), event, event.at + EVENT_RETENTION_MS),
    listEvents: (clusterId, limit, from) =>
      list(records.eventSchema, partitionOf(clusterId), limit, from, EVENT_PREFIX),

    appendSample: (clusterId, sample) =>
      putUntil(keys.sample(clusterId, sample.at), sample, sample.at + SAMPLE_RETENTION_MS),
    listSamples: (clusterId, limit, from) =>
      list(records.sampleSchema, partitionOf(clusterId), limit, from, SAMPLE_PREFIX),

    writeJob: (clusterId, job) =>
      put(
        toDeflatedItem(
          keys.job(clusterId, usage.jobKeyOf(job)),
          job,
          expiring(job.billedUntil + usage.JOB_RETENTION_MS),
        ),
      ),
    listJobs: (clusterId, limit, from) =>
      list(usage.jobSchema, partitionOf(clusterId), limit, from, JOB_PREFIX),
    writeDay: (day) =>
      putUntil(keys.day(usage.dayKeyOf(day)), day, Date.parse(day.day) + usage.DAY_RETENTION_MS),
    listDays: (limit, from) => list(usage.clusterDaySchema, USAGE, limit, from, DAY_PREFIX),

    readScript: (clusterId) => get(scriptSchema, keys.script(clusterId)),
    writeScript: ({ id, createdAt }, script) =>
      putUntil(keys.script(id), script, createdAt + ENDED_RETENTION_MS),

    async removeClusterItems(clusterId) {
      await removeSeries(partitionOf(clusterId), SAMPLE_PREFIX);
      await removeAll([keys.script(clusterId), keys.signals(clusterId), keys.lease(clusterId)]);
    },

    async writeEnded(ended) {
      const { id, createdAt } = ended.cluster;
      const attributes = { id, createdAt, ...expiring(ended.endedAt + ENDED_RETENTION_MS) };
      for (const key of keysOfEnded(ended))
        await putIf(
          toDeflatedItem(key, ended, attributes),
          `${ABSENT} OR #createdAt < :createdAt`,
          attributes,
        );
    },
    readEnded: (name, id) => get(records.endedClusterSchema, keys.ended(name, id)),
    listEnded: (limit, from) => list(records.endedClusterSchema, ENDED, limit, from, `${ENDED}#`),
    async removeEnded(ended) {
      for (const prefix of [EVENT_PREFIX, JOB_PREFIX])
        await removeSeries(partitionOf(ended.cluster.id), prefix);
      for (const key of keysOfEnded(ended)) await removeIfOwned(key, ended.cluster.id);
    },
  };
}
