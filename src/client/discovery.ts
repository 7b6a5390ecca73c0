import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { defaultDataDir } from "../local/data-folder.ts";
import { messageOf } from "../policy/problems.ts";
import { SECOND } from "../policy/units.ts";
import { DEFAULT_PORT } from "./endpoint.ts";

export const DEFAULT_STAGE = "prod";

/** A deployment, or why there is none. With neither, local mode is meant. */
export interface Discovery {
  found?: { url: string; stack: string; region: string };
  missed?: string;
}

async function listens(port: number): Promise<boolean> {
  const socket = connect({ host: "127.0.0.1", port });
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

export const hasRunLocalMode = (): boolean => existsSync(join(defaultDataDir(), "token"));

/** A local mode that has stopped must not hand such a caller's commands to a deployment. */
function namesLocalMode({ env } = process): boolean {
  if (env.DASK_AUTOSCALER_TOKEN?.trim() || env.DASK_AUTOSCALER_AUTH?.trim().toLowerCase() === "token")
    return true;
  return Boolean(env.DASK_AUTOSCALER_DATA_DIR) && hasRunLocalMode();
}

async function deploymentOf(stage: string): Promise<Discovery> {
  // The SDK is loaded only here, so that a command against local mode does not pay for its start-up.
  const region = await (await import("./signing.ts")).configuredRegion();
  if (!region) return { missed: "to use a deployment, set AWS_REGION and AWS credentials" };
  const { CloudFormationClient, DescribeStacksCommand } = await import("@aws-sdk/client-cloudformation");
  const { timeouts } = await import("../aws/clients.ts");
  const stack = `dask-autoscaler-${stage}`;
  const client = new CloudFormationClient({ ...timeouts(5 * SECOND, 2), region });
  try {
    const { Stacks = [] } = await client.send(new DescribeStacksCommand({ StackName: stack }));
    const url = Stacks[0]?.Outputs?.find(({ OutputKey }) => OutputKey === "DaskAutoscalerUrl")?.OutputValue;
    if (!url) throw new Error("its first deploy has not finished");
    return { found: { url, stack, region } };
  } catch (error) {
    return {
      missed: `the deployment ${stack} was not found in ${region} (${messageOf(error)}); check your AWS credentials, AWS_REGION and DASK_AUTOSCALER_STAGE, or make it with "npm run setup"`,
    };
  }
}

/** Looks for the service of a caller who gave no URL. The Python package's discovery.py has the same rules. */
export async function discover(localPort = DEFAULT_PORT): Promise<Discovery> {
  const stage = process.env.DASK_AUTOSCALER_STAGE?.trim();
  if (!stage && (namesLocalMode() || (await listens(localPort)))) return {};
  const discovery = await deploymentOf(stage || DEFAULT_STAGE);
  // A stage that was asked for is never replaced by local mode.
  if (stage && discovery.missed) throw new Error(`DASK_AUTOSCALER_STAGE: ${discovery.missed}`);
  return discovery;
}
