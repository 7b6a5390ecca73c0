"""The cluster manager: each of its methods here changes the one policy that the service holds."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from typing import Any

from dask.typing import NoDefault, no_default
from distributed.deploy import Adaptive as DaskAdaptive
from distributed.security import Security
from distributed.utils import NoOpAwaitable

from .adaptive import AdaptivePolicy
from .arguments import merged, policy_document, policy_from
from .custom import PickledAdaptive
from .errors import SyncError, warn
from .manager.scale_down import release_workers
from .manager.view import View
from .policy import adapt_arguments, unnamed
from .policy.opening import Opening
from .policy.pools import DEFAULT_POOL, in_pool, patch_of, pools_of, require_pool, section_of
from .policy.sizes import SizeComparer, sizes_in
from .policy.temporary import scaling_patch
from .quantities import Duration, Size
from .scheduler.certificates import given_security
from .scheduler.route import ONLY_LAUNCHED
from .service.api import ClusterApi, Document, all_clusters, with_warnings
from .service.transport import Transport
from .sync.request import SyncRequest, environment_in
from .threads import Pending


class Cluster(View):
    """A Dask cluster that the dask-autoscaler service scales, whether or not this process lives.

    Creates the cluster, or attaches to it where it has the same policy. Where the policy differs, raises
    `PolicyConflictError`.

    >>> with Cluster("nightly", sync=True, maximum=40, ttl="6h", shutdown_on_close=True) as cluster:
    ...     client = cluster.get_client()

    Parameters
    ----------
    name
        The name under which every process finds this cluster. Without one, this makes a cluster of its
        own, which is deleted on close, and has a `ttl` of 24 hours unless you give another.
    scheduler
        A running scheduler's address, or an object that has one, such as a `LocalCluster`. Without it, the
        service launches a scheduler.
    policy
        A whole policy, as the API takes it. Keyword arguments override its fields.
    sync
        True to run this process's Python, packages and code on the cluster. Or a file to take the packages
        from: `requirements.txt`, `uv.lock`, `pylock.toml`, `pyproject.toml` or `environment.yml`.
    sync_ignore
        Packages' names, and patterns of files as in `.gitignore`, to leave out of that.
    replace
        Change the policy where it differs.
    shutdown_on_close
        Delete the cluster when this object closes, or the interpreter exits. By default, only if it has
        no name.
    wait
        Wake a launched scheduler and wait for it now. Otherwise the first client does.
    url
        The service. By default `DASK_AUTOSCALER_URL`, or `autoscaler.url` in Dask's configuration.
        With neither, it is local mode if that runs, or else the deployment in your AWS region.
    security
        This process's certificates for a `tls://` scheduler. By default those of `dask-autoscaler certs`,
        or else Dask's configuration.
    contact_address
        Where this process reaches the scheduler, if not at the address that the machines use.
    tunnel
        Whether to reach a launched scheduler through SSM. By default, only where it does not answer.
    quiet
        Print no progress.
    **fields
        Fields of the policy: `processes`, `threads`, `memory`, `gpus`, `image`, `pip`, `instance_types`,
        `market`, `minimum`, `maximum`, `n_workers`, `ttl`, `workload`, `pools` and the rest of
        `arguments.FIELDS`.
    """

    def __init__(
        self,
        name: str | NoDefault = no_default,
        scheduler: Any = None,
        *,
        policy: Mapping[str, Any] | None = None,
        sync: bool | str | PathLike[str] | None = None,
        sync_ignore: Iterable[str] | None = None,
        replace: bool = False,
        shutdown_on_close: bool | None = None,
        wait: bool = True,
        url: str | None = None,
        security: Security | Mapping[str, Any] | None = None,
        contact_address: str | None = None,
        tunnel: bool | None = None,
        quiet: bool = False,
        asynchronous: bool = False,
        loop: Any = None,
        _existing: bool = False,
        **fields: Any,
    ) -> None:
        # None is refused as a name, since it is more likely a script's unset variable.
        if name is no_default and isinstance(policy, Mapping) and "name" in policy:
            name = str(policy["name"])
        if shutdown_on_close is None:
            shutdown_on_close = name is no_default
        if name is no_default:
            name, self._is_unnamed = unnamed.new_name(), True
            policy = unnamed.with_ttl(policy, name)
        api = ClusterApi(Transport(url), name)
        self._sync = SyncRequest(sync, sync_ignore, self._log)
        opening = Opening(
            name, policy, {"scheduler": scheduler, **fields}, self._sync, replace=replace, existing=_existing
        )
        if tunnel and "address" in section_of(opening.policy, "scheduler"):
            raise TypeError(ONLY_LAUNCHED)
        self._timings: dict[str, Document] = defaultdict(dict)
        self._note_timings(opening.policy)
        super().__init__(
            api,
            opening,
            shutdown_on_close=shutdown_on_close,
            wait=wait,
            security=given_security(getattr(scheduler, "security", None) if security is None else security),
            contact_address=contact_address,
            tunnel=tunnel,
            quiet=quiet,
            asynchronous=asynchronous,
            loop=loop,
        )

    @classmethod
    def from_name(
        cls,
        name: str,
        *,
        shutdown_on_close: bool = False,
        wait: bool = True,
        url: str | None = None,
        security: Security | Mapping[str, Any] | None = None,
        contact_address: str | None = None,
        tunnel: bool | None = None,
        quiet: bool = False,
        asynchronous: bool = False,
        loop: Any = None,
    ) -> Cluster:
        """Attaches to a cluster as it is, or raises `ClusterNotFoundError`."""
        return cls(
            name,
            shutdown_on_close=shutdown_on_close,
            wait=wait,
            url=url,
            security=security,
            contact_address=contact_address,
            tunnel=tunnel,
            quiet=quiet,
            asynchronous=asynchronous,
            loop=loop,
            _existing=True,
        )

    def adapt(  # type: ignore[override]
        self,
        Adaptive: type = DaskAdaptive,
        minimum: Size | None = None,
        maximum: Size | None = None,
        minimum_cores: int | None = None,
        maximum_cores: float | None = None,
        minimum_memory: str | float | None = None,
        maximum_memory: str | float | None = None,
        *,
        interval: Duration | None = None,
        wait_count: int | None = None,
        target_duration: Duration | None = None,
        idle_timeout: Duration | None = None,
        priority: str | None = None,
        worker_key: Any = None,
        pool: str = DEFAULT_POOL,
        duration: Duration | None = None,
        **options: Any,
    ) -> AdaptivePolicy:
        """Has the service follow the work, for every user of the cluster, until the next change.

        An omitted minimum is 0. A cluster always has a maximum, so an omitted or infinite one leaves the
        last in force. Of several forms of one bound, the strictest holds. A machine goes once it has been
        idle for `idle_timeout`, or for `wait_count` times `interval`; with neither, the service judges.

        With `duration`, the bounds given hold for that long, and then the earlier ones return. Custom logic
        stays in force throughout.

        `Adaptive` may be a subclass of `dask_autoscaler.Adaptive`. It is sent to the scheduler, made there
        with `options`, and decides within the bounds until the next `adapt`.
        """
        is_custom = Adaptive is not DaskAdaptive
        if options and not is_custom:
            raise TypeError(f"{next(iter(options))}: adapt has no such argument, unless Adaptive= takes it")
        for option in options:
            if meant := get_close_matches(option, ("minimum", "maximum"), 1, 0.8):
                warn(f"{option} goes to the Adaptive class, and sets no bound; did you mean {meant[0]}?")
        if worker_key is not None:
            warn("worker_key is ignored: the workers of one machine always go together")
        settings = adapt_arguments.settings_of(
            pool,
            duration,
            interval=interval,
            wait_count=wait_count,
            idle_timeout=idle_timeout,
            target_duration=target_duration,
            priority=priority,
            Adaptive=Adaptive if is_custom else None,
        )
        pickled = (
            PickledAdaptive(Adaptive, {**adapt_arguments.for_class(settings), **options})
            if is_custom
            else None
        )
        logic = {"custom": pickled.custom if pickled else None} if pool == DEFAULT_POOL else {}
        minimums = adapt_arguments.minimums(pool, minimum, minimum_cores, minimum_memory)
        maximums = adapt_arguments.maximums(pool, maximum, maximum_cores, maximum_memory)
        is_unbounded = not maximums and math.inf in (maximum, maximum_cores, maximum_memory)

        def change() -> Document:
            comparer = SizeComparer(self._api, pool)
            bounds = {"minimum": comparer.largest(minimums), "maximum": comparer.smallest(maximums)}
            if duration is not None:
                return self._scale(pool, scaling_patch(duration, mode="adaptive", **bounds))
            timing = adapt_arguments.with_changes(self._timings[pool], settings)
            top = timing if pool == DEFAULT_POOL else self._timings[DEFAULT_POOL]
            fields = adapt_arguments.fields_of(pool, bounds, timing, priority, top)
            if pickled:
                self._require_open()
                self._connection.call_blocking(pickled.send)
            cluster = self._scale(pool, {**fields, **logic})
            self._timings[pool] = timing
            if is_unbounded:
                in_force = section_of(cluster["policy"], "scaling", pool).get(
                    "maximum", "the operator's default"
                )
                warn(f'cluster "{self.name}": a maximum cannot be infinite, so it stays at {in_force}')
            return cluster

        return AdaptivePolicy(self, self._api, self._connection, pool, self._queued(change, pool))

    def scale(
        self,
        n: Size | None = None,
        memory: str | float | None = None,
        cores: int | None = None,
        machines: int | None = None,
        *,
        pool: str = DEFAULT_POOL,
        duration: Duration | None = None,
    ) -> Any:
        """Fixes the size, which ends adaptive scaling. Of several sizes, the largest holds.

        With `duration`, the size holds for that long, and then the earlier scaling returns.
        """
        sizes = sizes_in(
            ("workers", "n", n),
            ("B", "memory", memory),
            ("cores", "cores", cores),
            ("machines", "machines", machines),
        )
        if not sizes:
            raise TypeError("scale: give n, cores, memory or machines; scale(0) releases every machine")

        def change() -> None:
            self._scale(
                pool, scaling_patch(duration, mode="fixed", size=SizeComparer(self._api, pool).largest(sizes))
            )

        return self._awaitable(change, pool)

    scale_up = scale

    def scale_down(self, workers: Iterable[str]) -> Any:
        """Releases the machines of these workers, and lowers a fixed size by as much.

        It takes names or addresses. Workers that the service did not start are left alone.
        """
        released = self._off_loop(lambda: release_workers(self._api, self._connection, workers))
        # Dask's is a coroutine on a synchronous cluster too, so programs await it.
        return released or NoOpAwaitable()

    def pause(self, *, pool: str = DEFAULT_POOL, duration: Duration | None = None) -> Any:
        """Launches and retires nothing until the next `adapt` or `scale`, or until `duration` has passed.

        Pausing the default pool pauses every pool.
        """

        def change() -> None:
            self._scale(pool, scaling_patch(duration, mode="paused"))

        return self._awaitable(change, pool)

    def update(self, patch: Mapping[str, Any] | None = None, **fields: Any) -> Any:
        """Changes some fields and keeps the rest. Takes a JSON merge patch, or the constructor's keywords."""
        document = {} if patch is None else policy_document("patch", patch, self.name)
        changes = merged(document, policy_from(fields))

        def change() -> None:
            with_warnings(self._api.patch(changes))
            self._note_timings(changes)

        return self._awaitable(change, DEFAULT_POOL)

    def sync(self, func: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Sends today's code to the running workers and all later ones. Changed packages replace machines.

        Given a function, this is Dask's own `sync`, which runs it on the cluster's loop.
        """
        if func is not None:
            return super().sync(func, *args, **kwargs)

        def change() -> None:
            self._require_open()
            cluster = self._api.read().body
            if not (earlier := environment_in(cluster["policy"])):
                raise SyncError(
                    f'sync: cluster "{self.name}" is not synced; open it with sync=True, replace=True'
                )
            environment = self._sync.store(self._api, cluster, earlier)
            with_warnings(self._api.patch({"worker": {"environment": environment.field}}))
            self._send_code(environment, earlier)

        return self._awaitable(change, DEFAULT_POOL)

    def _note_timings(self, patch: Document) -> None:
        for pool in pools_of(patch):
            self._timings[pool] = adapt_arguments.with_patch(
                self._timings[pool], patch_of(patch, "scaling", pool)
            )

    def _scale(self, pool: str, scaling: Document) -> Document:
        return with_warnings(self._api.patch(in_pool(pool, {"scaling": scaling})))

    def _queued(self, change: Callable[[], Any], pool: str) -> Pending[Any]:
        def checked() -> Any:
            require_pool(self._api, pool)
            return change()

        return self._api.changes.later(checked) if self.asynchronous else self._api.changes.now(checked)

    def _awaitable(self, change: Callable[[], None], pool: str) -> Any:
        pending = self._queued(change, pool)
        return pending if self.asynchronous else None


def list_clusters(url: str | None = None) -> list[Document]:
    """Every cluster, by name, each as `Cluster.describe` gives it. It wakes none."""
    transport = Transport(url)
    try:
        return all_clusters(transport)
    finally:
        transport.close()
