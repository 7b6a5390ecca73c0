import { quote } from "../policy/problems.ts";
import { aboutDuration as about, aboutBytes, aboutDollars, count } from "../policy/units.ts";
import type { Alert, Basis, Cause, ExitReason, Hold, ToldBy, Trouble, Why } from "./causes.ts";

// The only place that puts the decision's values into words. No program reads these sentences.

type Words<Value extends { kind: string }> = {
  [Kind in Value["kind"]]: string | ((value: Value & { kind: Kind }) => string);
};

const wording =
  <Value extends { kind: string }>(table: Words<Value>) =>
  (value: Value): string => {
    const words = table[value.kind as Value["kind"]] as string | ((value: Value) => string);
    return typeof words === "string" ? words : words(value);
  };

const instant = (ms: number) => new Date(ms).toISOString();
const roughly = (guessed: boolean, ms: number) => `${guessed ? "at a guess" : "about"} ${about(ms)}`;
const TOLD_BY: Record<ToldBy, string> = {
  annotation: "the duration annotation",
  "default-task-durations": "Dask's default-task-durations",
  "unknown-task-duration": "Dask's unknown-task-duration",
  estimate: "the scheduler's own estimate",
};
const source = ({ toldBy }: Basis) => (toldBy ? ` according to ${TOLD_BY[toldBy]}` : "");
const toRun = ({ ready, waiting }: { ready: number; waiting: number }) =>
  `${count(ready, "task")} to run${waiting > 0 ? ` and ${waiting} behind them` : ""}`;

const exitWords = wording<ExitReason>({
  "memory-limit": "its nanny killed it for going over its memory limit",
  "no-heartbeat": "it sent no heartbeat within distributed.scheduler.worker-ttl",
  closed: ({ reason }) => `it closed, giving the reason ${quote(reason)}`,
});

export const TROUBLES: Record<Trouble, string> = {
  cordoned: "something else has begun to retire its worker",
  paused: "its worker is paused for lack of memory",
  frozen: "its worker sends no heartbeats",
  unresponsive: "its worker sends no heartbeats, and is frozen or runs a task that holds the GIL",
};

/** A clause that ends in a colon leads on to the next. */
const causeWords = wording<Cause>({
  tasks: (c) =>
    `${toRun(c)}, ${roughly(c.guessed, c.workMs)} of work${source(c)}${c.doneInMs === undefined ? "" : `, done in ${about(c.doneInMs)} on ${count(c.machines, "machine")}`}; a boot takes ${about(c.bootMs)}`,
  "target-duration": (c) => `${toRun(c)}, ${about(c.workMs)} of work, wanted within ${about(c.withinMs)}`,
  "restricted-tasks": (c) =>
    `${count(c.tasks, "task")} to run with ${c.resources.join(" or ")}, of ${roughly(c.guessed, c.taskMs)} each${source(c)}`,
  data: (c) =>
    `the workers hold ${aboutBytes(c.heldBytes)} of data, which needs the memory of ${count(c.machines, "machine")}`,
  "refilling-queue": (c) =>
    `the job outlasts what its queue showed, so about ${about(c.workMs)} more is expected`,
  "shuffle-data": (c) =>
    `a shuffle of about ${aboutBytes(c.bytes)} needs the memory of ${count(c.machines, "machine")}`,
  "no-usable-worker": "no worker can take a task",
  "custom-logic": (c) => `${c.name} asks for ${count(c.workers, "worker")}`,
  "seceded-tasks": (c) => `${count(c.tasks, "seceded task")} under way`,
  "stuck-tasks": (c) =>
    `no free worker takes about ${count(c.tasks, "task")}; check their resources and worker restrictions`,
  "foreign-workers": (c) => `workers that we did not start give ${count(c.threads, "thread")}`,
  "scheduler-worker": (c) => `the scheduler's worker gives ${count(c.threads, "thread")}`,
  measuring: (c) => `${count(c.tasks, "task")} to run, and the first are being timed before any launch`,
  overflow: "it takes what earlier pools have no room for",
  "no-tasks": "no tasks",
  "no-tasks-for-pool": "no tasks for it",

  "fixed-size": (c) => `the size is fixed at ${count(c.machines, "machine")}`,
  minimum: (c) => `the minimum is ${count(c.machines, "machine")}`,
  maximum: (c) => `the maximum is ${count(c.machines, "machine")}`,
  "budget-per-hour": (c) => `budget.perHour is ${aboutDollars(c.dollars)}`,
  "budget-left-today": (c) => `${aboutDollars(c.dollars)} is left of budget.perDay`,
  "budget-spent": (c) => `budget.perDay of ${aboutDollars(c.dollars)} is spent until midnight, UTC`,
  "price-unknown": "the budget allows no launch while a price is unknown; the operator can set it in prices",
  temporary: (c) => `a temporary change holds${c.until === undefined ? "" : ` until ${instant(c.until)}`}`,
  window: (c) => `the window "${c.cron}" is open`,
  "window-ahead": "machines boot ahead of the schedule",
  paused: "scaling is paused",
  "pool-removed": "the policy no longer has this pool",
  "scheduler-changed": "the policy names another scheduler, so the old one's machines go first",
  deleting: "the cluster is being deleted",
  "deleting-by-force": "the cluster is being deleted by force",
  conflict: (c) =>
    `cluster "${c.owner}"${c.deployment ? ` of ${c.deployment}` : ""} already scales this scheduler; delete one of the two, or change its address`,
  unreachable: (c) => c.error,
  "launch-refused": (c) => c.error,
  "shuffle-waits": "a shuffle waits for the machines that are on their way",
  "launch-backoff": (c) => `launching resumes at ${instant(c.until)}, because ${c.error}`,
  "untried-image": (c) =>
    `the image has not booted here before, so at most ${c.machines} machines try it until one joins`,
  "failed-boots": (c) =>
    `machines are launched one at a time until one joins${c.nextAt ? `, the next by ${instant(c.nextAt)}` : ""}, because ${c.machine} failed to boot: ${c.error}`,

  unused: (c) => `unused for ${about(c.forMs)}`,
  "no-workers": (c) => `it has had no worker for ${about(c.forMs)}`,
  "thin-load": "fewer machines can carry the load",
  "still-booting": "still booting",
  "needed-again": "it is needed again:",
  "drain-undone": "its drain was undone",
  "unstarted-tasks": "its unstarted tasks move to other workers",
  successor: (c) => `to replace ${c.machine}:`,
  replaced: "it is being replaced:",
  outdated: "it was built from an earlier policy",
  "lost-workers": "it has lost workers",
  unusable: (c) => `it takes no tasks: ${TROUBLES[c.trouble]}`,
  "spot-notice": "the cloud is taking this spot machine back",
  "spot-reclaimed": "the cloud took this spot machine back",
  "boot-timeout": (c) =>
    c.role === "scheduler"
      ? `its scheduler did not answer within ${about(c.withinMs)}; check that the autoscaler can reach its port`
      : `no worker joined within ${about(c.withinMs)}; check its image, and that it can reach the scheduler`,
  "ended-while-booting": (c) =>
    `it ended before its ${c.role === "scheduler" ? "scheduler answered" : "workers joined"}`,
  "drain-timeout": (c) => `drainTimeout cut ${count(c.tasks, "task")} short`,
  adopted: "found with this cluster's tag, and adopted",
  retired: "its workers were retired",
  "retired-by-others": "something else retired its workers",
  stopped: "it was stopped",
  ended: "it ended by itself, or from outside",
  "deleted-by-force": "the cluster was deleted by force",
  "worker-died": ({ worker, tasks, exit }) =>
    `${tasks.length > 0 ? `worker ${worker} died while it had ${tasks.map((key) => JSON.stringify(key)).join(", ")}` : "a worker died"}${exit ? `: ${exitWords(exit)}` : ""}`,
  booted: (c) =>
    `joined after ${c.seconds} s: ${c.steps.map(({ name, seconds }) => `${name} ${seconds} s`).join(", ")}`,
  diagnostics: (c) => c.text,

  "scheduler-wanted": "the cluster needs a scheduler",
  "scheduler-launching": "the scheduler is being launched",
  "scheduler-paused": "scaling is paused, so no scheduler is launched",
  "scheduler-stopped": "the unused scheduler was stopped; wake starts another",
  "scheduler-outdated": "the unused scheduler was built from an earlier policy",
  "scheduler-duplicate": "the cluster has a scheduler already",
  "scheduler-gone": "its scheduler's machine is gone",
  "scheduler-deleting": "its scheduler is going",
  "scheduler-starting": (c) => `the scheduler is starting on ${c.machine}`,
  "scheduler-unused": (c) => `the scheduler has been unused for ${about(c.forMs)}`,
});

export const explainHold = wording<Hold>({
  unreachable: (h) =>
    `${count(h.machines, "machine")} kept until it answers${h.deleting ? ", or the cluster is deleted by force" : ""}`,
  paused: "a machine stays because the cluster is paused",
  "custom-logic": "machines stay until workers_to_close names all their workers",
  busy: "machines stay while they have tasks",
  "idle-timeout": (h) => `idle machines go after ${about(h.forMs)}`,
  "paid-for": (h) => `unused machines stay for the ${about(h.forMs)} that are paid for`,
  "work-may-follow": (h) => `unused machines stay briefly, since a new one takes ${about(h.bootMs)}`,
  "work-came-back": (h) => `unused machines stay, since work has come back after ${about(h.afterMs)} before`,
  "only-machine": "its only machine is replaced once it is idle",
  "unpriced-successor":
    "an outdated machine stays, since the budget allows no successor while a price is unknown",
  pinned: "a machine stays because a shuffle, a seceded task or a restricted task needs it",
  "last-copy":
    "a machine stays because it holds data that no other worker can take; release the futures to free it",
  refused:
    "a machine stays because the scheduler would not retire it: it holds an actor, or data that cannot move",
  "last-workers": "an unusable machine stays while it runs tasks, since no other machine takes new ones",
  "may-run-code": (h) =>
    `a silent worker gets ${about(h.forMs)} while no task waits, since it may be inside client.run or a plugin's set-up`,
  "running-tasks": "draining machines finish their running tasks",
  "may-join": "a machine that is about to join drains once it has",
  "workers-may-return": (h) => `a machine without workers gets ${about(h.forMs)} for them to return`,
});

export const customLogicProblem = (error?: string): string =>
  error === undefined
    ? "it is not on the scheduler, which may have restarted; call adapt(Adaptive=…) again"
    : `it failed: ${error}`;

export const explainAlert = wording<Alert>({
  "custom-logic-not-in-force": (a) =>
    `the built-in decision serves in place of ${a.name}, because ${customLogicProblem(a.error)}`,
  "retired-by-others":
    "something else has retired our workers; stop any cluster.adapt() or retire_workers() on this scheduler",
  "no-plugin": "no pool grows by resource, because the scheduler's plugin does not answer",
  "scheduler-outdated":
    "the scheduler was built from an earlier policy; it is replaced once it has no worker, task or client",
  "no-scheduler-worker": (a) =>
    `the scheduler's worker has ended or never started, so all tasks wait for machines; the log of ${a.machine} says why`,
  "shuffle-without-plugin":
    "without the scheduler's plugin a shuffle does not wait for machines, and those that join after its start get none of its output; allow the plugin (scheduler.plugin), or scale up and wait for the workers before you submit",
  "unusable-machines": (a) =>
    `${a.machines.join(", ")}${a.count > a.machines.length ? ` and ${a.count - a.machines.length} more` : ""} can take no task: ${TROUBLES[a.trouble]}`,
  "idle-data": (a) =>
    `machines have stayed since ${instant(a.since)} only to hold ${aboutBytes(a.heldBytes)} of data; release its futures or published datasets, or close their client`,
  "missing-workers": (a) =>
    `nothing grows for ${count(a.tasks, "task")} restricted to workers that are not there; check their workers= argument`,
  "missing-resources": ({ tasks, resources }) => {
    const wanted = Object.entries(resources).map(([name, amount]) => `${name}: ${amount}`);
    return `nothing grows for ${count(tasks, "task")} needing {${wanted.join(", ")}}, which no pool has; add a pool with such worker.resources`;
  },
  "budget-outranked": (a) =>
    `the ${a.by} outranks the budget, although ${explain(a.budget)}; lower the ${a.by}`,
  "budget-blocks-work": (a) => `tasks wait, and pool ${a.pool} gets no machine because ${explain(a.budget)}`,
  "budget-exceeded": (a) => `machines that cannot drain stay and are billed, although ${explain(a.budget)}`,
});

export const explain = (...causes: Cause[]): string =>
  causes.map(causeWords).reduce((text, next) => `${text}${text.endsWith(":") ? "" : ";"} ${next}`);

export const because = (...causes: Cause[]): Required<Why> => ({ reason: explain(...causes), causes });

/** Pools that agree are told once. */
export function explainPools(pools: { name: string; reason: string }[]): string {
  const [first = "", other] = new Set(pools.map(({ reason }) => reason));
  return other === undefined ? first : pools.map(({ name, reason }) => `pool ${name}: ${reason}`).join("; ");
}
