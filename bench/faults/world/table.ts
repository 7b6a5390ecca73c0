import type * as z from "zod";
import type { Script } from "../../../src/policy/script.ts";
import { endedKeyOf } from "../../../src/reconcile/ended.ts";
import type { Page, Store } from "../../../src/reconcile/ports.ts";
import * as records from "../../../src/reconcile/records.ts";
import * as usage from "../../../src/usage/records.ts";

/** A port whose calls answer at once. */
export type Instant<Port> = {
  [Name in keyof Port]: Port[Name] extends (...args: infer Args) => Promise<infer Result>
    ? (...args: Args) => Result
    : Port[Name];
};

interface Item<Record> {
  /** As the writer gave it, for conditions and checks. */
  written: Record;
  /** As a reader gets it: through JSON and the schema. */
  read(): Record;
}

interface Partition {
  lease?: Item<records.LeaseRecord>;
  signals?: records.Signals;
  script?: Script;
  events: Map<string, Item<records.ClusterEvent>>;
  samples: Map<string, Item<records.Sample>>;
  jobs: Map<string, Item<usage.Job>>;
}

function pageOf<Record>(items: Map<string, Item<Record>>, order: 1 | -1, limit: number, from?: string) {
  const compare = (a: string, b: string) => order * (Number(a > b) - Number(a < b));
  const rest = [...items]
    .filter(([key]) => !from || compare(key, from) > 0)
    .sort(([a], [b]) => compare(a, b));
  const page = rest.slice(0, limit);
  const next = rest.length > limit ? page.at(-1)?.[0] : undefined;
  return { items: page.map(([, item]) => item.read()), next } satisfies Page<Record>;
}

/** The table in memory, with the conditions of `dynamoStore`. `onText` sees every item that is written. */
export function memoryTable(onText: (text: string) => void = () => {}) {
  const clusters = new Map<string, Item<records.Cluster>>();
  const claims = new Map<string, records.Claim>();
  const workloads = new Map<string, Item<records.Workload>>();
  const days = new Map<string, Item<usage.ClusterDay>>();
  const partitions = new Map<string, Partition>();

  function itemOf<Record>(schema: z.ZodType<Record>, written: Record): Item<Record> {
    const text = JSON.stringify(written);
    onText(text);
    let parsed: Record | undefined;
    return { written, read: () => (parsed ??= schema.parse(JSON.parse(text))) };
  }

  function partitionOf(clusterId: string): Partition {
    const partition = partitions.get(clusterId) ?? { events: new Map(), samples: new Map(), jobs: new Map() };
    partitions.set(clusterId, partition);
    return partition;
  }

  const leaseOf = (clusterId: string) => partitions.get(clusterId)?.lease?.written;

  function putLease(clusterId: string, lease: records.LeaseRecord, allowed: boolean): boolean {
    if (allowed) partitionOf(clusterId).lease = itemOf(records.leaseSchema, lease);
    return allowed;
  }

  function signal(clusterId: string, signals: records.Signals): void {
    const partition = partitionOf(clusterId);
    partition.signals = { ...partition.signals, ...signals };
  }

  const readSignals = (clusterId: string) => partitions.get(clusterId)?.signals ?? {};
  const noticesOf = (clusterId: string) => readSignals(clusterId).interrupted ?? [];

  const ended: Record<"byName" | "listed", Map<string, Item<records.EndedCluster>>> = {
    byName: new Map(),
    listed: new Map(),
  };
  const placesOf = (record: records.EndedCluster) =>
    [
      [ended.byName, `${record.cluster.name} ${record.cluster.id}`],
      [ended.byName, `${record.cluster.name} `],
      [ended.listed, endedKeyOf(record)],
    ] as const;

  const store: Instant<Store> = {
    readCluster: (name) => clusters.get(name)?.read(),
    listClusters: (limit, after) => pageOf(clusters, 1, limit, after),
    writeCluster(cluster, replacing) {
      const revision = clusters.get(cluster.name)?.written.revision;
      const allowed = revision === replacing || revision === cluster.revision;
      if (allowed) clusters.set(cluster.name, itemOf(records.clusterSchema, cluster));
      return allowed;
    },
    removeCluster({ name, id }) {
      if (clusters.get(name)?.written.id === id) clusters.delete(name);
    },

    readLease(clusterId) {
      const item = partitions.get(clusterId)?.lease;
      if (!item) return undefined;
      const { fence, sequence, holder, acquiredAt, expiresAt } = item.written;
      // Parsing is slow, and a run that waits for the lease never looks at the memory.
      return {
        fence,
        sequence,
        holder,
        acquiredAt,
        expiresAt,
        get memory() {
          return item.read().memory;
        },
      };
    },
    takeLease(clusterId, lease, seen) {
      const stored = leaseOf(clusterId);
      const is = (other?: records.LeaseRecord) =>
        stored?.holder === other?.holder && stored?.sequence === other?.sequence;
      return putLease(clusterId, lease, is(seen) || is(lease));
    },
    writeLease(clusterId, lease) {
      const stored = leaseOf(clusterId);
      const isOurs = stored?.fence === lease.fence && stored.holder === lease.holder;
      return putLease(clusterId, lease, isOurs && stored.sequence <= lease.sequence);
    },

    readSignals,
    signal,
    noteInterruption: (clusterId, id) =>
      signal(clusterId, { interrupted: [...new Set([...noticesOf(clusterId), id])] }),
    clearInterruptions(clusterId, ids) {
      const left = noticesOf(clusterId).filter((id) => !ids.includes(id));
      signal(clusterId, { interrupted: left.length > 0 ? left : undefined });
    },

    readClaim: (key) => claims.get(key),
    writeClaim(key, claim, seen) {
      const stored = claims.get(key);
      const allowed = (stored?.id === seen?.id && stored?.at === seen?.at) || stored?.id === claim.id;
      if (allowed) claims.set(key, claim);
      return allowed;
    },
    releaseClaim(key, clusterId) {
      if (claims.get(key)?.id === clusterId) claims.delete(key);
    },

    readWorkload: (name) => workloads.get(name)?.read(),
    writeWorkload(name, workload, replacing) {
      const revision = workloads.get(name)?.written.revision;
      const allowed = revision === replacing || revision === workload.revision;
      if (allowed) workloads.set(name, itemOf(records.workloadSchema, workload));
      return allowed;
    },
    clearWorkload: (name, cleared) => void workloads.set(name, itemOf(records.workloadSchema, cleared)),

    appendEvent(clusterId, event) {
      partitionOf(clusterId).events.set(event.key, itemOf(records.eventSchema, event));
    },
    listEvents: (clusterId, limit, before) =>
      pageOf(partitions.get(clusterId)?.events ?? new Map(), -1, limit, before),
    appendSample(clusterId, sample) {
      const key = String(sample.at).padStart(15, "0");
      partitionOf(clusterId).samples.set(key, itemOf(records.sampleSchema, sample));
    },
    listSamples: (clusterId, limit, before) =>
      pageOf(partitions.get(clusterId)?.samples ?? new Map(), -1, limit, before),

    writeJob: (clusterId, job) =>
      void partitionOf(clusterId).jobs.set(usage.jobKeyOf(job), itemOf(usage.jobSchema, job)),
    listJobs: (clusterId, limit, before) =>
      pageOf(partitions.get(clusterId)?.jobs ?? new Map(), -1, limit, before),
    writeDay: (day) => void days.set(usage.dayKeyOf(day), itemOf(usage.clusterDaySchema, day)),
    listDays: (limit, before) => pageOf(days, -1, limit, before),

    readScript: (clusterId) => partitions.get(clusterId)?.script,
    writeScript({ id }, script) {
      partitionOf(id).script = script;
    },

    removeClusterItems(clusterId) {
      const { events, jobs } = partitionOf(clusterId);
      partitions.set(clusterId, { events, jobs, samples: new Map() });
    },

    writeEnded(record) {
      for (const [items, key] of placesOf(record))
        if ((items.get(key)?.written.cluster.createdAt ?? -1) < record.cluster.createdAt)
          items.set(key, itemOf(records.endedClusterSchema, record));
    },
    readEnded: (name, id = "") => ended.byName.get(`${name} ${id}`)?.read(),
    listEnded: (limit, before) => pageOf(ended.listed, -1, limit, before),
    removeEnded(record) {
      partitionOf(record.cluster.id).events.clear();
      partitionOf(record.cluster.id).jobs.clear();
      for (const [items, key] of placesOf(record))
        if (items.get(key)?.written.cluster.id === record.cluster.id) items.delete(key);
    },
  };
  return { store, leaseOf, clusters, claims, partitions };
}

export type Table = ReturnType<typeof memoryTable>;
