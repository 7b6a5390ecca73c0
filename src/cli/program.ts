import { Command } from "commander";
import { DEFAULT_PORT } from "../client/endpoint.ts";
import { packageVersion } from "../client/identity.ts";
import { addApply } from "./commands/apply.ts";
import { addCerts } from "./commands/certs.ts";
import { addConnect } from "./commands/connect.ts";
import { addDelete } from "./commands/delete.ts";
import { addDoctor } from "./commands/doctor.ts";
import { addEvents } from "./commands/events.ts";
import { addGet } from "./commands/get.ts";
import { addInit, addSchema } from "./commands/init.ts";
import { addLearned } from "./commands/learned.ts";
import { addLocal } from "./commands/local.ts";
import { addLogs } from "./commands/logs.ts";
import { addAdapt, addPause, addScale, addWake } from "./commands/scaling.ts";
import { addSelftest } from "./commands/selftest.ts";
import { addList, addStatus } from "./commands/status.ts";
import { addSubmit } from "./commands/submit.ts";
import { addUi } from "./commands/ui.ts";
import { addUsage } from "./commands/usage.ts";
import { addValidate } from "./commands/validate.ts";
import { addWait } from "./commands/wait.ts";
import { Context } from "./context.ts";

const GROUPS = {
  "Policy files:": [addInit, addValidate, addApply, addGet, addSchema],
  "Scripts:": [addSubmit, addWait],
  "Scaling:": [addScale, addAdapt, addPause, addWake, addDelete],
  "Reaching the scheduler:": [addConnect, addCerts],
  "Inspecting:": [
    addList,
    addStatus,
    addEvents,
    addLogs,
    addUsage,
    addLearned,
    addDoctor,
    addSelftest,
    addUi,
  ],
  "Without AWS:": [addLocal],
};

const WITHOUT_SERVICE = ["validate", "schema", "local"];

const EXAMPLES = `
Examples:
  dask-autoscaler init research --scheduler tcp://10.0.1.5:8786
  dask-autoscaler apply -f research.yaml --wait
  dask-autoscaler scale research 96 cores --for 2h
  dask-autoscaler doctor research`;

export function createProgram(): Command {
  const program = new Command("dask-autoscaler")
    .description("A serverless autoscaler for Dask clusters")
    .version(packageVersion())
    .option(
      "--url <url>",
      `the service (default: DASK_AUTOSCALER_URL, else local mode on port ${DEFAULT_PORT}, else your AWS region's deployment)`,
    )
    .option("--json", "print JSON")
    .helpCommand(false)
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    // Usage errors are thrown, and reported as all others are.
    .exitOverride()
    .configureOutput({ outputError() {} })
    .addHelpText("after", EXAMPLES);
  const context = new Context(program);
  program.hook("preAction", async (_, command) => {
    if (!WITHOUT_SERVICE.includes(command.name())) await context.findService();
  });
  for (const [heading, commands] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const add of commands) add(program, context);
  }
  return program;
}
