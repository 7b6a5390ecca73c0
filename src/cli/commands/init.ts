import { writeFileSync } from "node:fs";
import { type Command, Option } from "commander";
import { parsePolicy } from "../../policy/schema.ts";
import { hasCode } from "../../shared/system.ts";
import { clusterName } from "../arguments.ts";
import type { Context } from "../context.ts";
import { fileError } from "../files/errors.ts";
import { policyFileSchema } from "../files/json-schema.ts";
import { commentedPolicy } from "../files/template.ts";
import { jsonText } from "../terminal.ts";

const USUAL_LOCAL_SCHEDULER = "tcp://127.0.0.1:8786";

interface Options {
  scheduler?: string;
  launchScheduler?: boolean;
  maximum: string;
  threads?: string;
  memory?: string;
  gpus?: string;
  output?: string;
}

export function addInit(program: Command, context: Context): void {
  program
    .command("init")
    .description("write a policy file that explains every field")
    .argument("[name]", "the cluster", clusterName, "my-cluster")
    .option(
      "--scheduler <address>",
      `a running Dask scheduler (default: ${USUAL_LOCAL_SCHEDULER} for local mode; a deployment launches one)`,
    )
    .addOption(
      new Option("--launch-scheduler", "name no scheduler, so that one is launched").conflicts("scheduler"),
    )
    .option("--maximum <size>", "the greatest size", "4 machines")
    .option("--threads <count>", "each worker's threads; instance types are chosen to fit")
    .option("--memory <bytes>", "each worker's memory, such as 32GiB")
    .option("--gpus <count>", "each worker's NVIDIA GPUs")
    .option("-o, --output <file>", "the file to make, or - for standard output (default: NAME.yaml)")
    .action((name: string, options: Options) => {
      const { scheduler, launchScheduler, maximum, output: file = `${name}.yaml`, ...worker } = options;
      const address = scheduler ?? (launchScheduler || !context.isLocal ? undefined : USUAL_LOCAL_SCHEDULER);
      const policy = parsePolicy({ scheduler: { address }, worker, scaling: { maximum } });
      const text = file.endsWith(".json")
        ? `${jsonText({ name, ...policy }, 2)}\n`
        : commentedPolicy(name, policy);
      if (file === "-") return context.result({ name, ...policy }, text.trimEnd().split("\n"));
      create(file, text);
      context.result({ file, name, policy }, [
        `Wrote ${file}. Edit it, then run: dask-autoscaler apply -f ${shellWord(file)}`,
        address
          ? `It scales the scheduler at ${policy.scheduler?.address}. Remove scheduler.address to have one launched.`
          : "It has a scheduler launched. Set scheduler.address to scale one that is running.",
      ]);
    });
}

const shellWord = (text: string) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function create(file: string, text: string): void {
  try {
    writeFileSync(file, text, { flag: "wx" });
  } catch (error) {
    if (hasCode(error, "EEXIST"))
      throw fileError(file, "exists, and is left as it is; name another with --output");
    if (hasCode(error, "ENOENT")) throw fileError(file, "its folder does not exist; make that first");
    throw error;
  }
}

export function addSchema(program: Command): void {
  program
    .command("schema")
    .description("print the JSON Schema of a policy file, for editors")
    .action(() => console.log(jsonText(policyFileSchema(), 2)));
}
