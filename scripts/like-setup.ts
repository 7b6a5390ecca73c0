import { parseArgs } from "node:util";
import { configuredRegion } from "../src/client/signing.ts";
import { type Target, targetOf } from "./osls.ts";
import { savedSettingsOf } from "./saved-settings.ts";
import { NETWORK_STACK, networkOf } from "./setup/network-stack.ts";
import { Stacks } from "./stacks.ts";

// What `npm run deploy` and `npm run remove` take over from an earlier setup. One who never ran it may lack these rights.

/** Setup follows the profile's region, and osls does not. That region holds if setup has been there. */
export async function inSetupRegion(args: string[]): Promise<{ args: string[]; target: Target }> {
  const target = targetOf(args);
  const { values } = parseArgs({ args, options: { region: { type: "string", short: "r" } }, strict: false });
  const region = values.region ? undefined : await configuredRegion(target.access.profile);
  if (!region || region === target.access.region) return { args, target };
  const there = { ...target, access: { ...target.access, region } };
  if (
    !(await savedSettingsOf(there)
      .read()
      .catch(() => undefined))
  )
    return { args, target };
  console.log(`Using ${region}, where setup made ${target.stack}.`);
  return { args: [...args, "--region", region], target: there };
}

/** A stage that imports a dual-stack network's subnets would have no route without this. */
export async function networkParams({ params, access }: Target, args: string[]): Promise<string[]> {
  const isOwn = (name: string) =>
    name in params.own || args.some((arg) => arg.replace("--param=", "").startsWith(`${name}=`));
  if (isOwn("subnets") || isOwn("dualStack") || typeof params.default.subnets === "string") return [];
  const stack = await new Stacks(access).settled(NETWORK_STACK).catch(() => undefined);
  return stack && networkOf(stack) === "dual-stack" ? ["--param", "dualStack=true"] : [];
}
