"""Shows our clusters to dask-ctl, which finds `discover` by its entry point."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator
from typing import Any

from distributed.core import Status

from ..cluster import Cluster, list_clusters
from ..policy.pools import workers_of
from ..scheduler.link import SchedulerLink
from ..service.api import Document

#: `dask cluster scale` reads the workers 30 times a second, and each reading would be a billed call.
READING_SECONDS = 1


async def discover() -> AsyncIterator[tuple[str, type[DiscoveredCluster]]]:
    for cluster in await asyncio.to_thread(list_clusters):
        yield cluster["name"], DiscoveredCluster


class DiscoveredCluster(Cluster):
    """A cluster as dask-ctl expects one: opening it starts nothing, and `close` deletes it.

    dask-ctl opens every cluster to list it, so this shows what the service last saw, until a client connects.
    """

    _wakes_on_open = False
    _read_at = -math.inf

    @classmethod
    def from_name(cls, name: str, **options: Any) -> Cluster:
        return super().from_name(name, **{"wait": False, "quiet": True, **options})

    @property
    def _last_reading(self) -> Document:
        if time.monotonic() - self._read_at >= READING_SECONDS:
            self._reading: Document = self._api.read().body
            self._read_at = time.monotonic()
        return self._reading

    @property
    def scheduler_address(self) -> str:
        if self._connection.link:
            return self._connection.link.address
        return str(self._last_reading["status"]["scheduler"].get("address") or super().scheduler_address)

    @property
    def scheduler_info(self) -> dict[str, Any]:
        link = self._connection.link
        if (link and link.answers) or self._lifecycle is not Status.running:
            return super().scheduler_info
        return {"workers": _workers_in(self._last_reading)}

    @scheduler_info.setter
    def scheduler_info(self, _: dict[str, Any]) -> None:
        """Dask's constructor clears it."""

    async def _reach(self) -> SchedulerLink:
        await asyncio.to_thread(self._api.wake)
        return await super()._reach()

    def get_snippet(self) -> str:
        return (
            "from dask_autoscaler import Cluster\n\n"
            f'cluster = Cluster.from_name("{self.name}")\nclient = cluster.get_client()\n'
        )

    def close(self, timeout: float | None = None) -> Any:
        """This is all that `dask cluster delete` calls before it reports the cluster deleted."""
        if self._lifecycle is Status.running:
            self._api.delete(force=False)
        return super().close(timeout)

    def __exit__(self, *_: object) -> None:
        """Only a call of `close` deletes, and not the end of a block."""
        super().close()


def _workers_in(cluster: Document) -> dict[str, Document]:
    policy, bounds = cluster["policy"], cluster.get("bounds", {})
    return {
        name: {"name": name, "nthreads": shape["threads"], "memory_limit": shape["memoryBytes"]}
        for machine in cluster["status"]["machines"]
        if machine["state"] in ("ready", "draining") and (shape := bounds.get(machine["pool"]))
        for name in workers_of(policy, machine)
    }
