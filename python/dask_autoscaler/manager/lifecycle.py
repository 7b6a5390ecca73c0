"""The life of a `Cluster` as an object: opening it, closing it, and what ends with it."""

from __future__ import annotations

import asyncio
import math
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from distributed import Client
from distributed.core import Status
from distributed.deploy import Cluster as DaskCluster
from distributed.security import Security

from ..errors import NoSchedulerError, callers_context, warn
from ..policy.obstacles import obstacle_to_workers
from ..policy.opening import Opening
from ..quantities import Duration, seconds
from ..scheduler.connection import Connection
from ..scheduler.launched import is_launched, obstacle_to_scheduler
from ..scheduler.link import SchedulerLink
from ..scheduler.route import Route
from ..service.api import ClusterApi, Document, with_warnings
from ..sync.request import environment_in
from ..threads import stoppable
from .losses import LossWatch
from .receipt import receipt_line
from .shutdown import Shutdown, wait_until_gone
from .waiting import StallWatch

if TYPE_CHECKING:
    from typing_extensions import Self

    from ..sync.environment import Environment


class Manager(DaskCluster):
    _lifecycle = Status.closed
    _is_synced = False
    _is_unnamed = False
    _wakes_on_open = True
    _losses: LossWatch | None = None

    def __init__(
        self,
        api: ClusterApi,
        opening: Opening,
        *,
        shutdown_on_close: bool,
        wait: bool,
        security: Security | None,
        contact_address: str | None,
        tunnel: bool | None,
        quiet: bool,
        asynchronous: bool,
        loop: Any,
    ) -> None:
        self._api, self._opening, self._waits = api, opening, wait
        self._connection = Connection(api, Route(api, contact_address, tunnel, self._log), security)
        self._shutdown: Shutdown | None = None
        self.shutdown_on_close = shutdown_on_close
        self._clients: WeakSet[Client] = WeakSet()
        self._caller = callers_context()
        self._starting: asyncio.Task[None] | None = None
        self._asynchronous = asynchronous
        super().__init__(asynchronous=asynchronous, loop=loop, quiet=quiet, name=api.name)
        if self.called_from_running_loop:
            return
        try:
            self._loop_runner.start()
            self.sync(self._wait_for_start).result()
        except BaseException:
            self.close()
            raise

    @property
    def shutdown_on_close(self) -> bool:
        """As on Dask's other managers, it can be changed while the object is open."""
        return self._shutdown is not None

    @shutdown_on_close.setter
    def shutdown_on_close(self, is_wanted: bool) -> None:
        if not isinstance(is_wanted, bool):
            raise TypeError(f"shutdown_on_close: cannot use {is_wanted!r}; give True or False")
        if self._shutdown:
            self._shutdown.cancel()
        self._shutdown = Shutdown(self._api, self._opening, self._log_receipt) if is_wanted else None
        if self._shutdown:
            self._shutdown.has_opened = self._lifecycle is Status.running

    def _log(self, log: str) -> None:
        """As Dask's, but a script's own output stays clean."""
        self._cluster_manager_logs.append((datetime.now(), log))
        if not self.quiet:
            print(f'Cluster "{self.name}": {log}', file=sys.stderr, flush=True)

    def _log_receipt(self) -> None:
        if line := receipt_line(self._api, self._opening.id):
            self._log(line)

    def _start_once(self) -> asyncio.Task[None]:
        if self._starting is None:
            self._require_open()
            self._lifecycle = Status.starting
            self._starting = self._caller.run(asyncio.create_task, self._start())
        return self._starting

    async def _wait_for_start(self) -> asyncio.Task[None]:
        await asyncio.wait([starting := self._start_once()])
        return starting

    async def _start(self) -> None:
        try:
            cluster = with_warnings(await stoppable(lambda _: self._opening.carry_out(self._api)))
            if caveats := self._opening.caveats(cluster, self.shutdown_on_close):
                warn(f'cluster "{self.name}" exists already: {"; ".join(caveats)}')
            await self._connection.open(cluster, self._wakes_on_open)
            if is_launched(cluster) and self._waits:
                # Without this, a paused cluster could not be opened to be resumed.
                if obstacle := obstacle_to_scheduler(cluster):
                    self._log(f"there is no scheduler to wait for: {obstacle}")
                else:
                    await self._connection.reach()
            elif self._asynchronous and self._connection.link:
                await asyncio.to_thread(self._connection.link.wait_for_first_poll)
            self._is_synced = environment_in(cluster["policy"]) is not None
            if environment := self._opening.environment:
                await stoppable(lambda _: self._send_code(environment, self._opening.earlier_environment))
        except BaseException as error:
            # After a failure the name should be free for the next try. After an interruption, nobody waits.
            wait_seconds = None if isinstance(error, Exception) else 0
            await self._release(partial(self._shutdown.try_to, wait_seconds) if self._shutdown else None)
            raise
        if self._shutdown:
            self._shutdown.has_opened = True
        # Dask's users often give a size on the next line, so only a task that waits gets a warning.
        # Prefect and JupyterLab, which give no name, always do.
        if not self._is_unnamed and (obstacle := obstacle_to_workers(cluster)):
            self._log(f"no worker will start, since it {obstacle}")
        watch = StallWatch(self._api, self._connection, self._clients)
        self._connection.repeat("stall", watch.check, after=0)
        self._losses = LossWatch(self._api, self._connection, self._clients, cluster, self._log)
        self._connection.repeat("losses", self._losses.check, after=0)
        self._lifecycle = Status.running

    def _send_code(self, environment: Environment, earlier: Document | None) -> None:
        """To whatever may have booted with other code. A scheduler of the user's own never boots with any."""
        cluster = self._api.read().body
        status = cluster["status"]
        if is_launched(cluster) and not (earlier and status["scheduler"].get("machine")):
            return
        try:
            self._connection.call_blocking(environment.send_code)
        except NoSchedulerError as error:
            warn(
                f"the scheduler and running workers may lack your newest code, until cluster.sync(): {error}"
            )

    async def __aenter__(self) -> Self:
        if self._lifecycle is Status.created or self._starting:
            await self._start_once()
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        # A new client awaits its cluster, and then reads its address.
        if self._lifecycle is Status.running:
            yield from self._reach().__await__()
        return (yield from self.__aenter__().__await__())

    async def _reach(self) -> SchedulerLink:
        await self.__aenter__()
        self._require_open()
        return await self._connection.reach()

    def _require_open(self) -> None:
        if self._lifecycle in (Status.closing, Status.closed):
            raise RuntimeError(f'this object for cluster "{self.name}" is closed; use Cluster.from_name()')

    def close(self, timeout: float | None = None) -> Any:
        """Disconnects from the cluster, whose policy stays in force and whose machines run on.

        With `shutdown_on_close` it deletes the cluster, and waits for that for up to `timeout`.
        """
        wait_seconds = None if timeout is None else seconds("timeout", timeout)
        if self.asynchronous:
            return self._close(wait_seconds)
        try:
            if losses := self._take_losses():
                losses.finish(sys.exc_info()[1])
            for client in self._dependent_clients():
                client.close()
            if self._lifecycle is not Status.closed:
                with suppress(RuntimeError):  # The loop has gone with the interpreter.
                    self.sync(self._disconnect)
        finally:
            self._loop_runner.stop()
            try:
                if self._shutdown and self._shutdown.has_opened:
                    self._shutdown.carry_out(wait_seconds, threading.Event())
            finally:
                self._api.close()
        return None

    async def _close(self, wait_seconds: float | None = None) -> None:
        try:
            if losses := self._take_losses():
                await asyncio.to_thread(losses.finish, sys.exc_info()[1])
            for client in self._dependent_clients():
                await client.close()
        finally:
            await self._disconnect()
            shutdown = self._shutdown if self._shutdown and self._shutdown.has_opened else None
            await self._release(partial(shutdown.carry_out, wait_seconds) if shutdown else None)

    def _take_losses(self) -> LossWatch | None:
        losses, self._losses = self._losses, None
        return losses

    def _dependent_clients(self) -> list[Client]:
        """A client outlives this object, unless its scheduler or its tunnel does not."""
        is_needed = self._shutdown or self._connection.route.is_tunnelled
        return [client for client in self._clients if is_needed and client.status == "running"]

    async def _disconnect(self) -> None:
        if self._starting and not self._starting.done():
            self._starting.cancel()
            await asyncio.wait([self._starting])
        await self._release(None)

    async def _release(self, final_step: Callable[[threading.Event], None] | None) -> None:
        try:
            if self._lifecycle is not Status.closed:
                await asyncio.to_thread(self._api.changes.catch_up)
                self._lifecycle = Status.closing
                for callback in self.periodic_callbacks.values():
                    callback.stop()
                await self._connection.close()
        finally:
            self._lifecycle = Status.closed
            if final_step:
                await stoppable(final_step)
            self._api.close()

    def delete(self, *, force: bool = False, wait: bool = True, timeout: Duration | None = None) -> Any:
        """Ends the cluster's machines and its policy, for everyone, and closes this object.

        Running tasks finish first, unless `force`. A scheduler of your own is not touched.
        """
        limit = math.inf if timeout is None else seconds("timeout", timeout)

        def end(stop: threading.Event) -> None:
            self._api.delete(force)
            if self._shutdown:
                self._shutdown.cancel()
            if wait:
                wait_until_gone(self._api, limit, stop)

        async def end_and_close() -> None:
            await stoppable(end)
            await self._close()

        if self.asynchronous:
            return end_and_close()
        end(threading.Event())
        return self.close()
