import { expect, onTestFinished, test } from "vitest";
import { startDynalite } from "../../src/local/table.ts";
import { eventually } from "../support/basics.ts";
import { realScheduler } from "../support/dask.ts";
import { localMode } from "../support/local-mode.ts";
import { deadAddress, fixed } from "./service-process.ts";

test.each([
  [300, "embedded"],
  [100, "shared"],
])(
  "%i new clusters on the %s table all get a status, no run fails, and one more scales up and down",
  { tags: "long", timeout: 600_000 },
  async (count, table) => {
    const dynamo = table === "shared" ? await startDynalite() : undefined;
    onTestFinished(async () => dynamo?.stop());
    const warnings = [];
    const log = { info() {}, warn: (message) => warnings.push(message) };
    const { api, liveMachines } = await localMode({ log, dynamodbEndpoint: dynamo?.endpoint });
    const names = Array.from({ length: count }, (_, index) => `c${index}`);
    const create = async () => {
      for (let name = names.pop(); name; name = names.pop())
        expect((await api.put(name, fixed(await deadAddress(), 1))).status).toBe(201);
    };
    await Promise.all(Array.from({ length: 10 }, create));
    await eventually(async () => {
      const { clusters } = (await api.call("GET", "/v1/clusters?limit=1000")).body;
      expect(clusters.map(({ status }) => status.phase)).toEqual(Array(count).fill("unreachable"));
    });

    await api.put("real", fixed((await realScheduler()).address, 1));
    await eventually(async () => expect((await api.status("real")).workers).toBe(1));
    await api.patch("real", { scaling: { size: 0 } });
    await eventually(async () => expect(await liveMachines()).toEqual([]));
    expect(warnings.filter((message) => !message.includes("the data folder"))).toEqual([]);
  },
);
