import { BlockList, isIPv4 } from "node:net";
import type { Instance, RequestLaunchTemplateData, Subnet } from "@aws-sdk/client-ec2";
import { type Finding, failed } from "../../api/checks.ts";
import { secretsOf } from "../../policy/objections.ts";
import { DEFAULT_POOL } from "../../policy/pools.ts";
import type { Policy } from "../../policy/schema.ts";
import type { Cluster } from "../../reconcile/records.ts";
import { type PlannedPool, plannedClusterOf } from "../../reconcile/spec.ts";
import { once } from "../../shared/once.ts";
import { among, describeInstances, describeSubnets } from "../ec2/describe.ts";
import type { Session, Sessions } from "../ec2/launch-role.ts";
import { launchDataFor } from "../ec2/launch-templates.ts";
import { type Offer, offersOf, parseOffer } from "../ec2/offers.ts";
import { takesPublicAddress } from "../ec2/public-address.ts";
import { TAGS, tagValue } from "../ec2/tags.ts";
import type { Settings } from "../settings.ts";

/** Stands in for the address of a scheduler that is yet to be launched. Nothing ever dials it. */
const PLACEHOLDER_ADDRESS = "scheduler.invalid:8786";

/** What a look-up throws where its answer settles the check that asked. */
export class Verdict extends Error {
  override name = "Verdict";
  readonly finding: Finding;

  constructor(finding: Finding) {
    super(finding.detail);
    this.finding = finding;
  }
}

export type Checks = Record<string, () => Promise<Finding>>;

export interface SurveyedPool extends PlannedPool {
  /** For a sentence: "the workers", "pool gpu", "the scheduler". */
  label: string;
  tiers: Offer[][];
  subnetIds: string[];
  subnets(): Promise<Subnet[]>;
  launchData(): Promise<RequestLaunchTemplateData>;
  hasPublicAddress(): Promise<boolean>;
}

/** What several checks need. Each look-up is made once, and its failure falls only on the checks that ask for it. */
export interface Survey {
  cluster: Cluster;
  settings: Settings;
  session: Session;
  /** Those of workers. */
  pools: SurveyedPool[];
  /** Absent where someone else runs it. */
  scheduler?: SurveyedPool;
  /** Both of those: all that machines are launched for. */
  all: SurveyedPool[];
  /** All that run in the account and region, whoever launched them. */
  instances(): Promise<Instance[]>;
  /** The reconcile function's network, which is in the deployment's own account and region. */
  home(): Promise<{ session: Session; subnets: Subnet[] }>;
}

/** Whether one IPv4 range holds all of another. A bare address is a range of one. */
export function contains(outer: string, inner: string): boolean {
  const [[network = "", bits = 32], [address = "", innerBits = 32]] = [outer.split("/"), inner.split("/")];
  if (!isIPv4(network)) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits));
  return Number(bits) <= Number(innerBits) && list.check(address);
}

/** A reference starts with its service's name. */
export const secretStoresOf = (policy: Policy): string[] => [
  ...new Set([...secretsOf(policy)].map(([, reference]) => reference.split(":")[0] ?? "")),
];

export const isOf = ({ id }: Cluster, { Tags }: Instance): boolean => tagValue(Tags, TAGS.clusterId) === id;

/** Fails the check that asked, unless EC2 has all of these ids. */
export function requireAll(ids: string[], found: (string | undefined)[], cure: string): void {
  const missing = ids.filter((id) => !found.includes(id));
  if (missing.length > 0) throw new Verdict(failed(`EC2 has no ${missing.join(", ")} here`, cure));
}

async function subnetsNamed({ ec2 }: Session, ids: string[]): Promise<Subnet[]> {
  const subnets = await describeSubnets(ec2, ids);
  const found = subnets.map(({ SubnetId }) => SubnetId);
  const cure = "name subnets of this account and region, in machine.subnets or the deployment's subnets";
  requireAll(ids, found, cure);
  return subnets;
}

function surveyPool(pool: PlannedPool, session: Session, settings: Settings): SurveyedPool {
  const { name, cluster, policy, usual } = pool;
  const isScheduler = pool.role === "scheduler";
  const tiers = offersOf(cluster, settings).map((tier) => tier.map(parseOffer));
  const subnetIds = [...new Set(tiers.flat().map(({ subnet }) => subnet))];
  const address = `${policy.scheduler?.tls ? "tls" : "tcp"}://${PLACEHOLDER_ADDRESS}`;
  const scheduler = isScheduler ? policy.scheduler : { address, ...policy.scheduler };
  const order = {
    cluster: { ...cluster, policy: { ...policy, scheduler } },
    pool: name === DEFAULT_POOL ? undefined : name,
    shape: usual.shape,
    role: pool.role,
    count: 1,
    token: "dry-run",
  };
  const launchData = once(() => launchDataFor(session, order, settings));
  return {
    ...pool,
    label: name === DEFAULT_POOL ? "the workers" : isScheduler ? "the scheduler" : `pool ${name}`,
    tiers,
    subnetIds,
    subnets: once(() => subnetsNamed(session, subnetIds)),
    launchData,
    hasPublicAddress: async () =>
      policy.machine?.launchTemplate
        ? Boolean((await launchData()).NetworkInterfaces?.[0]?.AssociatePublicIpAddress)
        : takesPublicAddress(policy, settings),
  };
}

export function surveyOf(cluster: Cluster, session: Session, sessions: Sessions, settings: Settings): Survey {
  const all = plannedClusterOf(cluster, settings).all.map((pool) => surveyPool(pool, session, settings));
  const scheduler = all.find(({ role }) => role === "scheduler");
  const pools = all.filter((pool) => pool !== scheduler);
  return {
    cluster,
    settings,
    session,
    pools,
    scheduler,
    all,
    instances: once(() =>
      describeInstances(session.ec2, among("instance-state-name", ["pending", "running"])),
    ),
    home: once(async () => {
      const own = await sessions({});
      return { session: own, subnets: await subnetsNamed(own, settings.subnets) };
    }),
  };
}

const WORST_FIRST = ["failed", "skipped", "warning", "ok"] as const;

/** Several findings as one. It has the worst result, and tells of all that is not in order. */
export function together(findings: Finding[]): Finding {
  const result = WORST_FIRST.find((each) => findings.some((finding) => finding.result === each)) ?? "skipped";
  const told = findings.filter((finding) => (finding.result === "ok") === (result === "ok"));
  const joined = (part: "detail" | "cure") =>
    [...new Set(told.flatMap((each) => each[part] ?? []))].join("; ");
  return { result, detail: joined("detail"), cure: joined("cure") || undefined };
}
