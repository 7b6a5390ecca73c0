#!/usr/bin/env node
import { hasCode } from "../shared/system.ts";
import { Context } from "./context.ts";
import { reportFailure } from "./failure.ts";
import { withClusterCure } from "./missing-cluster.ts";
import { createProgram } from "./program.ts";

// A reader that has gone, as `head` or a closed terminal does, must not cut a change short or stop local mode.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    if (!hasCode(error, "EPIPE") && !hasCode(error, "EIO")) throw error;
  });
}

const program = createProgram();
// The commands that can meet a missing cluster take its name first.
let name: unknown;
program.hook("preAction", (_, command) => {
  [name] = command.processedArgs;
});
try {
  await program.parseAsync();
} catch (error) {
  const explained = await withClusterCure(new Context(program), error, name);
  process.exitCode = reportFailure(explained, process.argv.includes("--json"));
}
