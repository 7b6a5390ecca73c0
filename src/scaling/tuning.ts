import { HOUR, MINUTE, SECOND } from "../policy/units.ts";

// Every number of the decision that is a choice, and not arithmetic. Many are in boots, so that they fit a quick cloud and a slow one.

/**
 * The decision minimises time ^ `timeWeight` × bill: 1% of time is worth that many % of bill. `spares` machines
 * are kept through a short idle gap when nothing is known of what comes next.
 */
export const PRIORITIES = {
  cost: { timeWeight: 0.3, spares: 0.3 },
  balanced: { timeWeight: 1, spares: 0.5 },
  speed: { timeWeight: 10, spares: 7 },
};

export const SIZING = {
  /** Each size is forecast in this many cases. It is a prime, so that every step through them visits all. */
  cases: 5,
  /** At 0 the cases would count by their geometric mean. Above that, those in which the job is large count for more. */
  largeCasePower: 0.7,
  /** We know better after a share of a boot, plus a multiple of a guessed task's age or a share of the queue's time. */
  learning: { boots: 0.3, ofAge: 2, ofQueue: 0.05 },
  /** A larger size must gain as much as ending this much sooner would. */
  leastGainMs: SECOND,
  /** Sizes are tried one by one at first, then in steps of this share. Those of a later launch can be rougher. */
  step: 0.08,
  laterStep: 0.4,
  /** These three bound a forecast's cost. A stage that overlaps with its parent becomes ready in a few steps. */
  mostPrefixes: 80,
  mostGroups: 40,
  overlapSteps: 8,
  /** A size that loses this much to a smaller one ends the search: a wave fewer would not make up for it. */
  hopelessLoss: 0.3,
  /** An overdue machine is expected in this share of a boot, not never: a second boot would be no quicker. */
  overdueBoots: 1 / 20,
  /**
   * Workers spill data at the `full` share of their memory, and pause at `paused`, unmanaged memory included. Growing
   * to `roomy` leaves room, so the size cannot flap. Data always gets `least`, or a leak would ask for any size.
   */
  memory: { full: 0.6, roomy: 0.5, paused: 0.8, least: 0.2 },
  /** In this long, Dask's work stealing gives an idle worker any task that it can take. */
  stealingMs: 5 * SECOND,
};

export const DURATIONS = {
  /** With nothing measured, a task takes from `leastMs` to `mostMs` ÷ √tasks, or up to `reach` times its age. */
  prior: { leastMs: 150, mostMs: 1500 * SECOND, reach: 5 },
  /** Deviations of the logarithm: among a prefix's tasks, and between an earlier run's mean and this one's. */
  spread: { usual: 0.2, least: 0.1 },
  earlierSpread: 0.14,
  /** The share of tasks that are unlike the rest of their prefix, and of earlier figures that are stale. */
  outliers: 0.03,
  /** Once tasks have finished, an earlier figure counts for at most this many times their mean. */
  staleFactor: 10,
  /** A stage ends with the slowest of its last tasks, which are about this many. */
  lastWave: 16,
  /** A queue that is refilled, and still `full`, brings up to `queues` times its length, or `reach` times what it has. */
  refill: { queues: 100, reach: 4, full: 0.7 },
  /** What Dask assumes of a task that it has never seen run. A figure this far off, as a logarithm, is learned. */
  daskDefault: { ms: 500, distance: 0.5 },
  /** Where only the scheduler's worker runs, no launch rests on a guess for this share of a boot. */
  measureBoots: 0.1,
  /** Polls and heartbeats blur anything shorter. */
  resolutionMs: 2 * SECOND,
};

export const LEARNING = {
  /** These three bound the stored state, which is billed by size at every write. */
  mostPrefixes: 200,
  mostBursts: 16,
  longestName: 40,
  /** What the workers did is not known for a gap between polls longer than this many intervals, and this. */
  longestStep: { intervals: 2, ms: 10 * SECOND },
  /** Work that is this many times wider than the burst under way is a burst of its own. */
  newBurstWidth: 4,
  /** The weight of the newest figure in the learned boot time, and in Dask's mean task duration, which jumps. */
  bootWeight: 0.3,
  daskWeight: 0.25,
  /** Work that ran between two polls is a new burst if the last one ended this many polls ago. */
  unseenBurstPolls: 3,
};

export const IDLE = {
  /** One call that follows another leaves a gap about this long. */
  betweenCallsMs: 2 * SECOND,
  /** A drain starts this long before the paid time is up, so that it ends within it. */
  drainMs: 2 * SECOND,
  /** In any gap, the spares stay this share of a boot. Other machines stay less, by the square of their rank. */
  spareBoots: 0.55,
  /** A gap after another task prefix says less of this one, and the chance that no work returns always counts. */
  otherPrefixWeight: 0.25,
  noReturnWeight: 1,
  /** The same gap never lasts exactly as long twice. */
  slack: { factor: 1.2, ms: 3 * SECOND },
  /**
   * Dask spreads a few tasks over all workers, so none idles. After this long, one is drained anyway. A graph
   * shows what is to come, and a stream of tasks does not.
   */
  thinLoadMs: { graph: 5 * SECOND, stream: 2 * MINUTE },
  /** Under custom logic, as long as Dask's `Adaptive` waits by default before it closes a worker. */
  customLogicMs: 3 * SECOND,
};

export const MACHINES = {
  /** Long enough for `client.restart()`, or for workers to rejoin a scheduler that has come back. */
  workerlessGraceMs: 60 * SECOND,
  /** Workers are expected from this long before the usual boot time, and for this long after it. */
  earlyJoin: { boots: 0.25, leastMs: 3 * SECOND },
  lateJoin: { boots: 1, leastMs: 30 * SECOND },
  /** A shuffle waits for a machine until it is this much later than usual. */
  shuffleWait: { boots: 0.5, leastMs: 15 * SECOND },
  /** A slow retirement that is refused in the end puts its cordon back, so an undo is watched this long. */
  undoWatchMs: 10 * MINUTE,
  /** The first heartbeat after a cordon may have been measured before it. The second cannot have been. */
  trustedHeartbeat: 2,
};

export const TROUBLE = {
  /** Dask's workers send a heartbeat every 0.5 s, and less often as they grow in number. */
  silent: { ms: 4 * SECOND, msPerWorker: 15, largeClusterMs: 5 * SECOND, largeCluster: 50 },
  /**
   * How long each lasts before its machine is unusable. Another's retirement may be about to end, and a paused
   * worker may be spilling. Tasks that hold the GIL for some seconds are common.
   */
  graceMs: { cordoned: 15 * SECOND, paused: 30 * SECOND, frozen: 10 * SECOND, unresponsive: 30 * SECOND },
  /** Silence for this long counts as frozen, tasks or not. Dask's `worker-ttl` gives up then too, by default. */
  longestSilenceMs: 5 * MINUTE,
  /** Code that a user runs on every worker seldom takes this much longer on one of them. */
  loneSilenceMs: 90 * SECOND,
};

export const RETRIES = {
  /** The wait after a failure doubles from the first to the longest. */
  firstWaitMs: 2 * SECOND,
  longestWaitMs: 10 * MINUTE,
  /** A zone that has run out of a type seldom has it again sooner. */
  setAsideMs: 3 * MINUTE,
  /** Enough to outlast throttling. A repeat of a launch that is refused this often will not get through. */
  mostRefusedRepeats: 4,
  /** While boots fail, the wait after each launch of the last hour. No hour then has more than ten. */
  failedBootWaitsMs: [10 * SECOND, ...[1, 2, 3, 5, 8, 12, 15, 30, 31].map((minutes) => minutes * MINUTE)],
};

export const LISTINGS = {
  /** EC2's listings are eventually consistent. After this long, we take them to have caught up. */
  lagMs: 5 * MINUTE,
  /** A listing shows a machine's end for an hour. After a longer outage, only its lasting absence tells. */
  missingMs: 15 * MINUTE,
  /** EC2 throttles listings across the account, so a cluster lists about once a run unless it is in doubt. */
  routineMs: 50 * SECOND,
  inDoubtMs: 5 * SECOND,
  /** The first workers wait for a new scheduler's address, so for this long after its launch every tick lists. */
  forAddressMs: 10 * SECOND,
};

export const POLLS = {
  /** A draining machine is billed until its last step, so each step follows the one before at once. */
  nextDrainStepMs: SECOND / 10,
  /** A cordon can hang a shuffle, so it is watched closely. */
  whileDrainingMs: SECOND / 2,
  /** A waiting shuffle starts only on the word of a poll. */
  whileShuffleWaitsMs: SECOND / 4,
  /** A cluster that has been quiet this long is polled once a minute, which costs cents. */
  dormantAfterMs: 10 * MINUTE,
  /** Even a dormant cluster is polled more often. After a longer gap, nothing counts as watched. */
  longestGapMs: 3 * MINUTE,
};

export const ALERTS = {
  /** Another autoscaler may act only now and then, so its last retirement is remembered this long. */
  retiredByOthersMs: HOUR,
  /** Longer than a lunch break, so that only forgotten data is told of. */
  idleDataMs: 2 * HOUR,
  /** Enough of a dead worker's tasks to search the logs for. */
  tasksNamed: 3,
  /** Enough machines to read the logs of. */
  machinesNamed: 5,
};
