import type { Cloud, Graph, Job, Result, Task } from "../../src/simulation/job.ts";
import { SimScheduler } from "../../src/simulation/scheduler.ts";
import { insertSorted } from "../../src/simulation/sorted.ts";
import { childrenOf, reordered } from "../graph.ts";
import { productOf } from "./job.ts";

/** In a graph whose prefixes run side by side, the size may change this often. */
const MOST_PARTS = 32;
const LEAST_GAIN = 1e-4;

/** The most machines that take tasks, for each task of the job in the order in which they start. */
type Sizes = Uint16Array;
type Span = [from: number, to: number];

const itself = (place: number) => place;
const endOf = ({ endsAt }: { endsAt: number }) => endsAt;

/** Gives a function that runs the job with given sizes. Of the ready tasks, the first in the graph starts. */
function runnerOf(job: Job, { threads, bootSeconds, minimumBilledSeconds, maximum }: Cloud) {
  const submissions = job.map(({ graph, pause, window = graph.length }) => {
    const roots = [...graph.keys()].filter((at) => graph[at]?.parents.length === 0).reverse();
    const waits = Int32Array.from(graph, ({ parents }) => parents.length);
    return { graph, pause, window, roots, waits, children: childrenOf(graph) };
  });
  return (sizes: Sizes) => {
    const heldBack = new Uint8Array(sizes.length);
    const lives: { from: number; to: number }[] = [];
    const current: typeof lives = [];
    const busy = new Int32Array(maximum);
    let [now, end, started] = [bootSeconds, 0, 0];
    for (const { graph, pause, window, roots, waits, children } of submissions) {
      const [ready, waitingOn] = [roots.slice(), waits.slice()];
      const running: { place: number; machine: number; endsAt: number }[] = [];
      for (;;) {
        while (ready.length > 0 && running.length < window) {
          // The machine that is paid for longest anyway.
          let [machine, paidUntil] = [-1, -1];
          for (let each = 0; each < (sizes[started] as number); each++) {
            const to = current[each]?.to ?? 0;
            if (busy[each] !== threads && to > paidUntil) [machine, paidUntil] = [each, to];
          }
          if (machine < 0) {
            heldBack[started] = 1;
            break;
          }
          const place = ready.pop() as number;
          const endsAt = now + (graph[place] as Task).seconds;
          let life = current[machine];
          if (!life || now - life.to > bootSeconds) {
            life = { from: now - bootSeconds, to: now - bootSeconds + minimumBilledSeconds };
            current[machine] = life;
            lives.push(life);
          }
          life.to = Math.max(life.to, endsAt);
          (busy[machine] as number)++;
          started++;
          insertSorted(running, { place, machine, endsAt }, endOf);
        }
        const done = running.pop();
        if (!done) break;
        now = done.endsAt;
        (busy[done.machine] as number)--;
        for (const child of children[done.place] as number[])
          if (--(waitingOn[child] as number) === 0) insertSorted(ready, child, itself);
      }
      end = now;
      now += pause;
    }
    const bill = lives.reduce((total, { from, to }) => total + to - from, 0);
    return { seconds: end, bill, launches: lives.length, heldBack };
  };
}

/** A span, then its halves, and so on. */
function halvesOf([from, to]: Span, parts: number): Span[] {
  if (parts < 2 || to - from < 2) return [[from, to]];
  const middle = Math.floor((from + to) / 2);
  return [[from, to], ...halvesOf([from, middle], parts / 2), ...halvesOf([middle, to], parts / 2)];
}

/** Where each stage starts, if the graph is a row of prefixes whose tasks each wait for all of the one before. */
function stagesOf(graph: Graph): number[] | undefined {
  const starts = [...graph.keys()].filter((at) => graph[at]?.prefix !== graph[at - 1]?.prefix);
  const follows = (start: number, stage: number) => {
    const before = starts[stage - 1] ?? 0;
    return graph
      .slice(start, starts[stage + 1])
      .every(
        ({ parents }) =>
          parents.length === start - before && parents.every((at) => at >= before && at < start),
      );
  };
  return starts.every(follows) ? starts : undefined;
}

/** The stretches of the job that get a size of their own: its stages, or ever smaller parts of a graph that has none. */
function spansOf(job: Job): Span[] {
  let offset = 0;
  return job.flatMap(({ graph }) => {
    const first = offset;
    offset += graph.length;
    const starts = stagesOf(graph);
    return starts
      ? starts.map((start, stage): Span => [first + start, first + (starts[stage + 1] ?? graph.length)])
      : halvesOf([first, offset], MOST_PARTS);
  });
}

function bestPlan(job: Job, cloud: Cloud): Result {
  const run = runnerOf(job, cloud);
  const tasks = job.reduce((total, { graph }) => total + graph.length, 0);
  const sizes: Sizes = new Uint16Array(tasks).fill(1);
  let best: Result = { seconds: Number.POSITIVE_INFINITY, bill: 1, launches: 0 };
  function improve([from, to]: Span): void {
    const trial = sizes.slice();
    for (let size = 1, isLimit = true; isLimit && size <= cloud.maximum; size++) {
      const { heldBack, ...result } = run(trial.fill(size, from, to));
      // Where no task of the span had to wait, more machines change nothing.
      isLimit = heldBack.subarray(from, to).includes(1);
      if (productOf(result) >= productOf(best) * (1 - LEAST_GAIN)) continue;
      best = result;
      sizes.set(trial);
    }
  }

  // The best common size first, then one span at a time until nothing improves.
  improve([0, tasks]);
  const spans = spansOf(job);
  for (let before: Result | undefined; best !== before && spans.length > 1; ) {
    before = best;
    spans.forEach(improve);
  }
  return best;
}

/** In the order in which the tasks start on a simulated scheduler with that many machines. */
function asDaskStartsThem(graph: Graph, machines: number, threads: number): Graph {
  const order: number[] = [];
  const scheduler = new SimScheduler([{ graph, pause: 0 }], 0, ({ priority }) => order.push(priority));
  scheduler.advanceTo(0);
  for (let machine = 0; machine < machines; machine++) scheduler.addWorker(String(machine), threads);
  while (scheduler.finishedAt === undefined) scheduler.advanceTo(scheduler.now + 60);
  return reordered(graph, order);
}

/**
 * The best time × bill that a planner finds when it knows every task and pause. It pays for boots and minimum
 * bills, and launches nothing before the job is submitted. A machine is ready just as it is needed, goes the moment
 * that it is not, and stays through a gap only where that is cheaper than a new boot.
 *
 * No autoscaler can put long tasks first, so neither does the planner. It takes the best of the orders that Dask
 * gives: by priority, or as tasks start on a large cluster or a small one. But it does pack tasks onto few machines,
 * and leaves none waiting at a busy one, which Dask does not promise.
 */
export function withForesight(job: Job, cloud: Cloud): Result {
  const sizes = job.every(({ graph }) => stagesOf(graph)) ? [] : [cloud.maximum, cloud.maximum / 4];
  const others = sizes.map((machines) =>
    job.map((each) => ({ ...each, graph: asDaskStartsThem(each.graph, machines, cloud.threads) })),
  );
  return [job, ...others]
    .map((each) => bestPlan(each, cloud))
    .reduce((a, b) => (productOf(b) < productOf(a) ? b : a));
}
