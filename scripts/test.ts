import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { DASKS, environment, testEnvironments, trimProcesses } from "./environments.ts";

async function testTypeScript(): Promise<boolean> {
  await testEnvironments();
  const [code] = await once(spawn("vitest", ["run"], { stdio: "inherit" }), "exit");
  return code === 0;
}

async function testPython(): Promise<{ passed: boolean; report: string }> {
  await Promise.all(DASKS.map(environment));
  const suite = spawn("tsx", ["scripts/test-python.ts", ...process.argv.slice(2)], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const [report, [code]] = await Promise.all([text(suite.stdout), once(suite, "exit")]);
  return { passed: code === 0, report };
}

// The Python tests mostly wait, so they run beside the others, and their report comes last.
trimProcesses();
const [passed, python] = await Promise.all([testTypeScript(), testPython()]);
console.log(python.report);
process.exitCode = passed && python.passed ? 0 : 1;
