import type { Graph, Task } from "../src/simulation/job.ts";

export function childrenOf(tasks: Task[]): number[][] {
  const children = tasks.map((): number[] => []);
  for (const [at, { parents }] of tasks.entries()) for (const parent of parents) children[parent]?.push(at);
  return children;
}

/** How many tasks lead to each one, counted once for each path. */
function weightsOf(tasks: Task[], children: number[][], nameOf: (at: number) => string): number[] {
  const weights = tasks.map(() => 1);
  const waits = tasks.map(({ parents }) => parents.length);
  const reached = [...tasks.keys()].filter((at) => waits[at] === 0);
  for (const at of reached) {
    for (const child of children[at] ?? []) {
      (weights[child] as number) += weights[at] as number;
      if (--(waits[child] as number) === 0) reached.push(child);
    }
  }
  const stuck = waits.findIndex((parents) => parents > 0);
  if (stuck >= 0)
    throw new Error(`the parents of ${nameOf(stuck)} lead to a cycle. Remove one of its links.`);
  return weights;
}

/**
 * Close to `dask.order`, which knows no durations either: depth first from each result, and the parent with
 * the most tasks behind it first.
 */
export function inDaskOrder(tasks: Task[], nameOf: (at: number) => string = String): Graph {
  const children = childrenOf(tasks);
  const weights = weightsOf(tasks, children, nameOf);
  const heaviestLast = (all: number[]) =>
    all.toSorted((a, b) => (weights[a] as number) - (weights[b] as number) || b - a);
  const places = new Map<number, number>();
  const stack = heaviestLast([...tasks.keys()].filter((at) => children[at]?.length === 0));
  for (let at = stack.pop(); at !== undefined; at = stack.pop()) {
    const missing = (tasks[at] as Task).parents.filter((parent) => !places.has(parent));
    if (missing.length > 0) for (const next of [at, ...heaviestLast(missing)]) stack.push(next);
    else if (!places.has(at)) places.set(at, places.size);
  }
  return reordered(tasks, [...places.keys()]);
}

export function reordered(tasks: Task[], order: number[]): Graph {
  const places = new Map(order.map((at, place) => [at, place]));
  return order.map((at) => {
    const task = tasks[at] as Task;
    return { ...task, parents: task.parents.map((parent) => places.get(parent) as number) };
  });
}
