import type { Finding } from "../diagnosis/finding.ts";

/** A step did not do what it should. */
export class StepFailure extends Error {
  override name = "StepFailure";
  /** The most direct first. */
  readonly findings: Finding[];

  constructor(...findings: Finding[]) {
    super(findings[0]?.summary);
    this.findings = findings;
  }
}

export const REPORT_IT = "This may be a fault of the autoscaler. Paste the report into a bug report.";
