import { shortHash } from "../../policy/hash.ts";
import { sum } from "../state.ts";
import { DURATIONS, SIZING } from "../tuning.ts";
import { Between } from "./distribution.ts";
import { type Belief, meanMsOf, type Tasks, taskMsOf } from "./durations.ts";
import type { Stage } from "./forecast.ts";

export type Part = Tasks & { belief: Belief };

/** A prefix's ready tasks, or its waiting ones, with their place in the graph. */
interface Node extends Pick<Stage, "parents" | "children"> {
  part: Part;
  isReady: boolean;
}

/**
 * The work in a handful of equally likely cases. Each prefix takes every quantile of its durations once, and in an
 * order of its own, since one being slow says little of the next.
 */
export function casesOf(parts: Part[]): Stage[][] {
  const { cases } = SIZING;
  const nodes = graphOf(parts).map((node) => {
    const hash = Number.parseInt(shortHash(node.part.view.name), 36);
    return { node, first: hash % cases, step: 1 + (Math.floor(hash / cases) % (cases - 1)) };
  });
  return Array.from({ length: cases }, (_, at) =>
    nodes.map(({ node, first, step }) => stageOf(node, (((first + at * step) % cases) + 0.5) / cases)),
  );
}

/**
 * Waiting tasks follow the prefixes that they depend on. Without the plugin those are not known, and
 * each prefix is taken to follow the one before, the widest first.
 */
function graphOf(parts: Part[]): Node[] {
  const nodes: Node[] = [];
  const add = (part: Part, isReady: boolean, parents: number[]) => {
    for (const parent of parents) nodes[parent]?.children.push(nodes.length);
    return nodes.push({ part, isReady, parents, children: [] }) - 1;
  };
  const byName = new Map(parts.map((part) => [part.view.name, part]));
  const ready = new Map(parts.filter((part) => part.ready > 0).map((part) => [part, add(part, true, [])]));
  const waiting = new Map<Part, number[]>();
  function placeOf(part: Part): number[] {
    if (waiting.has(part) || part.view.waiting === 0) return waiting.get(part) ?? [];
    // A loop's prefixes wait for each other. The link that closes the cycle is left out.
    waiting.set(part, []);
    const parents = (part.view.detail?.after ?? [])
      .flatMap((name) => byName.get(name) ?? [])
      .flatMap((parent) => [ready.get(parent) ?? [], placeOf(parent)].flat());
    const previous =
      nodes.length > ready.size && !part.view.detail ? [nodes.length - 1] : [...ready.values()];
    waiting.set(part, [add(part, false, parents.length > 0 ? parents : previous)]);
    return placeOf(part);
  }
  for (const part of parts.toSorted((a, b) => widthOf(b) - widthOf(a))) placeOf(part);
  return nodes;
}

/** A chain of a thousand tasks is one task wide, which shows as soon as it has started. */
function widthOf({ view, known }: Part): number {
  const { run, width = 0, wasAllReady } = known ?? {};
  const seen = run?.width || !wasAllReady ? Math.max(run?.width ?? 0, width) : 0;
  return Math.max(1, Math.min(view.waiting, seen || view.waiting));
}

function stageOf({ part, isReady, parents, children }: Node, share: number): Stage {
  const { belief, view, ready } = part;
  const taskMs = meanMsOf(belief, share);
  // Where the mean is a guess, that is doubt enough.
  const ownShare = belief.guessed ? 0.5 : share;
  const slowestOf = (tasks: number, ageMs?: number) =>
    taskMsOf(belief, taskMs, ownShare ** (1 / tasks), ageMs);
  const tasks = isReady ? ready - part.running + expectedOf(part, share) : view.waiting;
  const running = !isReady
    ? []
    : belief.started.flatMap(({ tasks, ageMs }) => {
        const slowest = { tasks: 1, remainingMs: slowestOf(tasks, ageMs) - ageMs };
        if (tasks === 1) return slowest;
        return [slowest, { tasks: tasks - 1, remainingMs: taskMsOf(belief, taskMs, 0.5, ageMs) - ageMs }];
      });
  const slowestMs = tasks > 0 ? slowestOf(Math.min(tasks, DURATIONS.lastWave)) : 0;
  const width = isReady ? ready : widthOf(part);
  // Most tasks wait for only a few others. On guessed durations or links, that hope would launch too much.
  const overlaps = view.detail !== undefined && !belief.guessed;
  return { tasks, taskMs, slowestMs, width, running, parents, children, overlaps };
}

/** A client that submits more as results arrive shows only a short queue, however long its job is. */
export function expectedOf(part: Part, share: number): number {
  const { known, ready, view } = part;
  const [done, unfinished] = [part.belief.done, ready + view.waiting];
  const most = known?.run?.tasks ?? unfinished;
  if (ready === 0 || unfinished < DURATIONS.refill.full * most) return 0;
  const seen = done + unfinished;
  if (known?.refilledTo && known.refilledTo > seen) return Math.round(known.refilledTo - seen);
  const { queues, reach } = DURATIONS.refill;
  const isRefilled = seen - most > Math.max(1, done / 2);
  return isRefilled ? Math.round(new Between(most, queues * most, reach).quantile(share, seen) - seen) : 0;
}

/** The thread time that a prefix's submitted tasks still need, in the middle case. */
export function workMsOf({ belief, view, ready, running }: Part): number {
  const taskMs = meanMsOf(belief, 0.5);
  const runningMs = sum(
    belief.started,
    (each) => each.tasks * (taskMsOf(belief, taskMs, 0.5, each.ageMs) - each.ageMs),
  );
  return runningMs + (ready - running + view.waiting) * taskMs;
}
