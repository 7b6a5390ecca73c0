import {
  type ResolvedPolicy,
  schedulerIdleMs,
  startsCudaWorkers,
  withSchedulerDefaults,
} from "./launched-scheduler.ts";
import type { Limits } from "./limits.ts";
import { type Hardware, type Plan, type PlanNotes, planFor, type Taken } from "./plan.ts";
import {
  DEFAULT_POOL,
  launchesScheduler,
  policyOfPool,
  problemsInPool,
  type Role,
  SCHEDULER_POOL,
  workerPoolsOf,
} from "./pools.ts";
import type { Problem } from "./problems.ts";
import type { Scaling } from "./scaling.ts";
import type { Policy } from "./schema.ts";
import { capacityOf, inMachines, parseSize } from "./size.ts";
import { Calendar } from "./windows.ts";

/** Every plan that one pool can be under. */
export interface PoolPlans {
  name: string;
  role: Role;
  policy: Policy;
  hardware: Hardware;
  /** Those of the operator's limits that apply to it. */
  limits: Limits;
  usual: Plan;
  windows: { cron: string; calendar: Calendar; plan: Plan }[];
  temporary?: { until: number; plan: Plan };
  /** The most machines that any of them allows. */
  peak: number;
}

export interface ClusterPlan {
  /** The pools of workers, the default one first. */
  pools: PoolPlans[];
  /** Present where the scheduler is ours to launch. */
  scheduler?: PoolPlans;
  peak: number;
  warnings: string[];
  problems: Problem[];
}

const notAmong = (told: Problem[]) => (each: Problem) =>
  !told.some(({ field, message }) => field === each.field && message === each.message);

/** The operator's limits hold for all pools at their peaks. Pools get what is left, in order. */
export function planCluster(resolved: ResolvedPolicy, limits: Limits): ClusterPlan {
  const { policy } = resolved;
  const launches = launchesScheduler(policy);
  const taken: Taken = { machines: launches ? 1 : 0, workers: 0, memoryBytes: 0 };
  const all: PlanNotes = { warnings: [], problems: [] };
  let inherited: Problem[] = [];
  let peak = 0;
  function add(name: string, role: Role, own: Limits): PoolPlans {
    const settled = role === "scheduler" ? withSchedulerDefaults(resolved, limits) : policy;
    const { pool, warnings, problems } = planPool({ ...resolved, policy: settled }, name, role, own, taken);
    const isOwn = (each: Problem) => notAmong(inherited)(each) || each.field.startsWith("scaling.");
    all.warnings.push(...problemsInPool(name, warnings.filter(isOwn)));
    all.problems.push(...problemsInPool(name, problems.filter(isOwn)));
    if (name === DEFAULT_POOL) inherited = [...warnings, ...problems];
    peak += pool.peak;
    const capacity = capacityOf(pool.peak, pool.usual.shape);
    for (const unit of ["machines", "workers", "memoryBytes"] as const) taken[unit] += capacity[unit];
    return pool;
  }
  const pools = workerPoolsOf(policy).map((name) => add(name, "workers", limits));
  // The limits on workers say nothing of a scheduler.
  const allowLists = Object.entries(limits).filter(([name]) => name.startsWith("allowed"));
  const scheduler = launches ? add(SCHEDULER_POOL, "scheduler", Object.fromEntries(allowLists)) : undefined;
  const warnings = all.warnings.map(({ field, message }) => `${field} ${message}`.trim());
  for (const field of ["instanceType", "worker", "idleTimeout"] as const) {
    if (!scheduler && policy.scheduler?.[field] !== undefined)
      warnings.push(`scheduler.${field} is ignored, since scheduler.address names a running scheduler`);
  }
  if (policy.scheduler?.plugin === false) {
    const uses = {
      "scaling.custom": policy.scaling?.custom,
      "scheduler.worker": policy.scheduler.worker,
      "scheduler.idleTimeout": schedulerIdleMs(policy),
    };
    for (const [field, value] of Object.entries(uses))
      if (value) warnings.push(`${field} needs the plugin; remove scheduler.plugin, or set it to true`);
  }
  if (policy.scheduler?.worker && startsCudaWorkers(policy))
    warnings.push(
      "scheduler.worker is ignored, since worker.command needs a GPU; put those workers in a pool",
    );
  return { pools, scheduler, peak, warnings, problems: all.problems };
}

type BoundsChange = Pick<Scaling, "mode" | "minimum" | "maximum" | "size">;

const isZero = (size: Scaling["size"]): boolean => size !== undefined && parseSize(size).amount === 0;

function planPool(resolved: ResolvedPolicy, name: string, role: Role, limits: Limits, taken: Taken) {
  const policy = policyOfPool(resolved.policy, name, resolved.hardware);
  const hardware = resolved.poolHardware?.[name] ?? resolved.hardware;
  const { plan: usual, warnings, problems } = planFor(policy, hardware, limits, taken);
  const isNew = notAmong([...warnings, ...problems]);

  const changed = (path: string, change: BoundsChange): Plan => {
    const mode = change.mode ?? (change.size === undefined ? "adaptive" : "fixed");
    const parked = mode === "adaptive" && isZero(change.maximum) && isZero(change.minimum ?? 0);
    const given = Object.fromEntries(Object.entries(change).filter(([, value]) => value !== undefined));
    // A lower maximum takes the usual minimum down with it.
    const yields = mode === "adaptive" && change.maximum !== undefined && change.minimum === undefined;
    const scaling: Scaling = parked
      ? { ...policy.scaling, mode: "fixed", size: 0 }
      : { ...policy.scaling, ...given, mode, ...(yields && { minimum: 0 }) };
    const { plan, ...notes } = planFor({ ...policy, scaling }, hardware, limits, taken);
    const moved = (each: Problem) => ({ ...each, field: each.field.replace(/^scaling\./, `$&${path}.`) });
    warnings.push(...notes.warnings.filter(isNew).map(moved));
    problems.push(...notes.problems.filter(isNew).map(moved));
    if (!yields || plan.mode !== "adaptive") return plan;
    const minimum = Math.ceil(inMachines(parseSize(policy.scaling?.minimum ?? 0), plan.shape));
    return { ...plan, minimum: Math.min(minimum, plan.maximum) };
  };

  const { schedule = [], temporary: change } = policy.scaling ?? {};
  const windows = schedule.flatMap((window, at) => {
    const { cron, minimum, maximum, size } = window;
    if (usual.mode === "paused" || (usual.mode === "fixed" && size === undefined)) return [];
    const plan = changed(`schedule.${at}`, { minimum, maximum, size });
    return { cron, calendar: new Calendar(window), plan };
  });
  const temporary = change && {
    until: change.until ? Date.parse(change.until) : Number.POSITIVE_INFINITY,
    plan: changed("temporary", change),
  };
  const plans = [usual, temporary?.plan ?? usual, ...windows.map(({ plan }) => plan)];
  const peak = Math.max(...plans.map(({ maximum }) => maximum));
  const pool: PoolPlans = { name, role, policy, hardware, limits, usual, windows, temporary, peak };
  return { pool, warnings, problems };
}

const greatestOf = (a: Plan, b: Plan): Plan => ({
  ...(b.maximum > a.maximum ? b : a),
  mode: a.mode === b.mode ? a.mode : "adaptive",
  minimum: Math.max(a.minimum, b.minimum),
});

export type PlanCause =
  { kind: "temporary"; until?: number } | { kind: "window"; cron: string } | { kind: "window-ahead" };

/** The plan in force, and what made it so. Higher bounds come into force `leadMs` early, for machines to boot. */
export function planAt(pool: PoolPlans, now: number, leadMs: number): { plan: Plan; cause?: PlanCause } {
  const { usual, windows, temporary } = pool;
  if (temporary && now < temporary.until) {
    const until = Number.isFinite(temporary.until) ? temporary.until : undefined;
    return { plan: temporary.plan, cause: { kind: "temporary", until } };
  }
  const openAt = (time: number) => windows.filter(({ calendar }) => calendar.isOpenAt(time));
  const planIn = (open: typeof windows) =>
    open.length > 0 ? open.map(({ plan }) => plan).reduce(greatestOf) : usual;
  const open = openAt(now);
  const coming = windows.filter(({ calendar }) => calendar.openingAfter(now) <= now + leadMs);
  const present = planIn(open);
  const ahead = [planIn(openAt(now + leadMs)), ...coming.map(({ plan }) => plan)]
    .filter(({ minimum }) => minimum > present.minimum)
    .map((plan) => ({ ...plan, maximum: plan.minimum }));
  const plan = ahead.reduce(greatestOf, present);
  if (plan !== present) return { plan, cause: { kind: "window-ahead" } };
  return { plan, cause: open[0] && { kind: "window", cron: open[0].cron } };
}
