import { describe, expect, test } from "vitest";
import { manualService } from "../support/runs.ts";

const policy = (scaling = {}, port = 9) => ({
  scheduler: { address: `tcp://127.0.0.1:${port}` },
  scaling: { maximum: 10, ...scaling },
});

test("a new cluster has version 1, its canonical policy, a schedule and a run", async () => {
  const { api, scheduled, started } = await manualService();
  const { status, body } = await api.put("research", {
    scheduler: { address: " LOCALHOST " },
    worker: { processes: "12", memory: "8 gi" },
    machine: {},
    scaling: { maximum: "24 Workers", interval: 0.5 },
  });
  expect(status).toBe(201);
  expect(body).toMatchObject({
    name: "research",
    version: 1,
    warnings: [],
    status: { phase: "pending", machines: [] },
  });
  expect(body.policy).toEqual({
    scheduler: { address: "tcp://localhost:8786" },
    worker: { processes: 12, memory: "8GiB" },
    scaling: { maximum: 24, interval: "500ms" },
  });
  expect([scheduled.size, started]).toEqual([1, ["research"]]);
});

test("a cluster gives each pool's bounds in force, in workers after rounding", async () => {
  const { api } = await manualService();
  const worker = { processes: 4, threads: 2, memory: "1GiB" };
  const shape = { processes: 4, threads: 2, memoryBytes: 2 ** 30 };
  const pools = { big: { worker, scaling: { maximum: 4, temporary: { for: "1h", size: "3 machines" } } } };
  const { body } = await api.put("a", { worker, scaling: { minimum: 1, maximum: "20 cores" }, pools });
  expect(body.bounds).toEqual({
    default: { mode: "adaptive", minimum: 4, maximum: 8, ...shape },
    big: { mode: "fixed", minimum: 12, maximum: 12, ...shape },
  });
});

test("the same policy, however spelt, keeps its version and ETag", async () => {
  const { api } = await manualService();
  const first = await api.put("a", policy({ interval: "60s" }));
  const again = await api.put("a", policy({ interval: "1 minute", maximum: "10 workers", minimum: null }));
  expect([again.status, again.body.version]).toEqual([200, 1]);
  expect(again.headers.get("etag")).toBe(first.headers.get("etag"));
  expect(await api.events("a")).toHaveLength(1);
});

test("two clients set different policies: one holds, and the history names both", async () => {
  const { api } = await manualService();
  const replies = await Promise.all([
    api.put("a", policy({ maximum: 4 }), { "x-test-actor": "notebook" }),
    api.put("a", policy({ maximum: 40 }), { "x-test-actor": "pipeline" }),
  ]);
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 201]);
  const winner = replies.find(({ body }) => body.version === 2).body.policy;
  expect((await api.get("a")).body.policy).toEqual(winner);
  const events = await api.events("a");
  expect(events.map(({ actor }) => actor).sort()).toEqual(["notebook", "pipeline"]);
  expect(events[1].reason).toMatch(/changed the policy: scaling.maximum from (4 to 40|40 to 4)$/);
});

test("concurrent patches of different fields all hold, and null removes a field", async () => {
  const { api } = await manualService();
  await api.put("a", policy({ idleTimeout: "1m" }));
  const changes = [
    { minimum: 1 },
    { maximum: 7 },
    { priority: "cost" },
    { interval: "2s" },
    { size: 3 },
    { idleTimeout: null },
  ];
  await Promise.all(changes.map((scaling) => api.patch("a", { scaling })));
  const { body } = await api.get("a");
  expect(body.policy.scaling).toEqual({ minimum: 1, maximum: 7, priority: "cost", interval: "2s", size: 3 });
  expect((await api.events("a")).map(({ version }) => version)).toEqual([1, 2, 3, 4, 5, 6, 7]);
});

test("preconditions guard a change, and an ETag does not come back after a delete", async () => {
  const { api, startRun } = await manualService();
  const etag = (await api.put("a", policy(), { "if-none-match": "*" })).headers.get("etag");
  expect((await api.put("a", policy({ maximum: 2 }), { "if-none-match": "*" })).status).toBe(412);
  expect((await api.patch("a", { scaling: { maximum: 3 } }, { "if-match": etag })).status).toBe(200);
  expect((await api.patch("a", { scaling: { maximum: 4 } }, { "if-match": etag })).status).toBe(412);
  expect((await api.call("DELETE", "/v1/clusters/a", undefined, { "if-match": etag })).status).toBe(412);

  await api.delete("a");
  expect((await api.put("a", policy())).status).toBe(409);
  expect(await (await startRun("a")).ended).toBe("forgotten");
  expect((await api.put("a", policy())).body.version).toBe(1);
  expect((await api.put("a", policy({ maximum: 5 }), { "if-match": etag })).status).toBe(412);
});

test("a second name for one address gets 409, until the first lets it go", async () => {
  const { api } = await manualService();
  const replies = await Promise.all(["a", "b", "c"].map((name) => api.put(name, policy())));
  expect(replies.map(({ status }) => status).sort()).toEqual([201, 409, 409]);
  const { name } = replies.find(({ status }) => status === 201).body;
  expect((await api.put("d?dryRun=true", policy())).body.detail).toContain(
    `cluster "${name}" already scales`,
  );

  await api.put(name, policy({}, 10));
  expect((await api.put("d", policy())).status).toBe(201);
});

test("a dry run answers as the change would, and stores nothing", async () => {
  const { api, scheduled } = await manualService();
  const { status, body } = await api.put("a?dryRun=true", { ...policy(), worker: { processes: 4 } });
  expect([status, body.warnings]).toEqual([
    201,
    ["scaling.maximum of 10 workers is rounded down to 8 workers: 2 machines of 4 workers"],
  ]);
  expect([(await api.get("a")).status, scheduled.size]).toEqual([404, 0]);
});

test.each([
  ["store", "writeClaim"],
  ["store", "writeCluster"],
  ["schedules", "ensure"],
  ["store", "appendEvent"],
])("a create that fails at %s.%s heals when it is repeated", async (part, method) => {
  const { api, services, scheduled } = await manualService();
  const original = services[part][method];
  services[part][method] = () => Promise.reject(new Error("throttled"));
  expect((await api.put("a", policy())).status).toBe(503);

  services[part][method] = original;
  expect((await api.put("a", policy())).body.version).toBe(1);
  expect(scheduled.size).toBe(1);
  expect(await api.events("a")).toMatchObject([{ type: "created" }]);
  expect((await api.put("b", policy())).status).toBe(409);
});

test("clusters and events come in pages", async () => {
  const { api } = await manualService();
  for (const [port, name] of ["c", "a", "b", "d"].entries()) await api.put(name, policy({}, port + 1));
  for (const maximum of [2, 3]) await api.patch("a", { scaling: { maximum } });
  const pages = async (path, read, cursor = "") => {
    const { body } = await api.call("GET", `${path}?limit=2&cursor=${cursor}`);
    return [read(body), ...(body.next === null ? [] : await pages(path, read, body.next))];
  };
  expect(await pages("/v1/clusters", ({ clusters }) => clusters.map(({ name }) => name))).toEqual([
    ["a", "b"],
    ["c", "d"],
  ]);
  expect(await pages("/v1/clusters/a/events", ({ events }) => events.map(({ version }) => version))).toEqual([
    [3, 2],
    [1],
  ]);
});

describe("bad input gets a problem document that names the field, and changes nothing", () => {
  test.each([
    ["broken JSON", "PUT", "a", '{"scheduler":', 400, "body"],
    ["bytes that are not UTF-8", "PUT", "a", new Uint8Array([0xff, 0xfe, 0x7b, 0]), 400, "body"],
    ["a body over 256 KB", "PUT", "a", JSON.stringify("x".repeat(262_144)), 413, "body"],
    [
      "deep nesting",
      "PATCH",
      "a",
      `${'{"scaling":'.repeat(20_000)}1${"}".repeat(20_000)}`,
      422,
      "scaling.scaling",
    ],
    ["a patch that is a list", "PATCH", "a", "[]", 422, ""],
    ["a patch that breaks the policy", "PATCH", "a", { scaling: { minimum: 11 } }, 422, "scaling.minimum"],
    ["a patch that removes the scheduler", "PATCH", "a", { scheduler: null }, 422, "scheduler.address"],
    ["an unknown key", "PATCH", "a", { scaling: { maximun: 1 } }, 422, "scaling.maximun"],
    ["a bad name", "PUT", "Research", policy(), 422, "name"],
    ["a bad flag", "DELETE", "a?force=maybe", undefined, 400, "force"],
    ["a bad page size", "GET", "a/events?limit=0", undefined, 400, "limit"],
  ])("%s", async (_, method, path, body, status, field) => {
    const { api } = await manualService();
    const before = await api.put("a", policy());
    const reply = await api.call(method, `/v1/clusters/${path}`, body);
    expect(reply.headers.get("content-type")).toBe("application/problem+json");
    expect([reply.status, reply.body]).toMatchObject([status, { status, errors: [{ field }] }]);
    expect((await api.get("a")).body).toEqual(before.body);
  });
});

test("what does not exist is a 404, but deleting it is no error", async () => {
  const { api } = await manualService();
  const replies = [
    api.get("x"),
    api.patch("x", {}),
    api.call("POST", "/v1/clusters/x/wake"),
    api.call("GET", "/v2"),
    api.delete("x"),
  ];
  expect((await Promise.all(replies)).map(({ status }) => status)).toEqual([404, 404, 404, 404, 204]);
  expect((await api.call("POST", "/v1/clusters/x")).headers.get("allow")).toBe("GET, PUT, PATCH, DELETE");
});

test("a ttl that ran out long ago is refused, and deletes nothing", async () => {
  const { api, skip } = await manualService();
  await api.put("a", policy());
  skip(7 * 3_600_000);
  const refused = await api.patch("a", { ttl: "6h" });
  expect(refused).toMatchObject({ status: 422, body: { errors: [{ field: "ttl" }] } });
  expect((await api.patch("a", { ttl: "8h" })).status).toBe(200);
});

test("an answer about many clusters leaves the table's sockets free for other calls", async () => {
  const { api, services } = await manualService();
  for (let at = 0; at < 40; at++) await api.put(`c${at}`, policy({}, 9000 + at));
  const { readLease } = services.store;
  let [open, most] = [0, 0];
  services.store.readLease = (id) => {
    most = Math.max(most, ++open);
    return readLease(id).finally(() => open--);
  };
  expect((await api.call("GET", "/v1/clusters")).body.clusters).toHaveLength(40);
  expect((await api.call("GET", "/v1/usage")).status).toBe(200);
  expect(most).toBe(16);
});
