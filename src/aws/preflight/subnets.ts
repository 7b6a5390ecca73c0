import {
  DescribeNatGatewaysCommand,
  paginateDescribeRouteTables,
  paginateDescribeVpcEndpoints,
  type RouteTable,
  type Subnet,
} from "@aws-sdk/client-ec2";
import { type Finding, failed, ok, skipped, warning } from "../../api/checks.ts";
import { DEFAULT_POOL, fieldInPool } from "../../policy/pools.ts";
import { count } from "../../policy/units.ts";
import { sum } from "../../scaling/state.ts";
import { allOf } from "../clients.ts";
import { among } from "../ec2/describe.ts";
import type { Session } from "../ec2/launch-role.ts";
import { TAGS, tagValue } from "../ec2/tags.ts";
import { imageOf } from "../ec2/user-data.ts";
import { USE_NAT } from "./function-route.ts";
import { contains, isOf, type Survey, type SurveyedPool, secretStoresOf, together } from "./survey.ts";

const NAT_CURE = "route 0.0.0.0/0 to a NAT gateway in a public subnet";

/** What has to be reached from a subnet. */
interface Needs {
  /** The AWS services whose endpoints would do in place of the internet. */
  services: string[];
  /** Those that only cost a feature, and which. */
  extras?: Record<string, string>;
  /** What no endpoint leads to. */
  internet?: string;
  hasPublicAddress?: boolean;
}

async function routingOf({ ec2: client }: Session, subnets: Subnet[]) {
  const vpcs = subnets.map(({ VpcId }) => VpcId);
  const pages = paginateDescribeRouteTables({ client }, { Filters: among("vpc-id", vpcs) });
  const tables = await allOf(pages, (page) => page.RouteTables);
  const tableOf = ({ SubnetId, VpcId }: Pick<Subnet, "SubnetId" | "VpcId">) =>
    tables.find(({ Associations }) => Associations?.some((each) => each.SubnetId === SubnetId)) ??
    tables.find((table) => table.VpcId === VpcId && table.Associations?.some(({ Main }) => Main));
  return {
    tableOf,
    async natGateway(id: string) {
      return (await client.send(new DescribeNatGatewaysCommand({ NatGatewayIds: [id] }))).NatGateways?.[0];
    },
    /** The services that a table's subnets reach by their usual names. */
    async servicesAt({ VpcId, RouteTableId = "" }: RouteTable): Promise<string[]> {
      const pages = paginateDescribeVpcEndpoints({ client }, { Filters: among("vpc-id", [VpcId]) });
      return (await allOf(pages, (page) => page.VpcEndpoints))
        .filter(({ State }) => State?.toLowerCase() === "available")
        .filter((each) =>
          each.VpcEndpointType === "Gateway"
            ? each.RouteTableIds?.includes(RouteTableId)
            : each.PrivateDnsEnabled,
        )
        .map(({ ServiceName = "" }) => ServiceName.replace(/^.*amazonaws\.[^.]+\./, ""));
    },
  };
}
type Routing = Awaited<ReturnType<typeof routingOf>>;

const wayOutOf = (table?: RouteTable) =>
  table?.Routes?.find((route) => route.DestinationCidrBlock === "0.0.0.0/0");

const ipv6WayOutOf = (table?: RouteTable) =>
  table?.Routes?.find((route) => route.DestinationIpv6CidrBlock === "::/0");

const cannotFollow = (id: string, target = "another network") =>
  skipped(
    `${id} goes out through ${target}, which cannot be followed from here`,
    "see that it leads to the internet on port 443",
  );

const hiddenTable = (id: string) =>
  skipped(`the route table of ${id} is not shown to this account`, "ask the VPC's owner");

async function checkInternet(
  routing: Routing,
  table: RouteTable,
  id: string,
  needs: Needs,
): Promise<Finding> {
  const cure = `in ${table.RouteTableId}, ${needs.hasPublicAddress ? "route 0.0.0.0/0 to an internet gateway" : NAT_CURE}`;
  const route = wayOutOf(table);
  if (!route) return failed(`${id} has no route to the internet`, cure);
  if (route.State === "blackhole") return failed(`${id} routes to a gateway that is gone`, cure);
  if (route.GatewayId?.startsWith("igw-")) {
    return needs.hasPublicAddress
      ? ok(`${id} goes out through ${route.GatewayId}, with a public address`)
      : failed(
          `${id} routes to ${route.GatewayId}, which needs a public address, and none is given`,
          `use a private subnet, and ${NAT_CURE}${ipv6WayOutOf(table) ? "; if it is the deployment's own, dualStack=true does too" : ""}`,
        );
  }
  if (!route.NatGatewayId)
    return cannotFollow(
      id,
      route.TransitGatewayId ?? route.GatewayId ?? route.InstanceId ?? route.NetworkInterfaceId,
    );
  const nat = await routing.natGateway(route.NatGatewayId);
  if (nat?.State !== "available")
    return failed(`${id} routes to ${route.NatGatewayId}, which is ${nat?.State ?? "gone"}`, cure);
  // A regional NAT gateway is in no subnet, and has its own route to the internet.
  if (!nat.SubnetId) return ok(`${id} goes out through ${nat.NatGatewayId}`);
  const onward = wayOutOf(routing.tableOf(nat));
  if (!onward || onward.State === "blackhole" || onward.NatGatewayId === nat.NatGatewayId) {
    return failed(
      `${id} routes to ${nat.NatGatewayId}, whose own ${nat.SubnetId} has no route to the internet`,
      `route 0.0.0.0/0 from ${nat.SubnetId} to an internet gateway, or move the NAT gateway to a public subnet`,
    );
  }
  const isPublic = nat.ConnectivityType !== "private" && onward.GatewayId?.startsWith("igw-");
  return isPublic ? ok(`${id} goes out through ${nat.NatGatewayId}`) : cannotFollow(id, nat.NatGatewayId);
}

async function checkWayOut(routing: Routing, subnet: Subnet, needs: Needs): Promise<Finding> {
  const { SubnetId: id = "" } = subnet;
  const table = routing.tableOf(subnet);
  if (!table) return hiddenTable(id);
  const direct = await checkInternet(routing, table, id, needs);
  if (direct.result === "ok") return direct;
  if (needs.internet)
    return { ...direct, detail: `${direct.detail}, and the internet is needed for ${needs.internet}` };
  const reached = await routing.servicesAt(table);
  const missing = needs.services.filter((service) => !reached.includes(service));
  if (missing.length > 0)
    return { ...direct, cure: `${direct.cure}, or add VPC endpoints for ${missing.join(", ")}` };
  const lost = Object.entries(needs.extras ?? {}).filter(([service]) => !reached.includes(service));
  const wanted = new Set([...needs.services, ...Object.keys(needs.extras ?? {})]);
  if (lost.length === 0) return ok(`${id} has endpoints for ${[...wanted].join(", ")}`);
  return warning(
    `${id} has endpoints to boot with, but none for ${[...new Set(lost.map(([, feature]) => feature))].join(" or ")}`,
    `add VPC endpoints for ${lost.map(([service]) => service).join(", ")}`,
  );
}

async function checkWaysOut(session: Session, subnets: Subnet[], needs: Needs): Promise<Finding> {
  const routing = await routingOf(session, subnets);
  return together(await Promise.all(subnets.map((subnet) => checkWayOut(routing, subnet, needs))));
}

export async function checkMachineRoutes(survey: Survey, pool: SurveyedPool): Promise<Finding> {
  const { session, settings } = survey;
  const { pip, conda, environment } = pool.policy.worker ?? {};
  const image = imageOf(pool.policy, settings.image);
  const isInEcr = image?.includes(`.dkr.ecr.${session.access.region}.amazonaws.com`);
  const packages = pip?.length || conda?.length || environment ? "pip and conda packages" : undefined;
  return checkWaysOut(session, await pool.subnets(), {
    // S3 holds ECR's layers and Amazon Linux's packages.
    services: [...(image ? ["ecr.api", "ecr.dkr", "s3"] : []), ...secretStoresOf(pool.policy)],
    extras: { logs: "logs", ...(pool === survey.scheduler && { ssm: "tunnels", ssmmessages: "tunnels" }) },
    internet: image && !isInEcr ? image : packages,
    hasPublicAddress: await pool.hasPublicAddress(),
  });
}

async function checkDualStackWayOut(routing: Routing, subnet: Subnet): Promise<Finding> {
  const { SubnetId: id = "", Ipv6CidrBlockAssociationSet: blocks = [] } = subnet;
  if (blocks.every(({ Ipv6CidrBlockState }) => Ipv6CidrBlockState?.State === "disassociated"))
    return failed(`${id} has no IPv6 addresses`, `give it an IPv6 block, or ${USE_NAT}`);
  const table = routing.tableOf(subnet);
  if (!table) return hiddenTable(id);
  const route = ipv6WayOutOf(table);
  if (!route || route.State === "blackhole") {
    const cure = `in ${table.RouteTableId}, route ::/0 to an egress-only internet gateway, or ${USE_NAT}`;
    return failed(`${id} has no IPv6 route to the internet`, cure);
  }
  const gateway = route.EgressOnlyInternetGatewayId;
  if (!gateway)
    return cannotFollow(id, route.TransitGatewayId ?? route.GatewayId ?? route.NetworkInterfaceId);
  const ipv4 = await checkWayOut(routing, subnet, { services: ["dynamodb"] });
  if (ipv4.result === "ok") return ok(`${id} goes out through ${gateway} over IPv6`);
  const cure = `add a gateway endpoint for dynamodb to ${table.RouteTableId}`;
  return ipv4.result === "failed" ? failed(`${id} has no IPv4 route to DynamoDB`, cure) : ipv4;
}

export async function checkFunctionRoutes({ home, cluster, settings }: Survey): Promise<Finding> {
  const { session, subnets } = await home();
  if (settings.dualStack) {
    const routing = await routingOf(session, subnets);
    return together(await Promise.all(subnets.map((subnet) => checkDualStackWayOut(routing, subnet))));
  }
  const { scheduler, machine } = cluster.policy;
  const isAbroad = machine?.region && machine.region !== session.access.region;
  return checkWaysOut(session, subnets, {
    services: ["dynamodb", "sts", "ec2", "scheduler", "ssm", ...secretStoresOf({ scheduler })],
    internet: isAbroad ? `EC2 in ${machine.region}` : undefined,
  });
}

/** Each set of subnets has to hold every pool that can launch nowhere else. */
export async function checkFreeAddresses({ all, cluster, instances }: Survey): Promise<Finding> {
  const running = (await instances()).filter((instance) => isOf(cluster, instance));
  const runningPools = running.map(({ Tags }) => tagValue(Tags, TAGS.pool) || DEFAULT_POOL);
  const toCome = ({ name, peak }: SurveyedPool) =>
    Math.max(0, peak - runningPools.filter((each) => each === name).length);
  const findings = all.map(async ({ name, subnetIds, subnets }) => {
    const free = sum(await subnets(), ({ AvailableIpAddressCount = 0 }) => AvailableIpAddressCount);
    const confined = all.filter((pool) => pool.subnetIds.every((id) => subnetIds.includes(id)));
    const needed = sum(confined, toCome);
    const detail = `${free} free in ${subnetIds.join(", ")}, for up to ${count(needed, "more machine")}`;
    if (free >= needed) return ok(detail);
    const field = fieldInPool(name, "machine.subnets");
    return failed(
      detail,
      `name larger subnets in ${field} or the deployment's subnets, or lower the maximum`,
    );
  });
  return together(await Promise.all(findings));
}

/** A run dials no address outside the operator's ranges, not even that of a scheduler that it launched. */
export async function checkSchedulerRanges({ settings }: Survey, pool: SurveyedPool): Promise<Finding> {
  const ranges = (await pool.subnets()).flatMap(({ CidrBlock }) => CidrBlock ?? []);
  const outside = ranges.filter(
    (range) => !settings.allowedSchedulerRanges.some((allowed) => contains(allowed, range)),
  );
  if (outside.length === 0) return ok(`allowedSchedulerRanges holds ${ranges.join(", ")}`);
  return failed(
    `a launched scheduler may get an address in ${outside.join(", ")}, which the operator does not allow`,
    "add that to the deployment's allowedSchedulerRanges, or name other subnets",
  );
}
