import operator
import os
import pickle
import time

import dask.config
import pytest
from distributed import Client, get_worker

from dask_autoscaler import NoWorkersError
from support import LONG_PATIENCE, until


def test_calls_wait_for_the_boot_and_spread_over_one_thread_workers(live, tmp_path):
    from joblib import Parallel, delayed, parallel_config

    def call(number):
        """Takes a second until both machines have joined in, so the test lasts no longer than it must."""
        (tmp_path / get_worker().name).touch()
        if len(list(tmp_path.iterdir())) < 2:
            time.sleep(1)
        return number, get_worker().name, os.getpid()

    cluster = live(threads=1, maximum=2)
    with Client(cluster), parallel_config(backend="dask"):
        numbers, workers, processes = zip(*Parallel()(delayed(call)(each) for each in range(LONG_PATIENCE)))
    assert numbers == tuple(range(LONG_PATIENCE))
    assert len(set(workers)) == 2
    assert os.getpid() not in processes


@pytest.mark.parametrize(
    ("options", "argument_bytes", "submitted"),
    [({}, 1, 2 * 3 + 300), ({"pre_dispatch": 7}, 1, 7), ({}, 2**26, 2 * 3 + 4)],
    ids=["deep", "as the user set it", "shallow for large arguments"],
)
def test_the_queue_is(on_paper, scheduler, options, argument_bytes, submitted):
    from joblib import Parallel, delayed, parallel_config

    class Sized:
        """Large to Dask's `sizeof`, and never scattered, since it has no weak reference."""

        __slots__ = ()

        def __sizeof__(self):
            return argument_bytes

    cluster = on_paper(threads=1, maximum=3, contact_address=scheduler.scheduler_address)
    with Client(cluster), dask.config.set({"autoscaler.scatter-timeout": "100ms"}):
        with parallel_config(backend="dask"), pytest.raises(NoWorkersError, match="Only 0/1"):
            parallel = Parallel(**options)
            parallel(delayed(id)(Sized()) for _ in range(1000))
        until(lambda: len(scheduler.scheduler.tasks) == submitted)
    assert parallel.n_dispatched_tasks == submitted


def test_no_calls_wait_for_no_worker(live):
    from joblib import Parallel, parallel_config

    impatient = dask.config.set({"autoscaler.scatter-timeout": "100ms"})
    with impatient, Client(live(maximum=2)), parallel_config(backend="dask"):
        assert Parallel()([]) == []


def test_a_cluster_that_can_get_no_worker_says_so(live):
    from joblib import Parallel, delayed, parallel_config

    with Client(live(n_workers=0)), parallel_config(backend="dask"):
        with pytest.raises(NoWorkersError, match="fixed at size 0; call adapt"):
            Parallel()([delayed(operator.neg)(1)])
        with (
            parallel_config("dask", wait_for_workers_timeout=0.1),
            pytest.raises(TimeoutError, match="no worker after"),
        ):
            Parallel()([delayed(operator.neg)(1)])


def test_other_clients_and_the_workers_get_joblibs_own_backend(live, scheduler):
    from joblib import effective_n_jobs, parallel_config
    from joblib._dask import DaskDistributedBackend

    with Client(live(threads=2, maximum=5)) as ours, Client(scheduler.scheduler_address):
        with parallel_config("dask") as config:
            assert type(config["backend"]) is DaskDistributedBackend
            assert config["backend"].wait_for_workers_timeout == 10
        with parallel_config("dask", client=ours) as config:
            assert effective_n_jobs() == 10
            assert b"dask_autoscaler" not in pickle.dumps(config["backend"])
