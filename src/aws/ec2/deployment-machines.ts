import type { AccountRegion } from "../../reconcile/records.ts";
import type { DeploymentMachines } from "../../reconcile/sweep.ts";
import { errorName } from "../clients.ts";
import type { Settings } from "../settings.ts";
import { listInstances, terminateInstances } from "./instances.ts";
import { describeAccountRegion, type Sessions } from "./launch-role.ts";
import { listTemplates, removeTemplates } from "./launch-templates.ts";
import { ofDeployment, TAGS, tagValue } from "./tags.ts";

export function machinesIn(
  accountRegion: AccountRegion,
  wasUsed: boolean,
  sessions: Sessions,
  settings: Settings,
): DeploymentMachines {
  const ec2 = async () => (await sessions(accountRegion)).ec2;
  async function survey() {
    const [instances, templates] = await Promise.all([
      listInstances(await ec2(), ofDeployment(settings)),
      listTemplates(await ec2(), ofDeployment(settings)),
    ]);
    return {
      machines: instances.filter(({ power }) => power !== "gone"),
      clusterIds: [...new Set(templates.map(({ Tags }) => tagValue(Tags, TAGS.clusterId)))],
    };
  }
  return {
    name: describeAccountRegion(accountRegion, settings),
    survey: () =>
      survey().catch((error) => {
        // It may want an external id that no policy has given yet, and then nothing was ever launched there.
        if (wasUsed || !/^(AccessDenied|AuthFailure|UnauthorizedOperation)/.test(errorName(error)))
          throw error;
        return { machines: [], clusterIds: [] };
      }),
    terminate: async (ids) => (await terminateInstances(await ec2(), ids)).terminated,
    cleanUp: async (clusterId) => removeTemplates(await ec2(), clusterId),
  };
}

/** Every allowed role in every allowed region, and any other that was used and can still be reached. */
export function ec2DeploymentMachines(
  used: AccountRegion[],
  sessions: Sessions,
  settings: Settings,
): DeploymentMachines[] {
  const roles = [undefined, ...settings.allowedRoles];
  const allowed = roles.flatMap((role) => {
    const { externalId } = used.findLast((accountRegion) => accountRegion.role === role) ?? {};
    return settings.allowedRegions.map((region) => ({ role, externalId, region }));
  });
  const reachable = [{}, ...used].filter(({ role }: AccountRegion) => roles.includes(role));
  const groups = [
    ...allowed.map((accountRegion) => machinesIn(accountRegion, false, sessions, settings)),
    ...reachable.map((accountRegion) => machinesIn(accountRegion, true, sessions, settings)),
  ];
  return [...new Map(groups.map((group) => [group.name, group])).values()];
}
