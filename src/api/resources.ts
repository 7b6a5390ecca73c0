import type { Context } from "hono";
import * as z from "zod";
import { HttpError } from "./problem.ts";
import type { ApiServices } from "./services.ts";

export const CLUSTER_ID = /^[\w-]{1,64}$/;

export const resourcesSchema = z.object({
  machines: z.array(z.string()).describe("The ids of its machines that are still billed."),
  launchData: z.boolean().describe("It has a launch template or, in local mode, installed packages."),
  state: z.boolean().describe("The table has its state."),
});
export type Resources = z.infer<typeof resourcesSchema>;

/** Asks the cloud itself, and so also finds what a cluster's runs have lost track of. */
export async function resourcesOf(context: Context, services: ApiServices): Promise<Resources> {
  const id = context.req.query("clusterId") ?? "";
  if (!CLUSTER_ID.test(id))
    throw new HttpError(400, "give a cluster's id, as its status has it", "clusterId");
  if (!services.surveyMachines) throw new HttpError(404, "this service cannot list machines");
  const { machines, clusterIds } = await services.surveyMachines();
  return {
    machines: machines.flatMap((each) => (each.clusterId === id ? each.id : [])),
    launchData: clusterIds.includes(id),
    state: (await services.store.readLease(id)) !== undefined,
  };
}
