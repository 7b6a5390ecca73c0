import type { Limits } from "../../policy/limits.ts";
import { type Choice, describeNeed, type Need } from "../../policy/need.ts";
import { isAllowed } from "../../policy/objections.ts";
import { InvalidInputError } from "../../policy/problems.ts";
import type { Policy } from "../../policy/schema.ts";
import { aboutBytes, count, SECOND } from "../../policy/units.ts";
import { isOnFreePlan } from "./account-plan.ts";
import { cheapestOf, smallestOfEachFamily, type TypePrices } from "./cheapest-types.ts";
import { type InstanceType, offeringsOf, searchTypes } from "./instance-types.ts";
import type { Session } from "./launch-role.ts";

/** Of a type's nominal memory, what its system sees. */
const USABLE_MEMORY = 0.92;
/** EC2 takes 200 values in a call's filters. */
const MOST_CANDIDATES = 100;
const PLAN_WITHIN_MS = 3 * SECOND;
/** The driver of the default AMI does not support these. */
const OLD_GPUS = /^[gp][23]/;

/** The letters of the general families. The others have vCPU quotas of their own, or disks that cost extra. */
const lettersFor = ({ gpus }: Need): string[] => (gpus > 0 ? ["g", "p"] : ["c", "m", "r"]);

/** Types of a later class are chosen only where none of an earlier one will do. */
const CLASSES = ["usual", "other", "odd"] as const;

function classOf(type: InstanceType, need: Need): (typeof CLASSES)[number] {
  const { name, isBurstable, isMetal, hasOtherAccelerator, gpus, isCurrent } = type;
  if (isBurstable || isMetal || hasOtherAccelerator || (gpus > 0 && need.gpus === 0)) return "odd";
  // A flex type is slowed if it stays busy, as a worker does.
  return isCurrent && lettersFor(need).includes(name.charAt(0)) && !name.includes("-flex")
    ? "usual"
    : "other";
}

const capacityOf = ({ name, vcpus, memoryBytes, gpus, hasSlicedGpu }: InstanceType): Need => ({
  vcpus,
  memoryBytes: memoryBytes * USABLE_MEMORY,
  gpus: hasSlicedGpu || OLD_GPUS.test(name) ? 0 : gpus,
});

const PARTS = ["gpus", "vcpus", "memoryBytes"] as const;
const fits = (type: InstanceType, need: Need) => PARTS.every((part) => capacityOf(type)[part] >= need[part]);

export interface Search {
  session: Session;
  policy: Policy;
  need: Need;
  architecture: string;
  zones: string[];
  limits: Pick<Limits, "allowedInstanceTypes" | "prices">;
  pricesOf: TypePrices;
}

/** Several of the cheapest types that hold a machine's workers, and that can be launched here. */
export async function chooseTypes(search: Search): Promise<{ types: InstanceType[]; choice: Choice }> {
  const { session, policy, need, architecture, zones, limits, pricesOf } = search;
  const { allowedInstanceTypes: allowed } = limits;
  const find = (filters: Record<string, string[]>) =>
    searchTypes(session, { "processor-info.supported-architecture": [architecture], ...filters });
  const [isFree, ...usual] = await Promise.all([
    // Nearly every account is on a paid plan, and a launch's refusal tells one that is not.
    isOnFreePlan(session, AbortSignal.timeout(PLAN_WITHIN_MS)).catch(() => false),
    // A search for each letter, since the pages of one come one after another.
    ...lettersFor(need).map((letter) =>
      find({ "instance-type": [`${letter}*`], "current-generation": ["true"] }),
    ),
  ]);
  const limitedBy: Choice["limitedBy"] = [];
  if (allowed) limitedBy.push("allowedInstanceTypes");
  if (isFree) limitedBy.push("free-plan");
  const market = policy.machine?.market?.startsWith("spot") ? "spot" : "on-demand";
  const mayLaunch = (type: InstanceType) =>
    isAllowed(type.name, allowed) && type.markets.includes(market) && (type.isOnFreePlan || !isFree);

  async function chooseAmong(types: InstanceType[], wanted: (typeof CLASSES)[number]) {
    const fitting = types.filter(
      (type) => mayLaunch(type) && fits(type, need) && classOf(type, need) === wanted,
    );
    const candidates = smallestOfEachFamily(fitting).slice(0, MOST_CANDIDATES);
    if (candidates.length === 0) return undefined;
    const isOffered = await offeringsOf(
      session.ec2,
      candidates.map(({ name }) => name),
      zones,
    );
    const offered = candidates.filter(({ name }) => zones.some((zone) => isOffered(name, zone)));
    if (offered.length === 0) return undefined;
    const { types: chosen, ...why } = await cheapestOf(offered, {
      zones,
      isOffered,
      pricesOf,
      ownPrices: limits.prices,
    });
    return { types: chosen, choice: { need, ...why, limitedBy } };
  }

  const first = await chooseAmong(usual.flat(), "usual");
  if (first) return first;
  const all = await find({
    ...(allowed?.length && { "instance-type": allowed }),
    ...(isFree && { "free-tier-eligible": ["true"] }),
  });
  for (const wanted of CLASSES.slice(1)) {
    const found = await chooseAmong(all, wanted);
    if (found) return found;
  }
  throw nothingFits(search, all.filter(mayLaunch), isFree);
}

function nothingFits(
  { policy, need, architecture, zones, limits }: Search,
  types: InstanceType[],
  isFree: boolean,
) {
  const refusal = (field: string, message: string) => new InvalidInputError([{ field, message }]);
  const [fitting] = smallestOfEachFamily(types.filter((type) => fits(type, need)));
  if (fitting) {
    const message = `no type with ${describeNeed(need)} is offered in ${zones.join(" or ")}; add a subnet in a zone that offers one, such as ${fitting.name}`;
    return refusal("machine.subnets", message);
  }
  const mostOf = (part: keyof Need) => Math.max(0, ...types.map((type) => capacityOf(type)[part]));
  const short = PARTS.find((part) => mostOf(part) < need[part]);
  const { threads, gpus } = policy.worker ?? {};
  const field = { gpus: "gpus", vcpus: threads ? "threads" : "processes", memoryBytes: "memory" }[
    short ?? (gpus ? "gpus" : "memoryBytes")
  ];
  const most =
    short &&
    {
      gpus: count(mostOf("gpus"), "GPU"),
      vcpus: count(mostOf("vcpus"), "vCPU"),
      memoryBytes: `${aboutBytes(mostOf("memoryBytes"))} beside the system's own`,
    }[short];
  const within = [
    limits.allowedInstanceTypes && " in the operator's allowedInstanceTypes",
    isFree && " on the account's free plan",
  ];
  const cures = [
    "ask for less",
    limits.allowedInstanceTypes && "ask the operator",
    isFree && "upgrade the plan",
  ];
  const message = `a machine needs ${describeNeed(need)}, which no ${architecture} type${within.filter(Boolean).join("")} has${most ? ` (the most is ${most})` : ""}; ${cures.filter(Boolean).join(", or ")}`;
  return refusal(`worker.${field}`, message);
}
