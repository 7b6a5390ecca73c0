import type { CreateFleetRequest, Subnet } from "@aws-sdk/client-ec2";
import { SCHEDULER_POOL } from "../../policy/pools.ts";
import { accountRegionOf } from "../../reconcile/account-regions.ts";
import {
  type LaunchOrder,
  LaunchRefusedError,
  type Machines,
  type Neighbours,
} from "../../reconcile/ports.ts";
import type { AccountRegion } from "../../reconcile/records.ts";
import type { ListedMachine } from "../../scaling/observation.ts";
import { errorName } from "../clients.ts";
import type { Settings } from "../settings.ts";
import { consoleTailOf } from "./diagnostics.ts";
import { createFleet, type FleetNotes, fleetRequest, offersIn } from "./fleets.ts";
import { listInstances, terminateInstances } from "./instances.ts";
import { describeAccountRegion, type Sessions } from "./launch-role.ts";
import { ensureTemplate, removeTemplates } from "./launch-templates.ts";
import { offersOf, parseOffer } from "./offers.ts";
import { explainError } from "./refusals.ts";
import { clusterTags, ofCluster } from "./tags.ts";
import { EC2_TIMING } from "./timing.ts";
import { inNearestZone, subnetsAround, type Whereabouts } from "./zones.ts";

const TRUST_CURE =
  "check that it is in allowedRoles, that it trusts this deployment, and that machine.externalId is right";

/** Stored with a launch, so a later release has to read it. */
interface Request extends FleetNotes {
  place: AccountRegion;
  fleet: CreateFleetRequest;
}

const subnetOf = (offer: string): string => parseOffer(offer).subnet;
const subnetsOf = (offers: string[]): string[] => [...new Set(offers.map(subnetOf))];

function whereaboutsOf({ scheduler, machines, launches, pools }: Neighbours): Whereabouts {
  const inDoubt = launches.flatMap((text) => offersIn((JSON.parse(text) as Request).fleet)[0]?.subnet ?? []);
  return {
    scheduler: { address: scheduler.address, subnet: scheduler.offer && subnetOf(scheduler.offer) },
    machines: [...machines.map(subnetOf), ...inDoubt],
    pools: pools.map(subnetsOf),
  };
}

/** `accountRegions` is asked anew each time, since a policy can name another one during a run. */
export function ec2Machines(
  sessions: Sessions,
  clusterId: string,
  settings: Settings,
  accountRegions: () => Promise<AccountRegion[]> = async () => [{}],
): Machines {
  const templates = new Map<string, string>();
  const networks = new Map<string, Promise<Subnet[]>>();

  const enter = (accountRegion: AccountRegion) =>
    sessions(accountRegion).catch((error) => {
      const cause = explainError(error, errorName(error) === "AccessDenied" ? TRUST_CURE : undefined);
      throw new LaunchRefusedError(`the launch role could not be assumed: ${cause}`);
    });

  async function templateFor(order: LaunchOrder): Promise<string> {
    const { cluster, pool, shape } = order;
    // A launched scheduler's address changes under one revision.
    const key = JSON.stringify([cluster.revision, pool, shape, cluster.policy.scheduler?.address]);
    const name =
      templates.get(key) ??
      (await ensureTemplate(await enter(accountRegionOf(cluster.policy)), order, settings).catch((error) => {
        throw new Error(explainError(error), { cause: error });
      }));
    templates.set(key, name);
    return name;
  }

  async function nearestOf(offers: string[], { cluster, neighbours }: LaunchOrder): Promise<string[]> {
    if (!neighbours || subnetsOf(offers).length === 1) return offers;
    const whereabouts = whereaboutsOf(neighbours);
    const { ec2 } = await enter(accountRegionOf(cluster.policy));
    // A launch is not held up for this: without it, machines still keep to one subnet.
    const known =
      networks.get(cluster.revision) ?? subnetsAround(ec2, whereabouts.pools.flat()).catch(() => []);
    networks.set(cluster.revision, known);
    return inNearestZone(offers, await known, whereabouts);
  }

  const listIn = async (accountRegion: AccountRegion) =>
    listInstances((await enter(accountRegion)).ec2, ofCluster(clusterId));

  async function list(): Promise<ListedMachine[]> {
    const listings = (await accountRegions()).map((accountRegion) =>
      listIn(accountRegion).catch((error) => {
        throw new Error(`${explainError(error)} (in ${describeAccountRegion(accountRegion, settings)})`);
      }),
    );
    // Two roles of one account list the same machines.
    return [...new Map((await Promise.all(listings)).flat().map((each) => [each.id, each])).values()];
  }

  async function terminate(ids: string[]) {
    const [current = {}, ...earlier] = await accountRegions();
    if (earlier.length === 0) return terminateInstances((await sessions(current)).ec2, ids);
    // "Not found" holds for one account and region, so each is asked only about the machines that it lists.
    const terminated: string[] = [];
    const unlisted = new Set(ids);
    const errors: unknown[] = [];
    for (const accountRegion of [current, ...earlier]) {
      try {
        const here = (await listIn(accountRegion)).map(({ id }) => id).filter((id) => unlisted.delete(id));
        terminated.push(...(await terminateInstances((await sessions(accountRegion)).ec2, here)).terminated);
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0 && terminated.length === 0) throw errors[0];
    return { terminated, notFound: errors.length > 0 ? [] : [...unlisted] };
  }

  return {
    timing: EC2_TIMING,
    listingIsCheap: false,
    offers: (pool) => offersOf(pool, settings),
    async prepare(order) {
      const { cluster, pool, offers: open = offersOf(cluster, settings)[0] ?? [] } = order;
      const [offers, template] = await Promise.all([nearestOf(open, order), templateFor(order)]);
      const elsewhere = open.filter((offer) => !offers.includes(offer));
      const tags = clusterTags(cluster, settings, pool);
      const fleet = fleetRequest({ ...order, offers }, template, tags);
      const scheduler = cluster.poolHardware?.[SCHEDULER_POOL];
      const sizes = order.role === "scheduler" ? undefined : { workers: cluster.hardware, scheduler };
      return JSON.stringify({
        place: accountRegionOf(cluster.policy),
        fleet,
        sizes,
        elsewhere,
      } satisfies Request);
    },
    async launch(text) {
      const { place: accountRegion, fleet, ...notes }: Request = JSON.parse(text);
      return createFleet((await enter(accountRegion)).ec2, fleet, notes);
    },
    async consoleTail(id) {
      for (const accountRegion of await accountRegions()) {
        const tail = await consoleTailOf((await sessions(accountRegion)).ec2, id);
        if (tail) return tail;
      }
      return {};
    },
    list,
    terminate,
    async cleanUp() {
      for (const accountRegion of await accountRegions())
        await removeTemplates((await sessions(accountRegion)).ec2, clusterId);
    },
  };
}
