import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Command } from "commander";
import * as z from "zod";
import { messageOf } from "../src/policy/problems.ts";
import { entriesOf } from "../src/shared/files.ts";
import type { Graph } from "../src/simulation/job.ts";
import { inDaskOrder } from "./graph.ts";

/** A recorded run of a workflow. */
export interface Trace {
  name: string;
  graph: Graph;
}

const specified = z.object({ id: z.string(), name: z.string(), parents: z.array(z.string()) });
const executed = z.object({
  id: z.string(),
  runtimeInSeconds: z.number().nonnegative(),
  command: z.object({ program: z.string().optional() }).optional(),
});
/** What we need of WfCommons' WfFormat 1.5. */
const wfFormat = z.object({
  runtimeSystem: z.object({ name: z.string() }).optional(),
  workflow: z.object({
    specification: z.object({ tasks: z.array(specified).min(1) }),
    execution: z.object({ tasks: z.array(executed) }),
  }),
});

function placesOf(tasks: { id: string }[], field: string): Map<string, number> {
  const places = new Map(tasks.map(({ id }, at) => [id, at]));
  const twin = tasks.find(({ id }, at) => places.get(id) !== at);
  if (twin) throw new Error(`${field} has the id "${twin.id}" twice. Give each task its own.`);
  return places;
}

function graphOf(json: unknown): Graph {
  const { data, error } = wfFormat.safeParse(json);
  if (!data) {
    const [{ path, message }] = error.issues as [z.core.$ZodIssue];
    throw new Error(`${z.core.toDotPath(path) || "the file"}: ${message}. Give a file in WfFormat 1.5.`);
  }
  const { specification, execution } = data.workflow;
  const places = placesOf(specification.tasks, "workflow.specification.tasks");
  const records = placesOf(execution.tasks, "workflow.execution.tasks");
  const tasks = specification.tasks.map(({ id, name, parents }) => {
    const record = execution.tasks[records.get(id) ?? -1];
    if (!record) throw new Error(`workflow.execution.tasks lacks "${id}". Add its runtimeInSeconds.`);
    // Nextflow records a whole script as the program.
    const program =
      data.runtimeSystem?.name === "Nextflow" ? name.split(".").at(-1) : record.command?.program;
    if (!program) throw new Error(`"${id}" has no command.program. Add one, to serve as its task prefix.`);
    const unknown = parents.find((parent) => !places.has(parent));
    if (unknown !== undefined)
      throw new Error(`"${id}" has the parent "${unknown}". Add that to workflow.specification.tasks.`);
    return {
      // Dask would cut a prefix at some hyphens.
      prefix: program.replaceAll("-", "_"),
      seconds: record.runtimeInSeconds,
      parents: [...new Set(parents)].map((parent) => places.get(parent) as number),
    };
  });
  return inDaskOrder(tasks, (at) => `"${specification.tasks[at]?.id}"`);
}

export interface TraceOptions {
  traces?: string;
  pick?: string[];
  skip?: string[];
}

/** The `.json` files of the folder whose names hold a word of `pick`, and none of `skip`. */
export function readTraces({ traces: folder, pick, skip = [] }: TraceOptions): Trace[] {
  if (folder === undefined) {
    if (pick || skip.length > 0) throw new Error("--pick and --skip choose among traces. Give --traces too.");
    return [];
  }
  const files = entriesOf(folder).filter((file) => file.endsWith(".json"));
  if (files.length === 0) throw new Error(`${folder} is no folder with .json files. Give --traces one.`);
  const names = files.map((file) => basename(file, ".json")).sort();
  // A misspelt word would let in a family that was to be held back.
  const unused = [...(pick ?? []), ...skip].find((word) => !names.some((name) => name.includes(word)));
  if (unused) throw new Error(`No trace has "${unused}" in its name. There are: ${names.join(", ")}.`);
  const has = (name: string, words: string[]) => words.some((word) => name.includes(word));
  const chosen = names.filter((name) => (!pick || has(name, pick)) && !has(name, skip));
  if (chosen.length === 0) throw new Error("--skip leaves no trace. Give it fewer words.");
  return chosen.map((name) => {
    const path = join(folder, `${name}.json`);
    try {
      return { name, graph: graphOf(JSON.parse(readFileSync(path, "utf8"))) };
    } catch (error) {
      throw new Error(`${path}: ${messageOf(error)}`);
    }
  });
}

export const withTraceOptions = (command: Command): Command =>
  command
    .option("--traces <folder>", "recorded workflows, as WfFormat files")
    .option("--pick <words...>", "only the traces with one of these in their names")
    .option("--skip <words...>", "leave out the traces with one of these in their names");

/** A bad file or choice ends the command with its error. */
export function tracesFor(command: Command): Trace[] {
  try {
    return readTraces(command.opts());
  } catch (error) {
    return command.error(`error: ${messageOf(error)}`);
  }
}
