import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { checkChoices } from "../src/aws/settings.ts";
import { messageOf } from "../src/policy/problems.ts";
import { checkEnvironmentFits } from "./environment-size.ts";
import type { Template } from "./template.ts";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));

/** Throws if osls fails, which has then said why. */
function run(args: string[], output: "inherit" | "pipe" | NodeJS.WriteStream): string {
  const program = createRequire(import.meta.url).resolve("osls/bin/serverless.js");
  const { status, stdout } = spawnSync(process.execPath, [program, ...args], {
    cwd: ROOT,
    stdio: ["inherit", output, "inherit"],
    encoding: "utf8",
  });
  if (status === 0) return stdout;
  process.stderr.write(stdout ?? "");
  throw new Error(`"osls ${args[0]}" did not succeed, for the reason above`);
}

export const osls = (...args: string[]): void => void run(args, "inherit");

export interface Access {
  region: string;
  profile?: string;
}

/** One stage in one region, as serverless.yml describes it. */
export interface Target {
  stage: string;
  stack: string;
  reconcileFunction: string;
  access: Access;
  /** The stage parameters under `default`, and those under the stage's own name. */
  params: Record<"default" | "own", Record<string, unknown>>;
}

export function targetOf(args: string[]): Target {
  const { service, custom, provider, params } = JSON.parse(
    run(["print", "--format", "json", ...args], "pipe"),
  );
  const { values } = parseArgs({ args, options: { "aws-profile": { type: "string" } }, strict: false });
  const serviceAndStage = custom.name.slice(0, -`-${provider.region}`.length);
  const stage = serviceAndStage.slice(`${service}-`.length);
  const own = Object.entries(params[stage] ?? {}).filter(([, value]) => value !== null);
  return {
    stage,
    stack: provider.stackName ?? serviceAndStage,
    reconcileFunction: `${serviceAndStage}-reconcile`,
    access: { region: provider.region, profile: values["aws-profile"]?.toString() ?? provider.profile },
    params: { default: params.default, own: Object.fromEntries(own) },
  };
}

/** Writes the CloudFormation and the bundles to .serverless, with no network, and checks the settings in it. */
export function packageService(args: string[]): Template {
  run(["package", ...args], process.stderr);
  const template = JSON.parse(
    readFileSync(join(ROOT, ".serverless/cloudformation-template-update-stack.json"), "utf8"),
  );
  try {
    const { Variables } = template.Resources.PolicyLambdaFunction.Properties.Environment;
    checkChoices(Variables);
    checkEnvironmentFits(Variables, template.Parameters.DeploymentName.Default);
  } catch (error) {
    throw new Error(`a stage parameter will not do. ${messageOf(error)}`);
  }
  return template;
}

/** --verbose prints each resource as it is made, and the stack's outputs. */
export const deployPackage = (args: string[]): void =>
  osls("deploy", "--package", ".serverless", "--verbose", ...args);
