import type { Stack } from "@aws-sdk/client-cloudformation";
import { variableOf } from "../../src/aws/settings.ts";
import { isObject } from "../../src/policy/merge-patch.ts";
import type { Target } from "../osls.ts";
import { type Settings, savedSettingsOf } from "../saved-settings.ts";
import { neverWorked, outputOf, Stacks } from "../stacks.ts";
import type { Template } from "../template.ts";
import { NETWORK_STACK } from "./network-stack.ts";

/** What earlier deploys and setups have left in the region. */
export interface Existing {
  saved?: Settings;
  /** The stage parameters of the deployment, where one works. */
  inForce?: Record<string, unknown>;
  network?: Stack;
  /** The other stacks that use the network. */
  neighbours?: string[];
  /** Stacks whose creation failed. */
  failed?: Stack[];
}

const at = (value: unknown, path: string): unknown =>
  path.split(".").reduce((parent, key) => (isObject(parent) ? parent[key] : undefined), value);

const API_THROTTLE = "Resources.HttpApiStage.Properties.DefaultRouteSettings";
/** The stage parameters that are neither a function's variable nor a parameter of the template. */
const PLACES: Record<string, string> = {
  logRetentionDays: "Resources.PolicyLogGroup.Properties.RetentionInDays",
  requestsPerSecond: `${API_THROTTLE}.ThrottlingRateLimit`,
  requestBurst: `${API_THROTTLE}.ThrottlingBurstLimit`,
};

/** Reads stage parameters back from a packaged template. One from an earlier version lacks the newer ones. */
export function paramsIn(template: Template, names: string[]): Record<string, unknown> {
  const placesOf = (name: string) => [
    PLACES[name] ?? `Resources.PolicyLambdaFunction.Properties.Environment.Variables.${variableOf(name)}`,
    `Parameters.${name.charAt(0).toUpperCase()}${name.slice(1)}.Default`,
  ];
  return Object.fromEntries(
    names.flatMap((name) => {
      const value = placesOf(name)
        .map((path) => at(template, path))
        .find((each) => each !== undefined);
      return value === undefined ? [] : [[name, value]];
    }),
  );
}

function refuseIfStuck({ StackName, StackStatus }: Stack, { stage, access: { region } }: Target): void {
  const named = `--region ${region} --stack-name ${StackName}`;
  const cures: Record<string, string> = {
    DELETE_FAILED: `finish its removal with "npm run remove -- --region ${region} --stage ${stage}"`,
    UPDATE_FAILED: `run "aws cloudformation rollback-stack ${named}"`,
    UPDATE_ROLLBACK_FAILED: `mend what its events name, and run "aws cloudformation continue-update-rollback ${named}"`,
  };
  const cure = cures[StackStatus ?? ""];
  if (cure) throw new Error(`${StackName} is ${StackStatus}, and cannot be updated; ${cure}`);
}

export async function readInForce(stacks: Stacks, target: Target): Promise<Existing["inForce"]> {
  if (!outputOf(await stacks.settled(target.stack), "DaskAutoscalerUrl")) return undefined;
  return paramsIn(await stacks.template(target.stack), Object.keys(target.params.default));
}

export async function readExisting(target: Target): Promise<Existing> {
  const stacks = new Stacks(target.access);
  const [found, service] = [await stacks.settled(NETWORK_STACK), await stacks.settled(target.stack)];
  const all = [found, service].filter((stack) => stack !== undefined);
  for (const stack of all) refuseIfStuck(stack, target);
  const network = found && !neverWorked(found) ? found : undefined;
  return {
    saved: await savedSettingsOf(target).read(),
    inForce: await readInForce(stacks, target),
    network,
    neighbours: network && (await stacks.importersOf(network)).filter((name) => name !== target.stack),
    failed: all.filter(neverWorked),
  };
}
