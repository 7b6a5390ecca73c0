import type { Context } from "hono";
import type { Hardware } from "../policy/plan.ts";
import type { Policy } from "../policy/schema.ts";
import type { Objects } from "../reconcile/objects.ts";
import type { Cluster } from "../reconcile/records.ts";
import type { Services } from "../reconcile/services.ts";
import type { DeploymentMachines } from "../reconcile/sweep.ts";
import type { Check } from "./checks.ts";

export interface LogQuery {
  name: string;
  /** It may have ended. Absent where no record of it is left. */
  cluster?: Cluster;
  /** It matches `MACHINE_ID`. */
  machine?: string;
  /** The `next` of an earlier page. A reader that cannot make sense of it throws `foreignCursor("after")`. */
  after?: string;
  /** Without `after`: leave out the lines before this time. */
  since?: number;
  /** Without `after`: start this many lines before the end. */
  tail?: number;
  limit: number;
}

export interface LogLine {
  at: number;
  machine: string;
  text: string;
}

export interface LogPage {
  lines: LogLine[];
  /** It matches `LOG_CURSOR`. */
  next: string;
  more: boolean;
}

/** What a pool's own policy does not tell. */
export interface PoolContext {
  /** The pool as it is stored. */
  earlier?: { policy: Policy; hardware: Hardware };
  /** Any `machine.instanceTypes` are the top level's, and may give way to others that fit. */
  inheritsTypes?: boolean;
}

export interface ApiServices extends Services {
  /** Who is calling, as whatever stands in front of the API has established. */
  actorOf(context: Context): string;
  /** Throws `InvalidInputError` for a policy whose machines could not be launched or reached here. */
  hardwareFor(policy: Policy, context?: PoolContext): Promise<Hardware>;
  /** Absent where the service stores no synced environments. */
  objects?: Objects;
  /** Returns once the run is on its way. */
  startRun(cluster: Cluster): Promise<void>;
  /** Before a policy is stored, so that its first tick has prices. It never fails, and takes a few seconds at most. */
  refreshPrices?(cluster: Cluster): Promise<void>;
  /** The image of a policy that names none. Absent where workers run in no container. */
  defaultImage?: string;
  /** What is wrong with the service itself, and so concerns every cluster. */
  deploymentWarnings?(): string[];
  /** What machines have printed, oldest first, whether or not they still exist. */
  readLogs?(query: LogQuery): Promise<LogPage>;
  /** The machines of all clusters, in the service's own account and region. */
  surveyMachines?: DeploymentMachines["survey"];
  /** Whether a cluster's machines, or else machines of the defaults, could launch and join. It leaves nothing changed. */
  checkDeployment?(cluster?: Cluster): Promise<Check[]>;
}
