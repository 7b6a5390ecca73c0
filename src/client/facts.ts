import type { ClusterView } from "../api/views.ts";
import { type Choice, describeNeed } from "../policy/need.ts";
import { DEFAULT_POOL, roleOf } from "../policy/pools.ts";
import type { Window } from "../policy/scaling.ts";
import type { Policy } from "../policy/schema.ts";
import { Calendar } from "../policy/windows.ts";
import { againstBudget, describeBudget, describeSpend, isBudgetSpent } from "./money.ts";
import { heeds, poolViews } from "./pools.ts";
import { describeTemporary, describeWindow, type Status, type Tone, timeLeft, zonedTime } from "./wording.ts";

export interface Fact {
  label: string;
  text: string;
  tone?: Tone;
}

export function describeScheduler({ scheduler, phase }: Status): string {
  const { address, launched, state, machine } = scheduler;
  if (!launched) return address ?? "";
  if (state === "stopped") return phase === "deleting" ? state : "stopped; wake starts another";
  const where = `${state}${machine ? ` on ${machine}` : ""}`;
  return address ? `${address}, ${where}` : where;
}

export function describeBootFailure({ machine, pool, cause }: NonNullable<Status["bootFailure"]>): string {
  const whose =
    roleOf(pool) === "scheduler" ? " of the scheduler" : pool === DEFAULT_POOL ? "" : ` of pool ${pool}`;
  return `Machine ${machine}${whose} failed to boot: ${cause}`;
}

export function costFact(cluster: ClusterView): Fact {
  const { status, policy } = cluster;
  const label = "Cost";
  if (!status.cost) {
    const budget = describeBudget(policy);
    return { label, text: `unknown, since no price is known${budget && ` (budget ${budget})`}` };
  }
  const { rate, today } = againstBudget(cluster);
  const text = `now ${rate}, today ${today}, in all ${describeSpend(status, "total")}`;
  return { label, text, tone: isBudgetSpent(cluster) ? "bad" : undefined };
}

const LIMITS: Record<Choice["limitedBy"][number], string> = {
  allowedInstanceTypes: " that the operator allows",
  "free-plan": " on the account's free plan",
};

function describeChoice({ need, rankedBy, limitedBy }: Choice): string {
  const within = limitedBy.map((limit) => LIMITS[limit]).join("");
  const unpriced = rankedBy === "estimate" ? ", judged by size for lack of prices" : "";
  return `the cheapest${within} with ${describeNeed(need)}${unpriced}`;
}

/** Each pool's instance types, and why. */
export const hardwareFacts = ({ policy, status }: ClusterView): Fact[] =>
  Object.entries(status.hardware ?? {}).map(([pool, { instanceTypes, source, choice }]) => {
    const why = choice
      ? describeChoice(choice)
      : source === "policy"
        ? "named in the policy"
        : "the operator's default";
    return {
      label: "Types",
      text: `${policy.pools ? `pool ${pool}: ` : ""}${instanceTypes.join(", ")} (${why})`,
    };
  });

function windowState(pool: Policy, window: Window, now: number): string {
  if (!heeds(pool, window)) return `ignored while ${pool.scaling?.mode}`;
  const calendar = new Calendar(window);
  if (calendar.isOpenAt(now)) return pool.scaling?.temporary ? "open, but outranked" : "open now";
  const opening = calendar.openingAfter(now);
  return Number.isFinite(opening)
    ? `opens ${zonedTime(new Date(opening).toISOString())}`
    : "never opens again";
}

/** What changes the cluster by itself, or decides in place of the usual bounds. */
export function arrangementsOf(cluster: ClusterView, now: number): Fact[] {
  const { policy, status } = cluster;
  const facts: Fact[] = [];
  for (const pool of poolViews(cluster)) {
    const where = policy.pools ? `pool ${pool.name}: ` : "";
    const { temporary, schedule = [] } = pool.policy.scaling ?? {};
    if (temporary) {
      const left = temporary.until ? ` (${timeLeft(temporary.until, now)} left)` : "";
      facts.push({ label: "Temporary", text: where + describeTemporary(temporary) + left, tone: "busy" });
    }
    for (const window of schedule) {
      const text = `${where}${describeWindow(window)}; ${windowState(pool.policy, window, now)}`;
      facts.push({ label: "Window", text });
    }
  }
  if (policy.scaling?.custom) facts.push(customFact(policy.scaling.custom.name, status));
  if (status.expiresAt) {
    const text = `${zonedTime(status.expiresAt)} (${timeLeft(status.expiresAt, now)} left), by its ttl of ${policy.ttl}`;
    facts.push({ label: "Expires", text, tone: "busy" });
  }
  return facts;
}

function customFact(name: string, { custom }: Status): Fact {
  const label = "Custom logic";
  if (!custom) return { label, text: `${name}, not consulted now` };
  if (custom.inForce) return { label, text: `${name}, in force` };
  return { label, text: `${name}, not in force: ${custom.problem}`, tone: "bad" };
}
