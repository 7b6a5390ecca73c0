"""What dask-autoscaler needs of a scheduler beyond its stock calls.

It gives one small summary of the work, makes a new shuffle wait for machines that are on their way, and
moves tasks that wait for a resource to a worker that has it free. It keeps shuffles' output, and tasks that
are too large, from the worker on the scheduler's own machine. It acts only for a service that polls it.

The service installs this file from its source, and it is a preload too, so it imports nothing of its package.
"""

from __future__ import annotations

import asyncio
import math
import socket
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain, islice
from numbers import Real
from time import monotonic
from typing import Any, Final

import dask.config
from dask.utils import parse_timedelta
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.scheduler import Scheduler, TaskState, WorkerState

NAME = "dask-autoscaler"
#: The service replaces a plugin of a lower version.
VERSION = 5
READY: Final = ("queued", "no-worker", "processing")
UNFINISHED: Final = frozenset((*READY, "waiting"))
#: These keep a report's cost apart from the number of tasks.
MOST_NEEDS = 100
SAMPLED_TASKS = 500
SAMPLED_INPUTS = 2000
SAMPLED_LINKS = 2000
MOST_PREFIXES = 200
MOST_AGES = 8
MOST_MOVES = 1000
BARRIER = "shuffle-barrier"
#: A longer duration is a mistake, such as a timestamp.
LONGEST_SECONDS = 365 * 24 * 3600
#: A key that no resource has, and the error in sums of fractions of one.
THREADS, ROUNDING = "", 1e-9
#: How late a poll may be that a shuffle waits for. A dormant cluster is polled once a minute, which is worth
#: waiting for only where the shuffle takes this share of the workers' memory.
ANSWER_SECONDS, DORMANT_SECONDS, LARGE_SHUFFLE = 2, 75, 0.25
#: In local mode, a new worker is on this host too.
THIS_HOST: Final = frozenset(("127.0.0.1", "localhost", socket.gethostname()))

#: Resources with their amounts, and whether the task is also bound to workers or hosts.
Restriction = tuple[tuple[tuple[str, float], ...], bool]


def restriction_of(task: TaskState) -> Restriction | None:
    hosts = task.host_restrictions
    bound = THIS_HOST.isdisjoint(hosts) if hosts else bool(task.worker_restrictions)
    if task.loose_restrictions or not (bound or task.resource_restrictions):
        return None
    resources = (task.resource_restrictions or {}).items()
    return tuple(sorted((str(name), float(amount)) for name, amount in resources)), bound


def input_bytes(sample: Iterable[TaskState], tasks: int, share: int) -> int:
    """Exact for a few tasks, and scaled up from a sample for more. A shared input counts once."""
    uses: Counter[TaskState] = Counter()
    sampled, room = 0.0, SAMPLED_INPUTS // share
    for task in islice(sample, SAMPLED_TASKS // share):
        inputs = list(islice(task.dependencies, room))
        uses.update(inputs)
        sampled += len(inputs) / len(task.dependencies) if inputs else 1
        if not (room := room - len(inputs)):
            break
    scale = tasks / sampled if sampled else 0
    return round(
        sum(max(0, each.nbytes) * max(1, n * scale / len(each.waiters or [0])) for each, n in uses.items())
    )


class Group:
    """Tasks, counted as they come and go."""

    def __init__(self) -> None:
        self.tasks: set[TaskState] = set()
        self.prefixes: Counter[str] = Counter()
        self.assigned = 0

    def change(self, task: TaskState, prefix: str, state: str, by: int) -> None:
        (self.tasks.add if by > 0 else self.tasks.discard)(task)
        self.assigned += by * (state == "processing")
        self.prefixes[prefix] += by
        if not self.prefixes[prefix]:
            del self.prefixes[prefix]


class Timing:
    """The durations of a prefix's finished tasks, by their workers' clocks."""

    def __init__(self) -> None:
        self.count, self.seconds, self.squares = 0, 0.0, 0.0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.seconds += seconds
        self.squares += seconds**2

    def read(self) -> dict[str, float]:
        """`spread` is the deviation of their logarithm, if that were normal."""
        mean = self.seconds / self.count
        relative = self.squares / self.count / mean**2 if mean else 1
        return {"count": self.count, "meanMs": 1000 * mean, "spread": math.sqrt(math.log(max(1, relative)))}


class PrefixCounts:
    """Each prefix's tasks by state, kept as they move. Dask's own count walks every task group."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.timings: dict[str, Timing] = defaultdict(Timing)
        self.emptied: set[str] = set()
        for group in scheduler.task_groups.values():
            for state, tasks in group.states.items():
                if tasks and state in UNFINISHED and group.prefix is not None:
                    self.counts[group.prefix.name][state] += tasks

    def move(self, prefix: str, start: str, finish: str) -> None:
        if finish in UNFINISHED:
            self.counts[prefix][finish] += 1
        if start in UNFINISHED:
            counts = self.counts[prefix]
            counts[start] -= 1
            if finish not in UNFINISHED:
                counts["finished"] += finish in ("memory", "erred")
                self.emptied.add(prefix)

    def read(self, running: Iterable[TaskState]) -> dict[str, dict[str, int]]:
        """Those of running tasks come first."""
        names = dict.fromkeys(
            chain((task.prefix.name for task in running), islice(self.counts, MOST_PREFIXES))
        )
        return {name: dict(+self.counts[name]) for name in islice(names, MOST_PREFIXES)}

    def forget_emptied(self) -> None:
        """After a report, so that a prefix with no task left is given one last time."""
        for name in self.emptied:
            if not any(self.counts[name][state] > 0 for state in UNFINISHED):
                del self.counts[name]
                self.timings.pop(name, None)
        self.emptied.clear()


def parents_of(scheduler: Scheduler, name: str, most: int) -> set[str]:
    """The prefixes that a prefix's tasks depend on, from a sample of its task groups."""
    groups = islice(scheduler.task_prefixes[name].groups if name in scheduler.task_prefixes else (), most)
    parents = islice(chain.from_iterable(group.dependencies for group in groups), most)
    return {parent.prefix.name for parent in parents if parent.prefix is not None}


def milliseconds_in(duration: Any) -> int | None:
    """As Dask reads a duration. Anything else says nothing."""
    if isinstance(duration, (str, Real, timedelta)) and not isinstance(duration, bool):
        with suppress(Exception):
            seconds = float(
                parse_timedelta(duration if isinstance(duration, (str, timedelta)) else float(duration))
            )
            if 0 <= seconds <= LONGEST_SECONDS:
                return max(1, round(1000 * seconds))
    return None


class ToldDurations:
    """How long the user says that tasks take, in `duration` annotations and the scheduler's settings."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.stock = dask.config.get("distributed.scheduler", config=dask.config.merge(*dask.config.defaults))
        #: The prefix of each unfinished task that is annotated.
        self.tasks: dict[Any, str] = {}
        #: Finished tasks stay in a prefix's mean, or each change of it would pass for a new annotation.
        self.totals: dict[str, Counter[str]] = {}

    def follow(self, key: Any, task: TaskState | None) -> None:
        if task and task.annotations and task.state in UNFINISHED:
            if key not in self.tasks and (ms := milliseconds_in(task.annotations.get("duration"))):
                self.tasks[key] = task.prefix.name
                self.totals.setdefault(task.prefix.name, Counter()).update(unfinished=1, tasks=1, ms=ms)
        elif self.tasks and key in self.tasks:
            name = self.tasks.pop(key)
            self.totals[name]["unfinished"] -= 1
            if not self.totals[name]["unfinished"]:
                del self.totals[name]

    def read(self, prefixes: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, Any]]:
        named = dask.config.get("distributed.scheduler.default-task-durations", None) or {}
        unknown = self.scheduler.UNKNOWN_TASK_DURATION
        sets_unknown = unknown != parse_timedelta(self.stock["unknown-task-duration"])
        stock = self.stock["default-task-durations"]
        told = {}
        for name, states in prefixes.items():
            totals = self.totals.get(name)
            prefix = self.scheduler.task_prefixes.get(name)
            # A few annotated tasks do not speak for many others of their name.
            if totals and 2 * totals["unfinished"] >= sum(states.get(state, 0) for state in UNFINISHED):
                told[name] = {"ms": round(totals["ms"] / totals["tasks"]), "by": "annotation"}
            elif prefix is None or prefix.state_counts.get("memory"):
                continue  # As in Dask, the settings are for tasks that have not been measured.
            elif name in named:
                if (ms := milliseconds_in(named[name])) and named[name] != stock.get(name):
                    told[name] = {"ms": ms, "by": "default-task-durations"}
            elif sets_unknown and (ms := milliseconds_in(unknown)):
                told[name] = {"ms": ms, "by": "unknown-task-duration"}
        return told


def is_barrier(task: TaskState) -> bool:
    return isinstance(task.key, str) and task.key.startswith(BARRIER)


class WaitingShuffle:
    def __init__(self, barrier: TaskState, nbytes: int, needs_answer: bool) -> None:
        self.barrier, self.nbytes, self.needs_answer = barrier, nbytes, needs_answer
        self.since = monotonic()
        #: When the service first saw it. What it sends with its next poll is its answer.
        self.seen_at: float | None = None


class SchedulerWorker:
    """The small worker that may share this scheduler's machine."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.name: str | None = None
        self.state: WorkerState | None = None

    def find(self) -> None:
        self.state = self.scheduler.workers.get(self.scheduler.aliases.get(self.name, ""), self.state)

    def others(self) -> set[str]:
        return {each.address for each in self.scheduler.running if each.name != self.name}

    @contextmanager
    def without_outputs(self, barrier: TaskState) -> Iterator[None]:
        """Dask shares a new shuffle's output evenly among the workers that its barrier is restricted to."""
        if barrier.worker_restrictions or self.name not in self.scheduler.aliases:
            yield
            return
        before, barrier.worker_restrictions = barrier.worker_restrictions, self.others()
        try:
            yield
        finally:
            barrier.worker_restrictions = before

    def note_removal(self, address: str, event: Mapping[str, Any]) -> None:
        """Restarted, it would be killed by the same task until Dask gave up. A machine may have the room."""
        nanny = self.state and self.state.address == address and self.state.nanny
        if nanny and event.get("processing-tasks"):
            self.closing = asyncio.create_task(self.close_nanny(nanny))

    async def close_nanny(self, address: str) -> None:
        with suppress(OSError):
            await self.scheduler.rpc(address).terminate(reason="a task ended the scheduler's worker")


class ShuffleGate:
    """Dask fixes the workers of a shuffle's output when its first task asks, so that call is made to wait."""

    def __init__(
        self, scheduler: Scheduler, own: SchedulerWorker, on_start: Callable[[TaskState], None]
    ) -> None:
        self.scheduler, self.own, self.on_start = scheduler, own, on_start
        self.dask: Any = scheduler.plugins.get("shuffle")
        self.waiting: dict[Any, tuple[WaitingShuffle, asyncio.Task[None]]] = {}
        #: The tasks that have waited here, whose durations say nothing of their work.
        self.delayed: set[Any] = set()
        #: One answer serves all small shuffles of a graph, since a rechunk can have hundreds.
        self.has_new_graph = True
        self.may_grow_until = self.wait_until = self.longest = self.poll_seconds = 0.0
        if self.dask:
            scheduler.handlers["shuffle_get_or_create"] = self.get_or_create

    def update(self, growth: Mapping[str, Any]) -> None:
        now = monotonic()
        self.poll_seconds = min(growth["intervalMs"], growth["longestMs"]) / 1000 + ANSWER_SECONDS
        self.may_grow_until = now + max(DORMANT_SECONDS, self.poll_seconds) if growth["mayGrow"] else 0
        self.wait_until, self.longest = now + growth["waitMs"] / 1000, growth["longestMs"] / 1000
        for shuffle, _ in self.waiting.values():
            shuffle.needs_answer &= shuffle.seen_at is None
            shuffle.seen_at = shuffle.seen_at or now
            self.has_new_graph = False

    async def get_or_create(self, key: Any, **arguments: Any) -> Any:
        # Dask 2023 sends the whole spec.
        spec = getattr(arguments.get("spec"), "data", arguments.get("spec"))
        shuffle_id = spec.id if spec else arguments["shuffle_id"]
        task, barrier = map(self.scheduler.tasks.get, (key, f"{BARRIER}-{shuffle_id}"))
        if task and barrier and shuffle_id not in self.dask.active_shuffles:
            if barrier.key not in self.waiting:
                nbytes = self.estimate(task, barrier, spec or getattr(barrier.run_spec, "spec", None))
                shuffle = WaitingShuffle(barrier, nbytes, self.has_new_graph or self.is_large(nbytes))
                self.waiting[barrier.key] = shuffle, asyncio.create_task(self.wait(shuffle))
            self.delayed.add(key)
            await asyncio.shield(self.waiting[barrier.key][1])
            with self.own.without_outputs(barrier):
                return self.dask.get_or_create(key=key, **arguments)
        return self.dask.get_or_create(key=key, **arguments)

    def estimate(self, transfer: TaskState, barrier: TaskState, spec: Any) -> int:
        """From the size of one input. A merge's other side is taken to have inputs of that size too."""
        output = next(iter(barrier.dependents), barrier)
        sides = {barrier, *filter(is_barrier, output.dependencies)}
        others = [side for side in sides - {barrier} if side.state == "waiting"]
        if any(side.key in self.waiting for side in others):
            others = []
        inputs = sum(len(side.dependencies) for side in (barrier, *others))
        nbytes = inputs * sum(max(0, each.nbytes) for each in transfer.dependencies)
        # An input can be fused with its transfer, or a view. Then its shape tells, at 8 bytes an item.
        items = math.prod(map(sum, spec.old)) if hasattr(spec, "old") else 0
        return 8 * items if items > nbytes else nbytes

    def is_large(self, nbytes: int) -> bool:
        limits = (worker.memory_limit or math.inf for worker in self.scheduler.workers.values())
        return nbytes > LARGE_SHUFFLE * sum(limits)

    async def wait(self, shuffle: WaitingShuffle) -> None:
        barrier = shuffle.barrier
        answer_by = shuffle.since + (DORMANT_SECONDS if self.is_large(shuffle.nbytes) else 0)
        try:
            # More workers than outputs would get none of them.
            while barrier.state == "waiting" and len(barrier.dependents) > len(self.own.others()):
                now = monotonic()
                seen_at = shuffle.seen_at or shuffle.since
                answer_until = min(self.may_grow_until, max(answer_by, seen_at + self.poll_seconds))
                machines_until = min(self.wait_until, seen_at + self.longest)
                if now >= max(machines_until, answer_until if shuffle.needs_answer else 0):
                    break
                await asyncio.sleep(0.05)
            self.on_start(barrier)
        finally:
            del self.waiting[barrier.key]


def room_on(worker: WorkerState) -> Counter[str]:
    """What its tasks leave of each resource, and of its threads. Below zero, some of them have to wait."""
    has: Any = worker.resources
    room: Counter[str] = Counter({THREADS: worker.nthreads - len(worker.processing), **has})
    # Dask's `used_resources` stays behind when a task is stolen.
    for task in islice(worker.processing, SAMPLED_TASKS):
        asked: Any = task.resource_restrictions or {}
        room.subtract(asked)
    return room


def move_to_free_slots(scheduler: Scheduler) -> None:
    """Dask steals only from a worker with more tasks than threads, even if it can start none of them.

    A worker gives a task up only if it has not started it, so none runs twice.
    """
    stealing: Any = scheduler.extensions.get("stealing")
    running = scheduler.running
    victims = [w for w in scheduler.workers.values() if w.processing and (w.resources or w not in running)]
    if not stealing or not victims:
        return
    thieves = {each: room_on(each) for each in running if len(each.processing) < each.nthreads}
    tries = MOST_MOVES
    for victim in victims if thieves else []:
        own = room_on(victim)
        tasks = [task for task in islice(victim.processing, SAMPLED_TASKS) if task not in victim.executing]
        # The last in Dask's order is the least likely to have started since the last heartbeat.
        for task in sorted(tasks, key=lambda each: each.priority or (), reverse=True):
            asked: Any = task.resource_restrictions or {}
            waits = victim not in running or any(own[name] < -ROUNDING for name in asked)
            if not waits or task.actor or task.worker_restrictions or task.host_restrictions:
                continue
            if (tries := tries - 1) < 0:
                return
            needs = {THREADS: 1, **asked}
            for thief, room in thieves.items():
                if all(room[name] + ROUNDING >= amount for name, amount in needs.items()):
                    stealing.move_task_request(task, victim, thief)
                    room.subtract(needs)
                    own.update(asked)
                    break


class AutoscalerPlugin(SchedulerPlugin):
    """Counts all tasks by prefix, and follows the restricted ones singly."""

    name = NAME
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.own = SchedulerWorker(scheduler)
        self.gate = ShuffleGate(scheduler, self.own, self.bind_outputs)
        self.joined: deque[tuple[str, str]] = deque(maxlen=MOST_MOVES)
        scheduler.handlers["dask_autoscaler_report"] = self.report
        self.restart(scheduler)
        self.catching_up = asyncio.create_task(self.catch_up())

    async def catch_up(self) -> None:
        """In slices, since a million tasks take seconds."""
        for at, key in enumerate(list(self.scheduler.tasks), start=1):
            self.follow(key)
            if at % 1000 == 0:
                await asyncio.sleep(0)

    def restart(self, scheduler: Scheduler) -> None:
        self.followed: dict[Any, tuple[TaskState, Restriction, str, str]] = {}
        self.ready: dict[Restriction, Group] = defaultdict(Group)
        self.waiting: dict[Restriction, Group] = defaultdict(Group)
        self.all_ready = Group()
        self.shuffle_outputs: set[Any] = set()
        self.prefixes = PrefixCounts(scheduler)
        self.told = ToldDurations(scheduler)
        # A call to a handler that is not there would be logged, so the service reads this first.
        scheduler.set_metadata([NAME, "plugin"], VERSION)

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        if state := scheduler.workers.get(worker):
            self.joined.append((worker, str(state.name)))
        self.own.find()

    def log_event(self, topic: str, msg: Any) -> None:
        if isinstance(msg, dict) and msg.get("action") == "remove-worker":
            self.own.note_removal(topic, msg)

    def update_graph(self, scheduler: Scheduler, **kwargs: Any) -> None:
        self.gate.has_new_graph = True

    def bind_outputs(self, barrier: TaskState) -> None:
        """Once a shuffle has started, no new machine can run its outputs."""
        for output in barrier.dependents:
            self.shuffle_outputs.add(output.key)
            self.follow(output.key)

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if task := self.scheduler.tasks.get(key):
            self.prefixes.move(task.prefix.name, start, finish)
            if start == "processing" and finish == "memory" and key not in self.gate.delayed:
                for span in kwargs.get("startstops") or ():
                    if span["action"] == "compute":
                        self.prefixes.timings[task.prefix.name].add(max(0, span["stop"] - span["start"]))
        self.gate.delayed.discard(key)
        self.follow(key)

    def follow(self, key: Any) -> None:
        if self.followed and key in self.followed:
            self.count(*self.followed.pop(key), by=-1)
        task = self.scheduler.tasks.get(key)
        self.told.follow(key, task)
        restriction = task and restriction_of(task)
        if self.shuffle_outputs and key in self.shuffle_outputs:
            if task and task.state not in ("memory", "erred", "forgotten"):
                restriction = (), True
            else:
                self.shuffle_outputs.remove(key)
        if task and restriction and task.state in UNFINISHED:
            self.followed[key] = entry = (task, restriction, task.prefix.name, task.state)
            self.count(*entry, by=1)

    def count(self, task: TaskState, restriction: Restriction, prefix: str, state: str, by: int) -> None:
        groups = self.ready if state in READY else self.waiting
        groups[restriction].change(task, prefix, state, by)
        if not groups[restriction].tasks:
            del groups[restriction]
        if state in READY:
            self.all_ready.change(task, prefix, state, by)

    async def report(
        self, custom: Mapping[str, Any] | None = None, growth: Mapping[str, Any] | None = None
    ) -> dict[str, Any] | None:
        """Only the scheduler's owner sends `growth`, and only then does the plugin act."""
        scheduler = self.scheduler
        if scheduler.plugins.get(NAME) is not self:
            scheduler.set_metadata([NAME, "plugin"], None)
            self.gate.update({"mayGrow": False, "intervalMs": 0, "waitMs": 0, "longestMs": 0})
            return None
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.shield(self.catching_up), ANSWER_SECONDS)
        if not self.catching_up.done():
            return None
        logic: Any = custom and scheduler.plugins.get(f"{NAME}-logic-{custom['digest']}")
        advice = await logic.advise(custom) if logic else None
        if growth:
            self.own.name = growth.get("schedulerWorker")
            self.own.find()
            self.gate.update(growth)
            move_to_free_slots(scheduler)
        connected = scheduler.clients.keys() & scheduler.client_comms.keys()
        clients = sum(not name.startswith("Client-worker-") for name in connected)
        work = self.work()
        needs = self.open_needs(work) + self.restricted_needs()
        return {"needs": needs, "clients": clients, "advice": advice, "work": work}

    def work(self) -> dict[str, Any]:
        """What the service would otherwise put together from many stock calls, some of them slow."""
        scheduler, gate = self.scheduler, self.gate
        workers = scheduler.workers
        assigned = {address: len(each.processing) for address, each in workers.items() if each.processing}
        unassigned = len(scheduler.queued) + len(scheduler.unrunnable)
        ready = unassigned + sum(assigned.values())
        sample = [*map(self.seconds_of, islice(chain(scheduler.queued, scheduler.unrunnable), SAMPLED_TASKS))]
        seconds = scheduler.total_occupancy + (unassigned * sum(sample) / len(sample) if sample else 0)
        gone = [{"address": address, "name": name} for address, name in self.joined if address not in workers]
        self.joined.clear()
        waiting = [shuffle.nbytes for shuffle, _ in gate.waiting.values()]
        prefixes = self.prefixes.read(self.assigned_sample())
        details = self.details(prefixes)
        self.prefixes.forget_emptied()
        return {
            "assigned": assigned,
            "pinned": list(workers.keys() - scheduler.workers_to_close(target=0)),
            "prefixes": prefixes,
            "details": details,
            "told": self.told.read(prefixes),
            "readyTasks": ready,
            "taskMs": 1000 * seconds / ready if ready > max(1, scheduler.total_nthreads) else None,
            # The first answer after any change is always "busy".
            "idleSince": scheduler.check_idle() or scheduler.check_idle(),
            "shuffling": bool(waiting or (gate.dask and gate.dask.active_shuffles)),
            "waitingShuffleBytes": sum(waiting) if waiting else None,
            "shortLived": gone,
        }

    def details(self, prefixes: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, Any]]:
        """Each prefix's finished tasks' durations, its running ones' ages, and what it waits for."""
        workers, timings = self.scheduler.workers.values(), self.prefixes.timings
        started = ((task, age, each) for each in workers for task, age in each.executing.items())
        scale = max(1, sum(len(each.executing) for each in workers) / SAMPLED_TASKS)
        ages: dict[str, list[float]] = defaultdict(list)
        for task, age, worker in islice(started, SAMPLED_TASKS):
            if task.processing_on is worker and task not in worker.long_running:
                ages[task.prefix.name].append(0 if task.key in self.gate.delayed else 1000 * max(0, age))
        unfinished = {name for name, states in prefixes.items() if not UNFINISHED.isdisjoint(states)}
        links = SAMPLED_LINKS // max(1, sum("waiting" in states for states in prefixes.values()))
        details = {}
        for name, states in prefixes.items():
            own = sorted(ages[name], reverse=True)
            picks = min(len(own), MOST_AGES)
            parents = parents_of(self.scheduler, name, links) if "waiting" in states else set()
            details[name] = {
                "ready": sum(states.get(state, 0) for state in READY),
                "running": round(scale * len(own)),
                "agesMs": [round(own[at * len(own) // picks]) for at in range(picks)],
                "timed": timings[name].read() if name in timings else None,
                "after": sorted(parents & unfinished),
            }
        return details

    def seconds_of(self, task: TaskState) -> float:
        """As Dask's own estimate, for which it has no public call."""
        prefix = task.prefix
        if prefix.duration_average >= 0:
            return prefix.duration_average
        return 2 * prefix.max_exec_time if prefix.max_exec_time > 0 else self.scheduler.UNKNOWN_TASK_DURATION

    def assigned_sample(self) -> Iterable[TaskState]:
        assigned = chain.from_iterable(each.processing for each in self.scheduler.workers.values())
        return islice(assigned, SAMPLED_TASKS)

    def open_needs(self, work: Mapping[str, Any]) -> list[dict[str, Any]]:
        scheduler, group = self.scheduler, Group()
        for name, states in work["prefixes"].items():
            group.prefixes[name] = (
                sum(states.get(state, 0) for state in READY) - self.all_ready.prefixes[name]
            )
        left_out = work["readyTasks"] - len(self.all_ready.tasks) - sum(group.prefixes.values())
        group.prefixes += Counter({"": left_out})
        group.assigned = sum(work["assigned"].values()) - self.all_ready.assigned
        for tasks in (scheduler.queued, scheduler.unrunnable, self.assigned_sample()):
            group.tasks.update(task for task in islice(tasks, SAMPLED_TASKS) if task.key not in self.followed)
        return [self.need(((), False), group, Group(), 1)] if group.prefixes else []

    def restricted_needs(self) -> list[dict[str, Any]]:
        found = dict.fromkeys(chain(islice(self.ready, MOST_NEEDS), islice(self.waiting, MOST_NEEDS)))
        none = Group()
        return [
            self.need(each, self.ready.get(each, none), self.waiting.get(each, none), len(found))
            for each in found
        ]

    def need(self, restriction: Restriction, ready: Group, waiting: Group, share: int) -> dict[str, Any]:
        known, counts = self.scheduler.task_prefixes, by_prefix(ready)
        timed = [(known[name].duration_average, n) for name, n in counts.items() if name in known]
        timed = [(seconds, n) for seconds, n in timed if seconds >= 0]
        return {
            "resources": dict(restriction[0]),
            "bound": restriction[1],
            "kinds": counts,
            "waiting": by_prefix(waiting),
            "assigned": ready.assigned,
            "taskMs": 1000 * sum(s * n for s, n in timed) / sum(n for _, n in timed) if timed else None,
            "memoryBytes": input_bytes(ready.tasks, sum(counts.values()), share),
        }


def by_prefix(group: Group) -> dict[str, int]:
    """Its tasks by prefix. Past the limit, the rest share one entry, so that the sum stays right."""
    counts = Counter(dict(islice(group.prefixes.items(), MOST_PREFIXES)))
    if len(group.prefixes) > MOST_PREFIXES:
        counts[""] += max(0, len(group.tasks) - sum(counts.values()))
    return dict(counts)


async def dask_setup(scheduler: Scheduler) -> None:
    await scheduler.register_scheduler_plugin(AutoscalerPlugin(), name=NAME, idempotent=True)
