import { DescribeSubnetsCommand, EC2Client } from "@aws-sdk/client-ec2";
import { GetScheduleCommand } from "@aws-sdk/client-scheduler";
import * as z from "zod";
import { isObject } from "../../policy/merge-patch.ts";
import { messageOf } from "../../policy/problems.ts";
import { SECOND } from "../../policy/units.ts";
import { statusOf, timeouts } from "../clients.ts";
import { before } from "../deadline.ts";
import type { Session } from "../ec2/launch-role.ts";
import { readParameter, readSecret } from "../secrets.ts";
import type { wire } from "../wiring.ts";

/** A call that is dropped on the way has failed three times in about 7 s. */
const LONGEST_MS = 12 * SECOND;
const NAME = "doctor";
const PUBLIC_PARAMETER = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64";

const eventSchema = z.object({ probe: z.object({ secretsManager: z.boolean() }) });
export type ProbeEvent = z.infer<typeof eventSchema>;

export const probeOutcomeSchema = z.object({
  service: z.string(),
  /** Why it did not answer. A refusal is an answer. */
  failure: z.string().optional(),
});
export type ProbeOutcome = z.infer<typeof probeOutcomeSchema>;

export const isProbe = (event: unknown): boolean => isObject(event) && "probe" in event;

/** For the reconcile function: one read from each service of its own region, made as a run would make it. */
export async function probeServices(
  event: unknown,
  { settings, services, scheduler, sessionsOf }: ReturnType<typeof wire>,
): Promise<ProbeOutcome[]> {
  const { secretsManager } = eventSchema.parse(event).probe;
  const deadline = AbortSignal.timeout(LONGEST_MS);
  const outcomeOf = (service: string, call: Promise<unknown>): Promise<ProbeOutcome> =>
    before(deadline, call).then(
      () => ({ service }),
      (error) => ({ service, failure: statusOf(error) ? undefined : messageOf(error) }),
    );
  const inSession = (session: Session) => {
    // A run's own client makes one attempt, and one lost packet is not a missing route.
    const ec2 = new EC2Client({ ...timeouts(), ...session.access });
    const secret = `secretsmanager:${settings.secretPrefix}${NAME}/absent`;
    return Promise.all([
      outcomeOf("EC2", ec2.send(new DescribeSubnetsCommand({ SubnetIds: settings.subnets }))),
      outcomeOf("SSM", readParameter(session, PUBLIC_PARAMETER)),
      ...(secretsManager ? [outcomeOf("Secrets Manager", readSecret(session, secret))] : []),
    ]);
  };
  const session = sessionsOf(NAME)({});
  const schedule = new GetScheduleCommand({ Name: NAME, GroupName: settings.scheduleGroup });
  const outcomes = await Promise.all([
    outcomeOf("DynamoDB", services.store.readCluster(NAME)),
    outcomeOf("EventBridge Scheduler", scheduler.send(schedule)),
    outcomeOf("STS", session),
    before(deadline, session).then(inSession, () => []),
  ]);
  return outcomes.flat();
}
