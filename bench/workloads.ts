import type { Cloud } from "../src/simulation/job.ts";
/** A phase submits its tasks under its own name, waits for their results, then pauses. */
export interface Phase {
  name: string;
  tasks: number;
  seconds: number;
  /** Every nth task takes `slowSeconds` instead. */
  slowEvery?: number;
  slowSeconds?: number;
  pause?: number;
}

/** One worker a machine. Every run starts from zero machines. */
export const CLOUD: Cloud = { threads: 4, bootSeconds: 45, minimumBilledSeconds: 60, maximum: 20 };

const cell = { name: "cell", tasks: 64, seconds: 2 };

/** Workloads whose tasks only sleep, so that a small host can run a large cluster. */
export const WORKLOADS: Record<string, Phase[]> = {
  burst: [{ name: "tiny", tasks: 400, seconds: 0.25 }],
  batch: [{ name: "convert", tasks: 800, seconds: 5 }],
  "few-long": [{ name: "train", tasks: 12, seconds: 90 }],
  interactive: [...Array.from({ length: 4 }, () => ({ ...cell, pause: 20 })), cell],
  stages: [
    { name: "load", tasks: 320, seconds: 5 },
    { name: "merge", tasks: 1, seconds: 30 },
    { name: "score", tasks: 320, seconds: 5 },
  ],
  stragglers: [{ name: "fit", tasks: 300, seconds: 4, slowEvery: 50, slowSeconds: 100 }],
};

export const durationsOf = ({ tasks, seconds, slowEvery, slowSeconds = seconds }: Phase): number[] =>
  Array.from({ length: tasks }, (_, index) =>
    slowEvery && (index + 1) % slowEvery === 0 ? slowSeconds : seconds,
  );

/** The settings of Dask's `Adaptive` that we compare with. The last are those that Coiled gives it. */
export const ADAPTIVE_SETTINGS = {
  defaults: { waitCount: 3, targetSeconds: 5, intervalSeconds: 1 },
  patient: { waitCount: 45, targetSeconds: 5, intervalSeconds: 1 },
  "patient-45s": { waitCount: 45, targetSeconds: 45, intervalSeconds: 1 },
  coiled: { waitCount: 24, targetSeconds: 180, intervalSeconds: 5 },
};
