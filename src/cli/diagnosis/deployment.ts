import { type Check as DeploymentCheck, FUNCTION_ROUTE } from "../../api/checks.ts";
import { type Check, type Finding, problem } from "./finding.ts";

const curesOf = ({ cure }: DeploymentCheck) => (cure ? [`To mend it: ${cure}`] : []);

export function noRouteIn(checks: DeploymentCheck[]): Finding | undefined {
  const check = checks.find(({ id, result }) => id === FUNCTION_ROUTE && result === "failed");
  return (
    check &&
    problem("function-route", `No cluster can start, scale or be deleted: ${check.detail}`, ...curesOf(check))
  );
}

export const functionRoute: Check = ({ checks = [] }) => noRouteIn(checks);

export const failedChecksIn = (checks: DeploymentCheck[]): Finding[] =>
  checks
    .filter(({ id, result }) => id !== FUNCTION_ROUTE && result === "failed")
    .map((check) =>
      problem("check-failed", `The check "${check.name}" fails: ${check.detail}`, ...curesOf(check)),
    );

/** Without the route, the others fail for that reason. */
export const failedChecks: Check = ({ checks = [] }) =>
  noRouteIn(checks) ? undefined : failedChecksIn(checks);
