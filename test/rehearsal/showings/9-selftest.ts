import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ACCOUNT } from "../../support/aws/emulators.ts";
import { commandLine } from "../../support/command.ts";
import { INSTANCE_TYPE } from "../guest.ts";
import { IMAGE } from "../registry.ts";
import { rehearsal } from "../rehearsal.ts";

test("the self-test names a missing route and a broken image, and passes without them", async () => {
  const { aws, ec2, asUser, cutFunctionRoute, untilAllAreOff } = await rehearsal();
  await asUser();
  const command = commandLine({ url: process.env.DASK_AUTOSCALER_URL });
  async function selftest(name: string, ...flags: string[]) {
    const args = ["selftest", "--json", "--instance-type", INSTANCE_TYPE.name, ...flags];
    const { code, stdout, stderr } = await command.start(args).ended;
    writeFileSync(join(process.env.REHEARSAL_FOLDER ?? "", `${name}.json`), stdout + stderr);
    expect(stdout).not.toContain(ACCOUNT);
    return { code, ...JSON.parse(stdout) };
  }

  const mend = cutFunctionRoute();
  const cutOff = await selftest("no-route");
  expect(cutOff).toMatchObject({ code: 1, findings: [{ code: "function-route" }] });
  expect(cutOff.findings[0].cures[0]).toContain("npm run setup -- --network nat");
  expect([ec2.instances, await aws.leftovers()]).toEqual([[], []]);
  mend();

  const passed = await selftest("passed");
  expect(passed).toMatchObject({ code: 0, findings: [] });
  const boots = passed.steps.flatMap(({ boot }) => (boot ? [boot.map(({ name }) => name)] : []));
  const steps = ["the launch and the system", "Docker's install", "the image's pull", "Dask's start"];
  expect(boots).toEqual([steps, steps]);
  expect(ec2.instances).toHaveLength(2);
  await untilAllAreOff();

  const broken = await selftest("broken-image", "--image", `${IMAGE}-typo`);
  expect([broken.code, broken.findings[0].code]).toEqual([1, "boot-failed"]);
  expect(broken.findings[0].summary).toContain("the step worker.image failed");
  expect(broken.report).toContain("Requested image not found");
  expect(ec2.running()).toEqual([]);
  await aws.quiesce();
  expect(await aws.leftovers()).toEqual([]);
});
