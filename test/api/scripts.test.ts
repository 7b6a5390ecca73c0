import { expect, test } from "vitest";
import { DAY } from "../../src/policy/units.ts";
import { removeOldEnded } from "../../src/reconcile/ended.ts";
import { NO_SCHEDULER } from "../support/command.ts";
import { manualService } from "../support/runs.ts";

const base64 = (text) => Buffer.from(text).toString("base64");
const SCRIPT = { name: "job.py", source: base64("print(1)") };
const TOKEN = "a".repeat(16);

async function service(overrides) {
  const made = await manualService(overrides);
  const { api, startRun } = made;
  return {
    ...made,
    submit: (body = {}, query = "") =>
      api.call("POST", `/v1/clusters/a/script${query}`, { script: SCRIPT, token: TOKEN, ...body }),
    read: (path) => api.call("GET", `/v1/${path}`),
    async end(name = "a") {
      await api.delete(name, "?force=true");
      expect(await (await startRun(name)).ended).toBe("forgotten");
    },
  };
}

test("a script's cluster has an end and a maximum, unless the policy or the operator gives its own", async () => {
  const { submit, services, api } = await service();
  const policyOf = async (policy?) => (await submit({ policy }, "?dryRun=true")).body.policy;
  expect(await policyOf()).toEqual({ ttl: "1d", scaling: { maximum: "4 machines" } });
  expect((await policyOf({ scaling: { minimum: 1 } })).scaling).toEqual({
    minimum: 1,
    maximum: "4 machines",
  });
  const own = { ttl: "1h", scaling: { mode: "fixed", size: 1 } };
  expect(await policyOf(own)).toEqual(own);
  services.limits.defaultWorkers = 2;
  expect(await policyOf()).toEqual({ ttl: "1d" });
  expect((await api.get("a")).status).toBe(404);
});

test("a repeated call gives the same cluster, even once that has gone, and another script is refused", async () => {
  const { submit, end, api, read } = await service();
  const { id } = (await submit()).body;
  expect(await submit()).toMatchObject({ status: 201, body: { id, version: 1 } });
  expect((await submit({ token: "b".repeat(16) })).status).toBe(409);
  expect((await read("clusters/a/script")).body).toMatchObject({ state: "waiting", clusterId: id });

  await end();
  expect((await submit()).body.id).toBe(id);
  expect((await api.get("a")).status).toBe(404);
  expect((await read("clusters/a/script")).body).toMatchObject({
    state: "ended",
    outcome: "cancelled",
    clusterEndedAt: expect.any(String),
  });
  expect((await submit({ token: "b".repeat(16) })).body.id).not.toBe(id);
});

test("a script that its ttl has cut short says so", async () => {
  const { submit, skip, startRun, read } = await service();
  await submit();
  skip(DAY);
  await (await startRun("a")).ended;
  expect((await read("clusters/a/script")).body).toMatchObject({ state: "ended", outcome: "ttl" });
});

test.each([
  [{ policy: { scheduler: { address: NO_SCHEDULER } } }, "scheduler.address"],
  [{ policy: { scaling: { maximum: "lots" } } }, "scaling.maximum"],
  [{ script: { ...SCRIPT, name: "../job.py" } }, "script.name"],
  [{ script: { ...SCRIPT, source: "print(1)" } }, "script.source"],
  [{ script: { ...SCRIPT, source: base64("#".repeat(150_003)) } }, "script.source"],
  [{ script: { ...SCRIPT, source: base64(`key = "AKIA${"B".repeat(16)}"`) } }, "script.source"],
  [{ script: { ...SCRIPT, args: [`--key=ASIA${"B".repeat(16)}`] } }, "script.args"],
  [{ script: { ...SCRIPT, args: ["a\0"] } }, "script.args.0"],
  [{ token: "1" }, "token"],
])("refusal %# names its field, and creates nothing", async (body, field) => {
  const { submit, api } = await service();
  expect(await submit(body)).toMatchObject({ status: 422, body: { errors: [{ field }] } });
  expect((await api.get("a")).status).toBe(404);
});

test("an ended cluster answers by name or by id for 30 days, and then leaves the table", async () => {
  const { api, end, read, skip, services } = await service();
  const create = async (maximum) =>
    (await api.put("a", { scheduler: { address: NO_SCHEDULER }, scaling: { maximum } })).body.id;
  const first = await create(1);
  expect((await read("clusters/a/ended")).status).toBe(404);
  expect((await read("clusters/a/script")).status).toBe(409);
  await end();
  skip(DAY);
  const second = await create(2);
  await end();

  const createdWith = async (query = "") =>
    (await read(`clusters/a/events${query}`)).body.events.at(-1).reason;
  expect((await api.get("a")).status).toBe(404);
  expect(await createdWith()).toContain("scaling.maximum 2");
  expect(await createdWith(`?id=${first}`)).toContain("scaling.maximum 1");
  expect((await read(`clusters/b/events?id=${first}`)).status).toBe(404);
  const { clusters, next } = (await read("ended-clusters?limit=1")).body;
  expect(clusters).toMatchObject([{ name: "a", id: second, createdBy: "tester" }]);
  expect((await read(`ended-clusters?cursor=${next}`)).body.clusters).toMatchObject([{ id: first }]);

  skip(29 * DAY);
  expect((await read(`clusters/a/events?id=${first}`)).status).toBe(404);
  expect((await read("ended-clusters")).body).toMatchObject({ clusters: [{ id: second }], next: null });
  await removeOldEnded(services);
  expect((await services.store.listEvents(first, 1)).items).toEqual([]);
  expect((await services.store.listEnded(9)).items).toHaveLength(1);
  expect(await createdWith()).toContain("scaling.maximum 2");
});
