"""joblib's Dask backend, sized for the cluster that there can be and not for the workers of the moment."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dask.sizeof import sizeof
from joblib._dask import DaskDistributedBackend

from ..errors import AutoscalerError, NoWorkersError
from ..manager.waiting import worker_for_scatter
from ..policy.obstacles import obstacle_to_workers
from ..policy.pools import DEFAULT_POOL, bounds_of
from ..service.api import ClusterApi

#: Each reading of the bounds is a billed call, and scikit-learn asks many times in one fit.
BOUNDS_SECONDS = 30
#: A machine is worth its boot only where each thread has about that long of work, and a batch may take 0.2 s.
BATCHES_PER_THREAD = 100
MOST_BATCHES = 10_000
#: joblib holds calls back so that a generator's large arguments are not all in memory at once.
MOST_ARGUMENT_BYTES = 256 * 2**20
DEFAULT_PRE_DISPATCH = "2*n_jobs"


class AutoscalingBackend(DaskDistributedBackend):  # type: ignore[misc]
    """It pickles as joblib's own class, so the workers need not have this package."""

    def __init__(self, api: ClusterApi, **options: Any) -> None:
        # Without a timeout from the user, the calls themselves bring the machines, and no probe comes first.
        super().__init__(**{"wait_for_workers_timeout": 0, **options})
        self._api = api
        self._waits = "wait_for_workers_timeout" not in options
        self._threads = self._most_threads = 0
        self._threads_per_worker = 1
        self._read_at = -math.inf
        self._extra_batches = 0
        self._arguments: dict[int, Any] | None = None
        self._argument_bytes = 0

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        self._threads = super().effective_n_jobs(n_jobs)
        if not self._threads or time.monotonic() - self._read_at >= BOUNDS_SECONDS:
            self._read_bounds()
        # With one job, joblib would make the calls in this process.
        return max(2, self._threads, self._most_threads)

    def _read_bounds(self) -> None:
        obstacle = None
        # The workers that are there can do without the service.
        with suppress(AutoscalerError):
            cluster = self._api.read().body
            bounds = bounds_of(cluster, DEFAULT_POOL)
            self._threads_per_worker = bounds["threads"]
            self._most_threads = bounds["maximum"] * bounds["threads"]
            obstacle = obstacle_to_workers(cluster)
        self._read_at = time.monotonic()
        if obstacle and not self._threads:
            raise NoWorkersError(0, 1, 0, f'cluster "{self._api.name}" {obstacle}')

    @contextmanager
    def retrieval_context(self) -> Iterator[None]:
        """joblib enters this in the caller's thread, once it has submitted its first batches."""
        self._extra_batches = 0
        if self._most_threads > self._threads:
            self._show_backlog()
        if self._waits and not self._threads and self._awaits_first_result:
            # joblib's own scatters would time out unseen, and leave the call hanging.
            self.client.sync(worker_for_scatter, self._api, self.client.scheduler, None)
        with super().retrieval_context():
            yield

    @property
    def _awaits_first_result(self) -> bool:
        """Otherwise there is no work to bring a worker: there were no calls, or a generator is read late."""
        parallel = self.parallel
        return bool(parallel.n_dispatched_tasks and not (parallel.n_completed_tasks or parallel._aborting))

    def _show_backlog(self) -> None:
        """joblib submits two batches for each thread, which is too little work to launch a machine for.

        It submits one more as each ends, so those that are added here deepen the queue for the whole call.
        """
        parallel = self.parallel
        if str(parallel.pre_dispatch).replace(" ", "") != DEFAULT_PRE_DISPATCH:
            return
        most = min(MOST_BATCHES, BATCHES_PER_THREAD * self._most_threads)
        self._arguments, self._argument_bytes = {}, 0
        try:
            while self._extra_batches < most and self._argument_bytes < MOST_ARGUMENT_BYTES:
                with parallel._lock:
                    if getattr(parallel, "_original_iterator", None) is None:
                        return
                    parallel.dispatch_next()
                self._extra_batches += 1
        finally:
            self._arguments = None

    def _count_arguments(self, batch: Any) -> None:
        if (seen := self._arguments) is None:
            return
        for _, args, kwargs in batch.items:
            for argument in (*args, *kwargs.values()):
                if id(argument) not in seen:
                    seen[id(argument)] = argument
                    self._argument_bytes += sizeof(argument)

    def submit(self, func: Any, callback: Any = None) -> Any:
        self._count_arguments(func)
        return super().submit(func, callback)

    def apply_async(self, func: Any, callback: Any = None) -> Any:
        """The name of `submit` before joblib 1.5."""
        self._count_arguments(func)
        return super().apply_async(func, callback)

    def batch_completed(self, batch_size: int, duration: float) -> None:
        """joblib groups quick calls by how long a batch took, and counts its time in our deeper queue."""
        workers = self.client.cluster.scheduler_info["workers"]
        usual = 2 * max(1, len(workers) * self._threads_per_worker)
        submitted = 2 * max(self._threads, self._most_threads) + self._extra_batches
        super().batch_completed(batch_size, duration * usual / max(usual, submitted))
