import * as z from "zod";
import { type Cluster, type ScriptRun, scriptEndSchema } from "../reconcile/records.ts";
import { instant, toInstant } from "./views.ts";

const { kind, exitCode, lines } = scriptEndSchema.shape;

export const scriptViewSchema = z.object({
  cluster: z.string(),
  clusterId: z.string(),
  name: z.string().describe("The script's file name."),
  state: z.enum(["waiting", "running", "ended"]),
  outcome: kind.optional(),
  exitCode,
  reason: z.string().describe("What it waits for, or how it ended."),
  machine: z.string().optional().describe("The machine whose log has its output."),
  lines,
  startedAt: instant.optional(),
  endedAt: instant.optional(),
  clusterEndedAt: instant.optional().describe("Present once nothing of its cluster is left."),
});
export type ScriptView = z.infer<typeof scriptViewSchema>;

const orAbsent = (at?: number) => (at === undefined ? undefined : toInstant(at));

export function scriptView(
  cluster: Cluster,
  { machine, startedAt, end }: ScriptRun = {},
  clusterEndedAt?: number,
  clusterReason = "no run has polled it yet",
): ScriptView {
  return {
    ...{ cluster: cluster.name, clusterId: cluster.id, name: cluster.script?.name ?? "" },
    state: end ? "ended" : machine ? "running" : "waiting",
    ...{ outcome: end?.kind, exitCode: end?.exitCode, reason: end?.reason ?? clusterReason },
    ...{ machine, lines: end?.lines, startedAt: orAbsent(startedAt), endedAt: orAbsent(end?.at) },
    clusterEndedAt: orAbsent(clusterEndedAt),
  };
}
