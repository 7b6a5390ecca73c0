import { FreeTierClient, GetAccountPlanStateCommand } from "@aws-sdk/client-freetier";
import { timeouts, unless } from "../clients.ts";
import type { Session } from "./launch-role.ts";

/** An account on the free plan may launch only a few types. */
export async function isOnFreePlan({ access }: Session, abortSignal?: AbortSignal): Promise<boolean> {
  const client = new FreeTierClient({ ...timeouts(), ...access });
  // Older accounts, and those of an organisation, have no plan at all.
  const plan = await unless(
    "ResourceNotFoundException",
    client.send(new GetAccountPlanStateCommand({}), { abortSignal }),
  );
  return plan?.accountPlanType === "FREE";
}
