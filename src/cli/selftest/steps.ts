import type { ClusterView } from "../../api/views.ts";
import { logReader, take } from "../../client/api.ts";
import { DEFAULT_POOL } from "../../policy/pools.ts";
import { aboutBytes, count, MINUTE } from "../../policy/units.ts";
import type { BootStep } from "../../scaling/causes.ts";
import type { Context } from "../context.ts";
import { failedChecksIn, noRouteIn } from "../diagnosis/deployment.ts";
import { problem } from "../diagnosis/finding.ts";
import { poll } from "../polling.ts";
import { bootStepsIn } from "./boot-steps.ts";
import { REPORT_IT, StepFailure } from "./failure.ts";
import { messagesIn } from "./job.ts";
import { choosePolicy, type SelftestOptions } from "./policy.ts";
import type { TestCluster } from "./test-cluster.ts";

/** A machine sends its lines within half a minute, and CloudWatch shows them within seconds. */
const LOGS_WITHIN_MS = 3 * MINUTE;
/** EC2's listings are eventually consistent. */
const LISTED_FOR_MS = MINUTE;

export interface Test {
  context: Context;
  options: SelftestOptions;
  cluster: TestCluster;
}

export interface StepResult {
  detail: string;
  boot?: BootStep[];
  warnings?: string[];
}

/** In order. Each throws where the service does not do its part. */
export const STEPS: Record<string, (test: Test) => Promise<StepResult>> = {
  checks: checkDeployment,
  create,
  scheduler: startScheduler,
  "first result": firstResult,
  "scale up": scaleUp,
  transfer,
  drain,
  logs: readLogs,
  delete: deleteCluster,
  "nothing left": findNothingLeft,
};

const noLogs = (machine: string) =>
  problem(
    "no-logs",
    `Machine ${machine} has booted, but what it printed is not in the log.`,
    "Check that the machines' role may write to the deployment's log group, and that their subnets have a route to CloudWatch Logs.",
  );

const workerMachineOf = ({ events }: TestCluster): string =>
  events.find(({ type, pool }) => type === "launch" && pool === DEFAULT_POOL)?.machines?.[0] ?? "";

/** A cluster could not even be deleted without the function's route. The other checks are of the default machines. */
async function checkDeployment({ context, cluster }: Test): Promise<StepResult> {
  const checks = await context.api.checks();
  cluster.checks = checks;
  const noRoute = noRouteIn(checks);
  if (noRoute) throw new StepFailure(noRoute);
  return {
    detail: `${checks.filter(({ result }) => result === "ok").length} of ${count(checks.length, "check")} of the deployment pass`,
    warnings: failedChecksIn(checks).map(({ summary, cures }) => [summary, ...cures].join(". ")),
  };
}

async function create({ context, options, cluster }: Test): Promise<StepResult> {
  const { policy } = await cluster.create(await choosePolicy(context.api, cluster.name, options));
  const type = policy.machine?.instanceTypes?.[0];
  return { detail: `${cluster.name}${type ? ` on ${type}` : ""}, with a ttl of ${policy.ttl}` };
}

async function bootOf(
  { context, cluster }: Test,
  { id, launchedAt }: ClusterView["status"]["machines"][number],
) {
  const own = () => cluster.lines.filter(({ machine }) => machine === id);
  const hasStarted = () => messagesIn(own(), "boot").some(({ step }) => step === "dask");
  await cluster.until(() => own().length > 0, noLogs(id), LOGS_WITHIN_MS);
  await cluster.until(hasStarted, cluster.timedOut(`the job to start on ${id}`));
  return bootStepsIn(own(), launchedAt, context.isLocal);
}

async function startScheduler(test: Test): Promise<StepResult> {
  const machine = await test.cluster.until(
    ({ status: { scheduler } }) => scheduler.state === "running" && scheduler.instance,
    test.cluster.timedOut("the scheduler to answer"),
  );
  return { detail: `it answers on ${machine.id}`, boot: await bootOf(test, machine) };
}

async function firstResult({ cluster }: Test): Promise<StepResult> {
  await cluster.untilJobSays("first-result", "a result from the scheduler's own worker");
  return { detail: "a task ran on the scheduler's own worker" };
}

async function scaleUp(test: Test): Promise<StepResult> {
  const { cluster } = test;
  const machine = await cluster.until(
    ({ status }) => status.machines.find(({ state }) => state === "ready"),
    cluster.timedOut("a machine's worker to join"),
  );
  const boot = await bootOf(test, machine);
  const launch = cluster.events.find(({ type, pool }) => type === "launch" && pool === DEFAULT_POOL);
  return { detail: `${machine.id} has joined: ${launch?.reason}`, boot };
}

async function transfer({ cluster }: Test): Promise<StepResult> {
  const { bytes, intact } = await cluster
    .untilJobSays("transferred", "data to pass between the two workers")
    .catch((error) => {
      const cure = "Let the machines' security group reach itself on every TCP port.";
      if (error instanceof StepFailure && error.findings[0]?.code === "timed-out")
        error.findings[0].cures.unshift(cure);
      throw error;
    });
  if (!intact)
    throw new StepFailure(problem("data-changed", "Data changed on its way between two workers.", REPORT_IT));
  return { detail: `${aboutBytes(bytes)} went each way between the two machines` };
}

async function drain({ context, cluster }: Test): Promise<StepResult> {
  await cluster.untilJobSays("busy", "a task to start on the machine");
  await context.api.patch(cluster.name, { scaling: { mode: "fixed", size: 0 } });
  const { tasks, moved, repeated } = await cluster.untilJobSays("drained", "the machine's worker to retire");
  if (repeated.length > 0) {
    const summary = `${count(repeated.length, "task")} ran twice: ${repeated.join(", ")}.`;
    throw new StepFailure(problem("ran-twice", summary, REPORT_IT));
  }
  await cluster.until(({ status }) => status.machines.length === 0, cluster.timedOut("the machine to end"));
  return {
    detail: `the running task finished, ${count(moved, "result")} moved, and none of ${count(tasks, "task")} ran twice`,
  };
}

async function readLogs({ context, cluster }: Test): Promise<StepResult> {
  const machine = workerMachineOf(cluster);
  async function withPrintedLine() {
    const lines = await take(logReader(context.api, cluster.name, machine)());
    return messagesIn(lines, "printed").length > 0 ? lines : undefined;
  }
  const lines = await cluster.until(withPrintedLine, noLogs(machine), LOGS_WITHIN_MS);
  return { detail: `${machine} is gone, and its ${count(lines.length, "line")} have what a task printed` };
}

async function deleteCluster({ context, cluster }: Test): Promise<StepResult> {
  await context.api.delete(cluster.name);
  if (!(await cluster.untilGone())) throw new StepFailure(cluster.timedOut("the delete to end"));
  return { detail: `${cluster.name} is gone` };
}

async function findNothingLeft({ context, options, cluster }: Test): Promise<StepResult> {
  const read = () => context.api.resources(cluster.view?.id ?? "");
  let left: string[] = [];
  for await (const found of poll(context, read, Date.now() + Math.min(LISTED_FOR_MS, options.timeout))) {
    left = [
      ...found.machines.map((id) => `machine ${id}`),
      ...(found.launchData ? [context.isLocal ? "its installed packages" : "a launch template"] : []),
      ...(found.state ? ["its state in the table"] : []),
    ];
    if (left.length === 0) return { detail: "a new listing has none of its machines, launch data or state" };
  }
  const cure =
    "The sweep ends machines that belong to no cluster. Check later that it has, since they are billed.";
  throw new StepFailure(problem("left-over", `The delete left ${left.join(", ")}.`, cure, REPORT_IT));
}
