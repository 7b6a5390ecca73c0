import type { ClusterView } from "../api/views.ts";
import type { Policy } from "../policy/schema.ts";
import { aboutDollars } from "../policy/units.ts";

// An unknown price is never shown as a figure.

/** Less than this would be spelt as nothing. */
const LEAST_SHOWN = 0.0001;

export const describeRate = (perHour?: number | null): string =>
  typeof perHour === "number" ? `${aboutDollars(perHour)}/h` : "unknown";

export function describeSpend(
  { cost }: Pick<ClusterView["status"], "cost">,
  period: "today" | "total",
): string {
  if (!cost || (cost.partial && cost[period] < LEAST_SHOWN)) return "unknown";
  return `${cost.partial ? "at least " : ""}${aboutDollars(cost[period])}`;
}

export const describeBudget = ({ budget: { perHour, perDay } = {} }: Policy): string =>
  [perHour && describeRate(perHour), perDay && `${aboutDollars(perDay)} a day`].filter(Boolean).join(" and ");

export const isBudgetSpent = ({ policy, status }: ClusterView): boolean =>
  (status.cost?.today ?? 0) >= (policy.budget?.perDay ?? Number.POSITIVE_INFINITY);

/** The rate and the day's spend, each with its budget. */
export function againstBudget({ policy, status }: ClusterView): { rate: string; today: string } {
  const { perHour, perDay } = policy.budget ?? {};
  return {
    rate: describeRate(status.cost?.perHour) + (perHour ? ` (budget ${describeRate(perHour)})` : ""),
    today: describeSpend(status, "today") + (perDay ? ` (budget ${aboutDollars(perDay)})` : ""),
  };
}
