import type { Choice } from "../../policy/need.ts";
import { sum } from "../../scaling/state.ts";
import type { InstanceType } from "./instance-types.ts";

/** The Pricing API takes a call for each type, and allows few a second. */
const MOST_PRICED = 12;
/** Enough that one of them usually has capacity. */
const MOST_CHOSEN = 5;
/** Times the cheapest type's price. GPU types are that far apart. */
const DEAREST = 2;

const GIB = 2 ** 30;
/** Roughly, in US dollars an hour in us-east-1. Only their ratios matter. */
const PER_HOUR = { vcpu: 0.034, gib: 0.0036, gpuGib: 0.025 };
/** What a generation adds, and each letter for a disk, a faster network or the like. */
const FACTORS = { generation: 1.03, feature: 1.2 };

/** On-demand US dollars an hour, by type. One that is missing is unknown. */
export type TypePrices = (types: string[]) => Promise<Record<string, number>>;

/** It picks the types that are worth pricing, and stands in for a price that is unknown. */
function estimateOf({ name, vcpus, memoryBytes, gpuMemoryBytes }: InstanceType): number {
  const [, generation = 0, features = ""] = /^[a-z]+(\d)[aig]?([a-z]*)/.exec(name) ?? [];
  const size = vcpus * PER_HOUR.vcpu + (memoryBytes * PER_HOUR.gib + gpuMemoryBytes * PER_HOUR.gpuGib) / GIB;
  // A GPU family's letters name its GPU, which its size has counted.
  return (
    size *
    FACTORS.generation ** Number(generation) *
    FACTORS.feature ** (gpuMemoryBytes ? 0 : features.length)
  );
}

const ascending = (types: InstanceType[], of: (type: InstanceType) => number): InstanceType[] =>
  types.toSorted((a, b) => of(a) - of(b) || a.name.localeCompare(b.name));

/** The smallest of each family, the likely cheapest first. A family's sizes tend to run out together. */
export function smallestOfEachFamily(types: InstanceType[]): InstanceType[] {
  const familyOf = ({ name }: InstanceType) => name.split(".")[0];
  return ascending(types, estimateOf).filter(
    (type, at, all) => all.findIndex((other) => familyOf(other) === familyOf(type)) === at,
  );
}

export interface Market {
  zones: string[];
  isOffered(type: string, zone: string): boolean;
  pricesOf: TypePrices;
  /** The operator's own prices, which need no call. */
  ownPrices?: Record<string, number>;
}

/** The cheapest few of `smallestOfEachFamily`, and the cheapest of any zone that offers none of those. */
export async function cheapestOf(
  types: InstanceType[],
  { zones, isOffered, pricesOf, ownPrices = {} }: Market,
): Promise<{ types: InstanceType[] } & Pick<Choice, "rankedBy" | "perHour">> {
  const likely = types.filter(({ name }, at) => at < MOST_PRICED || name in ownPrices);
  const prices = await pricesOf(likely.map(({ name }) => name));
  // AWS's prices tell how dear the region is. The operator's may be discounts on a few types.
  const priced = likely.filter(({ name }) => name in prices && !(name in ownPrices));
  const scale = sum(priced, ({ name }) => prices[name] ?? 0) / sum(priced, estimateOf) || 1;
  const priceOf = (type: InstanceType) => prices[type.name] ?? scale * estimateOf(type);
  const least = Math.min(...likely.map(priceOf));
  const near = ascending(likely, priceOf).filter((type) => priceOf(type) <= DEAREST * least);
  const firstOfZones = zones.map((zone) => near.find(({ name }) => isOffered(name, zone)));
  const chosen = near.filter((type, at) => at < MOST_CHOSEN || firstOfZones.includes(type));
  return {
    types: chosen,
    rankedBy: chosen.every(({ name }) => name in prices) ? "price" : "estimate",
    perHour: Object.fromEntries(
      Object.entries(prices).filter(([type]) => chosen.some(({ name }) => name === type)),
    ),
  };
}
