import { rmSync } from "node:fs";
import { join } from "node:path";
import {
  CloudWatchLogsClient,
  CreateLogGroupCommand,
  CreateLogStreamCommand,
  PutLogEventsCommand,
} from "@aws-sdk/client-cloudwatch-logs";
import { DescribeLaunchTemplatesCommand } from "@aws-sdk/client-ec2";
import { expect, test } from "vitest";
import { deploymentNotes } from "../../src/aws/store/notes.ts";
import { hostChecks } from "../../src/local/checks.ts";
import { emulatorClient } from "../../src/local/table.ts";
import { deploy, NAME } from "../support/aws/deployment.ts";
import { TABLE } from "../support/aws/emulators.ts";
import { eventually, pythons, tempFolder } from "../support/basics.ts";
import { manualService } from "../support/runs.ts";
import { createInstanceProfile, json, jsonError, product } from "./account.ts";

const scheduler = { address: "tcp://127.0.0.1:9" };
const CHECKS = "/v1/deployment/checks";

test("bad parameters are refused by name, and so is a cluster that never was", async () => {
  const readLogs = async () => ({ lines: [], next: "0", more: false });
  const { api } = await manualService({ readLogs, checkDeployment: async () => [] });
  await api.put("a", { scheduler, scaling: { maximum: 1 } });
  for (const [method, path, status, field] of [
    ["GET", "/v1/clusters/a/logs?machine=&after=", 200],
    ["GET", "/v1/clusters/a/logs?machine=..%2Fb", 400, "machine"],
    ["GET", "/v1/clusters/a/logs?after=%20", 400, "after"],
    ["GET", `/v1/clusters/a/logs?after=${"a".repeat(6001)}`, 400, "after"],
    ["GET", "/v1/clusters/a/logs?limit=1001", 400, "limit"],
    ["GET", "/v1/clusters/a/logs?tail=0&since=2027-01-31T18:00Z", 200],
    ["GET", "/v1/clusters/a/logs?tail=-1", 400, "tail"],
    ["GET", "/v1/clusters/a/logs?since=yesterday", 400, "since"],
    ["GET", "/v1/clusters/a/logs?since=2027-01-31T18:00", 400, "since"],
    ["GET", "/v1/clusters/A!/logs", 422, "name"],
    ["GET", "/v1/clusters/b/logs", 404],
    ["GET", "/v1/clusters/b/logs?after=0", 200],
    ["POST", `${CHECKS}?cluster=`, 400, "cluster"],
    ["POST", `${CHECKS}?cluster=b`, 404],
    ["GET", CHECKS, 405],
  ]) {
    const reply = await api.call(method, path);
    expect([reply.status, reply.body.errors?.[0]?.field], path).toEqual([status, field]);
  }
});

test("local mode checks its Python, its folder, and a cluster's size against the host", async () => {
  const host = { python: pythons.newest, dataFolder: tempFolder(), spillFolder: tempFolder(), limits: {} };
  const { api } = await manualService({ checkDeployment: hostChecks(host) });
  const results = async (query = "") =>
    Object.fromEntries(
      (await api.call("POST", CHECKS + query)).body.checks.map(({ name, result }) => [name, result]),
    );
  await api.put("small", { scheduler, worker: { threads: 1, memory: "100MB" }, scaling: { maximum: 1 } });
  expect(await results("?cluster=small")).toMatchObject({ python: "ok", "host size": "ok" });
  await api.patch("small", { worker: { threads: 48 }, scaling: { maximum: 1000 } });
  host.python = join(host.dataFolder, "python");
  rmSync(host.dataFolder, { recursive: true });
  expect(await results("?cluster=small")).toEqual({
    python: "failed",
    "data folder": "failed",
    "spill folder": expect.stringMatching(/ok|warning/),
    "host size": "warning",
  });
});

test("the packaged functions check, price and read logs within their roles' rights", {
  tags: "long",
}, async () => {
  const aws = await deploy();
  const api = aws.apiAs("ada");
  const { moto: endpoint, dynamo } = aws.emulators.direct;
  const notes = deploymentNotes(emulatorClient(dynamo), TABLE);
  const onDemand = async () => (await notes.prices.read({})).flatMap(({ perHour }) => perHour ?? []);
  await createInstanceProfile(endpoint, `${NAME}-worker`);
  const answer =
    (pricing) =>
    ({ service }) =>
      ({ pricing, servicequotas: json({ Quota: { Value: 64 } }) })[service];
  aws.fault = answer(json({ PriceList: [product("0.2")] }));

  const { checks } = (await api.call("POST", CHECKS)).body;
  expect(checks).toContainEqual({
    name: "launch: workers",
    result: "ok",
    detail: expect.stringContaining("m7i.xlarge"),
  });
  expect(checks.filter(({ result }) => result === "skipped")).toEqual([]);
  // moto's default subnets are public.
  expect(checks).toContainEqual(expect.objectContaining({ name: "routes: machines", result: "failed" }));
  expect(await aws.instances()).toEqual([]);
  expect((await aws.ec2.send(new DescribeLaunchTemplatesCommand({}))).LaunchTemplates).toEqual([]);

  await api.put("a", { scheduler, machine: { market: "spot-with-fallback" }, scaling: { maximum: 1 } });
  expect(await onDemand()).toEqual([0.2]);
  aws.fault = answer(jsonError("AccessDeniedException"));
  expect((await api.patch("a", { machine: { instanceTypes: ["m5.large"] } })).status).toBe(200);
  aws.fault = answer(json({ PriceList: [product("0.1")] }));
  await aws.functions.sweep.invoke();
  expect(await onDemand()).toEqual([0.1, 0.2]);
  expect((await api.call("POST", `${CHECKS}?cluster=a`)).body.checks).toContainEqual(
    expect.objectContaining({
      name: "launch: workers",
      result: "ok",
      detail: expect.stringContaining("spot m5.large"),
    }),
  );

  const logs = new CloudWatchLogsClient({ endpoint });
  const id = JSON.parse((await aws.schedules())[0].Target.Input).id;
  const stream = { logGroupName: process.env.DASK_AUTOSCALER_LOG_GROUP, logStreamName: `a/${id}/i-1` };
  const at = new Date();
  await logs.send(new CreateLogGroupCommand(stream));
  await logs.send(new CreateLogStreamCommand(stream));
  await logs.send(
    new PutLogEventsCommand({ ...stream, logEvents: [{ timestamp: Number(at), message: "Killed" }] }),
  );
  await api.delete("a", "?force=true");
  await eventually(async () => expect((await api.get("a")).status).toBe(404));
  expect((await api.call("GET", "/v1/clusters/a/logs")).body).toEqual({
    lines: [{ at: at.toISOString(), machine: "i-1", text: "Killed" }],
    endedAt: expect.any(String),
    next: expect.any(String),
    more: false,
  });
});
