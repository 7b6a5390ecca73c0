import { GetAccountSettingsCommand, LambdaClient, type LambdaClientConfig } from "@aws-sdk/client-lambda";
import { type Finding, ok, skipped, warning } from "../../api/checks.ts";
import { count } from "../../policy/units.ts";
import { timeouts } from "../clients.ts";
import type { Settings } from "../settings.ts";

/** An active cluster holds one invocation, and two while a run hands over. */
export const PER_CLUSTER = 2;
/** For the API, the sweep and spot notices. */
const SPARE = 10;
/** Service Quotas takes no request for less than AWS's usual value. */
const USUAL_QUOTA = 1000;

/** The account's quota of invocations at once, and how much of it no function has reserved. */
export interface Concurrency {
  quota?: number;
  free?: number;
}

export async function readConcurrency(access: LambdaClientConfig = {}): Promise<Concurrency> {
  const client = new LambdaClient({ ...timeouts(), ...access });
  const { AccountLimit } = await client.send(new GetAccountSettingsCommand({}));
  const { ConcurrentExecutions: quota, UnreservedConcurrentExecutions: free = quota } = AccountLimit ?? {};
  return { quota, free };
}

/** Runs and the API share one quota, so too many active clusters would block even their own delete. */
export function checkConcurrency(
  { region, maxClusters }: Pick<Settings, "region" | "maxClusters">,
  clusters: number,
  { quota, free }: Concurrency,
): Finding {
  if (quota === undefined || free === undefined)
    return skipped("Lambda did not give its quota", "look it up in the Service Quotas console");
  const planned = Math.max(1, clusters, maxClusters ?? 0);
  const needed = PER_CLUSTER * planned + SPARE;
  const detail = `Lambda allows ${count(free, "unreserved invocation")} at once in ${region}; the API and ${count(planned, "active cluster")} should have ${needed}`;
  if (free >= needed) return ok(detail);
  const desired = Math.max(USUAL_QUOTA, quota - free + needed);
  return warning(
    `${detail}, or calls are throttled, deletes included`,
    `keep few clusters active, or run: aws service-quotas request-service-quota-increase --region ${region} --service-code lambda --quota-code L-B99A9384 --desired-value ${desired}`,
  );
}
