import { messageOf } from "../src/policy/problems.ts";

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

/** Runs a script on the command line's arguments. A failure is one sentence and an exit code. */
export async function runScript(title: string, main: (args: string[]) => unknown): Promise<void> {
  try {
    await main(process.argv.slice(2));
  } catch (error) {
    console.error(`${title} failed: ${messageOf(error)}`);
    process.exitCode = 1;
  }
}
