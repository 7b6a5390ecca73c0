import { randomBytes, randomUUID } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { basename, extname, resolve } from "node:path";
import { createInterface } from "node:readline/promises";
import type { Command } from "commander";
import type { ClusterView } from "../../api/views.ts";
import { ApiError } from "../../client/errors.ts";
import { otherSoftwareIn } from "../../policy/environment.ts";
import { mergePatch } from "../../policy/merge-patch.ts";
import { InvalidInputError } from "../../policy/problems.ts";
import { type Policy, parsePolicy } from "../../policy/schema.ts";
import { LARGEST_SCRIPT_BYTES, type Script } from "../../policy/script.ts";
import { clusterName } from "../arguments.ts";
import type { Context } from "../context.ts";
import { fileError } from "../files/errors.ts";
import { type NamedPolicy, readPolicies } from "../files/policies.ts";
import { followScript, reportEnd } from "../scripts/follow.ts";
import { storeEnvironment } from "../sync.ts";
import { styled } from "../terminal.ts";

const INTERRUPTED = 130;

interface Options {
  name?: string;
  minimum?: string;
  maximum?: string;
  ttl?: string;
  file?: string;
  detach?: boolean;
  syncFile?: string;
  syncIgnore?: string[];
  sync: boolean;
}

export function addSubmit(program: Command, context: Context): void {
  program
    .command("submit")
    .description("run a Python script on a cluster of its own, which is deleted when the script ends")
    .argument("<script>", "the file; a plain Client() in it finds the cluster")
    .argument("[args...]", "the script's arguments, after --")
    .option("--name <name>", "the cluster's name (default: the script's, and a random part)", clusterName)
    .option("--minimum <size>", "the least size, such as 2 or '16 cores'")
    .option("--maximum <size>", "the greatest size (default: the operator's, or 4 machines)")
    .option("--ttl <duration>", "delete the cluster after this long, whatever the script does (default: 24h)")
    .option("-f, --file <policy>", "a policy file, for anything more")
    .option("-d, --detach", "return once it is submitted")
    .option("--sync-file <file>", "take the packages from this file, and not from the active Python")
    .option("--sync-ignore <pattern>", "a package or files to leave out; it can be repeated", collect)
    .option("--no-sync", "run in the image, without your packages and code")
    .action(async (path: string, args: string[], options: Options) => {
      const cluster = await submit(context, path, args, options);
      const { name, id, warnings, policy } = cluster;
      context.warn(warnings);
      const script = await context.api.script(name, id);
      context.note([styled("bold", name), ` is submitted, with a ttl of ${policy.ttl}`]);
      if (options.detach) {
        context.note(...hints(name));
        return context.result(script, [name]);
      }
      process.once("SIGINT", () => void askOnInterrupt(context, name));
      reportEnd(context, await followScript(context, script, { showsOutput: true }));
    });
}

const collect = (value: string, values: string[] = []) => [...values, value];

const hints = (name: string) => [
  `Its output:    dask-autoscaler logs ${name} script --follow`,
  `Its exit code: dask-autoscaler wait ${name}`,
  `To cancel it:  dask-autoscaler delete ${name} --force`,
];

function readScript(path: string, args: string[]): Script {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found?.isFile()) throw fileError(path, "is not a file; give the path of a Python script");
  if (found.size > LARGEST_SCRIPT_BYTES)
    throw fileError(path, `is over ${LARGEST_SCRIPT_BYTES / 1000} kB; move its code to modules beside it`);
  return { name: basename(path), source: readFileSync(path).toString("base64"), args };
}

/** Runs of one script share what they learn, whatever each is called. */
const workloadOf = ({ name }: Script): string =>
  basename(name, extname(name))
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^-|-$/g, "")
    .slice(0, 32) || "script";

async function policyFor(script: Script, options: Options): Promise<NamedPolicy> {
  const { file, minimum, maximum, ttl } = options;
  const workload = workloadOf(script);
  const random = `${workload}-${randomBytes(3).toString("hex")}`;
  const [entry, second] = file ? await readPolicies([file], options.name ?? random) : [];
  if (file && second) throw fileError(file, "holds several policies; give a file with one");
  const name = options.name ?? entry?.name ?? random;
  const flags = JSON.parse(JSON.stringify({ ttl, scaling: (minimum ?? maximum) && { minimum, maximum } }));
  const policy = parsePolicy(mergePatch({ ...(name === random && { workload }), ...entry?.policy }, flags));
  return { name, policy, locate: entry?.locate ?? ((problem) => problem) };
}

async function submit(
  context: Context,
  path: string,
  args: string[],
  options: Options,
): Promise<ClusterView> {
  const script = readScript(path, args);
  const { name, policy, locate } = await policyFor(script, options);
  const token = randomUUID();
  const send = (own: Policy, dryRun = false) =>
    context.api.submit(name, { script, policy: own, token }, dryRun).catch((error) => {
      if (!(error instanceof ApiError) || error.problems.length === 0) throw error;
      throw new InvalidInputError(error.problems.map(locate));
    });
  const [chosen] = otherSoftwareIn(policy.worker);
  if (chosen && options.syncFile)
    throw new Error(`--sync-file cannot go with worker.${chosen}; leave one out`);
  if (chosen || !options.sync) return send(policy);

  const { environment, finish } = await storeEnvironment({
    url: context.endpoint.url,
    sync: options.syncFile ?? true,
    ignored: options.syncIgnore ?? [],
    planned: await send(policy, true),
    script: resolve(path),
  });
  await finish(false);
  return send({ ...policy, worker: { ...policy.worker, environment } });
}

/** Where nobody can be asked, the script goes on: its work is worth more than its machines. */
async function askOnInterrupt(context: Context, name: string): Promise<void> {
  if (process.stdin.isTTY) {
    const terminal = createInterface({ input: process.stdin, output: process.stderr });
    const answer = await new Promise<string>((done) => {
      terminal.on("close", () => done(""));
      terminal.question("\nCancel the script, or detach and let it run? [c/D] ").then(done, () => done(""));
    });
    terminal.close();
    if (/^c(ancel)?$/i.test(answer.trim())) {
      const cancelled = await context.api.delete(name, true).then(
        () => true,
        (error) => context.warn([`it was not cancelled: ${error.message}`]),
      );
      if (cancelled) return context.note(`Deleting ${name}.`);
    }
  }
  context.note([styled("bold", name), " goes on without this command."], ...hints(name));
  process.exit(INTERRUPTED);
}
