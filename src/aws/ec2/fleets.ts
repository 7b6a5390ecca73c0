import {
  type _InstanceType,
  CreateFleetCommand,
  type CreateFleetError,
  type CreateFleetInstance,
  type CreateFleetRequest,
  type EC2Client,
  type EC2ServiceException,
  type Tag,
} from "@aws-sdk/client-ec2";
import { DEFAULT_POOL, fieldsInPool } from "../../policy/pools.ts";
import { count } from "../../policy/units.ts";
import { LaunchRefusedError, type LaunchResult } from "../../reconcile/ports.ts";
import { type Offer, parseOffer, spellOffer } from "./offers.ts";
import { quotaCure, type Sizes } from "./quotas.ts";
import { explain, refusalOf } from "./refusals.ts";
import { TAGS, tagValue } from "./tags.ts";

/** What helps to read a fleet's refusal. */
export interface FleetNotes {
  /** For its wording. Absent for a scheduler. */
  sizes?: Sizes;
  /** The open offers of the same market in other zones. */
  elsewhere?: string[];
}

export function fleetRequest(
  order: { count: number; token: string; offers: string[] },
  template: string,
  tags: Tag[],
): CreateFleetRequest {
  const offers = order.offers.map(parseOffer);
  const isSpot = offers[0]?.market === "spot";
  const Tags = [...tags, { Key: TAGS.launch, Value: order.token }];
  return {
    Type: "instant",
    ClientToken: order.token,
    LaunchTemplateConfigs: [
      {
        LaunchTemplateSpecification: { LaunchTemplateName: template, Version: "1" },
        Overrides: offers.map(({ type, subnet }) => ({
          InstanceType: type as _InstanceType,
          SubnetId: subnet,
        })),
      },
    ],
    TargetCapacitySpecification: {
      TotalTargetCapacity: order.count,
      DefaultTargetCapacityType: isSpot ? "spot" : "on-demand",
    },
    ...(isSpot
      ? { SpotOptions: { AllocationStrategy: "price-capacity-optimized" } }
      : { OnDemandOptions: { AllocationStrategy: "lowest-price" } }),
    TagSpecifications: (["instance", "volume", "fleet"] as const).map((ResourceType) => ({
      ResourceType,
      Tags,
    })),
  };
}

const marketOf = (request: CreateFleetRequest): string =>
  request.TargetCapacitySpecification?.DefaultTargetCapacityType ?? "";

/** Read from the request itself, which is all that any release has stored. */
export const offersIn = (request: CreateFleetRequest): Offer[] =>
  (request.LaunchTemplateConfigs?.[0]?.Overrides ?? []).map(({ InstanceType = "", SubnetId = "" }) => ({
    market: marketOf(request),
    type: InstanceType,
    subnet: SubnetId,
  }));

/** What a failure leaves unnamed, it says of all. One of an unknown kind is taken to be of the offer that it names. */
function rulesOut(
  { ErrorCode = "", ErrorMessage, LaunchTemplateAndOverrides }: CreateFleetError,
  offer: Offer,
): boolean {
  const { InstanceType: type, SubnetId: subnet } = LaunchTemplateAndOverrides?.Overrides ?? {};
  const named: Partial<Offer> = { type, subnet };
  const { shared } = refusalOf(ErrorCode, ErrorMessage) ?? {
    shared: type ? (["type", "subnet"] as const) : undefined,
  };
  return shared?.every((part) => !named[part] || named[part] === offer[part]) ?? false;
}

function causeOf(request: CreateFleetRequest, failure: CreateFleetError, sizes?: Sizes): string {
  const { ErrorCode = "Unknown", ErrorMessage = "" } = failure;
  const pool = tagValue(request.TagSpecifications?.[0]?.Tags, TAGS.pool) || DEFAULT_POOL;
  const refusal = refusalOf(ErrorCode, ErrorMessage);
  const offer = offersIn(request).find((each) => rulesOut(failure, each));
  const cure = refusal?.isVcpuQuota && offer ? quotaCure(offer, ErrorMessage, sizes) : refusal?.cure;
  return explain(ErrorCode, ErrorMessage, cure && fieldsInPool(pool, cure));
}

/** A quota, say, would refuse the same launch in every other zone. */
const isOfRegion = ({ ErrorCode = "", ErrorMessage }: CreateFleetError): boolean =>
  refusalOf(ErrorCode, ErrorMessage)?.shared?.includes("subnet") === false;

function judge(
  request: CreateFleetRequest,
  failures: CreateFleetError[],
  { sizes, elsewhere = [] }: FleetNotes,
) {
  const byCode = new Map(failures.map((failure) => [failure.ErrorCode, failure]));
  const ruledOut = (offers: Offer[], by: CreateFleetError[]) =>
    offers.filter((offer) => by.some((failure) => rulesOut(failure, offer)));
  const asked = offersIn(request);
  const alike = elsewhere.map(parseOffer).filter(({ type }) => asked.some((offer) => offer.type === type));
  return {
    causes: [...byCode.values()].map((failure) => causeOf(request, failure, sizes)),
    refused: [
      ...(failures.length === 0 ? asked : ruledOut(asked, failures)),
      ...ruledOut(alike, failures.filter(isOfRegion)),
    ].map(spellOffer),
  };
}

function offersGiven(request: CreateFleetRequest, instances: CreateFleetInstance[]): LaunchResult["offers"] {
  const given = instances.flatMap(({ InstanceIds = [], LaunchTemplateAndOverrides }) => {
    const { InstanceType: type, SubnetId: subnet } = LaunchTemplateAndOverrides?.Overrides ?? {};
    if (!type || !subnet) return [];
    return InstanceIds.map((id) => [id, spellOffer({ market: marketOf(request), type, subnet })]);
  });
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

/** Only a no to the one attempt proves that nothing was launched: an earlier attempt's reply may have been lost. */
function isRefusal({ name, $metadata }: EC2ServiceException): boolean {
  const { httpStatusCode: status = 0, attempts = 1 } = $metadata ?? {};
  // Throttling and a lack of capacity come as server errors.
  return attempts === 1 && status >= 400 && (status < 500 || refusalOf(name) !== undefined);
}

export async function createFleet(
  ec2: EC2Client,
  request: CreateFleetRequest,
  notes: FleetNotes = {},
): Promise<LaunchResult> {
  const { Instances = [], Errors = [] } = await ec2.send(new CreateFleetCommand(request)).catch((error) => {
    if (!isRefusal(error)) throw error;
    const { causes, refused } = judge(
      request,
      [{ ErrorCode: error.name, ErrorMessage: error.message }],
      notes,
    );
    throw new LaunchRefusedError(causes.join(), refused.length > 0 ? refused : undefined);
  });
  const machines = Instances.flatMap(({ InstanceIds = [] }) => InstanceIds);
  const asked = request.TargetCapacitySpecification?.TotalTargetCapacity ?? 0;
  const offers = offersGiven(request, Instances);
  if (machines.length >= asked) return { machines, offers };
  // A fleet reports its failures inside a successful reply, once for each type and zone.
  const { causes, refused } = judge(request, Errors, notes);
  const gave = `EC2 gave ${machines.length} of ${count(asked, `${marketOf(request)} machine`)}`;
  return { machines, offers, shortfall: [gave, ...causes].join("; "), refused };
}
