import { messageOf } from "../policy/problems.ts";
import { noteDays } from "../usage/days.ts";
import { noteJobs } from "../usage/jobs.ts";
import { type ClusterDay, type Day, dayOf, type Job, type Usage } from "../usage/records.ts";
import type { Tick } from "../usage/tick.ts";
import type { RunContext } from "./context.ts";
import type { Cluster } from "./records.ts";

/** While the history cannot be written, only this many of each wait, so that the lease stays small. */
const MOST_WAITING = 10;

export const clusterDayOf = ({ name, id, createdBy, policy }: Cluster, day: Day): ClusterDay => ({
  ...{ ...day, name, id, createdBy },
  tags: policy.machine?.tags ?? {},
});

export function usageAfter(usage: Usage | undefined, moment: Omit<Tick, "stepMs">): Usage {
  const { at = moment.now, jobs = [], days = [] } = usage ?? {};
  const tick = { ...moment, stepMs: Math.max(0, moment.now - at) };
  const after = noteJobs(jobs, tick);
  return {
    at: Math.max(at, moment.now),
    jobs: after.slice(-MOST_WAITING),
    days: noteDays(days, tick, after.length - jobs.length).slice(-MOST_WAITING),
  };
}

/** Copies what is complete to the history. A dormant cluster keeps no job, since it pays for the lease's size. */
export async function publishUsage(context: RunContext, cluster: Cluster, isResting: boolean): Promise<void> {
  const { usage } = context.journal.memory;
  if (!usage) return;
  const last = usage.jobs.at(-1);
  const jobs = last && !(isResting && last.state === "settled") ? [last] : [];
  const days = usage.days.filter(({ day }) => day === dayOf(usage.at));
  if (jobs.length + days.length === usage.jobs.length + usage.days.length) return;
  try {
    const complete = <Item>(all: Item[], kept: Item[]) => all.filter((each) => !kept.includes(each));
    await write(context, cluster, complete(usage.jobs, jobs), complete(usage.days, days));
    context.journal.update({ usage: { ...usage, jobs, days } });
  } catch (error) {
    context.services.log.warn(`usage will be written later: ${messageOf(error)}`, { cluster: cluster.name });
  }
}

/** For a cluster that has no machine left. */
export function publishLastUsage(context: RunContext, cluster: Cluster): Promise<void> {
  const { at = 0, jobs = [], days = [] } = context.journal.memory.usage ?? {};
  const last = jobs.map((job): Job => ({ pauseMs: at - job.endedAt, ...job, state: "settled" }));
  return write(context, cluster, last, days);
}

async function write({ services: { store } }: RunContext, cluster: Cluster, jobs: Job[], days: Day[]) {
  for (const job of jobs) await store.writeJob(cluster.id, job);
  for (const day of days) await store.writeDay(clusterDayOf(cluster, day));
}
