import { sum } from "../../src/scaling/state.ts";
import type { Resource } from "../template.ts";

/** AWS's list prices in us-east-1, in US dollars, with no free tier. */
const PRICES = {
  natGatewayHour: 0.045,
  publicAddressHour: 0.005,
  alarmMonth: 0.1,
  metricMonth: 0.3,
  lambdaGbSecond: 0.0000133334,
  lambdaRequest: 0.0000002,
  tableRead: 0.000000125,
  tableWrite: 0.000000625,
  /** With point-in-time recovery. */
  tableGbMonth: 0.45,
  bucketGbMonth: 0.023,
  logGb: 0.5,
};
const HOURS_A_MONTH = 730;

/** What one sweep uses with no cluster, its call of the reconcile function included. All but `metrics` are estimates. */
const IDLE_SWEEP = { metrics: 2, gbSeconds: 0.75, requests: 2, reads: 20, writes: 2, logGb: 0.000003 };
/** An estimate of what a table or a bucket holds with no cluster, such as prices and the functions' code. */
const STORED_GB = 0.02;

function sweepsCost(schedule: unknown): number | undefined {
  const [, minutes] = /^rate\((\d+) minutes?\)$/.exec(String(schedule)) ?? [];
  if (!minutes) return undefined;
  const each =
    IDLE_SWEEP.gbSeconds * PRICES.lambdaGbSecond +
    IDLE_SWEEP.requests * PRICES.lambdaRequest +
    IDLE_SWEEP.reads * PRICES.tableRead +
    IDLE_SWEEP.writes * PRICES.tableWrite +
    IDLE_SWEEP.logGb * PRICES.logGb;
  return ((HOURS_A_MONTH * 60) / Number(minutes)) * each + IDLE_SWEEP.metrics * PRICES.metricMonth;
}

const BILLED: Record<string, [part: string, usd: number]> = {
  "AWS::EC2::NatGateway": ["the NAT gateway", PRICES.natGatewayHour * HOURS_A_MONTH],
  "AWS::EC2::EIP": ["the NAT gateway's address", PRICES.publicAddressHour * HOURS_A_MONTH],
  "AWS::CloudWatch::Alarm": ["alarms", PRICES.alarmMonth],
  "AWS::DynamoDB::Table": ["storage", STORED_GB * PRICES.tableGbMonth],
  "AWS::S3::Bucket": ["storage", STORED_GB * PRICES.bucketGbMonth],
};

/** Free, or billed only by use. */
const FREE = [
  /^AWS::(IAM|ApiGatewayV2|Logs)::/,
  /^AWS::Lambda::(Function|Permission|EventInvokeConfig)$/,
  /^AWS::EC2::(VPC|Subnet|Route|SecurityGroup|(EgressOnly)?InternetGateway)/,
  /^(AWS::(S3::BucketPolicy|Events::(EventBus|Rule)|Scheduler::ScheduleGroup)|Custom::Guard)$/,
];

/** A month's price, or nothing where it is not known. */
function priceOf({ Type, Properties = {} }: Resource): [part: string, usd: number | undefined] {
  if (Properties.ScheduleExpression)
    return ["the sweep and its metrics", sweepsCost(Properties.ScheduleExpression)];
  if (Properties.VpcEndpointType === "Interface") return [Type, undefined];
  return BILLED[Type] ?? [Type, FREE.some((pattern) => pattern.test(Type)) ? 0 : undefined];
}

export interface IdleCost {
  monthlyUsd: number;
  parts: Map<string, number>;
  /** What is left out of the sum, such as a permanent scheduler. */
  unpriced: string[];
}

/** A month of these resources with no cluster. */
export function idleCostOf(resources: Resource[]): IdleCost {
  const parts = new Map<string, number>();
  const unpriced = new Set<string>();
  for (const [part, usd] of resources.map(priceOf)) {
    if (usd === undefined) unpriced.add(part);
    else if (usd > 0) parts.set(part, (parts.get(part) ?? 0) + usd);
  }
  const monthlyUsd = Math.round(100 * sum([...parts.values()], (usd) => usd)) / 100;
  return { monthlyUsd, parts, unpriced: [...unpriced] };
}
