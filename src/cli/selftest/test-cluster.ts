import { randomBytes } from "node:crypto";
import type { Check } from "../../api/checks.ts";
import type { LogLineView } from "../../api/logs.ts";
import type { ClusterView, EventView } from "../../api/views.ts";
import { logReader, take } from "../../client/api.ts";
import { unlessGone } from "../../client/errors.ts";
import type { Policy } from "../../policy/schema.ts";
import { SECOND, spellDuration } from "../../policy/units.ts";
import type { Context } from "../context.ts";
import { diagnose } from "../diagnosis/diagnose.ts";
import { type Finding, problem } from "../diagnosis/finding.ts";
import { logPeriodOf, poll } from "../polling.ts";
import { REPORT_IT, StepFailure } from "./failure.ts";
import { type MessageKind, type MessageOf, messagesIn } from "./job.ts";

/** What `doctor` finds that the test does not wait out. A slow boot or a silent scheduler may still pass. */
const FATAL = [
  ...["function-route", "not-running", "conflict", "launch-failed"],
  ...["boot-failed", "machines-failing", "workers-dying"],
];
/** The test parks its cluster itself, and tells of the checks after a new round of them. */
const NO_CAUSE = ["parked", "check-failed"];
/** A run adds a lost machine's own words to its event a moment later. */
const CAUSE_LAG_MS = 6 * SECOND;
/** A run launches the scheduler in its first tick. */
const PENDING_MS = 20 * SECOND;
const EVENTS_READ = 100;

/** The test's cluster, with all that has been seen of it. That outlasts the cluster, for the report. */
export class TestCluster {
  readonly name = `selftest-${randomBytes(3).toString("hex")}`;
  /** From just before the call that creates it, which may take effect even if it fails. */
  mayExist = false;
  view?: ClusterView;
  /** Newest first. */
  events: EventView[] = [];
  readonly lines: LogLineView[] = [];
  checks: Check[] = [];
  readonly #context: Context;
  readonly #timeoutMs: number;
  readonly #signal: AbortSignal;
  readonly #newLines: ReturnType<typeof logReader>;
  #checkedAt = 0;

  constructor(context: Context, timeoutMs: number, signal: AbortSignal) {
    this.#context = context;
    this.#timeoutMs = timeoutMs;
    this.#signal = signal;
    this.#newLines = logReader(context.api, this.name);
  }

  async create(policy: Policy): Promise<ClusterView> {
    this.#signal.throwIfAborted();
    this.mayExist = true;
    this.view = (await this.#context.api.put(this.name, policy)).cluster;
    this.#checkedAt = Date.now();
    return this.view;
  }

  /** Runs the deployment's checks for this cluster's machines. */
  async check(): Promise<void> {
    this.checks = await this.#context.api.checks(this.name);
    this.#checkedAt = Date.now();
  }

  /** Polls until `find` gives something. It fails as soon as the cluster or the job is known to. */
  async until<Found>(
    find: (cluster: ClusterView) => Found | undefined | false | Promise<Found | undefined>,
    late: Finding,
    withinMs = this.#timeoutMs,
  ): Promise<Found> {
    let failingSince: number | undefined;
    for await (const cluster of this.#poll(() => this.#refresh(), Math.min(withinMs, this.#timeoutMs))) {
      const found = await find(cluster);
      if (found) return found;
      const [crash] = messagesIn(this.lines, "failed");
      const fatal = this.findings().filter(({ code }) => FATAL.includes(code));
      if (crash) fatal.push(problem("job-failed", `The test's job failed: ${crash.error}`, REPORT_IT));
      failingSince = fatal.length > 0 ? (failingSince ?? Date.now()) : undefined;
      if (failingSince && Date.now() - failingSince >= CAUSE_LAG_MS) throw new StepFailure(...fatal);
      if (!cluster.status.scheduler.machine && Date.now() - this.#checkedAt > PENDING_MS) await this.check();
    }
    throw new StepFailure(
      late,
      ...this.findings().filter(({ code, level }) => level !== "ok" && !NO_CAUSE.includes(code)),
    );
  }

  untilJobSays<Kind extends MessageKind>(kind: Kind, what: string): Promise<MessageOf<Kind>> {
    return this.until(() => messagesIn(this.lines, kind)[0], this.timedOut(what));
  }

  timedOut(what: string): Finding {
    const summary = `After ${spellDuration(this.#timeoutMs)}, the test still waited for ${what}.`;
    return problem("timed-out", summary, "If the machines are only slow, give a longer --timeout.");
  }

  /** Tells whether it went in time. A forced delete is the clean-up, which no signal stops. */
  async untilGone(withinMs = this.#timeoutMs, isCleanUp = false): Promise<boolean> {
    const read = async () => (await this.#context.api.get(this.name).catch(unlessGone))?.cluster;
    for await (const cluster of this.#poll(read, withinMs, isCleanUp)) {
      this.view = cluster ?? this.view;
      this.mayExist = cluster !== undefined;
      if (!cluster) break;
    }
    return !this.mayExist;
  }

  findings(): Finding[] {
    const { view: cluster, events, checks } = this;
    const here = { now: Date.now(), isLocal: this.#context.isLocal, portIsOpen: false };
    return cluster ? diagnose({ cluster, events, checks, ...here }) : [];
  }

  #poll<Value>(read: () => Promise<Value>, withinMs: number, isCleanUp = false) {
    const unlessInterrupted = () => {
      if (!isCleanUp) this.#signal.throwIfAborted();
      return read();
    };
    return poll(this.#context, unlessInterrupted, Date.now() + withinMs, logPeriodOf(this.#context));
  }

  async #refresh(): Promise<ClusterView> {
    const { api } = this.#context;
    this.view = (await api.get(this.name)).cluster;
    this.events = await take(api.events(this.name), EVENTS_READ);
    for await (const line of this.#newLines()) this.lines.push(line);
    return this.view;
  }
}
