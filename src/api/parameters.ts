import { CLUSTER_NAME } from "../policy/schema.ts";
import { LONGEST_TAIL, MACHINE_ID } from "./logs.ts";
import { LARGEST_PAGE } from "./requests.ts";
import { CLUSTER_ID } from "./resources.ts";

const TEXT = { type: "string" };
const FLAG = { type: "boolean" };
const NAME = { ...TEXT, pattern: CLUSTER_NAME.source };
const PAGE_SIZE = { type: "integer", minimum: 1, maximum: LARGEST_PAGE };
const TAIL = { type: "integer", minimum: 0, maximum: LONGEST_TAIL };

const header = (description: string) => ({ in: "header", description, schema: TEXT });
const query = (description: string, schema: object = TEXT) => ({ in: "query", description, schema });

export const PARAMETERS = {
  name: { in: "path", description: "The cluster's or the workload's name.", schema: NAME, required: true },
  "If-Match": header("An ETag. The call fails with 412 unless it is the current one."),
  "If-None-Match": header("`*` makes the call fail with 412 where the cluster exists."),
  force: query("Terminate at once, cutting running tasks short.", FLAG),
  dryRun: query("Check the change and answer as if it were made, but store nothing.", FLAG),
  limit: query("The most items on the page.", PAGE_SIZE),
  cursor: query("The `next` of the page before."),
  id: query("An earlier cluster of this name. Default: the latest.", { ...TEXT, pattern: CLUSTER_ID.source }),
  machine: query("Only this machine's lines.", { ...TEXT, pattern: MACHINE_ID.source }),
  after: query("The `next` of the last reply, for the same `machine`."),
  since: query("Start at this instant, or this long ago, such as `10m`. Ignored with `after`."),
  until: query("Only jobs that had started by this instant, or this long ago. Ignored with `cursor`."),
  estimates: query("Replay each job under other settings. Default: true.", FLAG),
  tail: query("Start this many lines before the end. Ignored with `after`.", TAIL),
  cluster: query("Check this cluster's pools, and not the deployment's defaults.", NAME),
  clusterId: {
    ...query("The `id` of a cluster, which may be deleted.", { ...TEXT, pattern: CLUSTER_ID.source }),
    required: true,
  },
};

export type ParameterName = keyof typeof PARAMETERS;
