import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { memoryTable } from "../../bench/faults/world/table.ts";
import { dynamoStore } from "../../src/aws/store/store.ts";
import { emulatorClient, ensureTable, startDynalite } from "../../src/local/table.ts";
import { emptyState } from "../../src/scaling/state.ts";

const dynalite = await startDynalite();
afterAll(dynalite.stop);

// Few values, so that conditions hold about as often as they fail.
const word = fc.constantFrom("a", "b");
const small = fc.nat(1);
const maybe = (value) => fc.option(value, { nil: undefined, freq: 2 });
const fixed = fc.constant;
const event = fc.record({ key: word, at: small, type: word, reason: word });
const cluster = fc.record({ name: word, id: word, revision: word, lastChange: event }).map((own) => ({
  ...own,
  version: 1,
  policy: {},
  hardware: { vcpus: 1, memoryBytes: 1 },
  createdAt: 0,
  createdBy: "",
}));
const endedId = fc.constantFrom("b", "c");
const ended = fc
  .tuple(cluster, endedId, small, small)
  .map(([own, id, createdAt, endedAt]) => ({ cluster: { ...own, id, createdAt }, endedAt }));
const lease = fc
  .record({ fence: small, sequence: small, holder: word })
  .map((own) => ({ ...own, acquiredAt: 0, expiresAt: 1, memory: { state: emptyState(), outbox: [] } }));
const claim = fc.record({ name: word, id: word, at: small });
const workload = word.map((revision) => ({ revision, boots: [], prefixes: [] }));
const sample = fc.nat(11).map((at) => ({ at, demand: null, target: 0, machines: 0, ready: 0, workers: 0 }));
const job = fc.tuple(small, small).map(([startedAt, endedAt]) => ({
  ...{ startedAt, endedAt, billedUntil: 0, state: "settled", follows: 0, pools: [], stages: [] },
  ...{ timeMs: { boots: 0, held: 0 }, billMs: { booting: 0, busy: 0 }, hasWaitingTasks: false },
  ...{ warm: 0, leadMs: 0, peakMachines: 0, workersLost: 0, busyMs: 0 },
}));
const day = fc
  .record({ day: fc.constantFrom("2027-01-01", "2027-01-02"), id: word, dollars: small })
  .map((own) => ({ ...own, name: "", createdBy: "", tags: {}, machineMs: 0, jobs: 0 }));
const [id, limit] = [fixed("c"), fc.integer({ min: 1, max: 2 })];

const CALLS = {
  readCluster: [word],
  listClusters: [limit, maybe(word)],
  writeCluster: [cluster, maybe(word)],
  removeCluster: [cluster],
  readLease: [id],
  takeLease: [id, lease, maybe(lease)],
  writeLease: [id, lease],
  readSignals: [id],
  signal: [id, fc.oneof(fc.record({ wokenAt: small }), fc.record({ handOverFence: small }))],
  noteInterruption: [id, word],
  clearInterruptions: [id, fc.tuple(word)],
  readClaim: [id],
  writeClaim: [id, claim, maybe(claim)],
  releaseClaim: [id, word],
  readWorkload: [word],
  writeWorkload: [word, workload, maybe(word)],
  clearWorkload: [word, workload],
  appendEvent: [id, event],
  listEvents: [id, limit, maybe(word)],
  appendSample: [id, sample],
  listSamples: [id, limit],
  writeJob: [id, job],
  listJobs: [id, limit, maybe(fixed("000000000000001"))],
  writeDay: [day],
  listDays: [limit, maybe(fixed("2027-01-02-a"))],
  readScript: [id],
  writeScript: [
    fixed({ id: "c", createdAt: 0 }),
    fc.record({ name: word, source: fixed(""), args: fixed([]) }),
  ],
  removeClusterItems: [id],
  writeEnded: [ended],
  readEnded: [word, maybe(endedId)],
  listEnded: [limit],
  removeEnded: [ended],
};

test("the simulated table answers any sequence of calls as the real store does", async () => {
  const client = emulatorClient(dynalite.endpoint);
  await ensureTable(client, "clusters");
  const [real, simulated] = [dynamoStore(client, "clusters"), memoryTable().store];
  expect(Object.keys(CALLS).sort()).toEqual(Object.keys(real).sort());

  const calls = Object.entries(CALLS).map(([name, args]) => ({
    arbitrary: fc.tuple(fixed(name), ...args),
    weight: /^(write|take)/.test(name) ? 3 : 1,
  }));
  for (const [name, ...args] of fc.sample(fc.oneof(...calls), { seed: 1, numRuns: 800 })) {
    const [ours, theirs] = [simulated[name](...args), await real[name](...args)];
    // The notices are a set.
    for (const answer of [ours, theirs]) answer?.interrupted?.sort();
    expect(ours, `${name} ${JSON.stringify(args)}`).toEqual(theirs);
  }
});
