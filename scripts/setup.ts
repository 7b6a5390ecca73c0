import { execFileSync, spawnSync } from "node:child_process";
import { createInterface } from "node:readline";
import { configuredRegion } from "../src/client/signing.ts";
import { messageOf } from "../src/policy/problems.ts";
import { packageService, ROOT, type Target, targetOf } from "./osls.ts";
import { runScript } from "./run-script.ts";
import { asParams } from "./saved-settings.ts";
import { checkAccount, createSpotRole, type Facts, identify } from "./setup/account.ts";
import { applyPlan } from "./setup/apply.ts";
import { type Existing, readExisting } from "./setup/existing.ts";
import { idleCostOf } from "./setup/idle-cost.ts";
import { networkTemplate, parametersOf } from "./setup/network-stack.ts";
import { type Options, parseOptions } from "./setup/options.ts";
import { planSetup } from "./setup/plan.ts";
import { describeChecks, describeFirstUse, describeNetwork, describePlan } from "./setup/wording.ts";
import { resourcesOf } from "./template.ts";

const say = (...lines: string[]) => console.log(`${lines.join("\n")}\n`);

async function survey(options: Options, target: Target): Promise<{ existing: Existing; facts: Facts }> {
  const unseen = { existing: {}, facts: {} };
  if (options.json) return unseen;
  // With no credentials at hand, the SDK would go on to ask EC2's metadata service.
  if (options.plan) process.env.AWS_EC2_METADATA_DISABLED ??= "true";
  try {
    say(`Checking the account, as ${await identify(target.access)}.`);
  } catch (error) {
    if (!options.plan) throw error;
    say(`This is the plan for a new deployment, with the account unchecked: ${messageOf(error)}.`);
    return unseen;
  }
  const { checks, facts } = await checkAccount(target.access, options.bucket || undefined);
  say(...describeChecks(checks));
  return { existing: await readExisting(target), facts };
}

async function confirm(): Promise<void> {
  process.stdout.write("Go ahead? [y/N] ");
  const input = createInterface({ input: process.stdin });
  const { value = "" } = await input[Symbol.asyncIterator]().next();
  input.close();
  if (!/^y(es)?$/i.test(value.trim())) throw new Error("nothing was changed; answer y, or add --yes");
}

function selfTest(url: string, { access: { region, profile } }: Target): void {
  const env = { ...process.env, AWS_REGION: region, ...(profile && { AWS_PROFILE: profile }) };
  const options = { cwd: ROOT, stdio: "inherit", env } as const;
  execFileSync(process.execPath, ["scripts/build.mjs"], options);
  if (spawnSync(process.execPath, ["dist/cli/main.js", "selftest", "--url", url], options).status !== 0)
    throw new Error(
      `the deployment is in place, but its self-test did not pass; follow the cure above, then run: npx dask-autoscaler selftest --url ${url}`,
    );
}

await runScript("Setup", async (given) => {
  const options = parseOptions(given);
  const ownRegion = await configuredRegion();
  const place = Object.entries({ stage: options.stage, region: options.region ?? ownRegion }).flatMap(
    ([name, value]) => (value ? [`--${name}`, value] : []),
  );
  const target = targetOf(place);
  const { existing, facts } = await survey(options, target);
  const plan = planSetup(options, target, existing, facts);

  // Packaged before any change, so that bad settings stop nothing halfway, and a switch of network is short.
  const args = [...place, ...asParams(plan.settings, target)];
  const network = plan.network && { ...parametersOf(existing.network), Network: plan.network.kind };
  const resources = [
    ...(network ? resourcesOf(networkTemplate(), network) : []),
    ...resourcesOf(packageService(args)),
  ].map(([, resource]) => resource);
  if (options.json) {
    console.error(describeNetwork(plan, target, existing).join("\n"));
    const resourceTypes = [...new Set(resources.map(({ Type }) => Type))].sort();
    return console.log(
      JSON.stringify({ resourceTypes, idleMonthlyUsd: idleCostOf(resources).monthlyUsd }, null, 2),
    );
  }
  say("", ...describePlan(plan, target, existing, resources));
  if (options.plan) return;
  if (!options.yes) await confirm();

  if (facts.lacksSpotRole) await createSpotRole(target.access);
  const url = await applyPlan(plan, target, existing, args).catch((error) => {
    throw new Error(`${messageOf(error)}. Once that is mended, run the same command again, and it resumes.`);
  });
  selfTest(url, target);
  say("", ...describeFirstUse(target, ownRegion));
});
