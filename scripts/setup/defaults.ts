import { PER_CLUSTER } from "../../src/aws/preflight/concurrency.ts";
import type { Settings } from "../saved-settings.ts";

/** What the account may launch. What could not be read is left out, and taken to be no obstacle. */
export interface Allowance {
  /** The on-demand Standard quota, less what running instances use. */
  freeVcpus?: number;
  /** Lambda's quota, less what functions have reserved. */
  freeInvocations?: number;
  isFreePlan?: boolean;
  /** The first of `FAMILIES` that the region has. */
  family?: string;
}

/** The first is that of serverless.yml and of a launched scheduler. */
export const FAMILIES = ["m7i", "m6i", "m5"];
/** Of a `large`, which a launched scheduler is too. */
export const SMALL_VCPUS = 2;
export const MOST_DEFAULT_WORKERS = 10;
/** Below this, a team's clusters could take every invocation, and leave none for a delete. */
const AMPLE_INVOCATIONS = 100;
/** One for the API, and one for the sweep. */
const KEPT_INVOCATIONS = 2;

/** A new deployment's settings, with which `Cluster("name")` works in this account. */
export function defaultsFor(allowance: Allowance): Settings {
  const { freeVcpus = Infinity, freeInvocations = Infinity, isFreePlan, family = FAMILIES[0] } = allowance;
  const clusters = Math.max(1, Math.floor((freeInvocations - KEPT_INVOCATIONS) / PER_CLUSTER));
  const room = freeVcpus - SMALL_VCPUS;
  const small = isFreePlan ? "m7i-flex.large" : `${family}.large`;
  // Smaller machines, where the quota would not hold two of the usual ones.
  const [type, vcpus] =
    isFreePlan || room < 4 * SMALL_VCPUS ? [small, SMALL_VCPUS] : [`${family}.xlarge`, 2 * SMALL_VCPUS];
  return {
    instanceTypes: type,
    defaultWorkers: String(Math.max(1, Math.min(MOST_DEFAULT_WORKERS, Math.floor(room / vcpus)))),
    ...((isFreePlan || family !== FAMILIES[0]) && { defaultSchedulerInstanceType: small }),
    ...(freeInvocations < AMPLE_INVOCATIONS && { maxClusters: String(clusters) }),
    defaultSchedulerWorker: "true",
    defaultSchedulerIdleTimeout: "20m",
    syncByDefault: "true",
  };
}
