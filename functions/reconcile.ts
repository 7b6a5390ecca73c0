import type { Context } from "aws-lambda";
import { containerImages } from "../src/aws/ec2/images.ts";
import { ec2Machines } from "../src/aws/ec2/machines.ts";
import { offersOf } from "../src/aws/ec2/offers.ts";
import { type DryRunOutcome, dryRunLaunch, isDryRun } from "../src/aws/preflight/dry-run.ts";
import { isProbe, type ProbeOutcome, probeServices } from "../src/aws/preflight/probe.ts";
import { cachedPrices } from "../src/aws/pricing/prices.ts";
import { isKeepActive } from "../src/aws/runs.ts";
import { readSecret } from "../src/aws/secrets.ts";
import { wire } from "../src/aws/wiring.ts";
import { schedulerOpener } from "../src/dask/open.ts";
import { messageOf } from "../src/policy/problems.ts";
import { accountRegionOf, accountRegionsOf } from "../src/reconcile/account-regions.ts";
import { type ClusterRef, clusterRefSchema } from "../src/reconcile/records.ts";
import { type RunEnd, run } from "../src/reconcile/run.ts";
import { LEASE_TIMING, type RunServices } from "../src/reconcile/services.ts";

const wiring = wire("reconcile");
const { settings, services, notes, sessionsOf } = wiring;
const pricesOf = cachedPrices(notes, settings);
const images = containerImages(notes, settings, services.clock);

function servicesFor({ name, id }: ClusterRef): RunServices {
  const sessions = sessionsOf(name);
  return {
    ...services,
    timing: LEASE_TIMING,
    // It holds the account, the stage and the region.
    deployment: `deployment ${settings.deployment}`,
    openScheduler: schedulerOpener(
      settings.allowedSchedulerRanges,
      (accountRegion) => async (reference) => readSecret(await sessions(accountRegion), reference),
    ),
    async openMachines(cluster) {
      await sessions(accountRegionOf(cluster.policy)).catch((error) =>
        services.log.warn(`the launch role could not be assumed: ${messageOf(error)}`, { cluster: name }),
      );
      const accountRegions = async () => {
        const latest = await services.store.readCluster(name);
        return accountRegionsOf(latest?.id === id ? latest : cluster);
      };
      return {
        ...ec2Machines(sessions, id, settings, accountRegions),
        images,
        prices: (pool) => pricesOf(pool, offersOf(pool, settings).flat()),
      };
    },
  };
}

export async function handler(
  event: unknown,
  context: Pick<Context, "getRemainingTimeInMillis">,
): Promise<RunEnd | DryRunOutcome[] | ProbeOutcome[] | "active"> {
  if (isKeepActive(event)) return "active";
  if (isDryRun(event)) return dryRunLaunch(event, sessionsOf);
  if (isProbe(event)) return probeServices(event, wiring);
  // The last tick has a lease's duration to end in, before Lambda cuts it off.
  const deadline = Date.now() + context.getRemainingTimeInMillis() - LEASE_TIMING.durationMs;
  const cluster = clusterRefSchema.parse(event);
  return run(servicesFor(cluster), cluster, { deadline });
}
