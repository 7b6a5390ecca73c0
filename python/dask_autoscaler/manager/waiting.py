"""Waits for workers, and says why they did not come."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from distributed import Client

from ..errors import AutoscalerError, ClusterNotFoundError, NoWorkersError, PolicyWarning, warn
from ..policy.obstacles import obstacle_to_count, obstacle_to_workers
from ..quantities import seconds
from ..scheduler.connection import Connection
from ..scheduler.link import SchedulerLink
from ..service.api import ClusterApi, Document
from ..settings import configured_seconds

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
#: Time for the service to see work that was submitted just before. Later checks thin out.
FIRST_CHECK_SECONDS = 2
LONGEST_CHECK_SECONDS = 60
#: A shorter wait gets no warning, since its error comes soon enough.
LONG_WAIT_SECONDS = 30


class StallWatch:
    """Warns when a client's tasks wait on a cluster that has no worker and can get none."""

    def __init__(self, api: ClusterApi, connection: Connection, clients: Iterable[Client]) -> None:
        self._api, self._connection, self._clients = api, connection, clients
        self._due: float | None = None

    async def check(self) -> float:
        """Gives the seconds until the next check."""
        if not self._is_stalled():
            self._due = None
        elif self._due is None:
            self._due = time.monotonic()
        elif time.monotonic() >= self._due:
            obstacle = await asyncio.to_thread(_obstacle, self._api, obstacle_to_workers)
            self._due = math.inf if obstacle else time.monotonic() + LONGEST_CHECK_SECONDS
            try:
                if obstacle:
                    warn(f"tasks wait for a worker, but {obstacle}")
            except PolicyWarning as error:
                # Warnings are errors, and this task has no caller to raise one to.
                logger.error("%s", error)
        return 0.5

    def _is_stalled(self) -> bool:
        link = self._connection.link
        if not (link and link.answers) or link.info["workers"]:
            return False
        return has_pending_tasks(self._clients)


def has_pending_tasks(clients: Iterable[Client]) -> bool:
    running = [client for client in list(clients) if client.status == "running"]
    return any(state.status == "pending" for client in running for state in list(client.futures.values()))


async def require_workers(
    api: ClusterApi, reach: Callable[[], Awaitable[SchedulerLink]], wanted: int, timeout: float | None
) -> None:
    began = time.monotonic()
    reaching = asyncio.ensure_future(reach())
    try:
        await asyncio.wait([reaching], timeout=timeout)
        if not reaching.done():
            raise NoWorkersError(0, wanted, timeout or 0, await asyncio.to_thread(_reason, api, wanted))
    finally:
        reaching.cancel()
    link = reaching.result()
    await _poll_workers(
        api, link.comm, wanted, timeout, began, warns=timeout is None or timeout > LONG_WAIT_SECONDS
    )
    await link.poll()


async def worker_for_scatter(api: ClusterApi, scheduler: Any, timeout: Any) -> float:
    """Gives the seconds to allow the scatter."""
    limit = configured_seconds("scatter-timeout") if timeout is None else seconds("timeout", timeout)
    if not await scheduler.ncores_running():
        obstacle = await asyncio.to_thread(_obstacle, api, obstacle_to_workers, wake=True)
        if obstacle and timeout is None:
            raise NoWorkersError(0, 1, 0, obstacle)
        await _poll_workers(api, scheduler, 1, limit, time.monotonic(), warns=False)
    return limit


async def _poll_workers(
    api: ClusterApi, scheduler: Any, wanted: int, timeout: float | None, began: float, warns: bool
) -> None:
    check_after = FIRST_CHECK_SECONDS if warns else math.inf
    # The count leaves out those that are being retired.
    while (running := len(await scheduler.ncores_running())) < wanted:
        waited = time.monotonic() - began
        if timeout is not None and waited >= timeout:
            raise NoWorkersError(running, wanted, timeout, await asyncio.to_thread(_reason, api, wanted))
        if waited >= check_after:
            check_after = waited + min(waited, LONGEST_CHECK_SECONDS)
            if obstacle := await asyncio.to_thread(
                _obstacle, api, lambda read: obstacle_to_count(read, wanted)
            ):
                check_after = math.inf
                warn(f"wait_for_workers({wanted}) may never return: {obstacle}")
        await asyncio.sleep(POLL_SECONDS)


def _obstacle(api: ClusterApi, find: Callable[[Document], str | None], wake: bool = False) -> str | None:
    """A service that does not answer is no sign of one."""
    try:
        obstacle = find((api.wake() if wake else api.read()).body)
    except AutoscalerError as error:
        return str(error) if isinstance(error, ClusterNotFoundError) else None
    return obstacle and f'cluster "{api.name}" {obstacle}'


def _reason(api: ClusterApi, wanted: int) -> str:
    try:
        cluster = api.read().body
    except AutoscalerError as error:
        return str(error)
    status, obstacle = cluster["status"], obstacle_to_count(cluster, wanted)
    return f'cluster "{api.name}" is {status["phase"]}: {status["reason"]}' + (
        f". It {obstacle}" if obstacle else ""
    )
