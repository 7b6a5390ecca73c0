"""Each public member of Dask's `SpecCluster` and `Adaptive` works here, or the guide says why not."""

import asyncio
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, SpecCluster

from dask_autoscaler import Cluster, PolicyWarning
from support import PATIENCE, ROOT, bare_scheduler, until

pytestmark = pytest.mark.every_dask


def public(instance):
    return {name for name in dir(instance) if not name.startswith("_")}


def test_each_member_is_present_or_explained(on_paper, scheduler):
    guide = (ROOT / "docs/guides/migrating.md").read_text()
    rows = re.findall(r"^\| (.*?) +\| Not offered\. ", guide, re.MULTILINE)
    explained = {name for row in rows for name in re.findall(r"`([\w.]+)", row)}
    cluster = on_paper(maximum=1)
    theirs = scheduler.adapt(maximum=0)
    theirs.stop()
    # LocalCluster's own members are not SpecCluster's.
    of_local_cluster = {*(public(type(scheduler)) - public(SpecCluster)), "processes"}
    missing = {
        f"{prefix}.{name}"
        for prefix, ours, names in [
            ("cluster", cluster, public(scheduler) - of_local_cluster),
            ("adaptive", cluster.adapt(), public(theirs)),
        ]
        for name in names
        if not hasattr(ours, name)
    }
    # An older Dask has no shutdown_scheduler itself.
    assert explained - {"cluster.shutdown_scheduler"} <= missing <= explained
    with pytest.raises(AttributeError, match=r"no new_worker_spec: .*call scale"):
        cluster.new_worker_spec()


def test_scale_up_is_a_level_as_scale_is(on_paper):
    cluster = on_paper(maximum=9)
    cluster.scale_up(2)
    cluster.scale_up(2)
    assert cluster.policy["scaling"] == {"mode": "fixed", "size": 2, "maximum": 9}


def test_bounds_are_in_workers_and_times_in_seconds(on_paper):
    cluster = on_paper(processes=2, threads=4, memory="2GiB", maximum=10)
    adaptive = cluster.adapt(minimum_cores=8, maximum_memory="16GiB", interval="500ms", wait_count=6)
    assert (adaptive.minimum, adaptive.maximum, adaptive.maximum - adaptive.minimum) == (2, 8, 6)
    assert (adaptive.interval, adaptive.wait_count, adaptive.target_duration) == (0.5, 6, None)
    assert cluster.adapt(maximum="3 machines", target_duration="2m").maximum == 6
    with pytest.warns(PolicyWarning, match="rounded"):
        adaptive = cluster.adapt(minimum_cores=9, maximum_cores=23)
    assert (adaptive.minimum, adaptive.maximum, adaptive.target_duration) == (3, 5, 120)
    spec = cluster.new_spec
    assert (spec["options"], spec["group"]) == ({"nthreads": 4, "memory_limit": 2**31}, ["-0", "-1"])
    with pytest.raises(TypeError):
        spec["options"]["nthreads"] = 1


def test_gpus_are_a_resource_of_the_workers(on_paper):
    with pytest.warns(PolicyWarning, match="reserves no GPU"):
        cluster = on_paper(gpus=1, resources={"TPU": 2}, maximum=1)
    assert cluster.new_spec["options"]["resources"] == {"GPU": 1, "TPU": 2}


def test_setting_a_member_changes_the_policy_until_the_scaling_ends(on_paper):
    cluster = on_paper(maximum=4)
    adaptive = cluster.adapt()
    adaptive.maximum += 2
    adaptive.minimum, adaptive.wait_count, adaptive.target_duration = 1, 5, "1m30s"
    bounds = {"mode": "adaptive", "minimum": 1, "maximum": 6}
    assert cluster.policy["scaling"] == {**bounds, "idleTimeout": "5s", "targetDuration": "90s"}
    assert (adaptive.maximum, adaptive.state, adaptive.cluster) == (6, "running", cluster)

    burst = cluster.adapt(maximum=8, duration="1h")
    burst.maximum = 9
    assert (cluster.policy["scaling"]["maximum"], burst.maximum) == (6, 9)
    burst.stop()
    adaptive.stop()
    assert (burst.state, adaptive.state) == ("stopped", "stopped")
    with pytest.raises(RuntimeError, match=r"call adapt\(\) again"):
        adaptive.minimum = 2


def test_scale_down_releases_the_machine_named_and_lowers_the_size(live, scheduler, tmp_path):
    def work(log, gate):
        with log.open("a") as lines:
            lines.write("started\n")
        while not gate.exists():
            time.sleep(0.05)

    log, gate = tmp_path / "log", tmp_path / "gate"
    cluster = live(n_workers=2, threads=1)
    with Client(cluster) as client, ThreadPoolExecutor() as threads:
        cluster.wait_for_workers(2, PATIENCE)
        assert cluster.scheduler.address == scheduler.scheduler_address
        # Left to itself, the service would keep the busy one.
        stays, goes = cluster.worker_spec
        task = client.submit(work, log, gate, workers=[goes], allow_other_workers=True)
        try:
            until(log.exists)
            release = threads.submit(cluster.scale_down, [goes, "unknown"])
            assert until(lambda: len(plan := cluster.plan) == 1 and plan) == {stays}
        finally:
            gate.touch()
        release.result()
        cluster.scale_down([goes])
        assert cluster.policy["scaling"]["size"] == 1
        assert [worker.name for worker in scheduler.scheduler.workers.values()] == [stays]
        assert (task.result(), log.read_text()) == (None, "started\n")
    events = cluster.events()
    assert {id for each in events if each["type"] == "launch" for id in each["machines"]} == {stays, goes}
    assert "retired-by-others" not in [each["type"] for each in events]


def test_the_coroutines_of_an_adaptive_cluster(name):
    async def main():
        options = {"threads": 1, "maximum": 1, "interval": "200ms", "asynchronous": True}
        async with bare_scheduler(asynchronous=True) as own, Cluster(name, own, **options) as cluster:
            await cluster.scale_up(0)
            adaptive = await cluster.adapt(minimum=1, idle_timeout=0)
            await adaptive.adapt()
            await cluster.wait_for_workers(1)
            assert (await adaptive.target(), await adaptive.safe_target()) == (0, 1)
            [worker] = await adaptive.workers_to_close(0)
            assert adaptive.plan == adaptive.requested == adaptive.observed == {worker}

            await asyncio.to_thread(until, lambda: cluster.status["machines"][0]["state"] == "ready")
            adaptive.minimum = 0
            await asyncio.to_thread(until, lambda: len(adaptive.log) == 2)
            entries = [{"status": "up", "n": 1}, {"status": "down", "workers": [worker]}]
            assert [entry for _, entry in adaptive.log] == entries

            adaptive.minimum = 1
            await cluster.wait_for_workers(1)
            [address] = own.scheduler.workers
            await adaptive.scale_down([address])
            assert address not in own.scheduler.workers
            assert adaptive.state == "running"

    asyncio.run(asyncio.wait_for(main(), PATIENCE))
