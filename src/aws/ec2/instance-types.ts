import {
  type _InstanceType,
  DescribeInstanceTypesCommand,
  type EC2Client,
  type InstanceTypeInfo,
  paginateDescribeInstanceTypeOfferings,
  paginateDescribeInstanceTypes,
} from "@aws-sdk/client-ec2";
import { InvalidInputError } from "../../policy/problems.ts";
import { allOf, unless } from "../clients.ts";
import { among } from "./describe.ts";
import type { Session } from "./launch-role.ts";

const MIB = 1024 ** 2;

export interface InstanceType {
  name: string;
  vcpus: number;
  memoryBytes: number;
  architecture: string;
  /** NVIDIA's only. A slice of one counts as one. */
  gpus: number;
  gpuMemoryBytes: number;
  hasSlicedGpu: boolean;
  hasOtherAccelerator: boolean;
  isCurrent: boolean;
  isBurstable: boolean;
  isMetal: boolean;
  isOnFreePlan: boolean;
  markets: string[];
}

function toInstanceType(info: InstanceTypeInfo): InstanceType {
  const { GpuInfo, FpgaInfo, InferenceAcceleratorInfo, MediaAcceleratorInfo, NeuronInfo } = info;
  const nvidia = GpuInfo?.Gpus?.find(({ Manufacturer }) => Manufacturer === "NVIDIA");
  return {
    name: info.InstanceType ?? "",
    vcpus: info.VCpuInfo?.DefaultVCpus ?? 1,
    memoryBytes: (info.MemoryInfo?.SizeInMiB ?? 0) * MIB,
    architecture: info.ProcessorInfo?.SupportedArchitectures?.includes("arm64") ? "arm64" : "x86_64",
    gpus: nvidia ? nvidia.Count || 1 : 0,
    gpuMemoryBytes: (GpuInfo?.TotalGpuMemoryInMiB ?? 0) * MIB,
    hasSlicedGpu: nvidia?.Count === 0,
    hasOtherAccelerator: Boolean(
      (GpuInfo && !nvidia) || FpgaInfo || InferenceAcceleratorInfo || MediaAcceleratorInfo || NeuronInfo,
    ),
    isCurrent: info.CurrentGeneration ?? false,
    isBurstable: info.BurstablePerformanceSupported ?? false,
    isMetal: info.BareMetal ?? false,
    isOnFreePlan: info.FreeTierEligible ?? false,
    markets: info.SupportedUsageClasses ?? [],
  };
}

export async function describeTypes(ec2: EC2Client, names: string[]): Promise<InstanceType[]> {
  const describe = new DescribeInstanceTypesCommand({ InstanceTypes: names as _InstanceType[] });
  const found = (await unless("InvalidInstanceType", ec2.send(describe)))?.InstanceTypes ?? [];
  if (found.length < names.length) {
    const message = `EC2 does not offer all of ${names.join(", ")} in this region; check their spelling`;
    throw new InvalidInputError([{ field: "machine.instanceTypes", message }]);
  }
  return found.map(toInstanceType);
}

/** A search takes seconds, and its answer changes a few times a year, so it is kept while the function is warm. */
const searches = new Map<string, InstanceType[]>();

/** The region's types that pass these filters of EC2's. */
export async function searchTypes({ ec2: client, access }: Session, filters: Record<string, string[]>) {
  const key = JSON.stringify([access.region, filters]);
  const Filters = Object.entries(filters).flatMap(([name, values]) => among(name, values));
  const pages = paginateDescribeInstanceTypes({ client, pageSize: 100 }, { Filters });
  const types = searches.get(key) ?? (await allOf(pages, (page) => page.InstanceTypes?.map(toInstanceType)));
  searches.set(key, types);
  return types;
}

/** Says whether a zone offers a type. Another account's launch role may be too old to ask, and then all do. */
export async function offeringsOf(client: EC2Client, types: string[], zones: string[]) {
  const Filters = [...among("instance-type", types), ...among("location", zones)];
  const pages = paginateDescribeInstanceTypeOfferings(
    { client },
    { LocationType: "availability-zone", Filters },
  );
  const offerings = await unless(
    "UnauthorizedOperation",
    allOf(pages, (page) => page.InstanceTypeOfferings),
  );
  return (type: string, zone: string): boolean =>
    offerings?.some(({ InstanceType, Location }) => InstanceType === type && Location === zone) ?? true;
}
