import { messageOf } from "../../policy/problems.ts";
import { DAY, HOUR, SECOND } from "../../policy/units.ts";
import { accountRegionKey, accountRegionOf } from "../../reconcile/account-regions.ts";
import type { AccountRegion, Cluster } from "../../reconcile/records.ts";
import type { Services } from "../../reconcile/services.ts";
import { plannedClusterOf } from "../../reconcile/spec.ts";
import { chunks } from "../clients.ts";
import { before } from "../deadline.ts";
import type { TypePrices } from "../ec2/cheapest-types.ts";
import { describeSubnets } from "../ec2/describe.ts";
import { describeAccountRegion, type Sessions } from "../ec2/launch-role.ts";
import { offersOf, parseOffer } from "../ec2/offers.ts";
import type { Settings } from "../settings.ts";
import type { Notes, PriceNote } from "../store/notes.ts";
import { overrideOf } from "./prices.ts";
import { onDemandPrice, spotPrices } from "./sources.ts";

const FRESH_MS = { spot: HOUR, other: DAY };
/** The Pricing API allows only a few calls a second. */
const CALLS_AT_ONCE = 4;
/** A region that failed is left alone for as long as an API call can last, so that no call waits for it twice. */
const REST_MS = 30 * SECOND;

interface PriceServices extends Pick<Services, "clock" | "log"> {
  notes: Notes;
  settings: Settings;
}

/** The subjects of the notes that the clusters' offers need. */
function subjectsOf(clusters: Cluster[], settings: Settings): Set<string> {
  const subjects = clusters
    .flatMap((cluster) => plannedClusterOf(cluster, settings).all)
    .flatMap((pool) => offersOf(pool.cluster, settings).flat())
    .filter((offer) => overrideOf(offer, settings) === undefined)
    .flatMap((offer) => {
      const { market, type, subnet } = parseOffer(offer);
      return [`${market} ${type}`, ...(market === "spot" ? [subnet] : [])];
    });
  return new Set(subjects);
}

/** Each price is stored as it comes, so one failure costs no other. */
async function refreshIn(
  { notes, clock }: PriceServices,
  sessions: Sessions,
  accountRegion: AccountRegion,
  subjects: Set<string>,
  deadline: AbortSignal,
): Promise<void> {
  const at = clock.now();
  const notedAt = new Map((await notes.prices.read(accountRegion)).map((note) => [note.subject, note.at]));
  const ageOf = (subject: string) => at - (notedAt.get(subject) ?? 0);
  const due = [...subjects]
    .filter((subject) => ageOf(subject) > FRESH_MS[subject.startsWith("spot ") ? "spot" : "other"])
    .sort((a, b) => ageOf(b) - ageOf(a));
  if (due.length === 0) return;

  const session = await sessions(accountRegion);
  const errors: unknown[] = [];
  const attempt = (step: () => Promise<unknown>) => step().catch((error) => errors.push(error));
  const store = (subject: string, found: Partial<PriceNote>) =>
    notes.prices.write(accountRegion, { subject, at, ...found });
  const typesDue = (market: string) =>
    due
      .filter((subject) => subject.startsWith(`${market} `))
      .map((subject) => subject.slice(market.length + 1));
  async function refreshSpot(types: string[]) {
    if (types.length === 0) return;
    for (const [type, perHourByZone] of await spotPrices(session, types, at, deadline))
      await store(`spot ${type}`, { perHourByZone });
  }
  async function refreshZones(subnets: string[]) {
    if (subnets.length === 0) return;
    for (const { SubnetId = "", AvailabilityZone } of await describeSubnets(session.ec2, subnets, deadline))
      await store(SubnetId, { zone: AvailabilityZone });
  }
  async function refreshOnDemand(type: string) {
    const perHour = await onDemandPrice(session, type, deadline);
    if (perHour !== undefined) await store(`on-demand ${type}`, { perHour });
  }
  await Promise.all([
    attempt(() => refreshSpot(typesDue("spot"))),
    attempt(() => refreshZones(due.filter((subject) => subject.startsWith("subnet-")))),
    attempt(async () => {
      for (const types of chunks(typesDue("on-demand"), CALLS_AT_ONCE))
        await Promise.all(types.map((type) => attempt(() => refreshOnDemand(type))));
    }),
  ]);
  if (errors.length > 0) throw errors[0];
}

/** A refresh that never fails, and ends by its deadline. */
function patientRefresher(services: PriceServices) {
  const { clock, log, settings } = services;
  const restsUntil = new Map<string, number>();
  return async (
    sessions: Sessions,
    accountRegion: AccountRegion,
    subjects: Set<string>,
    withinMs: number,
  ) => {
    const [key, deadline] = [accountRegionKey(accountRegion), AbortSignal.timeout(withinMs)];
    if (clock.now() < (restsUntil.get(key) ?? 0)) return;
    await before(deadline, refreshIn(services, sessions, accountRegion, subjects, deadline)).catch(
      (error) => {
        restsUntil.set(key, clock.now() + REST_MS);
        const where = describeAccountRegion(accountRegion, settings);
        log.warn(`not all prices could be read in ${where}: ${messageOf(error)}`);
      },
    );
  };
}

/** Brings the table's prices up to date for these clusters. It never fails, and ends by its deadline. */
export function priceRefresher(services: PriceServices) {
  const refresh = patientRefresher(services);
  const keyOf = (policy: Cluster["policy"]) => accountRegionKey(accountRegionOf(policy));
  return async (clusters: Cluster[], sessions: Sessions, withinMs: number): Promise<void> => {
    const accountRegions = new Map(clusters.map(({ policy }) => [keyOf(policy), accountRegionOf(policy)]));
    const refreshes = [...accountRegions].map(([key, accountRegion]) => {
      const here = clusters.filter(({ policy }) => keyOf(policy) === key);
      return refresh(sessions, accountRegion, subjectsOf(here, services.settings), withinMs);
    });
    await Promise.all(refreshes);
  };
}

/** The on-demand prices of types that no cluster may have yet: the operator's, or as many as come in time. */
export function typePricer(services: PriceServices, withinMs: number) {
  const { notes, settings } = services;
  const refresh = patientRefresher(services);
  return (sessions: Sessions, accountRegion: AccountRegion): TypePrices =>
    async (types) => {
      const subjectOf = (type: string) => `on-demand ${type}`;
      const subjects = types.map(subjectOf).filter((subject) => overrideOf(subject, settings) === undefined);
      await refresh(sessions, accountRegion, new Set(subjects), withinMs);
      const noted = new Map(
        (await notes.prices.read(accountRegion)).map((note) => [note.subject, note.perHour]),
      );
      return Object.fromEntries(
        types.flatMap((type) => {
          const price = overrideOf(subjectOf(type), settings) ?? noted.get(subjectOf(type));
          return price === undefined ? [] : [[type, price]];
        }),
      );
    };
}
