import {
  CreateFleetCommand,
  type CreateFleetRequest,
  CreateLaunchTemplateCommand,
  type CreateLaunchTemplateRequest,
  DeleteLaunchTemplateCommand,
  EC2Client,
  RunInstancesCommand,
  type RunInstancesRequest,
} from "@aws-sdk/client-ec2";
import * as z from "zod";
import { isObject } from "../../policy/merge-patch.ts";
import { messageOf } from "../../policy/problems.ts";
import { accountRegionSchema } from "../../reconcile/records.ts";
import { errorName, statusOf, timeouts } from "../clients.ts";
import type { Sessions } from "../ec2/launch-role.ts";

const eventSchema = z.object({
  dryRun: z.object({
    name: z.string(),
    place: accountRegionSchema,
    template: z.custom<CreateLaunchTemplateRequest>(isObject),
    /** An instant fleet launches with its caller's right to RunInstances, which its own dry run does not try. */
    launches: z.array(
      z.object({
        what: z.string(),
        fleet: z.custom<CreateFleetRequest>(isObject),
        instance: z.custom<RunInstancesRequest>(isObject),
      }),
    ),
  }),
});
export type DryRunEvent = z.infer<typeof eventSchema>;

/** EC2 answers every dry run with an error, even one that it would allow. */
export const dryRunOutcomeSchema = z.object({
  call: z.enum(["AssumeRole", "CreateLaunchTemplate", "CreateFleet", "RunInstances"]),
  what: z.string(),
  code: z.string(),
  message: z.string(),
  /** Absent where the service never answered. */
  status: z.number().optional(),
});
export type DryRunOutcome = z.infer<typeof dryRunOutcomeSchema>;

export const isDryRun = (event: unknown): boolean => isObject(event) && "dryRun" in event;

function outcomeOf(call: DryRunOutcome["call"], what: string, error: unknown): DryRunOutcome {
  return { call, what, code: errorName(error), message: messageOf(error), status: statusOf(error) };
}

const verdictOf = (call: DryRunOutcome["call"], what: string, reply: Promise<unknown>) =>
  reply.then(
    () => Promise.reject(new Error(`EC2 gave no verdict on a dry run of ${call}`)),
    (error) => outcomeOf(call, what, error),
  );

/**
 * For the reconcile function. Only its sessions may launch, and IAM judges a dry run as it does a launch.
 * The template is real, since IAM reads its tags.
 */
export async function dryRunLaunch(
  event: unknown,
  sessionsOf: (cluster: string) => Sessions,
): Promise<DryRunOutcome[]> {
  const { name, place, template, launches } = eventSchema.parse(event).dryRun;
  let ec2: EC2Client | undefined;
  try {
    const { access } = await sessionsOf(name)(place);
    ec2 = new EC2Client({ ...timeouts(), ...access });
    await ec2.send(new CreateLaunchTemplateCommand(template));
  } catch (error) {
    return [outcomeOf(ec2 ? "CreateLaunchTemplate" : "AssumeRole", "the launch template", error)];
  }
  try {
    const verdicts = launches.flatMap(({ what, fleet, instance }) => [
      verdictOf("CreateFleet", what, ec2.send(new CreateFleetCommand({ ...fleet, DryRun: true }))),
      verdictOf("RunInstances", what, ec2.send(new RunInstancesCommand({ ...instance, DryRun: true }))),
    ]);
    return await Promise.all(verdicts);
  } finally {
    // One that stays has a cluster's tags, so the sweep or that cluster's delete removes it.
    const { LaunchTemplateName } = template;
    await ec2.send(new DeleteLaunchTemplateCommand({ LaunchTemplateName })).catch(() => {});
  }
}
