import { isIPv4 } from "node:net";
import {
  DescribeNetworkInterfacesCommand,
  DescribeSecurityGroupsCommand,
  type IpPermission,
  type SecurityGroup,
  type Subnet,
} from "@aws-sdk/client-ec2";
import { type Finding, failed, ok, skipped, warning } from "../../api/checks.ts";
import { PRIVATE_RANGES } from "../../dask/allowed-addresses.ts";
import { parseAddress } from "../../policy/address.ts";
import { once } from "../../shared/once.ts";
import { among } from "../ec2/describe.ts";
import type { Session } from "../ec2/launch-role.ts";
import {
  type Checks,
  contains,
  requireAll,
  type Survey,
  type SurveyedPool,
  together,
  Verdict,
} from "./survey.ts";

type Ports = [from: number, to: number];
const spell = (ports: Ports) => `TCP ${[...new Set(ports)].join("-")}`;

const SCHEDULER_PORTS: Ports = [8786, 8786];
/** A worker listens on whichever of these Linux hands it. */
const EPHEMERAL_PORTS: Ports = [32768, 60999];

const GROUPS_CURE =
  "name security groups of this account and region, in the policy or the deployment's parameters";

/** One end of a connection. */
interface End {
  label: string;
  groups: SecurityGroup[];
  /** The addresses that it may have. */
  ranges: string[];
}
type Listener = End & { ports: Ports };

/** Rules may share the ports out between them. */
function cover(rules: IpPermission[], [from, to]: Ports): boolean {
  if (rules.some(({ IpProtocol }) => IpProtocol === "-1")) return true;
  const tcp = rules.filter(({ IpProtocol }) => IpProtocol === "tcp" || IpProtocol === "6");
  let next = from;
  for (const { FromPort = 0, ToPort = 0 } of tcp.sort((a, b) => (a.FromPort ?? 0) - (b.FromPort ?? 0)))
    if (FromPort <= next) next = Math.max(next, ToPort + 1);
  return next > to;
}

function checkRules(own: End, way: "inbound" | "outbound", peer: End, ports: Ports): Finding | undefined {
  const rules = own.groups.flatMap(
    (group) => (way === "inbound" ? group.IpPermissions : group.IpPermissionsEgress) ?? [],
  );
  const names = ({ UserIdGroupPairs = [], IpRanges = [] }: IpPermission, range: string) =>
    UserIdGroupPairs.some((pair) => peer.groups.some(({ GroupId }) => GroupId === pair.GroupId)) ||
    IpRanges.some(({ CidrIp }) => CidrIp && contains(CidrIp, range));
  const rulesFor = (range: string, counts: typeof names) => rules.filter((rule) => counts(rule, range));
  const allowedBy = (counts: typeof names) =>
    peer.ranges.every((range) => cover(rulesFor(range, counts), ports));
  if (allowedBy(names)) return undefined;

  const ids = own.groups.map(({ GroupId }) => GroupId);
  const tcp = `${spell(ports)} ${way === "inbound" ? "from" : "to"}`;
  const isNeighbour = peer.groups[0]?.VpcId === own.groups[0]?.VpcId;
  const source = isNeighbour ? peer.groups[0]?.GroupId : peer.ranges.join(", ");
  if (allowedBy((rule, range) => names(rule, range) || Boolean(rule.PrefixListIds?.length)))
    return skipped(
      `${ids.join(", ")} allows ${tcp} a prefix list`,
      `see that it holds ${peer.ranges.join(", ")}`,
    );
  return failed(
    `no rule of ${ids.join(", ")} allows ${tcp} ${peer.label}`,
    `add an ${way} rule to ${ids[0]}: ${tcp} ${source}`,
  );
}

function checkFlow(from: End, to: Listener): Finding {
  const directions = [checkRules(from, "outbound", to, to.ports), checkRules(to, "inbound", from, to.ports)];
  const faults = directions.filter((fault) => fault !== undefined);
  return faults.length > 0 ? together(faults) : ok(`the groups allow ${spell(to.ports)} to ${to.label}`);
}

/** A narrower rule may lead to endpoints or to a proxy, so it is only a warning. */
function checkHttps(from: End): Finding {
  const anywhere = { label: "the internet", groups: [], ranges: ["0.0.0.0/0"] };
  const { detail, cure } = checkRules(from, "outbound", anywhere, [443, 443]) ?? {};
  if (!detail) return ok(`the groups let ${from.label} out on TCP 443`);
  return warning(detail, `unless its rules reach the image's registry and AWS another way, ${cure}`);
}

/** A narrower rule may name AWS's own ranges, so it is only a warning. */
function checkIpv6Https({ label, groups }: End): Finding {
  const rules = groups
    .flatMap(({ IpPermissionsEgress = [] }) => IpPermissionsEgress)
    .filter(({ Ipv6Ranges = [] }) => Ipv6Ranges.some(({ CidrIpv6 }) => CidrIpv6 === "::/0"));
  if (cover(rules, [443, 443])) return ok(`the groups let ${label} out on TCP 443 over IPv6`);
  const ids = groups.map(({ GroupId }) => GroupId);
  return warning(
    `no rule of ${ids.join(", ")} allows TCP 443 to the internet over IPv6`,
    `unless its rules reach AWS another way, add an outbound rule to ${ids[0]}: TCP 443 to ::/0`,
  );
}

/** For machines with a public address. Dask runs the code of whoever reaches one of its ports. */
function checkClosed({ label, groups }: End): Finding {
  const findings = groups.flatMap(({ GroupId, IpPermissions = [] }) =>
    IpPermissions.filter(({ IpProtocol = "" }) => ["-1", "tcp", "6"].includes(IpProtocol))
      .flatMap(({ IpRanges = [] }) => IpRanges.flatMap(({ CidrIp }) => CidrIp ?? []))
      .filter((range) => !PRIVATE_RANGES.some((each) => contains(each, range)))
      .map((range) =>
        (range.endsWith("/0") ? failed : warning)(
          `${GroupId} lets ${range} in, to machines that have a public address`,
          `remove that inbound rule from ${GroupId}, unless you trust all of ${range} to run code there`,
        ),
      ),
  );
  return findings.length > 0 ? together(findings) : ok(`no port of ${label} is open to the internet`);
}

async function groupsNamed({ ec2 }: Session, ids: string[]): Promise<SecurityGroup[]> {
  const describe = new DescribeSecurityGroupsCommand({ Filters: among("group-id", ids) });
  const { SecurityGroups = [] } = await ec2.send(describe);
  const found = SecurityGroups.map(({ GroupId }) => GroupId);
  requireAll(ids, found, GROUPS_CURE);
  return SecurityGroups;
}

async function endIn(session: Session, label: string, ids: string[], subnets: Subnet[]): Promise<End> {
  const groups = await groupsNamed(session, ids);
  const stray = groups.find(({ VpcId }) => subnets.some((subnet) => subnet.VpcId !== VpcId));
  if (stray) {
    const detail = `${stray.GroupId} is not of the VPC that holds the subnets of ${label}`;
    throw new Verdict(failed(detail, "name security groups and subnets of one VPC"));
  }
  return { label, groups, ranges: subnets.flatMap(({ CidrBlock }) => CidrBlock ?? []) };
}

function workerPortsOf({ policy }: SurveyedPool): Ports {
  const [, from, to = from] =
    /--worker-port[= ](\d+)(?::(\d+))?/.exec(policy.worker?.args?.join(" ") ?? "") ?? [];
  return from ? [Number(from), Number(to)] : EPHEMERAL_PORTS;
}

async function poolEnd({ session, scheduler }: Survey, pool: SurveyedPool): Promise<Listener> {
  const ids = (await pool.launchData()).NetworkInterfaces?.[0]?.Groups ?? [];
  const ports = pool === scheduler ? SCHEDULER_PORTS : workerPortsOf(pool);
  return { ...(await endIn(session, pool.label, ids, await pool.subnets())), ports };
}

/** A scheduler that someone else runs is found by its address, in the VPC of the workers. */
async function foreignScheduler({ session, pools }: Survey, address: string): Promise<Listener> {
  const { host, port } = parseAddress(address);
  const ip = /^ip(?:-\d+){4}(?=\.|$)/.exec(host)?.[0].slice(3).replaceAll("-", ".") ?? host;
  const byHand = `see that it takes TCP ${port} from the workers and from the reconcile function, and can reach the workers`;
  if (!isIPv4(ip))
    throw new Verdict(skipped(`${host} is not an IPv4 address, so its security groups are unknown`, byHand));
  const subnets = (await Promise.all(pools.map((pool) => pool.subnets()))).flat();
  const Filters = among("addresses.private-ip-address", [ip]);
  const { NetworkInterfaces = [] } = await session.ec2.send(
    new DescribeNetworkInterfacesCommand({ Filters }),
  );
  const found = NetworkInterfaces.find(({ VpcId }) => subnets.some((subnet) => subnet.VpcId === VpcId));
  const ids = found?.Groups?.flatMap(({ GroupId }) => GroupId ?? []) ?? [];
  const ports: Ports = [port, port];
  const ranges = [`${ip}/32`];
  if (ids.length > 0)
    return { label: "the scheduler", groups: await groupsNamed(session, ids), ranges, ports };
  const around = subnets.find(({ CidrBlock }) => CidrBlock && contains(CidrBlock, `${ip}/32`));
  if (found || !around)
    throw new Verdict(skipped(`no security group of the workers' VPC is known for ${ip}`, byHand));
  const detail = `nothing of this account has the address ${ip} in ${around.SubnetId}`;
  throw new Verdict(failed(detail, "start the scheduler, or mend scheduler.address"));
}

/** The connections that a cluster needs, by name. Routes between VPCs and network ACLs are not looked at. */
export function connectionChecks(survey: Survey): Checks {
  const { cluster, pools, all, scheduler: launched, settings } = survey;
  const workers = once(() => Promise.all(pools.map((pool) => poolEnd(survey, pool))));
  const address = cluster.policy.scheduler?.address ?? "";
  const scheduler = once(() => (launched ? poolEnd(survey, launched) : foreignScheduler(survey, address)));
  async function reconcile(): Promise<End> {
    const { session, subnets } = await survey.home();
    return endIn(session, "the reconcile function", settings.functionSecurityGroups, subnets);
  }
  const exposureOf = async (pool: SurveyedPool) =>
    (await pool.hasPublicAddress())
      ? checkClosed(await poolEnd(survey, pool))
      : ok(`no machine of ${pool.label} has a public address`);
  const between =
    (sources: () => Promise<End | End[]>, targets: () => Promise<Listener | Listener[]>) => async () => {
      const [from, to] = await Promise.all([sources(), targets()]);
      return together(
        [from].flat().flatMap((source) => [to].flat().map((target) => checkFlow(source, target))),
      );
    };
  return {
    "workers to scheduler": between(workers, scheduler),
    "scheduler to workers": between(scheduler, workers),
    "among workers": between(workers, workers),
    "function to scheduler": between(reconcile, scheduler),
    "machines to the internet": async () =>
      together(await Promise.all(all.map(async (pool) => checkHttps(await poolEnd(survey, pool))))),
    ...(settings.dualStack && {
      "function to AWS": async () => checkIpv6Https(await reconcile()),
      "internet to machines": async () => together(await Promise.all(all.map(exposureOf))),
    }),
  };
}
