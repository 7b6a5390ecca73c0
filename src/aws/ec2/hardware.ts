import type { EC2Client } from "@aws-sdk/client-ec2";
import type { PoolContext } from "../../api/services.ts";
import { changesBetween } from "../../policy/merge-patch.ts";
import { needOf } from "../../policy/need.ts";
import { isAllowed } from "../../policy/objections.ts";
import type { Hardware } from "../../policy/plan.ts";
import { InvalidInputError, type Problem } from "../../policy/problems.ts";
import type { Policy } from "../../policy/schema.ts";
import { aboutBytes, count, parseBytes } from "../../policy/units.ts";
import type { Settings } from "../settings.ts";
import { describeTypes, type InstanceType } from "./instance-types.ts";
import { chooseTypes, type Search } from "./type-choice.ts";

type Worker = NonNullable<Policy["worker"]>;
type Ec2Hardware = Hardware & Required<Pick<Hardware, "ec2">>;

/** The fields that a choice of types rests on. A change to any of them replaces the machines anyway. */
const DECIDES_TYPES =
  /^(worker\.(processes|threads|memory|gpus)|machine\.(instanceTypes|market|subnets|role|region))$/;

function misfits({ processes = 1, threads, memory, gpus = 0 }: Worker, type: InstanceType) {
  const problems: Problem[] = [];
  const refuse = (field: string, each: string, has: string) => {
    const message = `${count(processes, "worker")} of ${each} will not fit the ${has} of ${type.name}; lower it, choose larger instance types, or name none to have them chosen`;
    problems.push({ field, message });
  };
  const cpuField = threads ? "worker.threads" : "worker.processes";
  if (processes * (threads ?? 1) > type.vcpus)
    refuse(cpuField, count(threads ?? 1, "thread"), count(type.vcpus, "vCPU"));
  if (memory && processes * parseBytes(memory) > type.memoryBytes)
    refuse("worker.memory", memory, aboutBytes(type.memoryBytes));
  if (processes * gpus > type.gpus) refuse("worker.gpus", count(gpus, "GPU"), count(type.gpus, "NVIDIA GPU"));
  return problems;
}

/** The least vCPUs and memory among the types, so that every machine of a cluster counts the same. */
function hardwareOf(types: InstanceType[], instanceTypes: string[], worker: Worker): Ec2Hardware {
  const problems = types.flatMap((type) => misfits(worker, type));
  const [architecture = "x86_64", other] = new Set(types.map((type) => type.architecture));
  if (other) {
    const message = "mixes Arm and x86 types, which no one AMI boots; choose types of one kind";
    problems.push({ field: "machine.instanceTypes", message });
  }
  if (problems.length > 0) throw new InvalidInputError(problems);
  // Docker refuses to pass on devices that a machine lacks.
  const gpu = types.every(({ gpus }) => gpus > 0);
  return {
    vcpus: Math.min(...types.map(({ vcpus }) => vcpus)),
    memoryBytes: Math.min(...types.map(({ memoryBytes }) => memoryBytes)),
    ec2: { instanceTypes, architecture, ...(gpu && { gpu }) },
  };
}

export const smallestOf = async (ec2: EC2Client, instanceTypes: string[], worker: Worker = {}) =>
  hardwareOf(await describeTypes(ec2, instanceTypes), instanceTypes, worker);

/**
 * The types that a pool names. Where it names none, those of the top level or the operator, if its workers fit them.
 * Otherwise they are chosen, once: other types could change the workers' shape, and so replace every machine.
 */
export async function hardwareFor(
  policy: Policy,
  { earlier, inheritsTypes }: PoolContext,
  settings: Settings,
  lookUp: Pick<Search, "session" | "zones" | "pricesOf">,
): Promise<Hardware> {
  const { worker = {}, machine = {} } = policy;
  const names = machine.instanceTypes ?? settings.instanceTypes;
  const usual = await describeTypes(lookUp.session.ec2, names);
  const need = needOf(policy, settings);
  if (!need || (machine.instanceTypes && !inheritsTypes)) return hardwareOf(usual, names, worker);

  const areAllowed = (types: string[]) =>
    types.every((type) => isAllowed(type, settings.allowedInstanceTypes));
  const isAsBefore =
    earlier && !changesBetween(earlier.policy, policy).some(({ field }) => DECIDES_TYPES.test(field));
  const kept =
    isAsBefore && areAllowed(earlier.hardware.ec2?.instanceTypes ?? []) ? earlier.hardware : undefined;
  if (kept?.ec2?.choice) return kept;
  const holdsNeed = (type: InstanceType) =>
    misfits(worker, type).length === 0 && type.memoryBytes >= need.memoryBytes;
  if (areAllowed(names) && usual.every(holdsNeed)) return hardwareOf(usual, names, worker);
  if (kept?.ec2) return kept;

  // The image is built for the usual types, and a sync is locked for them.
  const architecture = usual[0]?.architecture ?? "x86_64";
  const { types, choice } = await chooseTypes({ ...lookUp, policy, need, architecture, limits: settings });
  const hardware = hardwareOf(
    types,
    types.map(({ name }) => name),
    worker,
  );
  return { ...hardware, ec2: { ...hardware.ec2, choice } };
}
