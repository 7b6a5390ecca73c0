import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { underAdaptive } from "../../bench/sim/adaptive.ts";
import { withForesight } from "../../bench/sim/foresight.ts";
import { readTraces } from "../../bench/traces.ts";
import { ADAPTIVE_SETTINGS, CLOUD } from "../../bench/workloads.ts";
import { underAutoscaler } from "../../src/simulation/autoscaler.ts";

type Row = [id: string, seconds: number, ...parents: string[]];

/** A task's program is its id without the digits. */
const wfFormat = (rows: Row[]) => ({
  workflow: {
    specification: { tasks: rows.map(([id, , ...parents]) => ({ id, name: `flow.${id}`, parents })) },
    execution: {
      tasks: rows.map(([id, runtimeInSeconds]) => ({
        ...{ id, runtimeInSeconds },
        command: { program: id.replace(/\d/g, "") },
      })),
    },
  },
});

function folderWith(files: Record<string, unknown>): string {
  const folder = mkdtempSync(join(tmpdir(), "traces-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, json] of Object.entries(files))
    writeFileSync(join(folder, `${name}.json`), JSON.stringify(json));
  return folder;
}
const graphOf = (json: unknown) => readTraces({ traces: folderWith({ flow: json }) })[0].graph;

test("a trace's tasks come after their parents, with their program as the prefix", () => {
  const json = wfFormat([
    ["sum-up", 3, "load1", "load1"],
    ["load1", 2],
  ]);
  expect(graphOf(json)).toEqual([
    { prefix: "load", seconds: 2, parents: [] },
    { prefix: "sum_up", seconds: 3, parents: [0] },
  ]);
  expect(graphOf({ ...json, runtimeSystem: { name: "Nextflow" } })[0].prefix).toBe("load1");
});

test.each([
  [{ workflow: {} }, "flow.json: workflow.specification"],
  [wfFormat([["a", 1, "b"]]), '"a" has the parent "b"'],
  [wfFormat([["a", 1, "a"]]), "lead to a cycle"],
  [wfFormat([["a", -1]]), "runtimeInSeconds"],
])("a bad trace is refused with its fault: %#", (json, message) => {
  expect(() => graphOf(json)).toThrow(message);
});

test("families of traces can be held back, and a misspelt one is refused", () => {
  const json = wfFormat([["a", 1]]);
  const traces = folderWith({ "red-1": json, "red-2": json, "blue-1": json });
  expect(readTraces({ traces, skip: ["red"] }).map(({ name }) => name)).toEqual(["blue-1"]);
  expect(() => readTraces({ traces, skip: ["rde"] })).toThrow('No trace has "rde"');
});

test("in simulation a task waits for its parents, and foresight boots just ahead of a wide stage", () => {
  const wide = Array.from({ length: 16 }, (_, at): Row => [`fit${at}`, 200, "load"]);
  const job = [{ graph: graphOf(wfFormat([["load", 300], ...wide])), pause: 0 }];
  const least = CLOUD.bootSeconds + 300 + 200;
  expect(withForesight(job, CLOUD)).toEqual({ seconds: least, bill: least + 3 * 245, launches: 4 });
  expect(underAdaptive(job, CLOUD, ADAPTIVE_SETTINGS.defaults).seconds).toBeGreaterThan(least + 45);
  expect(underAutoscaler(job, CLOUD).seconds).toBeGreaterThanOrEqual(least);
});
