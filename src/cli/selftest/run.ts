import { messageOf } from "../../policy/problems.ts";
import { MINUTE } from "../../policy/units.ts";
import { failedChecksIn, noRouteIn } from "../diagnosis/deployment.ts";
import { type Finding, problem } from "../diagnosis/finding.ts";
import { secondsIn } from "./boot-steps.ts";
import { StepFailure } from "./failure.ts";
import { STEPS, type StepResult, type Test } from "./steps.ts";

const CLEAN_UP_MS = 3 * MINUTE;

/** The cures that `doctor` gives are for a policy of the user's. These say what to change for the test. */
const OWN_CURES: Record<string, string> = {
  "boot-failed": "If the image is at fault, mend the deployment's, or try another with --image.",
  "launch-failed": "To try another type, give --instance-type.",
};

export interface Step extends StepResult {
  name: string;
  passed: boolean;
  seconds: number;
}

export interface Outcome {
  steps: Step[];
  /** Why it failed, the most direct first. */
  findings: Finding[];
}

/** Takes the steps until one fails or the signal comes, and then leaves no cluster behind. */
export async function runSteps(
  test: Test,
  signal: AbortSignal,
  onStep: (step: Step) => void,
): Promise<Outcome> {
  const steps: Step[] = [];
  let findings: Finding[] = [];
  async function timed(name: string, take: () => Promise<StepResult>): Promise<Finding[]> {
    const startedAt = Date.now();
    const end = (passed: boolean, result: StepResult) => {
      const step = { name, passed, seconds: secondsIn(Date.now() - startedAt), ...result };
      steps.push(step);
      onStep(step);
    };
    try {
      end(true, await take());
      return [];
    } catch (error) {
      const found = findingsOf(error, signal);
      end(false, { detail: found[0]?.code ?? "" });
      return found;
    }
  }

  for (const [name, take] of Object.entries(STEPS)) {
    findings = await timed(name, () => take(test));
    if (findings.length > 0) break;
  }
  if (test.cluster.mayExist) {
    if (!signal.aborted) findings = await withFailedChecks(test, findings);
    findings.push(...(await timed("clean up", () => cleanUp(test))));
  }
  return { steps, findings: findings.map((finding) => withOwnCures(finding, test)) };
}

function findingsOf(error: unknown, signal: AbortSignal): Finding[] {
  if (error instanceof StepFailure) return error.findings;
  if (signal.aborted && error === signal.reason) return [problem("interrupted", "The test was interrupted.")];
  return [problem("call-failed", `A call to the service failed: ${messageOf(error)}`)];
}

/** A missing route is the cause of whatever else was seen. */
async function withFailedChecks({ cluster }: Test, findings: Finding[]): Promise<Finding[]> {
  // The last round's checks serve if this one fails.
  if (!noRouteIn(cluster.checks)) await cluster.check().catch(() => {});
  const noRoute = noRouteIn(cluster.checks);
  return noRoute ? [noRoute] : [...findings, ...failedChecksIn(cluster.checks)];
}

async function cleanUp({ context, cluster }: Test): Promise<StepResult> {
  const { name } = cluster;
  const left = (why: string, cure: string) =>
    new StepFailure(
      problem("not-deleted", `${name} is not gone, and its machines may be billed: ${why}.`, cure),
    );
  try {
    await context.api.delete(name, true);
  } catch (error) {
    throw left(
      messageOf(error),
      `Its ttl deletes it. To do so now, with the same --url: dask-autoscaler delete ${name} --force`,
    );
  }
  const isCutOff = noRouteIn(cluster.checks) !== undefined;
  if (await cluster.untilGone(isCutOff ? 0 : CLEAN_UP_MS, true)) return { detail: `${name} is gone` };
  throw left(
    "the service has not finished the delete",
    `It does so by itself once it can. To follow it: dask-autoscaler status ${name}`,
  );
}

/** A command that names the cluster is of no use once that is gone. */
function withOwnCures(finding: Finding, { cluster }: Test): Finding {
  const cures = finding.cures.filter((cure) => cluster.mayExist || !cure.includes(cluster.name));
  return { ...finding, cures: [OWN_CURES[finding.code] ?? [], cures].flat() };
}
