import { SCHEDULER_POOL } from "../policy/pools.ts";
import { messageOf } from "../policy/problems.ts";
import type { SchedulerView } from "../scaling/observation.ts";
import { entryOf, schedulerMachineOf } from "../scaling/state.ts";
import type { RunContext } from "./context.ts";
import { expiryOf } from "./expiry.ts";
import { deleteEvent } from "./history.ts";
import type { Cluster, ScriptEnd, ScriptRun } from "./records.ts";

type Ending = Omit<ScriptEnd, "at">;

/**
 * Starts a submitted script, notes how it ends, and then deletes its cluster. The scheduler's id is stored before
 * the start, and no other scheduler is ever asked, so the script starts once at most.
 */
export async function followScript(
  context: RunContext,
  cluster: Cluster,
  view?: SchedulerView,
): Promise<void> {
  const { services, journal } = context;
  if (!cluster.script) return;
  const ending = journal.memory.script?.end ? undefined : await endingOf(context, cluster, view);
  if (ending) {
    journal.update({ script: { ...journal.memory.script, end: { ...ending, at: services.clock.now() } } });
    journal.note(journal.state, [{ type: "script-ended", reason: ending.reason }]);
  }
  if (!journal.memory.script?.end || cluster.deleting) return;
  await journal.commit();
  // Dask has cancelled the script's tasks, but cannot stop those that had started. Nobody is left to read them.
  const force = view?.readyTasks === 0 && view.workers.some(({ runningTasks }) => runningTasks > 0);
  const lastChange = deleteEvent(cluster, force, { actor: "the end of its script" }, services.clock.now());
  const deleting = { ...cluster, deleting: { force }, lastChange, revision: services.newId() };
  await services.store.appendEvent(cluster.id, cluster.lastChange);
  if (await services.store.writeCluster(deleting, cluster.revision))
    await services.store.appendEvent(cluster.id, lastChange);
}

async function endingOf(
  context: RunContext,
  cluster: Cluster,
  view?: SchedulerView,
): Promise<Ending | undefined> {
  const { journal, observer, services } = context;
  const machine = schedulerMachineOf(journal.state);
  if (!journal.memory.script) {
    if (cluster.deleting) return undefined;
    const { broken } = entryOf(journal.state.pools, SCHEDULER_POOL) ?? {};
    if (broken) return { kind: "boot-failed", reason: `the scheduler did not boot: ${broken.cause}` };
    if (!view || machine?.state !== "ready") return undefined;
    journal.update({ script: { scheduler: view.id, machine: machine.id, startedAt: services.clock.now() } });
    const reason = `${cluster.script?.name} starts on the scheduler's machine`;
    journal.note(journal.state, [{ type: "script-started", reason, machines: [machine.id] }]);
    await journal.commit();
  }
  const run = journal.memory.script;
  if (machine?.id !== run?.machine || (view && view.id !== run?.scheduler))
    return cluster.deleting ? undefined : lostScheduler(context, run?.machine ?? "");
  if (!view) return undefined;
  const exit = await observer
    .schedulerOf(cluster)
    ?.runScript?.(view.id, () => services.store.readScript(cluster.id))
    .catch(
      (error) =>
        void services.log.warn(`the script was not seen: ${messageOf(error)}`, { cluster: cluster.name }),
    );
  if (!exit) return undefined;
  const { code, signal, lines } = exit;
  const how = signal ? `was killed by ${signal}` : `exited with code ${code}`;
  const hint = signal === "SIGKILL" ? "; if it ran out of memory, give a larger scheduler.instanceType" : "";
  return { kind: "exited", exitCode: code, lines, reason: `${cluster.script?.name} ${how}${hint}` };
}

async function lostScheduler({ machines }: RunContext, id: string): Promise<Ending> {
  const { cause } = (await machines.consoleTail?.(id).catch(() => undefined)) ?? {};
  const said = cause?.kind === "diagnostics" ? `: ${cause.text}` : "";
  return { kind: "scheduler-lost", reason: `the scheduler was lost, and the script with it${said}` };
}

/** A script that has not ended by itself has ended with its cluster. */
export function scriptAtDelete(cluster: Cluster, run: ScriptRun | undefined, now: number): ScriptRun {
  const { at, reason } = cluster.lastChange;
  const kind = at >= (expiryOf(cluster) ?? Number.POSITIVE_INFINITY) ? "ttl" : "cancelled";
  return { ...run, end: run?.end ?? { at: now, kind, reason } };
}
