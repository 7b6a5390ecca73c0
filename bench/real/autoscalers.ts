import { join } from "node:path";
import type { Receipt } from "../../src/api/receipts.ts";
import { Api, take } from "../../src/client/api.ts";
import { Host } from "../../src/local/machines/host.ts";
import { localHardware, localMachines } from "../../src/local/machines/machines.ts";
import { startLocal } from "../../src/local/service.ts";
import { planFor } from "../../src/policy/plan.ts";
import { parsePolicy } from "../../src/policy/schema.ts";
import { SECOND } from "../../src/policy/units.ts";
import type { Cluster } from "../../src/reconcile/records.ts";
import { randomId } from "../../src/shared/system.ts";
import { ADAPTIVE_SETTINGS } from "../workloads.ts";
import { type Case, DOUBLED } from "./cases.ts";
import { startScript } from "./script.ts";

/** Where an autoscaler works. */
export interface TrialSetup {
  address: string;
  dataDir: string;
  python: string;
  note(message: string): void;
  fail(error: unknown): void;
  onStop(step: () => unknown): void;
}

const policyFor = ({ cloud }: Case, address: string, scaling = {}) => ({
  scheduler: { address },
  worker: { processes: 1, threads: cloud.threads, memory: "1GiB" },
  scaling: { maximum: `${cloud.maximum} machines`, ...scaling },
});

type ReadReceipts = () => Promise<Receipt[]>;

export function startAutoscaler(one: Case, setup: TrialSetup): Promise<ReadReceipts | undefined> {
  const adaptive = Object.entries(ADAPTIVE_SETTINGS).find(([name]) => name === one.setting)?.[1];
  return adaptive ? startAdaptive(one, setup, adaptive) : startOurs(one, setup);
}

async function startOurs(
  one: Case,
  { address, dataDir, python, note, onStop }: TrialSetup,
): Promise<ReadReceipts> {
  const say = (message: string, { type }: Record<string, unknown> = {}) =>
    note(type ? `${type}: ${message}` : message);
  const bootDelayMs = one.cloud.bootSeconds * SECOND;
  const service = await startLocal({ port: 0, dataDir, python, bootDelayMs, log: { info: say, warn: say } });
  onStop(service.stop);
  const api = new Api(({ path, headers, ...call }) =>
    fetch(service.url + path, { ...call, headers: { ...headers, authorization: `Bearer ${service.token}` } }),
  );
  await api.put(
    "bench",
    policyFor(one, address, { priority: one.setting === DOUBLED ? "balanced" : one.setting }),
  );
  return () => take(api.jobs("bench", { estimates: one.setting === "balanced" }));
}

/** `Adaptive` decides, and local mode's launcher carries it out, so that both sides get the same machines. */
async function startAdaptive(
  one: Case,
  setup: TrialSetup,
  setting: typeof ADAPTIVE_SETTINGS.defaults,
): Promise<undefined> {
  const { address, dataDir, python, note, fail, onStop } = setup;
  const policy = parsePolicy(policyFor(one, address));
  const cluster = { name: "bench", id: randomId(), policy, hardware: localHardware(policy) } as Cluster;
  const { shape } = planFor(policy, cluster.hardware, {}).plan;
  const host = new Host(dataDir);
  const machines = localMachines({ host, python, bootDelayMs: one.cloud.bootSeconds * SECOND }, cluster.id);
  const options = {
    maximum: one.cloud.maximum,
    wait_count: setting.waitCount,
    target_duration: `${setting.targetSeconds}s`,
    interval: `${setting.intervalSeconds}s`,
  };
  const script = startScript(python, [
    join(import.meta.dirname, "adaptive.py"),
    address,
    JSON.stringify(options),
  ]);
  let serving: Promise<void> | undefined;
  onStop(async () => {
    await script.stop();
    await serving;
    await host.stop(await host.list());
  });
  await script.hear<"ready">();

  async function serve(): Promise<void> {
    for (;;) {
      const request = await script.hear<{ launch: number } | { terminate: string[] }>();
      if ("launch" in request) {
        note(`launch ${request.launch}`);
        const order = await machines.prepare({
          cluster,
          role: "workers",
          shape,
          count: request.launch,
          token: randomId(),
        });
        script.tell((await machines.launch(order)).machines);
      } else {
        note(`terminate ${request.terminate.length}`);
        // A cloud answers before the machines are gone, so `Adaptive` does not wait for that.
        machines.terminate(request.terminate).catch(fail);
        script.tell(null);
      }
    }
  }
  serving = serve().catch(fail);
}
