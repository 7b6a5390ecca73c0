import type { Plan } from "../policy/plan.ts";
import type { Cause } from "./causes.ts";

/** The times that depend on who provides the machines. */
export interface MachineTiming {
  /** The time from a launch until its workers have joined, for as long as none has been measured. */
  usualBootMs: number;
  /** How long a machine may take to join before it is given up. */
  bootTimeoutMs: number;
  minimumBillMs: number;
  /** Retired machines power themselves off, so a rate limit can hold the calls that hasten it this far apart. */
  terminateEveryMs: number;
}

export interface PoolSpec {
  name: string;
  plan: Plan;
  /** What puts another plan than the usual one in force. */
  planCause?: Cause;
  /** Of the policy fields that machines are made from. Machines with another hash are replaced. */
  specHash: string;
  /** Its image is not known to have booted in this deployment, so only this many machines may try it at once. */
  untried?: { image: string; machines: number };
  /** Dollars an hour, for each of its offers whose price is known. */
  prices?: Record<string, number>;
}

/** What the policy asks for at this moment: all that the decision is told, beside what it observes. */
export interface Spec {
  /** The pools of workers, the default one first. */
  pools: [PoolSpec, ...PoolSpec[]];
  /** Present where the scheduler is ours to launch. */
  scheduler?: PoolSpec & {
    idleTimeoutMs?: number;
    hasWorker?: boolean;
    /** It is launched for a script, so it is in use without any client, and no second one could carry on. */
    script?: "waits" | "started";
  };
  timing: MachineTiming;
  budget?: { perHour?: number; perDay?: number };
  /** When someone last changed the policy or woke the cluster. */
  touchedAt: number;
  /** So soon that a dormant cluster might miss the time to boot for it. */
  windowOpensSoon?: boolean;
  /** Machines that the cloud is about to take back. */
  interrupted?: string[];
  /** Every machine has to go: for a delete, or because the policy names another scheduler. */
  leaving?: "delete" | "forced-delete" | "move";
  deletedAt?: number;
}

/** All that machines are launched for. */
export const allPoolsOf = ({ pools, scheduler }: Spec): PoolSpec[] =>
  scheduler ? [...pools, scheduler] : pools;
