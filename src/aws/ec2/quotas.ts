import type { Hardware } from "../../policy/plan.ts";
import { count } from "../../policy/units.ts";
import type { Offer } from "./offers.ts";

/** EC2 counts vCPUs by the letters that start a type's name, and by market. */
const FAMILIES: [letters: RegExp, name: string, onDemand: string, spot?: string][] = [
  [/^([acdhimrtz]|im|is)$/, "Standard", "L-1216C47A", "L-34B43A08"],
  [/^(g|gr|vt)$/, "G and VT", "L-DB2E81BA", "L-3819A6DF"],
  [/^p$/, "P", "L-417A185B", "L-7212CCBC"],
  [/^x$/, "X", "L-7295265B", "L-E3A00192"],
  [/^f$/, "F", "L-74FC7D96", "L-88CF9481"],
  [/^dl$/, "DL", "L-6E869C2A", "L-85EED4F7"],
  [/^inf$/, "Inf", "L-1945791B", "L-B5D1601B"],
  [/^trn$/, "Trn", "L-2C3B7624", "L-6B0D517C"],
  [/^hpc$/, "HPC", "L-F7808C92"],
  [/^u$/, "High Memory", "L-43DA4232"],
];

export interface Quota {
  name: string;
  code?: string;
}

export function quotaOf({ market, type }: Omit<Offer, "subnet">): Quota {
  const [letters = ""] = type.split(/[^a-z]/);
  const [, family = letters, onDemand, spot] = FAMILIES.find(([pattern]) => pattern.test(letters)) ?? [];
  return { name: `${market} ${family}`, code: market === "spot" ? spot : onDemand };
}

/** The smallest Standard types that suit a worker. */
const SMALL = { vcpus: 2, x86_64: "m7i.large", arm64: "m7g.large" };

/** What so many vCPUs of a quota hold of a pool's machines, and the change to the policy that fits them. */
export function sizeThatFits(room: number, { vcpus, ec2 }: Hardware, quota: Quota) {
  const machines = Math.floor(room / vcpus);
  if (machines > 0)
    return {
      holds: `${count(machines, "machine")} of ${vcpus} vCPUs`,
      change: `set the maximum to "${count(machines, "machine")}"`,
    };
  const holds = `no machine of ${vcpus} vCPUs`;
  const smaller = Math.floor(room / SMALL.vcpus);
  // Types that were chosen are the smallest that hold the workers.
  if (smaller <= 0 || ec2?.choice || !quota.name.endsWith("Standard")) return { holds };
  const type = ec2?.architecture === "arm64" ? SMALL.arm64 : SMALL.x86_64;
  return {
    holds,
    change: `set machine.instanceTypes to [${type}] and the maximum to "${count(smaller, "machine")}"`,
  };
}

/** The machines that a fleet's pool makes, and the cluster's launched scheduler. */
export interface Sizes {
  workers: Hardware;
  scheduler?: Hardware;
}

/** For a refusal by a vCPU quota. Only on-demand's message gives the quota's value, and none gives its use. */
export function quotaCure(offer: Offer, message: string, sizes?: Sizes): string {
  const quota = quotaOf(offer);
  const name = `the ${quota.name} vCPU quota${quota.code ? ` (${quota.code})` : ""}`;
  const [, limit] = /vCPU limit of (\d+)/.exec(message) ?? [];
  if (!limit || !sizes)
    return `raise ${name} in Service Quotas; "dask-autoscaler doctor --deployment NAME" gives a size that fits`;
  const { workers, scheduler } = sizes;
  const [type = ""] = scheduler?.ec2?.instanceTypes ?? [];
  const reserved =
    scheduler && quotaOf({ market: "on-demand", type }).name === quota.name ? scheduler.vcpus : 0;
  const { holds, change } = sizeThatFits(Number(limit) - reserved, workers, quota);
  const beside = reserved > 0 ? " beside the scheduler" : "";
  return `with nothing else running, ${name} holds ${holds}${beside}; ${change ? `${change}, or ` : ""}raise it in Service Quotas`;
}
