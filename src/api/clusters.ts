import { changesBetween } from "../policy/merge-patch.ts";
import { messageOf } from "../policy/problems.ts";
import { parsePolicy } from "../policy/schema.ts";
import type { Script } from "../policy/script.ts";
import { earlierSettingsOf } from "../reconcile/account-regions.ts";
import { withEndsFixed } from "../reconcile/expiry.ts";
import { deleteEvent, policyEvent } from "../reconcile/history.ts";
import { addressClaim } from "../reconcile/ownership/claims.ts";
import type { Cluster } from "../reconcile/records.ts";
import { checkAddressIsFree, claimAddress } from "./addresses.ts";
import { checkedHardware, withinRoom } from "./admission.ts";
import { checkPreconditions } from "./preconditions.ts";
import { HttpError } from "./problem.ts";
import type { ClusterRequest } from "./requests.ts";
import type { ApiServices } from "./services.ts";

const MOST_ATTEMPTS = 40;
const LONGEST_RETRY_WAIT_MS = 250;

export const noSuchCluster = (name: string): HttpError =>
  new HttpError(404, `there is no cluster "${name}"; create it with PUT /v1/clusters/${name}`);

/** Reads the cluster and tries a change, again each time that another write comes between. */
async function contending<Result>(
  { store, clock }: ApiServices,
  name: string,
  attempt: (current: Cluster | undefined) => Promise<Result | "overtaken">,
): Promise<Result> {
  for (let tries = 1; tries <= MOST_ATTEMPTS; tries++) {
    const result = await attempt(await store.readCluster(name));
    if (result !== "overtaken") return result;
    await clock.sleep(Math.random() * Math.min(LONGEST_RETRY_WAIT_MS, 2 ** tries));
  }
  throw new HttpError(503, `too many callers are changing cluster "${name}" at once; repeat the call`);
}

/** The writes that follow a cluster's own. Each can be repeated, so any later call heals a failure here. */
async function settle(services: ApiServices, cluster: Cluster): Promise<void> {
  await services.schedules.ensure(cluster);
  await services.store.appendEvent(cluster.id, cluster.lastChange);
  await services.startRun(cluster).catch((error) => {
    services.log.warn(`the run waits for its schedule: ${messageOf(error)}`, { cluster: cluster.name });
  });
}

/** Creates or changes a policy. `propose` gets the stored cluster, and gives the policy as the caller wrote it. */
export function setPolicy(
  services: ApiServices,
  request: ClusterRequest,
  dryRun: boolean,
  propose: (current?: Cluster) => unknown,
  submitted?: { script: Script; token: string },
) {
  const { name, caller } = request;
  const newClusterId = services.newId();
  return contending(services, name, async (current) => {
    const policy = withEndsFixed(parsePolicy(propose(current)), services.clock.now());
    if (current?.deleting) {
      const message = `cluster "${name}" is being deleted; wait until it is gone, or use another name`;
      throw new HttpError(409, message);
    }
    const unchanged = current !== undefined && changesBetween(current.policy, policy).length === 0;
    // Even where a precondition fails: that is how the repeat of a half-done conditional call looks.
    if (unchanged && !dryRun) await settle(services, current);
    checkPreconditions(request, name, current);
    if (unchanged) return { cluster: current, created: false };

    const now = services.clock.now();
    const cluster: Cluster = {
      ...(current ?? { name, id: newClusterId, createdAt: now, createdBy: caller.actor }),
      ...(submitted && { script: { name: submitted.script.name, token: submitted.token } }),
      version: (current?.version ?? 0) + 1,
      revision: services.newId(),
      policy,
      ...(current && earlierSettingsOf(current, policy, now)),
      ...(await checkedHardware(services, policy, current)),
      lastChange: policyEvent(current, policy, caller, now),
    };
    // A run reads prices once for each revision, so they go into the table first.
    if (!dryRun) await services.refreshPrices?.(cluster);
    if (submitted && !dryRun) await services.store.writeScript(cluster, submitted.script);
    const check = () => checkAddressIsFree(services, cluster).then(() => true);
    const store = () => write(services, cluster, current);
    if (!(await withinRoom(services, cluster, current, dryRun ? check : store))) return "overtaken";
    if (!dryRun) await settle(services, cluster);
    return { cluster, created: !current };
  });
}

/** Stores a cluster, and moves its claim where the scheduler's address has changed. */
async function write(services: ApiServices, cluster: Cluster, current?: Cluster): Promise<boolean> {
  const { store } = services;
  const earlier = current && addressClaim(current);
  const moves = earlier !== addressClaim(cluster);
  if (moves) await claimAddress(services, cluster);
  // The call that made `current` may have failed before its event, and this write replaces the last copy.
  if (current) await store.appendEvent(current.id, current.lastChange);
  const written = await store.writeCluster(cluster, current?.revision);
  if (written && moves && earlier) await store.releaseClaim(earlier, cluster.id);
  return written;
}

/** Records the delete, and leaves the rest to its runs. Gives nothing where it is already gone. */
export function deleteCluster(services: ApiServices, request: ClusterRequest, force: boolean) {
  return contending(services, request.name, async (current) => {
    if (!current) return undefined;
    checkPreconditions(request, request.name, current);
    let cluster = current;
    if (!current.deleting || (force && !current.deleting.force)) {
      const lastChange = deleteEvent(current, force, request.caller, services.clock.now());
      cluster = { ...current, revision: services.newId(), deleting: { force }, lastChange };
      if (!(await write(services, cluster, current))) return "overtaken";
    }
    await settle(services, cluster);
    return cluster;
  });
}

export async function wakeCluster(services: ApiServices, cluster: Cluster): Promise<void> {
  await services.store.signal(cluster.id, { wokenAt: services.clock.now() });
  await services.startRun(cluster);
}
