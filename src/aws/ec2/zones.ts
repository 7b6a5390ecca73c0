import { BlockList, isIP } from "node:net";
import { DescribeSubnetsCommand, type EC2Client, type Subnet } from "@aws-sdk/client-ec2";
import { parseAddress } from "../../policy/address.ts";
import { among, describeSubnets } from "./describe.ts";
import { parseOffer } from "./offers.ts";

/** Where the rest of a cluster is, by the ids of subnets. */
export interface Whereabouts {
  /** A launched scheduler's subnet, or else a running one's address. */
  scheduler: { subnet?: string; address?: string };
  /** One for each machine, and for each launch in doubt. */
  machines: string[];
  /** What each pool may launch in, the default pool first. */
  pools: string[][];
}

/** All the subnets of these subnets' VPC, since a scheduler of the user's own may be in any. */
export async function subnetsAround(ec2: EC2Client, ids: string[]): Promise<Subnet[]> {
  const vpcs = (await describeSubnets(ec2, ids)).map(({ VpcId }) => VpcId);
  if (vpcs.length === 0) return [];
  return (await ec2.send(new DescribeSubnetsCommand({ Filters: among("vpc-id", vpcs) }))).Subnets ?? [];
}

function holds({ CidrBlock, Ipv6CidrBlockAssociationSet = [] }: Subnet, host: string): boolean {
  const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");
  const ranges = new BlockList();
  for (const range of [CidrBlock, ...Ipv6CidrBlockAssociationSet.map((each) => each.Ipv6CidrBlock)]) {
    const [network = "", bits] = range?.split("/") ?? [];
    if (network) ranges.addSubnet(network, Number(bits), familyOf(network));
  }
  return ranges.check(host, familyOf(host));
}

/**
 * The offers of one zone, since traffic between zones is billed. It is the scheduler's, or else the one with the
 * most machines, or else the first that the most pools can use. A subnet that is not `known` counts as a zone.
 */
export function inNearestZone(offers: string[], known: Subnet[], cluster: Whereabouts): string[] {
  const zones = new Map(known.map(({ SubnetId, AvailabilityZone }) => [SubnetId, AvailabilityZone]));
  const zoneOf = (subnet?: string) => zones.get(subnet) ?? subnet;
  const zoneOfOffer = (offer: string) => zoneOf(parseOffer(offer).subnet);
  const { subnet, address } = cluster.scheduler;
  const host = address && parseAddress(address).host;
  const home = zoneOf(host ? known.find((each) => holds(each, host))?.SubnetId : subnet);
  const [machines, pools] = [cluster.machines.map(zoneOf), cluster.pools.flat().map(zoneOf)];
  const more = (all: unknown[], a: unknown, b: unknown) =>
    all.filter((zone) => zone === b).length - all.filter((zone) => zone === a).length;
  const [nearest] = [...new Set(offers.map(zoneOfOffer))].sort(
    (a, b) =>
      more([home], a, b) || more(machines, a, b) || more(pools, a, b) || pools.indexOf(a) - pools.indexOf(b),
  );
  return offers.filter((offer) => zoneOfOffer(offer) === nearest);
}
