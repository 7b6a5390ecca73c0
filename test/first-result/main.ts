import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { MINUTE, SECOND } from "../../src/policy/units.ts";
import { liveDeployment } from "../support/aws/live-deployment.ts";
import { pythons } from "../support/basics.ts";

/** Until Dask's processes start, so their own start-up comes on top. */
const BOOT_MS = 45 * SECOND;

test.each([{ scheduler_worker: true }, { minimum: 1 }, {}])("%j", async (keywords) => {
  const { pythonSettings } = await liveDeployment({}, () => setTimeout(BOOT_MS), MINUTE);
  const args = [join(import.meta.dirname, "measure.py"), JSON.stringify(keywords)];
  const { stdout } = await promisify(execFile)(pythons.newest, args, { env: await pythonSettings() });
  expect(Number(stdout) * SECOND).toBeGreaterThan(BOOT_MS);
  console.log(`${JSON.stringify(keywords)}: the first result came after ${stdout.trim()} s.`);
});
