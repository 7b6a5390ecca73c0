import { type _InstanceType, DescribeInstanceTypesCommand, type Instance } from "@aws-sdk/client-ec2";
import {
  GetAWSDefaultServiceQuotaCommand,
  GetServiceQuotaCommand,
  ServiceQuotasClient,
} from "@aws-sdk/client-service-quotas";
import { type Finding, failed, ok, skipped, warning } from "../../api/checks.ts";
import { fieldsInPool } from "../../policy/pools.ts";
import { count } from "../../policy/units.ts";
import { sum } from "../../scaling/state.ts";
import { once } from "../../shared/once.ts";
import { timeouts, unless } from "../clients.ts";
import { type Quota, quotaOf, sizeThatFits } from "../ec2/quotas.ts";
import { type Checks, isOf, type Survey, type SurveyedPool } from "./survey.ts";

function quotasOf({ tiers }: SurveyedPool): Quota[] {
  const quotas = tiers.flat().map(quotaOf);
  return [...new Map(quotas.map((quota) => [quota.name, quota])).values()];
}

export async function readLimit(
  client: ServiceQuotasClient,
  { code: QuotaCode }: Quota,
): Promise<number | undefined> {
  if (!QuotaCode) return undefined;
  const request = { ServiceCode: "ec2", QuotaCode };
  // An account has a value of its own only for some quotas.
  const own = await unless("NoSuchResourceException", client.send(new GetServiceQuotaCommand(request)));
  return (own ?? (await client.send(new GetAWSDefaultServiceQuotaCommand(request)))).Quota?.Value;
}

export function usedBy(instances: Instance[], { name }: Quota): number {
  return sum(instances, ({ InstanceLifecycle: market = "on-demand", InstanceType: type = "", CpuOptions }) =>
    quotaOf({ market, type }).name === name
      ? (CpuOptions?.CoreCount ?? 0) * (CpuOptions?.ThreadsPerCore ?? 1)
      : 0,
  );
}

/** How to keep the pools of workers within so many vCPUs, where any size would. */
function changeToFit(
  room: number,
  users: SurveyedPool[],
  quota: Quota,
  largestOf: (pool: SurveyedPool) => number,
): string | undefined {
  const [pool, another] = users.filter(({ role, peak }) => role === "workers" && peak > 0);
  if (!pool || room <= 0) return undefined;
  if (another) return `lower the pools' maximums to ${count(room, "vCPU")} in all`;
  const { change } = sizeThatFits(room, { ...pool.hardware, vcpus: largestOf(pool) }, quota);
  return change && fieldsInPool(pool.name, change);
}

/** One check for each quota that the cluster's pools draw on, by its name. */
export function quotaChecks(survey: Survey): Checks {
  const { session, all: pools, cluster, instances } = survey;
  const client = new ServiceQuotasClient({ ...timeouts(), ...session.access });
  const quotas = new Map(pools.flatMap(quotasOf).map((quota) => [quota.name, quota]));
  const limits = new Map([...quotas].map(([name, quota]) => [name, once(() => readLimit(client, quota))]));
  const limitOf = async ({ name }: Quota) => limits.get(name)?.();
  const sizes = once(async () => {
    const describe = ({ tiers }: SurveyedPool) => {
      const types = [...new Set(tiers.flat().map(({ type }) => type as _InstanceType))];
      return session.ec2.send(new DescribeInstanceTypesCommand({ InstanceTypes: types }));
    };
    const types = (await Promise.all(pools.map(describe))).flatMap(({ InstanceTypes = [] }) => InstanceTypes);
    return new Map<unknown, number>(
      types.map((type) => [type.InstanceType, type.VCpuInfo?.DefaultVCpus ?? 1]),
    );
  });

  async function check(quota: Quota): Promise<Finding> {
    const [limit, vcpus, running] = await Promise.all([limitOf(quota), sizes(), instances()]);
    if (limit === undefined)
      return skipped(
        `no vCPU quota is known for ${quota.name} instances`,
        "look it up in the Service Quotas console",
      );
    const sizesIn = ({ tiers }: SurveyedPool, { name }: Quota) =>
      tiers.flat().flatMap((offer) => (quotaOf(offer).name === name ? (vcpus.get(offer.type) ?? 1) : []));
    /** The machines that a pool could get under its other quotas. One that cannot be read may have room for all. */
    async function elsewhere(pool: SurveyedPool): Promise<number> {
      const others = quotasOf(pool).filter(({ name }) => name !== quota.name);
      const rooms = others.map(async (other) => {
        const room = await limitOf(other).catch(() => undefined);
        return room === undefined ? pool.peak : Math.floor(room / Math.min(...sizesIn(pool, other)));
      });
      return sum(await Promise.all(rooms), (room) => room);
    }
    const users = pools.filter((pool) => sizesIn(pool, quota).length > 0);
    const largestOf = (pool: SurveyedPool) => Math.max(...sizesIn(pool, quota));
    const most = sum(users, (pool) => pool.peak * largestOf(pool));
    const leasts = users.map(
      async (pool) => Math.max(0, pool.peak - (await elsewhere(pool))) * Math.min(...sizesIn(pool, quota)),
    );
    const least = sum(await Promise.all(leasts), (each) => each);
    const others = running.filter((instance) => !isOf(cluster, instance));
    const taken = usedBy(others, quota);

    const machines = sum(users, ({ peak }) => peak);
    const detail = `the quota is ${count(limit, "vCPU")}, other instances use ${taken}, and ${count(machines, "machine")} would take up to ${most}`;
    if (most === 0 || taken + most <= limit) return ok(detail);
    const room = limit - taken - sum(users, (pool) => (pool.role === "scheduler" ? pool.hardware.vcpus : 0));
    const change = changeToFit(room, users, quota, largestOf);
    const cure = `${change ? `${change}, or ` : ""}run: aws service-quotas request-service-quota-increase --region ${session.access.region} --service-code ec2 --quota-code ${quota.code} --desired-value ${taken + most}`;
    return least > limit ? failed(detail, cure) : warning(detail, cure);
  }
  return Object.fromEntries([...quotas.values()].map((quota) => [quota.name, () => check(quota)]));
}
