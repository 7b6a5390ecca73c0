import { objectionsTo } from "../../policy/objections.ts";
import { DEFAULT_POOL, problemsInPool } from "../../policy/pools.ts";
import { describeProblem, messageOf } from "../../policy/problems.ts";
import type { Why } from "../../scaling/causes.ts";
import { openOffers, setAsideWith } from "../../scaling/machines/backoff.ts";
import type { Shortfall } from "../../scaling/machines/outcomes.ts";
import { highestOf } from "../../scaling/pools/spend.ts";
import {
  type Launch,
  machinesInDoubt,
  memoryOf,
  poolOf,
  schedulerMachineOf,
  whyOf,
} from "../../scaling/state.ts";
import type { ActionContext } from "../context.ts";
import { machinesOfOthers } from "../deployment-limits.ts";
import { LaunchRefusedError, type LaunchResult, type Neighbours } from "../ports.ts";
import type { PlannedPool } from "../spec.ts";

/** Launches of one tick that each make up for the one before: two markets in six zones. The next tick goes on. */
const MOST_ROUNDS = 12;

type Wanted = Why & { pool: string; count: number };

/** The launch is in the table before the provider hears of it, so no run can make it twice. */
export async function launchNew(context: ActionContext, wanted: Wanted, round = 1): Promise<void> {
  const { services, journal, machines } = context;
  const planned = context.pools.find(({ name }) => name === wanted.pool);
  if (!planned) return;
  const { role, policy, hardware, limits, specHash, image, usual } = planned;
  const { shape } = usual;
  const pool = wanted.pool === DEFAULT_POOL ? undefined : wanted.pool;
  const token = `${context.cluster.id}-${services.newId()}`;
  const [objection] = problemsInPool(wanted.pool, objectionsTo(policy, hardware, shape, limits));
  if (objection) return refuse(context, { pool }, describeProblem(objection));
  const count = Math.min(wanted.count, await roomInDeployment(context));
  if (count <= 0) return refuse(context, { pool }, deploymentIsFull(context));

  const address = role === "scheduler" ? undefined : journal.state.scheduler?.address;
  const cluster = { ...planned.cluster, policy: { ...policy, scheduler: { ...policy.scheduler, address } } };
  const offers = offersLeft(context, planned) ?? tiersOf(context, planned)[0];
  const neighbours = neighboursIn(context);
  let request: string;
  try {
    request = await machines.prepare({ cluster, role, pool, shape, count, token, offers, neighbours });
  } catch (error) {
    return refuse(context, { pool }, messageOf(error));
  }
  if (!(await isPolicyInForce(context))) return;
  const [triedAt, quote] = [services.clock.now(), highestOf(planned.prices)];
  const launch = {
    token,
    count,
    pool,
    shape,
    build: specHash,
    image,
    quote,
    ...whyOf(wanted),
    request,
    triedAt,
  };
  journal.noteOutcomes([{ kind: "launch-prepared", launch }]);
  await journal.commit();
  // Of two clusters that reach for the same room, at least one now sees the other's stored launch.
  if ((await roomInDeployment(context)) < 0) return refuse(context, launch, deploymentIsFull(context));
  await send(context, launch, round);
}

export async function repeatLaunch(context: ActionContext, token: string): Promise<void> {
  const launch = context.journal.state.launches.find((pending) => pending.token === token);
  if (launch && (await isPolicyInForce(context))) await send(context, launch, "repeat");
}

/** Under a budget, an offer whose price is unknown is taken only where a minimum leaves no choice. */
function tiersOf({ machines, cluster }: ActionContext, pool: PlannedPool): string[][] {
  const { prices = {} } = pool;
  const tiers = machines.offers?.(pool.cluster) ?? [];
  const priced = tiers.map((tier) => tier.filter((offer) => offer in prices)).filter(({ length }) => length);
  return cluster.policy.budget && priced.length > 0 ? priced : tiers;
}

function offersLeft(context: ActionContext, pool: PlannedPool, refused: string[] = []): string[] | undefined {
  const memory = memoryOf({ ...context.journal.state }, pool.name);
  return openOffers(tiersOf(context, pool), setAsideWith(memory, refused, context.services.clock.now()));
}

function neighboursIn({ cluster, machines, pools, journal: { state } }: ActionContext): Neighbours {
  const address = cluster.policy.scheduler?.address;
  return {
    scheduler: address ? { address } : { offer: schedulerMachineOf(state)?.offer },
    machines: state.machines.flatMap(({ offer, state }) => (offer && state !== "terminating" ? offer : [])),
    launches: state.launches.map(({ request }) => request),
    pools: pools.map((pool) => machines.offers?.(pool.cluster).flat() ?? []),
  };
}

/** The offers are noted at once: the next launch has to know where these machines are, and comes before a listing. */
function noteLaunched(
  { journal }: ActionContext,
  { token }: Launch,
  result: LaunchResult,
  shortfall?: Shortfall,
) {
  journal.noteOutcomes([{ kind: "launched", token, machines: result.machines, shortfall }]);
  const { offers } = result;
  if (!offers) return;
  const machines = journal.state.machines.map((each) => ({ ...each, offer: each.offer ?? offers[each.id] }));
  journal.note({ ...journal.state, machines });
}

/** The maximum may have dropped since this tick read it. */
async function isPolicyInForce({ services, cluster }: ActionContext): Promise<boolean> {
  return (await services.store.readCluster(cluster.name))?.revision === cluster.revision;
}

async function roomInDeployment({ services, cluster, journal: { state } }: ActionContext): Promise<number> {
  const { maxMachines } = services.limits;
  if (!maxMachines) return Number.POSITIVE_INFINITY;
  const ours = state.machines.length + machinesInDoubt(state);
  return maxMachines - ours - (await machinesOfOthers(services, cluster));
}

const deploymentIsFull = ({ services }: ActionContext): string =>
  `the clusters' machines fill the operator's maxMachines of ${services.limits.maxMachines}`;

function refuse(context: ActionContext, launch: Partial<Launch>, cause: string, mayHaveLaunched = false) {
  const { pool, token } = launch;
  context.services.count?.("FailedLaunches");
  context.journal.noteOutcomes([{ kind: "launch-refused", pool, token, cause, mayHaveLaunched }]);
}

async function send(context: ActionContext, launch: Launch, round: number | "repeat"): Promise<void> {
  const { services, journal, machines } = context;
  await journal.commit();
  let result: LaunchResult;
  try {
    result = await machines.launch(launch.request);
  } catch (error) {
    if (!(error instanceof LaunchRefusedError)) throw error;
    // A refused repeat says nothing of the first try, so nothing may be launched in its place.
    if (round === "repeat" || !error.refused)
      return refuse(context, launch, error.message, round === "repeat");
    result = { machines: [], shortfall: error.message, refused: error.refused };
  }

  const { shortfall: cause, refused = [] } = result;
  // EC2 promises that a repeat launches nothing more, but not that its reply names the first try's machines.
  if (round === "repeat" && result.machines.length === 0)
    return refuse(context, launch, cause ?? "the repeat of a launch named no machine", true);
  if (!cause) return noteLaunched(context, launch, result);
  const pool = context.pools.find(({ name }) => name === poolOf(launch));
  if (
    !pool ||
    pool.specHash !== launch.build ||
    refused.length === 0 ||
    !offersLeft(context, pool, refused)
  ) {
    services.count?.("FailedLaunches");
    return noteLaunched(context, launch, result, { cause });
  }
  noteLaunched(context, launch, result, { cause, setAside: refused });
  if (round === "repeat" || round >= MOST_ROUNDS) return;
  const rest = { pool: pool.name, count: launch.count - result.machines.length, ...whyOf(launch) };
  await launchNew(context, rest, round + 1);
}
