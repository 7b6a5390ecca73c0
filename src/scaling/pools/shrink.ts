import type { Cause, Hold } from "../causes.ts";
import type { Result } from "../decision.ts";
import { because } from "../explain.ts";
import { holdBefore, mayAllClose } from "../holds.ts";
import { tryDrain } from "../machines/drain.ts";
import { cancelBoot, isUnjoined } from "../machines/terminate.ts";
import { hasWaitingTasks } from "../observation.ts";
import { hasIdled, isServing, type Machine, sinceWhen, sum } from "../state.ts";
import { roundOff, servingSize, weightOf } from "./counts.ts";
import type { PolledPool } from "./pool.ts";
import { causeToReplace } from "./replace.ts";
import type { Target } from "./target.ts";

/** Releases whole machines above the target, those that cost least to lose first. */
export function shrink(pool: PolledPool, target: Target): Result[] {
  const { memory, now } = pool;
  const { eager, afterMs, mayClose } = target.release ?? {};
  // While an outdated machine serves, one machine above the target is its successor, and no surplus.
  const isReplacing = pool.machines.some(
    (machine) => machine.state === "ready" && causeToReplace(pool, machine),
  );
  const wanted = target.machines + (target.machines > 0 && isReplacing ? 1 : 0);
  let left = servingSize(pool);
  const hasSurplus = left > Math.min(wanted, target.ceiling);
  const serving = pool.machines.filter(isServing);
  const allAtWork = serving.every((machine) => machine.state === "ready" && !hasIdled(machine, now));
  memory.surplusSince = sinceWhen(hasSurplus, memory.surplusSince, now);
  memory.thinSince = sinceWhen(hasSurplus && allAtWork, memory.thinSince, now);
  if (!hasSurplus) return [];

  const timeoutMs = pool.plan.idleTimeoutMs ?? afterMs;
  function holdOn(machine: Machine, unusedSince?: number): Hold | undefined {
    if (unusedSince === undefined) return holdBefore("release-busy", pool, machine, { mayClose });
    const details = { mayClose, timeoutMs, rank: Math.ceil(left), elapsedMs: now - unusedSince };
    return holdBefore(
      timeoutMs === undefined ? "release-idle" : "release-on-timeout",
      pool,
      machine,
      details,
    );
  }
  const mayGo = (each: Machine) =>
    each.state === "ready" && each.idleSince !== undefined && !holdOn(each, each.idleSince);
  // A graph's forecast wavers, and a boot that is cancelled and launched again is paid for twice.
  const isGraph = hasWaitingTasks(pool.scheduler);
  const isFreeSpare = ({ state, hold }: Machine) =>
    isGraph && state === "booting" && hold?.kind === "paid-for";
  let readyOneGoes: boolean | undefined;
  function causeToRelease(machine: Machine): Cause | undefined {
    const isBooting = machine.state === "booting";
    const { surplusSince } = memory;
    const since =
      isBooting || afterMs ? surplusSince : (machine.idleSince ?? (eager ? surplusSince : undefined));
    machine.hold = holdOn(machine, since);
    // No ready machine goes while a booting one stays.
    if (isBooting && machine.hold?.kind !== "custom-logic" && !isFreeSpare(machine)) {
      readyOneGoes ??= serving.some(mayGo);
      if (readyOneGoes) machine.hold = undefined;
    }
    if (machine.hold) return undefined;
    return since === undefined ? { kind: "thin-load" } : { kind: "unused", forMs: now - since };
  }

  const results: Result[] = [];
  for (const machine of byCostOfLosing(pool, serving, mayClose)) {
    const after = roundOff(left - weightOf(pool.plan, machine));
    const causes = [...target.causes];
    if (left <= target.ceiling) {
      const cause = after >= wanted && causeToRelease(machine);
      if (!cause && after >= wanted && (machine.unusable || isFreeSpare(machine))) left = after;
      if (!cause) continue;
      causes.unshift(cause);
    }
    const result = isUnjoined(pool, machine)
      ? cancelBoot(pool, machine, causes)
      : tryDrain(pool, machine, because(...causes));
    // No machine that works goes in place of one that does not.
    if (result || machine.unusable) left = after;
    if (!result) continue;
    results.push(result);
    if (causes[0]?.kind === "thin-load") memory.thinSince = now;
  }
  return results;
}

function byCostOfLosing(pool: PolledPool, machines: Machine[], mayClose?: string[]): Machine[] {
  const costs = machines.map((machine) => {
    const workers = pool.workersOf(machine);
    const cost = [
      machine.unusable ? 0 : 1,
      machine.state === "booting" ? 0 : 1,
      machine.trouble ? 0 : 1,
      mayAllClose(workers, mayClose) ? 0 : 1,
      causeToReplace(pool, machine) ? 0 : 1,
      sum(workers, ({ assignedTasks }) => assignedTasks),
      sum(workers, ({ heldBytes }) => heldBytes),
      // Of booting machines, the newest is furthest from joining. Of ready ones, it may still be paid for.
      machine.state === "booting" ? -machine.launchedAt : machine.launchedAt,
    ];
    return { machine, cost };
  });
  const compare = (a: number[], b: number[]) => a.map((value, at) => value - (b[at] ?? 0)).find(Boolean) ?? 0;
  return costs.sort((a, b) => compare(a.cost, b.cost)).map(({ machine }) => machine);
}
