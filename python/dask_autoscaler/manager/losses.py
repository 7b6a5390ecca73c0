"""Prints why a worker was lost. Dask itself only says to read logs, which may go with the cluster."""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from dask.utils import key_split
from distributed import Client, KilledWorker

from ..errors import AutoscalerError
from ..policy.pools import DEFAULT_POOL
from ..scheduler.connection import Connection
from ..service.api import ClusterApi, Document
from .waiting import has_pending_tasks

LOSSES = ("worker-lost", "machine-lost", "interruption")
NEWEST_EVENTS = 100
CHECK_SECONDS = 1
#: Each reading is a billed call. These follow a worker's leaving, since the service needs a tick to see it.
READINGS_AFTER_SECONDS = (1, 3, 8, 20)
#: A worker that crashes at its first task can come and go between two of our polls.
BUSY_READING_SECONDS = 20
#: How long closing waits for the cause of a `KilledWorker`.
LAST_WAIT_SECONDS = 10


class LossWatch:
    def __init__(
        self,
        api: ClusterApi,
        connection: Connection,
        clients: Collection[Client],
        opened: Document,
        tell: Callable[[str], None],
    ) -> None:
        self._api, self._connection, self._clients, self._tell = api, connection, clients, tell
        #: By the service's clock, which stamps the events.
        self._since = opened["status"]["observedAt"] or ""
        self._addresses: set[str] = set()
        self._memory_limits: dict[str, int] = {}
        self._due: list[float] = []
        self._was_busy, self._busy_due = False, time.monotonic() + BUSY_READING_SECONDS
        self._told: set[tuple[str, ...]] = set()
        self._lost_workers: set[str] = set()
        self._lock = threading.Lock()
        self._process = os.getpid()
        atexit.register(self._at_exit)

    async def check(self) -> float:
        """Gives the seconds until the next check."""
        now, link = time.monotonic(), self._connection.link
        workers = link.info["workers"] if link and link.answers else {}
        self._memory_limits.update({each["name"]: each["memory_limit"] for each in workers.values()})
        has_client = any(client.status == "running" for client in list(self._clients))
        if has_client and not self._addresses <= workers.keys():
            self._due = [*self._due[:1], *(now + gap for gap in READINGS_AFTER_SECONDS)]
        self._addresses = set(workers)
        is_due = any(due <= now for due in self._due)
        self._due = [due for due in self._due if due > now]
        if now >= self._busy_due:
            is_busy = has_pending_tasks(self._clients)
            is_due = is_due or is_busy or self._was_busy
            self._was_busy, self._busy_due = is_busy, now + BUSY_READING_SECONDS
        if is_due:
            await asyncio.to_thread(self._read)
        return CHECK_SECONDS

    def finish(self, error: BaseException | None) -> None:
        """Blocks. `error` is what ends the program, whose cause the service may not have seen yet."""
        atexit.unregister(self._at_exit)
        if isinstance(error, KilledWorker):
            deadline = time.monotonic() + LAST_WAIT_SECONDS
            while self._read() and error.last_worker.name not in self._lost_workers:
                if time.monotonic() >= deadline:
                    break
                time.sleep(CHECK_SECONDS / 2)
        elif self._due:
            self._read()
        self._due = []

    def _at_exit(self) -> None:
        if os.getpid() == self._process:
            self.finish(getattr(sys, "last_value", None))

    def _read(self) -> bool:
        """Says whether the service answered."""
        with self._lock, suppress(AutoscalerError):
            for event in reversed(self._api.events(NEWEST_EVENTS)):
                key = (event["at"], event["reason"], *event.get("machines", []), str(event.get("causes")))
                if event["type"] in LOSSES and event["at"] > self._since and key not in self._told:
                    self._tell(self._describe(event))
                    self._told.add(key)
            return True
        return False

    def _describe(self, event: Document) -> str:
        death = next((each for each in event.get("causes", []) if each["kind"] == "worker-died"), None)
        if not death:
            verb = "is being taken back" if event["type"] == "interruption" else "was lost"
            return f"machine {', '.join(event.get('machines', []))} {verb}: {event['reason']}"
        worker = death["worker"]
        self._lost_workers.add(worker)
        if death.get("exit", {}).get("kind") != "memory-limit":
            return f"worker {worker} was lost: {event['reason']}"
        limit = self._memory_limits.get(worker) or self._configured_limit(event.get("pool", DEFAULT_POOL))
        prefixes = " or ".join(dict.fromkeys(key_split(task) for task in death["tasks"]))
        return (
            f"worker {worker} was lost: out of memory"
            + (f" at {_in_units(limit)}" if limit else "")
            + (f", in task {prefixes}" if prefixes else "")
        )

    def _configured_limit(self, pool: str) -> int | None:
        limit: int | None = self._api.read().body.get("bounds", {}).get(pool, {}).get("memoryBytes")
        return limit


def _in_units(size: int) -> str:
    return f"{size / 2**30:.4g} GiB" if size >= 2**30 else f"{size / 2**20:.4g} MiB"
