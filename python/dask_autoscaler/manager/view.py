"""What a `Cluster` shows, to Dask and to its user. Nothing here changes the policy."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from types import MappingProxyType
from typing import Any, NamedTuple

from distributed import Client, Nanny
from distributed.client import DEFAULT_EXTENSIONS
from distributed.core import Status
from distributed.security import Security
from distributed.utils import Log, Logs

from ..errors import AutoscalerError, callers_context
from ..policy.pools import DEFAULT_POOL, bounds_of, pools_of, section_of, serving_machines, workers_of
from ..quantities import Duration, seconds, whole
from ..service.api import Document
from ..status import ClusterStatus
from ..threads import run_on_new_loop
from ..tools.joblib import adapt_joblib_to
from . import notebook
from .lifecycle import Manager
from .logs import gather_logs
from .not_offered import NotOffered
from .scatter import make_scatter_ask_for_worker
from .versions import require_same_versions
from .waiting import require_workers


class SchedulerHandle(NamedTuple):
    """As on Dask's managers whose scheduler is another process, this is not the scheduler itself."""

    address: str


class View(Manager):
    new_worker_spec = NotOffered("the service names and launches machines; call scale(n)")
    scheduler_spec = NotOffered('read policy.get("scheduler")')
    shutdown_scheduler = NotOffered("a launched scheduler goes with its cluster, and one of your own stays")

    @property  # type: ignore[override]
    def status(self) -> ClusterStatus:
        """What the service last saw and decided, and why. It also compares with Dask's `Status`."""
        return ClusterStatus(self._lifecycle, lambda: self._api.read().body["status"])

    @status.setter
    def status(self, lifecycle: Status) -> None:
        self._lifecycle = lifecycle

    @property
    def policy(self) -> Document:
        """The policy in force, whoever set it."""
        policy: Document = self._api.read().body["policy"]
        return policy

    def describe(self) -> Any:
        """The cluster's `name`, `version`, `policy`, `warnings` and `status`, from one reading."""
        return self._off_loop(lambda: self._api.read().body)

    def events(self, limit: int | None = 100) -> Any:
        """Who changed what, and each launch and termination with its reason, newest first."""
        most = None if limit is None else whole("limit", limit)
        return self._off_loop(lambda: self._api.events(most))

    def usage(self, since: Duration | None = None, *, limit: int | None = 20, estimates: bool = True) -> Any:
        """A receipt for each job that has ended, newest first, even after the cluster's delete.

        `since` is how far to look back, such as "7d". `estimates` tells what other settings would have taken.
        """
        most = None if limit is None else whole("limit", limit)
        back = None if since is None else f"{seconds('since', since):f}s"
        query = {"id": self._opening.id, "since": back, "estimates": "true" if estimates else "false"}
        return self._off_loop(lambda: self._api.jobs(most, **query))

    def learned(self) -> Any:
        """The boot times and task durations that the clusters of this one's workload have measured."""
        return self._off_loop(lambda: self._api.workload("GET").body)

    def clear_learned(self) -> Any:
        """Forgets them, for every cluster of the workload."""
        return self._off_loop(lambda: self._api.workload("DELETE").body)

    def get_logs(
        self, cluster: bool = True, scheduler: bool = True, workers: bool | Iterable[str] = True
    ) -> Any:
        """The output of the scheduler and the workers, as the service keeps it.

        A live worker's is under its address, and that of a machine with no live worker is under the
        machine's id. `workers` may list addresses, workers' names or machines' ids.
        """

        def gather() -> Logs:
            own = (
                {"Cluster": Log("\n".join(line for _, line in self._cluster_manager_logs))} if cluster else {}
            )
            return Logs(
                {**own, **run_on_new_loop(gather_logs(self._api, self._connection, scheduler, workers))}
            )

        return self._off_loop(gather)

    def _off_loop(self, call: Callable[[], Any]) -> Any:
        return asyncio.to_thread(call) if self.asynchronous else call()

    @property
    def security(self) -> Security:
        return self._connection.security

    @security.setter
    def security(self, security: Security) -> None:
        self._connection.security = security

    @property
    def scheduler_comm(self) -> Any:
        return self._connection.link and self._connection.link.comm

    @scheduler_comm.setter
    def scheduler_comm(self, _: Any) -> None:
        """Dask's constructor clears it."""

    @property
    def scheduler_info(self) -> dict[str, Any]:
        link = self._connection.link
        if link is None:
            return {"workers": {}}
        if self._lifecycle is Status.running and not self.asynchronous:
            link.wait_for_first_poll()
        return link.info

    @scheduler_info.setter
    def scheduler_info(self, info: dict[str, Any]) -> None:
        if self._connection.link:
            self._connection.link.info = info

    @property
    def workers(self) -> dict[str, Any]:
        """What the scheduler knows of each worker, by the worker's name."""
        return {worker["name"]: worker for worker in self.scheduler_info["workers"].values()}

    @property
    def requested(self) -> set[str]:
        """The names of the workers of every machine that is booting or ready, in every pool."""
        cluster = self._api.read().body
        return {
            worker
            for machine in serving_machines(cluster)
            for worker in workers_of(cluster["policy"], machine)
        }

    plan = requested

    @property
    def new_spec(self) -> Mapping[str, Any]:
        """A new machine of the default pool, as `SpecCluster` would describe it. It is read-only."""
        return _spec_of(self._api.read().body, DEFAULT_POOL)

    @property
    def worker_spec(self) -> Mapping[str, Any]:
        """The same for each machine that is booting or ready, by its id."""
        cluster = self._api.read().body
        return MappingProxyType(
            {each["id"]: _spec_of(cluster, each["pool"]) for each in serving_machines(cluster)}
        )

    @property
    def scheduler(self) -> SchedulerHandle:
        return SchedulerHandle(self.scheduler_address)

    @property
    def dashboard_link(self) -> str:
        port = self.scheduler_info.get("services", {}).get("dashboard")
        return self._connection.route.dashboard_link(self.scheduler_address, port)

    def get_client(self) -> Client:
        """The current client if it is this object's, or else a new one."""
        with suppress(ValueError):
            current: Client = Client.current()
            if current.cluster is self and current.status in ("running", "newly-created"):
                return current
        if not self.asynchronous:
            self._require_open()
            # A client does this too, but swallows the reason for a failure.
            self.sync(self._reach)
        return Client(self, asynchronous=self.asynchronous)

    def wait_for_workers(self, n_workers: int, timeout: Any = None) -> Any:
        """Asks for no worker. Where the policy will not bring that many, a warning or the error says so."""
        return callers_context().run(super().wait_for_workers, n_workers, timeout)

    async def _wait_for_workers(self, n_workers: int = 0, timeout: Any = None) -> None:
        limit = seconds("timeout", timeout) if timeout else None
        await require_workers(self._api, self._reach, n_workers, limit)

    def _widget(self) -> Any:
        """Dask shows this in a notebook, or the snapshot where there is none."""
        if self._lifecycle is not Status.running or not find_spec("ipywidgets"):
            return None
        if "cluster-repr" not in self.periodic_callbacks:
            from .widget import FIRST_GAP_SECONDS, LiveView

            # Closing stops each of these.
            view = self.periodic_callbacks["cluster-repr"] = LiveView(self)
            assert self.loop
            self.loop.add_callback(self._connection.repeat, "view", view.redraw, FIRST_GAP_SECONDS)
        return self.periodic_callbacks["cluster-repr"].widget

    def _repr_html_(self, cluster_status: Any = None) -> str:
        return self._snapshot()[1]

    def _snapshot(self) -> tuple[Document | None, str]:
        """The cluster, if the service gives it, and its view."""
        try:
            cluster = self._api.read().body
        except AutoscalerError as error:
            return None, notebook.render(name=self.name, problem=str(error))
        return cluster, notebook.render(
            name=self.name,
            cluster=cluster,
            scheduler_address=self.scheduler_address,
            tunnel=self._connection.route.is_tunnelled and self.scheduler_address,
            dashboard_link=self.dashboard_link,
        )


def _spec_of(cluster: Document, pool: str) -> Mapping[str, Any]:
    if pool not in pools_of(cluster["policy"]):
        # The pool has been removed, and its machines are about to drain.
        return MappingProxyType({"cls": Nanny})
    shape, worker = bounds_of(cluster, pool), section_of(cluster["policy"], "worker", pool)
    amounts = {**({"GPU": worker["gpus"]} if "gpus" in worker else {}), **worker.get("resources", {})}
    resources = {"resources": amounts} if amounts else {}
    options = {"nthreads": shape["threads"], "memory_limit": shape["memoryBytes"], **resources}
    group = {"group": [f"-{index}" for index in range(shape["processes"])]} if shape["processes"] > 1 else {}
    return MappingProxyType({"cls": Nanny, "options": MappingProxyType(options), **group})


def _extend_client(client: Client) -> None:
    cluster = client.cluster
    if isinstance(cluster, View):
        if link := cluster._connection.link:
            if not cluster.asynchronous:
                link.wait_for_first_poll()
            require_same_versions(cluster._api, link, cluster._is_synced)
        cluster._clients.add(client)
        make_scatter_ask_for_worker(client, cluster._api)
        adapt_joblib_to(client, cluster._api)


# Dask calls each of these with every new client: it is how a plain `Client(cluster)` reaches us.
DEFAULT_EXTENSIONS["autoscaler"] = _extend_client
