import { SECOND } from "../../../src/policy/units.ts";
import type { Machine } from "../world/machine.ts";
import type { Worker, WorkerHost } from "../world/worker.ts";
import { boundsAt, msOf } from "./bounds.ts";
import { statusOf } from "./convergence.ts";
import { type EffectContext, isUnannounced, machineAt, TICK_MS } from "./effect-context.ts";
import { checkUselessGoFirst, wasUnusable } from "./useless.ts";

/** Workers that have been gone for less than this may be restarting. */
const GRACE_MS = 60 * SECOND;

const recordsOf = ({ world, tracked, since }: EffectContext) => world.tracker.recordsSince(tracked, since);

/** Whether the user's `drainTimeout` has run out, from the drain's start or from the delete. */
function hasTimedOut(context: EffectContext, machine: WorkerHost): boolean {
  const { world, tracked } = context;
  const deletedAt =
    tracked.cluster.deleting && tracked.past.find(({ cluster }) => cluster.deleting)?.cluster.lastChange.at;
  const began = Math.min(
    deletedAt ?? world.time.now,
    tracked.shown.get(machine.id)?.leavingSince ?? world.time.now,
  );
  return world.time.now + world.tracker.skewMs - began >= msOf(tracked.cluster.policy.scaling?.drainTimeout);
}

export function checkCordon(context: EffectContext, worker: Worker): void {
  const { world, since } = context;
  const machine = worker.machine as WorkerHost;
  const { pool } = machine.order;
  if (worker.cordoned) return;
  const isPaused = recordsOf(context).every(
    ({ policy, deleting }) =>
      !deleting &&
      policy.scheduler?.address === machine.order.scheduler &&
      [since, world.time.now + world.tracker.skewMs].every((time) => boundsAt(policy, pool, time).paused),
  );
  checkUselessGoFirst(context, machine);
  if (isPaused) world.fail("a pause holds", `${worker.name} was cordoned while scaling is paused`);
  else if (pool === "default" && !world.script.secondCluster) checkGradual(context, machine.order.scheduler);
}

/** At a fixed size, the status shows at most one machine draining beyond the surplus. */
function checkGradual({ world, tracked, since }: EffectContext, address?: string): void {
  const machines = statusOf(world, tracked)?.state.machines.filter(({ pool }) => !pool) ?? [];
  const draining = machines.flatMap(({ id, state, interrupted, drain }) => {
    const { were, leavingSince = since } = tracked.shown.get(id) ?? {};
    const wasServing = were?.has("ready") && !were.has("terminating");
    const mustGo =
      interrupted || world.cloud.machines.some((each) => each.id === id && wasUnusable(tracked, each));
    return state === "draining" && wasServing && !mustGo && !drain?.closing ? leavingSince : [];
  });
  const records = world.tracker.recordsSince(tracked, Math.min(...draining) - (world.time.now - since));
  const sizes = records.map(({ policy: { scaling = {}, scheduler }, deleting }) => {
    const { mode, size, temporary, schedule } = scaling;
    const isPlain =
      mode === "fixed" && !temporary && !schedule && !deleting && (scheduler?.address ?? address) === address;
    return isPlain && typeof size === "string" ? Number.parseInt(size, 10) : 0;
  });
  if (sizes.includes(0)) return;
  world.count("checked", "drains at a fixed size");
  if (draining.length > 1 + Math.max(0, machines.length - Math.min(...sizes)))
    world.fail("replacement is gradual", `${draining.length} of ${machines.length} machines drain at once`);
}

export function checkClose(context: EffectContext, worker: Worker, step: "close" | "dismiss"): undefined {
  const { world, tracked, pinsReadAt, poll } = context;
  const machine = worker.machine as WorkerHost;
  const lose = (what: string) =>
    world.fail("no work lost", `${step} was called on ${worker.name}, which ${what}`);
  if (step === "dismiss" && !tracked.cluster.deleting) return lose("may hold data that no delete gave up");
  if (hasTimedOut(context, machine)) return;
  // An earlier run's undo can arrive after this run's poll.
  if (poll && worker.resumedAt >= poll.at) return;
  if (worker.running.length > 0) return lose("runs a task");
  if (!worker.cordoned) return lose("can be given a task at any moment");
  const { batch } = machine.dask ?? {};
  if (step === "close" && batch?.nature === "shuffle" && batch.since < pinsReadAt) lose("a shuffle needs");
}

export function checkTermination(context: EffectContext, machine: Machine): undefined {
  const { world, tracked, poll, isNews } = context;
  if (machine.power !== "on" || tracked.cluster.deleting?.force) return;
  if (machine.listensAt) return checkSchedulerEnd(context, machine);

  const home = machineAt(context, machine.order.scheduler);
  if (home && home.power !== "on") return;
  if (tracked.cluster.deleting && isUnannounced(context, machine.order.scheduler)) return;
  if (!poll)
    return world.fail("unknown is not zero", `${machine.id} was terminated without the scheduler's word`);
  const known = machine.workers.find(({ joinedAt }) => !isNews(joinedAt));
  if (known)
    return world.fail("no work lost", `${machine.id} was terminated, but ${known.name} was not retired`);

  const { were, leavingSince = 0 } = tracked.shown.get(machine.id) ?? {};
  const { emptiedAt = 0, isComingBack, interrupted } = machine;
  const mayReturn =
    were?.has("ready") && !were.has("draining") && isComingBack && !interrupted && leavingSince > emptiedAt;
  if (mayReturn && world.time.now - emptiedAt < GRACE_MS - world.tracker.skewMs && !tracked.cluster.deleting)
    world.fail(
      "unknown is not zero",
      `${machine.id} was terminated while its workers were on their way back`,
    );
}

function checkSchedulerEnd({ world, tracked, poll }: EffectContext, { id, dask }: Machine): undefined {
  const lose = (when: string) => world.fail("no work lost", `the scheduler on ${id} was terminated ${when}`);
  world.count("checked", "schedulers terminated");
  if (!dask) return;
  if (tracked.cluster.deleting)
    return dask.workers.some(({ machine }) => machine) ? lose("before its workers") : undefined;
  // A client can come after the poll that found it unused. By then the status stops giving its address.
  const { leavingSince = world.time.now, seenUnusedAt = 0 } = tracked.shown.get(id) ?? {};
  const wasUnused = leavingSince - seenUnusedAt <= TICK_MS && !(poll?.dask === dask && poll.inUse);
  if (dask.clients + dask.workers.length > 0 && !wasUnused) lose("while in use");
}
