import { modeOf } from "../../client/pools.ts";
import type { Alert } from "../../scaling/causes.ts";
import { budget } from "./budget.ts";
import { failedChecks, functionRoute } from "./deployment.ts";
import { type Check, type Diagnostics, type Finding, note } from "./finding.ts";
import { bootFailure, booting, launchFailed, machinesFailing, unusable, workersMissing } from "./machines.ts";
import { behind, deleting, notRunning } from "./runs.ts";
import { absent, conflict, unreachable } from "./scheduler.ts";
import { allHeld, capped, idle, verdict } from "./size.ts";
import { customLogic, foreignRetirements, unrunnable, workersDying } from "./tasks.ts";
import { versions } from "./versions.ts";

/** Each of these makes the figures that the later checks read meaningless. */
const BLOCKERS = [
  functionRoute,
  notRunning,
  deleting,
  behind,
  conflict,
  unreachable,
  pausedBeforeStart,
  absent,
  allHeld,
];
/** Why the size is what it is. */
const CAUSES = [
  launchFailed,
  bootFailure,
  machinesFailing,
  booting,
  workersMissing,
  unrunnable,
  budget,
  capped,
  idle,
];
/** Worth knowing at any size. */
const ASIDES = [failedChecks, unusable, customLogic, workersDying, foreignRetirements, versions];

/** The code of the finding that says an alert again. */
const RETOLD: Partial<Record<Alert["kind"], string>> = {
  "custom-logic-not-in-force": "custom-not-in-force",
  "retired-by-others": "retired-by-others",
  "unusable-machines": "unusable-machines",
};

/** A pause holds back the scheduler's launch too. */
function pausedBeforeStart(diagnostics: Diagnostics): ReturnType<Check> {
  const { policy, status } = diagnostics.cluster;
  return !status.scheduler.machine && modeOf(policy) === "paused" ? allHeld(diagnostics) : undefined;
}

export function diagnose(diagnostics: Diagnostics): Finding[] {
  const findingsOf = (checks: Check[]) => checks.flatMap((check) => check(diagnostics) ?? []);
  const blocker = BLOCKERS.find((check) => check(diagnostics));
  const causes = findingsOf(blocker ? [blocker] : CAUSES);
  const { cluster } = diagnostics;
  const findings = [...(causes.length > 0 ? causes : [verdict(cluster)]), ...findingsOf(ASIDES)];
  const { alerts = [] } = cluster.status;
  const warnings = cluster.warnings.filter((_, at, { length }) => {
    const alert = alerts[at - length + alerts.length];
    return !alert || !findings.some(({ code }) => code === RETOLD[alert.kind]);
  });
  return [...findings, ...warnings.map((warning) => note("policy-warning", warning))];
}
