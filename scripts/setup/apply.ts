import { deployPackage, type Target } from "../osls.ts";
import { savedSettingsOf } from "../saved-settings.ts";
import { outputOf, Stacks } from "../stacks.ts";
import { type Existing, readInForce } from "./existing.ts";
import { deployNetwork, NETWORK_STACK, networkOf } from "./network-stack.ts";
import { inNetwork, networkFor, type Plan } from "./plan.ts";

/**
 * Deploys the network, then the service that `args` packaged, and gives its URL. The saved settings fit the
 * network at each step, so that a plain deploy is safe after a failure too.
 */
export async function applyPlan(
  { settings, network }: Plan,
  target: Target,
  existing: Existing,
  args: string[],
): Promise<string> {
  const [stacks, saved] = [new Stacks(target.access), savedSettingsOf(target)];
  const before = network?.action === "switch" && existing.network ? networkOf(existing.network) : undefined;
  await saved.write(before ? inNetwork(settings, before) : settings);

  for (const stack of existing.failed ?? []) {
    if (stack.StackName === NETWORK_STACK && !network) continue;
    console.log(`Deleting ${stack.StackName}, whose creation failed.`);
    await stacks.delete(stack);
  }
  if (network && network.action !== "keep") {
    console.log(`Deploying ${NETWORK_STACK}.`);
    await deployNetwork(stacks, network.kind, existing.network);
  }
  try {
    if (before) await saved.write(settings);
    deployPackage(args);
  } catch (error) {
    // osls may have lost sight of an update that then succeeded, so the stack is asked.
    const inForce = before && (await readInForce(stacks, target));
    if (before && inForce && networkFor(inForce.dualStack) === before) {
      console.log(`The service still needs ${before}, so the network goes back to that.`);
      await deployNetwork(stacks, before, await stacks.settled(NETWORK_STACK));
      await saved.write(inNetwork(settings, before));
    }
    throw error;
  }
  const url = outputOf(await stacks.settled(target.stack), "DaskAutoscalerUrl");
  if (!url) throw new Error(`${target.stack} has no DaskAutoscalerUrl output`);
  return url;
}
