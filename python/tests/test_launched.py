"""Clusters whose scheduler the service launches, and that end with their object."""

import asyncio
import re
import signal
import subprocess
import threading

import dask.config
import pytest
from distributed import Client

from dask_autoscaler import (
    ApiError,
    Cluster,
    ClusterNotFoundError,
    InvalidPolicyError,
    NoSchedulerError,
    PolicyConflictError,
    PolicyWarning,
)
from support import PATIENCE, ROOT, exists, machine_processes, output_of, start_python, until


@pytest.mark.every_dask
def test_the_example_leaves_nothing_behind(shared_service, service):
    earlier = machine_processes(shared_service[1])
    program = start_python(ROOT / "examples/nightly.py", stderr=subprocess.STDOUT)
    output = output_of(program)
    assert 'Cluster "nightly": waiting for the scheduler' in output
    result, receipt = output.splitlines()[-2:]
    assert result == "The sum is 499500."
    assert receipt.startswith('Cluster "nightly": deleted; 1 job took')
    assert not exists("nightly")
    until(lambda: machine_processes(shared_service[1]) <= earlier)


@pytest.mark.long
def test_a_cluster_that_deletes_itself_prints_a_receipt_and_keeps_its_own(name, capsys):
    with Cluster(name, maximum=1, shutdown_on_close=True) as cluster:
        assert cluster.get_client().submit(sum, [1, 2]).result() == 3
    line = capsys.readouterr().err.splitlines()[-1]
    assert re.fullmatch(f'Cluster "{name}": deleted; 1 job took .* and \\d+ machine-seconds.*', line)

    with Cluster(name, maximum=1, wait=False, quiet=True, shutdown_on_close=True) as later:
        [receipt] = cluster.usage("1h")
        assert (receipt["prefixes"][0]["name"], len(receipt["estimates"]), later.usage()) == ("sum", 3, [])
    assert capsys.readouterr().err == ""


KILLED = """
import sys, time
from dask_autoscaler import Cluster
with Cluster(sys.argv[1], maximum=40, ttl="6h", shutdown_on_close=True) as cluster:
    client = cluster.get_client()
    held = client.submit(sum, range(1000))
    print(held.result(), flush=True)
    time.sleep(600)
"""


def test_a_killed_program_leaves_nothing_once_its_ttl_passes(shared_service, name):
    earlier = machine_processes(shared_service[1])
    with start_python("-c", KILLED, name) as program:
        try:
            assert program.stdout.readline() == "499500\n"
        finally:
            program.kill()
    with Cluster.from_name(name, wait=False) as orphan:
        assert orphan.status.expiresAt and len(orphan.status.machines) == 1
        assert machine_processes(shared_service[1]) - earlier
        # Stands for the six hours, since a short ttl would race with a slow boot.
        orphan.update(ttl="1s")
    until(lambda: not exists(name))
    until(lambda: machine_processes(shared_service[1]) <= earlier)


def test_a_name_alone_launches_nothing(name):
    with dask.config.set({"autoscaler.policy": {"scaling": {"maximum": 5}}}):
        for options in ({}, {"replace": True}, {"shutdown_on_close": True}, {"maximum": None}):
            with pytest.raises(ClusterNotFoundError, match=name) as caught:
                Cluster(name, **options)
            assert isinstance(caught.value, InvalidPolicyError)
    assert not exists(name)


def test_a_block_that_raises_deletes(name, no_scheduler):
    threads = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError), Cluster(name, no_scheduler, shutdown_on_close=True) as cluster:
        cluster.scale(1 // 0)
    assert not exists(name)
    assert set(threading.enumerate()) <= threads


def test_a_later_cluster_of_the_name_is_spared(name, on_paper):
    first = on_paper(maximum=1, shutdown_on_close=True)
    on_paper(maximum=1).delete()
    later = on_paper(maximum=1)
    first.close()
    assert later.status.phase != "deleting"


def test_a_failed_opening_deletes_only_what_it_made(name, on_paper):
    # The suite makes this warning an error.
    rounded = {"processes": 4, "maximum": 10}
    with pytest.raises(PolicyWarning):
        on_paper(**rounded, shutdown_on_close=True)
    assert not exists(name)

    with pytest.warns(PolicyWarning):
        others = on_paper(**rounded)
    with pytest.raises(PolicyWarning):
        on_paper(**rounded, shutdown_on_close=True)
    with pytest.raises(PolicyConflictError):
        on_paper(maximum=1, shutdown_on_close=True)
    assert others.status.phase != "deleting"


def test_a_creation_whose_replies_were_lost_is_undone(name, on_paper, relay):
    def fail_after_the_rehearsal(_):
        relay.edit = lambda _: None
        relay.faults += [(502, b"")] * 4

    relay.edit = fail_after_the_rehearsal
    with pytest.raises(ApiError, match="502"):
        on_paper(maximum=1, url=relay.url, shutdown_on_close=True)
    assert "DELETE" in [each["method"] for each in relay.seen]
    assert not exists(name)


def test_the_choice_can_be_changed_while_open(name, on_paper):
    with on_paper(maximum=1, shutdown_on_close=True) as cluster:
        cluster.shutdown_on_close = False
    with Cluster.from_name(name) as cluster:
        cluster.shutdown_on_close = True
    assert not exists(name)


def test_a_scheduler_that_fails_to_boot_says_why(name):
    with pytest.raises(NoSchedulerError, match=r"(?s)failed to boot.*no_such_module"):
        Cluster(
            name, env={"DASK_DISTRIBUTED__SCHEDULER__PRELOAD": "['no_such_module']"}, shutdown_on_close=True
        )
    assert not exists(name)


#: A scheduler that never gets as far as listening.
STUCK = {"DASK_DISTRIBUTED__SCHEDULER__PRELOAD": "['import time\\ntime.sleep(600)']"}


def test_a_scheduler_that_is_late_says_so(name):
    with dask.config.set({"autoscaler.scheduler-timeout": "100ms"}):
        with pytest.raises(NoSchedulerError, match="scheduler-timeout"):
            Cluster(name, env=STUCK)
        with Cluster.from_name(name, wait=False) as cluster:
            assert cluster.status.scheduler["address"] is None
            with pytest.raises(NoSchedulerError, match="scheduler-timeout"):
                cluster.get_client()


def test_an_interrupted_opening_deletes(name):
    opening = f"from dask_autoscaler import Cluster; Cluster({name!r}, env={STUCK!r}, shutdown_on_close=True)"
    # A shell's background job starts with the signal ignored, and a notebook lives on after it.
    program = f"""
import os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    {opening}
except KeyboardInterrupt:
    os._exit(0)
"""
    process = start_python("-c", program, stderr=subprocess.STDOUT)
    assert "waiting for the scheduler" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    output_of(process)
    until(lambda: not exists(name))


def test_a_cancelled_opening_deletes(name):
    async def main():
        opening = asyncio.ensure_future(Cluster(name, env=STUCK, shutdown_on_close=True, asynchronous=True))
        await asyncio.to_thread(until, lambda: exists(name))
        opening.cancel()
        await asyncio.wait([opening], timeout=PATIENCE)
        assert opening.cancelled()

    asyncio.run(main())
    until(lambda: not exists(name))


FORGETFUL = """
import os, sys
from dask_autoscaler import Cluster
cluster = Cluster(*sys.argv[1:], shutdown_on_close=True)
if os.fork() == 0:
    sys.exit()
os.wait()
print(cluster.status.phase)
"""


def test_the_interpreters_exit_deletes_but_not_a_forked_childs(name, no_scheduler):
    assert output_of(start_python("-c", FORGETFUL, name, no_scheduler)) in ("pending\n", "unreachable\n")
    until(lambda: not exists(name))


def test_a_client_wakes_a_stopped_scheduler(name, closing, capsys):
    cluster = closing(Cluster(name, maximum=1, interval="300ms", quiet=True))
    with cluster.get_client() as client:
        first = client.scheduler_info()["id"]
        assert cluster.dashboard_link.startswith("http://127.0.0.1:")
        cluster.update(scheduler_idle_timeout="2s")
    until(lambda: cluster.status.scheduler["state"] == "stopped")
    cluster.update({"scheduler": {"idleTimeout": None}})
    with Client(cluster) as client:
        assert client.scheduler_info()["id"] != first
        assert cluster.scheduler_address == cluster.status.scheduler["address"]
    assert "waiting" not in capsys.readouterr().err


def test_a_paused_cluster_opens_without_a_scheduler(name, closing):
    cluster = closing(Cluster(name, mode="paused"))
    with pytest.raises(NoSchedulerError, match="it is paused"):
        cluster.get_client()


def test_attaching_to_what_another_run_left_warns_of_its_end(on_paper):
    on_paper(maximum=1, ttl="6h")
    with pytest.warns(PolicyWarning, match="exists already: closing .* deletes it .* ttl counts from"):
        on_paper(maximum=1, ttl="6h", shutdown_on_close=True)


def test_a_wait_for_the_scheduler_outlasts_a_service_that_is_unavailable(name, relay, closing, capsys):
    cluster = closing(Cluster(name, maximum=1, url=relay.url, wait=False))
    # As many as one call tries, for the wake and then for a poll.
    outage = [(503, b'{"message": "Service Unavailable"}')] * 4
    relay.faults += outage

    def fail_the_next_poll(_):
        relay.edit = lambda cluster: None
        relay.faults += outage

    relay.edit = fail_the_next_poll
    assert closing(cluster.get_client()).status == "running"
    assert not relay.faults
    assert "waiting for the service" in capsys.readouterr().err
