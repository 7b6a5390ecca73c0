import type { Limits } from "../../policy/limits.ts";
import { DAY } from "../../policy/units.ts";
import { accountRegionOf } from "../../reconcile/account-regions.ts";
import type { Clock } from "../../reconcile/ports.ts";
import type { Cluster } from "../../reconcile/records.ts";
import { systemClock } from "../../shared/system.ts";
import { parseOffer } from "../ec2/offers.ts";
import { PUBLIC_ADDRESS_PER_HOUR, takesPublicAddress } from "../ec2/public-address.ts";
import type { Settings } from "../settings.ts";
import type { Notes } from "../store/notes.ts";

/** How long a price serves while AWS gives no newer one. Spot prices drift daily, and the others rarely change. */
const SERVES_MS = { spot: 2 * DAY, onDemand: 14 * DAY };

export function overrideOf(offer: string, { prices }: Pick<Limits, "prices">): number | undefined {
  const { market, type } = parseOffer(offer);
  return prices?.[market === "spot" ? `spot ${type}` : type];
}

/** US dollars an hour by offer, from the operator or else the table, with any public address. An offer with no good price is left out. */
export function cachedPrices(notes: Notes, settings: Settings, clock: Pick<Clock, "now"> = systemClock) {
  return async (pool: Cluster, offers: string[]): Promise<Record<string, number>> => {
    const needsTable = offers.some((offer) => overrideOf(offer, settings) === undefined);
    const noted = needsTable ? await notes.prices.read(accountRegionOf(pool.policy)) : [];
    const bySubject = new Map(noted.map((note) => [note.subject, note]));
    function notedPrice(offer: string): number | undefined {
      const { market, type, subnet } = parseOffer(offer);
      const note = bySubject.get(`${market} ${type}`);
      if (!note || clock.now() - note.at > SERVES_MS[market === "spot" ? "spot" : "onDemand"])
        return undefined;
      return note.perHour ?? note.perHourByZone?.[bySubject.get(subnet)?.zone ?? ""];
    }
    const address = takesPublicAddress(pool.policy, settings) ? PUBLIC_ADDRESS_PER_HOUR : 0;
    return Object.fromEntries(
      offers.flatMap((offer) => {
        const price = overrideOf(offer, settings) ?? notedPrice(offer);
        return price === undefined ? [] : [[offer, price + address]];
      }),
    );
  };
}
