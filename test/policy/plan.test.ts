import { expect, test } from "vitest";
import { planCluster } from "../../src/policy/cluster-plan.ts";
import { schedulerIdleMs } from "../../src/policy/launched-scheduler.ts";
import { planFor } from "../../src/policy/plan.ts";
import { parsePolicy } from "../../src/policy/schema.ts";

const hardware = { vcpus: 48, memoryBytes: 96 * 2 ** 30 };
const planned = (scaling) =>
  planFor(
    parsePolicy({ scheduler: { address: "127.0.0.1" }, worker: { processes: 12, memory: "8GiB" }, scaling }),
    hardware,
    {},
  );

test.each([
  [{ maximum: 24 }, 0, 2, 0],
  [{ minimum: 13, maximum: 47 }, 2, 3, 2],
  [{ minimum: 2, maximum: 10 }, 1, 1, 2],
  [{ maximum: 1 }, 0, 1, 1],
  [{ minimum: "96 cores", maximum: "10 machines" }, 2, 10, 0],
  [{ minimum: "100GiB", maximum: "384GiB" }, 2, 4, 1],
  [{ mode: "fixed", size: 13, minimum: 99, maximum: 0 }, 2, 2, 1],
  [{ mode: "fixed", size: 0 }, 0, 0, 0],
])(
  "with 12 workers a machine, %j is %d to %d machines, with %d warnings",
  (scaling, minimum, maximum, warnings) => {
    const result = planned(scaling);
    expect(result).toMatchObject({ plan: { minimum, maximum, shape: { threads: 4 } }, problems: [] });
    expect(result.warnings).toHaveLength(warnings);
  },
);

test.each([
  [{}, "scaling.maximum"],
  [{ maximum: 0 }, "scaling.maximum"],
  [{ minimum: "2 machines", maximum: 23 }, "scaling.minimum"],
  [{ mode: "fixed", maximum: 3 }, "scaling.size"],
  [{ maximum: "5001 machines" }, "scaling.maximum"],
])("%j is refused at %s", (scaling, field) => expect(planned(scaling).problems).toMatchObject([{ field }]));

const DEFAULTS = { defaultSchedulerWorker: true, defaultSchedulerIdleTimeout: "20m" };

test.each([
  [{}, {}, undefined, undefined],
  [{}, DEFAULTS, true, 1_200_000],
  [{ scheduler: { worker: false, idleTimeout: " Never" } }, DEFAULTS, undefined, undefined],
  [{ scheduler: { plugin: false } }, DEFAULTS, undefined, undefined],
  [{ worker: { memory: "4GiB" } }, DEFAULTS, true, 1_200_000],
  [{ worker: { memory: "5GiB" } }, DEFAULTS, undefined, 1_200_000],
  [{ worker: { resources: { GPU: 1 } } }, DEFAULTS, undefined, 1_200_000],
  [{ scheduler: { worker: true, idleTimeout: "1m" }, worker: { memory: "5GiB" } }, {}, true, 60_000],
  [
    { scheduler: { worker: true }, worker: { command: ["dask", "cuda", "worker"] } },
    {},
    undefined,
    undefined,
  ],
])(
  "the scheduler of %j under %j has the worker %s, and stops after %s ms",
  (given, limits, worker, idleMs) => {
    const policy = parsePolicy({ scaling: { maximum: 1 }, ...given });
    const { scheduler } = planCluster({ policy, hardware: { vcpus: 2, memoryBytes: 8 * 2 ** 30 } }, limits);
    expect([scheduler.policy.scheduler.worker, schedulerIdleMs(scheduler.policy)]).toEqual([worker, idleMs]);
  },
);
