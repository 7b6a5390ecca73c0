"""Keeps this process in touch with the cluster's scheduler, which may move if the service launches it."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from distributed.core import rpc
from distributed.security import Security

from ..errors import (
    AutoscalerError,
    ClusterNotFoundError,
    NoSchedulerError,
    ServiceUnreachableError,
    TunnelError,
)
from ..service.api import ClusterApi, Document
from ..settings import configured_seconds
from ..threads import run_on_new_loop, stoppable
from .certificates import require_certificates, stored_security
from .launched import is_launched
from .link import SchedulerLink
from .route import Route

logger = logging.getLogger(__name__)

TUNNEL_CHECK_SECONDS = 1
TUNNEL_RETRY_SECONDS = 30


class Connection:
    def __init__(self, api: ClusterApi, route: Route, security: Security | None) -> None:
        self._api = api
        self.route = route
        self._given_security = security
        self.security = security or Security()
        self.link: SchedulerLink | None = None
        self._wake_seconds = configured_seconds("wake-interval")
        self._launched: Document | None = None
        self._finding: asyncio.Task[SchedulerLink] | None = None
        self._periodic: dict[str, asyncio.Task[None]] = {}
        self._has_logged_tunnel_error = False
        self._is_open = True

    async def open(self, cluster: Document, wakes: bool) -> None:
        """Does not wait for a scheduler."""
        self.security = self._given_security or stored_security(cluster) or self.security
        self._launched = cluster if is_launched(cluster) else None
        if address := self.route.static_address(cluster):
            await self._link_to(address)
            if wakes:
                await self._keep_awake()
        else:
            self.repeat("repair", self._repair_tunnel, after=TUNNEL_CHECK_SECONDS)
        self.repeat("wake", self._keep_awake, after=self._wake_seconds)

    async def reach(self) -> SchedulerLink:
        """A launched scheduler may have stopped or been replaced since the last call."""
        if self.link and not self._launched:
            return self.link
        if self._finding is None or self._finding.done():
            self._finding = asyncio.create_task(self._find())
        return await asyncio.shield(self._finding)

    async def _find(self) -> SchedulerLink:
        assert self._launched
        require_certificates(self._launched, self.security)
        try:
            link = await self._link_to(await stoppable(self.route.find))
        except ServiceUnreachableError:
            if self.link and self.link.answers:
                return self.link
            raise
        await link.poll()
        await self._repair_tunnel()
        return link

    async def _link_to(self, address: str) -> SchedulerLink:
        earlier = self.link
        if earlier and earlier.address == address:
            return earlier
        link = self.link = SchedulerLink(address, self.security)
        self.repeat("poll", link.poll, after=0)
        if earlier:
            await earlier.comm.close_rpc()
        return link

    def repeat(self, name: str, step: Callable[[], Awaitable[float]], after: float) -> None:
        """Runs `step` until this closes. It gives the seconds until its next run."""

        async def repeat(gap: float) -> None:
            # Dask's comms can swallow a cancellation, so the loop has a condition too.
            while self._periodic.get(name) is asyncio.current_task():
                await asyncio.sleep(gap)
                gap = await step()

        if name in self._periodic:
            self._periodic[name].cancel()
        self._periodic[name] = asyncio.create_task(repeat(after))

    async def _keep_awake(self) -> float:
        # A wake would start a stopped scheduler that nobody has asked for.
        if self._launched and not (self.link and self.link.answers):
            return self._wake_seconds
        try:
            await asyncio.to_thread(self._api.wake)
        except ClusterNotFoundError:
            logger.debug('Cluster "%s" is gone', self._api.name)
        except AutoscalerError as error:
            logger.warning('Cluster "%s" may take a minute to notice new work: %s', self._api.name, error)
        return self._wake_seconds

    async def _repair_tunnel(self) -> float:
        try:
            if self.route.needs_repair(self._dashboard_port):
                await stoppable(partial(self.route.repair, self._dashboard_port))
        except TunnelError as error:
            if not self._has_logged_tunnel_error:
                logger.warning('Cluster "%s": %s', self._api.name, error)
            self._has_logged_tunnel_error = True
            return TUNNEL_RETRY_SECONDS
        self._has_logged_tunnel_error = False
        return TUNNEL_CHECK_SECONDS

    @property
    def _dashboard_port(self) -> int | None:
        port: int | None = self.link.info.get("services", {}).get("dashboard") if self.link else None
        return port

    @asynccontextmanager
    async def separate_comm(self) -> AsyncIterator[Any]:
        """A connection for another loop, or nothing where the scheduler is out of reach."""
        link = self.link
        if link:
            link.wait_for_first_poll()
        if not (link and link.answers and self._is_open):
            yield None
            return
        async with self._connect(link.address) as scheduler:
            yield scheduler

    def call_blocking(self, send: Callable[[Any], Awaitable[Any]]) -> Any:
        """Blocks, and does without the cluster's loop, which may itself be waiting for this."""
        static = None if self._launched else self.link
        address = static.address if static else self.route.find(threading.Event())

        async def call() -> Any:
            async with self._connect(address) as scheduler:
                return await send(scheduler)

        try:
            return run_on_new_loop(call())
        except OSError as error:
            raise NoSchedulerError(
                self._api.name, f"{error}; check the address, or give contact_address"
            ) from error

    def _connect(self, address: str) -> Any:
        return rpc(address, connection_args=self.security.get_connection_args("client"))

    async def close(self) -> None:
        self._is_open = False
        tasks = [*self._periodic.values(), *filter(None, [self._finding])]
        self._periodic = {}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=1)
        if self.link:
            await self.link.comm.close_rpc()
        if self.route.is_tunnelled:
            await asyncio.to_thread(self.route.close)
