import { shortHash } from "../../src/policy/hash.ts";
import { SimCloud, toEnd } from "../../src/simulation/cloud.ts";
import type { Cloud, Job, Result } from "../../src/simulation/job.ts";
import { assignedTo } from "../../src/simulation/placement.ts";
import { SimScheduler } from "../../src/simulation/scheduler.ts";

const scrambled = (id: string) => Number.parseInt(shortHash(id), 36) % 997;

/** A job under the rules of Dask's `Adaptive`. */
export function underAdaptive(
  job: Job,
  cloudSettings: Cloud,
  settings: { waitCount: number; targetSeconds: number; intervalSeconds: number },
): Result {
  const scheduler = new SimScheduler(job);
  const cloud = new SimCloud(cloudSettings, scheduler);
  let closeCounts = new Map<string, number>();
  const steps = cloud.drive(() => {
    const target = Math.min(cloudSettings.maximum, scheduler.adaptiveTarget(settings.targetSeconds));
    const surplus = cloud.machines.size - target;
    if (surplus < 0) cloud.launch(-surplus);
    const booting = [...cloud.machines].flatMap(([id, { joined }]) => (joined ? [] : [id]));
    // `Adaptive` takes booting machines from a set, so not by their age.
    booting.sort((a, b) => scrambled(a) - scrambled(b));
    const idle = scheduler.workers.flatMap((worker) => (assignedTo(worker) > 0 ? [] : [worker.name]));
    const unwanted = [...booting, ...idle].slice(0, Math.max(0, surplus));
    closeCounts = new Map(unwanted.map((id) => [id, (closeCounts.get(id) ?? 0) + 1]));
    for (const [id, count] of closeCounts) if (count >= settings.waitCount) cloud.terminate(id);
    return settings.intervalSeconds;
  }, settings.intervalSeconds);
  return toEnd(steps);
}
