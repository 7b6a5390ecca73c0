import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startScheduler } from "../../src/local/scheduler-process.ts";
import { MINUTE, SECOND } from "../../src/policy/units.ts";
import { readIfPresent } from "../../src/shared/files.ts";
import { startAutoscaler } from "./autoscalers.ts";
import type { Case } from "./cases.ts";
import { meterCpu, meterMachines } from "./meter.ts";
import { type Result, rerunsIn, total } from "./results.ts";
import { startScript } from "./script.ts";

const LONGEST_CASE_MS = 20 * MINUTE;
/** The autoscaler has ticked before the job comes, and launches nothing more after the tail. */
const SETTLE_MS = 2 * SECOND;

/** How a case takes its turn on the host. */
export interface Turn {
  /** Resolves when the job may be submitted. */
  granted(): Promise<void>;
  /** Its first machine has joined. */
  working(): void;
  signal: AbortSignal;
}

/** Runs one case on a scheduler of its own, from zero machines back to zero. */
export async function runCase(one: Case, python: string, turn: Turn) {
  const undo: (() => unknown)[] = [];
  const onStop = (step: () => unknown) => void undo.push(step);
  const failure = new AbortController();
  const fail = (error: unknown) => failure.abort(error);
  const signal = AbortSignal.any([turn.signal, failure.signal]);
  const until = async (holds: () => boolean) => {
    for (; !holds(); await sleep(100)) signal.throwIfAborted();
  };
  try {
    const dataDir = mkdtempSync(join(tmpdir(), "dask-bench-"));
    onStop(() => rmSync(dataDir, { recursive: true, force: true, maxRetries: 3 }));
    const { address, child, stop } = await startScheduler(python);
    onStop(stop);
    const meter = meterMachines(dataDir, child.stderr);
    onStop(meter.stop);
    const startLog = join(dataDir, "starts");
    const job = startScript(python, [join(import.meta.dirname, "job.py"), address, startLog]);
    onStop(job.stop);
    job.tell(one.job);
    await job.hear<"ready">();
    const log: Result["log"] = [];
    const note = (message: string) => void log.push({ at: Date.now(), message });
    const readReceipts = await startAutoscaler(one, { address, dataDir, python, note, fail, onStop });
    // The random part keeps the submit from always falling at one point between two ticks.
    await sleep(SETTLE_MS + Math.random() * SECOND);
    await turn.granted();

    // A trace may take as long again as one thread would need for it.
    const traceMs = "graph" in one.job ? total(one.job.graph.map(({ seconds }) => seconds)) * SECOND : 0;
    const limit = setTimeout(
      fail,
      LONGEST_CASE_MS + traceMs,
      new Error("the job or its idle tail did not end"),
    );
    onStop(() => clearTimeout(limit));
    const cpu = meterCpu();
    onStop(cpu.stop);
    let times: { submittedAt: number; finishedAt: number } | undefined;
    job.tell("go");
    job.hear<typeof times>().then((heard) => {
      times = heard;
    }, fail);
    await until(() => meter.anyJoined() || times !== undefined);
    turn.working();
    await until(() => times !== undefined);
    cpu.stop();
    do await until(meter.allEnded).then(() => sleep(SETTLE_MS));
    while (!meter.allEnded());

    const { submittedAt, finishedAt } = times as NonNullable<typeof times>;
    const starts = readIfPresent(startLog)?.trimEnd().split("\n");
    if (!starts || !meter.anyJoined()) throw new Error("the job ended, but no task or worker was seen");
    const since = (at: number) => Math.round(at - submittedAt) / SECOND;
    return {
      submittedAt,
      seconds: since(finishedAt),
      machines: meter.livesSince(submittedAt),
      reruns: rerunsIn(starts),
      cpu: cpu.shares,
      receipts: await readReceipts?.(),
      log: log.map(({ at, message }) => ({ at: since(at), message })),
    };
  } finally {
    for (const step of undo.reverse()) await step();
  }
}
