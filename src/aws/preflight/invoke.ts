import { InvokeCommand, LambdaClient } from "@aws-sdk/client-lambda";
import type * as z from "zod";
import { skipped } from "../../api/checks.ts";
import { SECOND } from "../../policy/units.ts";
import { timeouts } from "../clients.ts";
import type { Settings } from "../settings.ts";
import { Verdict } from "./survey.ts";

/** Time for a cold start, and for the function to give up on a service that it cannot reach. */
const INVOCATION_TIMEOUT_MS = 20 * SECOND;

/** For what only the reconcile function can try: it alone is in the VPC, and may launch. */
export async function askReconcile<Reply>(
  event: object,
  replySchema: z.ZodType<Reply>,
  { reconcileFunctionArn: FunctionName }: Settings,
): Promise<Reply> {
  const lambda = new LambdaClient(timeouts(INVOCATION_TIMEOUT_MS, 1));
  const { FunctionError, Payload } = await lambda.send(
    new InvokeCommand({ FunctionName, Payload: JSON.stringify(event) }),
  );
  const reply = JSON.parse(Payload?.transformToString() || "null");
  const outcome = replySchema.safeParse(reply);
  if (!FunctionError && outcome.success) return outcome.data;
  const why = `the reconcile function gave no verdict: ${reply?.errorMessage ?? "its reply cannot be read"}`;
  throw new Verdict(skipped(why, "read that function's log, and deploy again"));
}
