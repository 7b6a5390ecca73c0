import type { Stack } from "@aws-sdk/client-cloudformation";
import { messageOf } from "../../src/policy/problems.ts";
import type { Target } from "../osls.ts";
import { otherFunctions } from "../removal.ts";
import { savedSettingsOf } from "../saved-settings.ts";
import { outputOf, Stacks } from "../stacks.ts";
import { SPOT_ROLE } from "./account.ts";
import { isMadeBySetup, NETWORK_STACK, networkOf } from "./network-stack.ts";

/** Stacks that import the network, and functions that were given its subnets by their ids. */
async function usersOf(stacks: Stacks, network: Stack, target: Target): Promise<string[]> {
  const importers = await stacks.importersOf(network);
  if (importers.length > 0) return importers;
  const subnets = outputOf(network, "Subnets")?.split(",") ?? [];
  return (await otherFunctions(target))
    .filter(({ VpcConfig }) => VpcConfig?.SubnetIds?.some((subnet) => subnets.includes(subnet)))
    .flatMap(({ FunctionName }) => FunctionName ?? []);
}

async function removeNetwork(stacks: Stacks, network: Stack, target: Target): Promise<void> {
  const billed = networkOf(network) === "nat" ? ", and its NAT gateway is still billed" : "";
  const keep = (why: string) => console.log(`The stack ${NETWORK_STACK} is kept${billed}: ${why}`);
  if (!isMadeBySetup(network))
    return keep(
      `setup did not make it. To delete it: aws cloudformation delete-stack --region ${target.access.region} --stack-name ${NETWORK_STACK}`,
    );
  const users = await usersOf(stacks, network, target);
  if (users.length > 0) return keep(`it still serves ${users.join(", ")}.`);
  console.log(`Removing ${NETWORK_STACK}.`);
  await stacks.delete(network).catch((error) => {
    throw new Error(`${messageOf(error)}; take what you added out of its VPC, and run this again`);
  });
}

/** Once the service's stack is gone, removes what else setup made. */
export async function undoSetup(target: Target): Promise<void> {
  const [stacks, settings] = [new Stacks(target.access), savedSettingsOf(target)];
  // Whoever removes a deployment that setup did not make may have the right to read neither.
  const unread = (what: string) => (error: unknown) =>
    void console.log(`${what} could not be read, and may be left: ${messageOf(error)}`);
  const network = await stacks.settled(NETWORK_STACK).catch(unread(`The stack ${NETWORK_STACK}`));
  if (network) await removeNetwork(stacks, network, target);
  if (!(await settings.read().catch(unread("Setup's saved settings")))) return;
  await settings.delete();
  console.log("Setup's saved settings are deleted.");
  console.log(
    `${SPOT_ROLE} is kept, since the whole account shares it, and so are any secrets that you stored.`,
  );
}
