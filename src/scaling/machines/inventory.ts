import { roleOf } from "../../policy/pools.ts";
import { eventOn, type Result } from "../decision.ts";
import { because } from "../explain.ts";
import type { ListedMachine } from "../observation.ts";
import { allPoolsOf, type Spec } from "../spec.ts";
import {
  type Machine,
  machinesInDoubt,
  memoryOf,
  poolOf,
  type State,
  schedulerMachineOf,
  whyOf,
} from "../state.ts";
import { LISTINGS } from "../tuning.ts";
import { noteFailedBoot } from "./failed-boots.ts";
import { newMachine } from "./life-cycle.ts";

export function isListingDue(state: State, now: number, cheap: boolean): boolean {
  // Only a listing tells where a new scheduler is.
  const scheduler = schedulerMachineOf(state);
  if (scheduler && !scheduler.listensAt && (cheap || now - scheduler.launchedAt < LISTINGS.forAddressMs))
    return true;
  const inDoubt =
    state.launches.length > 0 ||
    (state.machines.length > 0 && state.sightedSince === undefined) ||
    state.machines.some((machine) => machine.state === "ready" && machine.emptySince !== undefined);
  const age = now - (state.listedAt ?? Number.NEGATIVE_INFINITY);
  return age >= (inDoubt || cheap ? LISTINGS.inDoubtMs : LISTINGS.routineMs);
}

/** Records the listed machines that we did not know: those of launches in doubt, and strays. */
export function adoptMachines(state: State, listing: ListedMachine[], spec: Spec): Result[] {
  const known = new Set(state.machines.map(({ id }) => id));
  return listing.flatMap((listed) => {
    if (known.has(listed.id) || listed.id in state.ended) return [];
    const launch = state.launches.find(({ token }) => token === listed.token);
    if (listed.power === "gone" && !launch) return [];
    const { plan, specHash } = allPoolsOf(spec).find(({ name }) => name === poolOf(listed)) ?? spec.pools[0];
    const origin = launch ?? { ...listed, shape: plan.shape, build: specHash };
    const machine = newMachine(listed.id, listed.launchedAt, origin);
    state.machines.push(machine);
    return eventOn(machine, "launch", whyOf(launch, { kind: "adopted" }));
  });
}

/** Squares our records with a listing. That a machine is missing from one means nothing. */
export function takeInventory(state: State, listing: ListedMachine[], now: number): Result[] {
  const results: Result[] = [];
  const known = new Map(state.machines.map((machine) => [machine.id, machine]));
  for (const listed of listing) {
    const machine = known.get(listed.id);
    if (!machine || listed.id in state.ended) continue;
    machine.stopped = listed.power === "stopped" || undefined;
    if (listed.offer && listed.offer !== machine.offer)
      Object.assign(machine, { offer: listed.offer, hourly: undefined });
    machine.listensAt = listed.listensAt ?? machine.listensAt;
    if (listed.power === "gone") results.push(noteEnd(state, machine, now));
  }

  // While the scheduler answers, its word settles an absence sooner.
  const ids = new Set(listing.map(({ id }) => id));
  const isWatching = state.sightedSince === undefined && now - (state.listedAt ?? 0) < LISTINGS.lagMs;
  for (const machine of state.machines) {
    machine.missingSince = isWatching && !ids.has(machine.id) ? (machine.missingSince ?? now) : undefined;
    if (now - (machine.missingSince ?? now) >= LISTINGS.missingMs) results.push(noteEnd(state, machine, now));
  }
  state.launches = state.launches.filter(
    (launch) => machinesInDoubt(state, [launch]) > 0 && now - launch.triedAt < LISTINGS.lagMs,
  );
  state.machines = state.machines.filter(({ id }) => !(id in state.ended));
  state.ended = Object.fromEntries(Object.entries(state.ended).filter(([, at]) => now - at < LISTINGS.lagMs));
  state.listedAt = now;
  return results;
}

function noteEnd(state: State, machine: Machine, now: number): Result {
  state.ended[machine.id] = now;
  if (machine.state === "terminating" || machine.drain?.closing)
    return eventOn(machine, "terminate", whyOf(machine));
  if (machine.interrupted) return eventOn(machine, "machine-lost", because({ kind: "spot-reclaimed" }));
  if (machine.joinedAt !== undefined) return eventOn(machine, "machine-lost", because({ kind: "ended" }));
  const why = because({ kind: "ended-while-booting", role: roleOf(machine.pool) });
  const siblings = state.machines.filter(({ pool }) => pool === machine.pool);
  noteFailedBoot(machine, siblings, memoryOf(state, machine.pool), why.reason, now);
  return eventOn(machine, "machine-lost", why);
}
