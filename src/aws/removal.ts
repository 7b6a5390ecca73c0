import { count } from "../policy/units.ts";
import { accountRegionsOf } from "../reconcile/account-regions.ts";
import { allClusters } from "../reconcile/all-clusters.ts";
import { ec2DeploymentMachines } from "./ec2/deployment-machines.ts";
import type { wire } from "./wiring.ts";

type Wiring = ReturnType<typeof wire>;

const NAMES_TOLD = 10;
const some = (names: string[]) =>
  names.slice(0, NAMES_TOLD).join(", ") + (names.length > NAMES_TOLD ? ", …" : "");

async function strayMachines({ settings, services, notes, sessionsOf }: Wiring): Promise<string[]> {
  const used = [
    ...(await allClusters(services.store)).flatMap(accountRegionsOf),
    ...(await notes.accountRegions.read()),
  ];
  const groups = ec2DeploymentMachines(used, sessionsOf({ helper: "guard" }), settings);
  const machines = (await Promise.all(groups.map((each) => each.survey()))).flatMap(
    (found) => found.machines,
  );
  const known = new Set((await allClusters(services.store)).map(({ id }) => id));
  return [...new Set(machines.filter(({ clusterId }) => !known.has(clusterId)).map(({ id }) => id))];
}

/** Throws while removing the stack would leave machines running, or while that cannot be told. */
export async function checkRemovable(wiring: Wiring): Promise<void> {
  const names = (await allClusters(wiring.services.store)).map(({ name }) => name);
  if (names.length > 0) {
    throw new Error(
      `the deployment still has ${count(names.length, "cluster")} (${some(names)}); run "dask-autoscaler delete --all --url URL" with this stack's DaskAutoscalerUrl, wait until they are gone, then remove the stack again`,
    );
  }
  const strays = await strayMachines(wiring);
  if (strays.length > 0) {
    throw new Error(
      `the deployment still has ${count(strays.length, "machine")} (${some(strays)}); terminate them, or give the sweep ten minutes, then remove the stack again`,
    );
  }
}

/** Over a table that does not know the running machines, the sweep would terminate them all. */
export async function checkTableKnowsMachines(wiring: Wiring): Promise<void> {
  const strays = await strayMachines(wiring);
  if (strays.length > 0) {
    throw new Error(
      `table ${wiring.settings.table} does not know the running machines (${some(strays)}); delete their clusters before changing keptTable`,
    );
  }
}
