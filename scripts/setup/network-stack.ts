import type { Stack } from "@aws-sdk/client-cloudformation";
import { outputOf, type Stacks } from "../stacks.ts";
import { parseTemplate, type Template, templateText } from "../template.ts";

/** serverless.yml imports this stack's exports, so all of a region's stages share it. */
export const NETWORK_STACK = "dask-autoscaler-network";
export const NETWORKS = ["nat", "dual-stack"] as const;
export type Network = (typeof NETWORKS)[number];

const MADE_BY_SETUP = { Key: "dask-autoscaler:made-by", Value: "setup" };
const TEMPLATE = "quick-start.yml";

export const networkTemplate = (): Template => parseTemplate(templateText(TEMPLATE));

export const isMadeBySetup = ({ Tags = [] }: Stack): boolean =>
  Tags.some(({ Key, Value }) => Key === MADE_BY_SETUP.Key && Value === MADE_BY_SETUP.Value);

export const hasScheduler = (stack?: Stack): boolean => outputOf(stack, "SchedulerInstanceId") !== undefined;

/** An existing stack's parameters, or those of a new one. */
export function parametersOf(stack?: Stack): Record<string, string> {
  if (!stack) return { SchedulerInstanceType: "none" };
  return Object.fromEntries((stack.Parameters ?? []).map((each) => [each.ParameterKey, each.ParameterValue]));
}

/** A stack from before the parameter has a NAT gateway. */
export const networkOf = (stack: Stack): Network =>
  parametersOf(stack).Network === "dual-stack" ? "dual-stack" : "nat";

/** Creates the stack, or updates `existing` and keeps its other parameters. */
export function deployNetwork(stacks: Stacks, network: Network, existing?: Stack): Promise<void> {
  const known = networkTemplate().Parameters;
  const others = Object.entries(parametersOf(existing))
    .filter(([name]) => name !== "Network" && name in known)
    .map(([ParameterKey, ParameterValue]) =>
      existing ? { ParameterKey, UsePreviousValue: true } : { ParameterKey, ParameterValue },
    );
  const input = {
    StackName: NETWORK_STACK,
    TemplateBody: templateText(TEMPLATE),
    Capabilities: ["CAPABILITY_IAM" as const],
    Parameters: [{ ParameterKey: "Network", ParameterValue: network }, ...others],
  };
  return existing ? stacks.update(input) : stacks.create({ ...input, Tags: [MADE_BY_SETUP] });
}
