import { statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { ENDED_RETENTION_MS } from "../../reconcile/ended.ts";
import type { DeploymentMachines } from "../../reconcile/sweep.ts";
import type { Host } from "./host.ts";

/** The machines of one data folder, for the sweep. */
export const localDeploymentMachines = (host: Host): DeploymentMachines => ({
  name: "this host's machines",
  async survey() {
    host.eraseUnrecorded();
    const machines = await host.list();
    for (const { id, launchedAt } of machines.filter(({ alive }) => !alive)) {
      const printedAt = statSync(host.logOf(id), { throwIfNoEntry: false })?.mtimeMs ?? launchedAt;
      if (Date.now() - printedAt > ENDED_RETENTION_MS) host.erase(id);
      else host.eraseScratch(id);
    }
    return { machines: machines.filter(({ alive }) => alive), clusterIds: host.clustersWithInstalls() };
  },
  terminate: async (ids) => host.stop((await host.list()).filter(({ id }) => ids.includes(id))),
  cleanUp: (strayId) => rm(host.environmentFoldersOf(strayId).installs, { recursive: true, force: true }),
});
