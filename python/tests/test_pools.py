"""Pools, budgets and custom logic, through the cluster manager."""

import asyncio
import operator
from datetime import timedelta

import pytest

from dask_autoscaler import Adaptive, Cluster, PolicyConflictError
from support import PATIENCE, bare_scheduler, local_mode, until

GPU = {"resources": {"GPU": 1}, "threads": 1}


def test_the_keywords_of_a_whole_cluster_become_the_policy(name, closing):
    window = {"cron": "0 8 * * mon-fri", "duration": timedelta(hours=10), "minimum": 2}
    cluster = closing(
        Cluster(
            name,
            mode="paused",
            pip="zarr",
            conda=["xarray"],
            ttl=timedelta(hours=6),
            scheduler_instance_type="m7i.xlarge",
            scheduler_worker=True,
            scheduler_idle_timeout="30m",
            drain_timeout=60,
            schedule=[window],
            budget={"perDay": 100},
            pools={"gpu": {"worker": {"threads": 1}, "resources": {"GPU": 1}, "n_workers": 2}},
        )
    )
    assert cluster.policy == {
        "scheduler": {"instanceType": "m7i.xlarge", "worker": True, "idleTimeout": "30m"},
        "worker": {"pip": ["zarr"], "conda": ["xarray"]},
        "scaling": {"mode": "paused", "drainTimeout": "1m", "schedule": [{**window, "duration": "10h"}]},
        "pools": {"gpu": {"worker": GPU, "scaling": {"mode": "fixed", "size": 2}}},
        "budget": {"perDay": 100},
        "ttl": "6h",
    }


def test_a_pool_is_scaled_alone_and_a_later_caller_leaves_its_size(on_paper):
    def open_it(**pool):
        return on_paper(threads=4, maximum=10, pools={"gpu": {**GPU, **pool}})

    def scaling():
        return cluster.policy["pools"]["gpu"]["scaling"]

    cluster = open_it()
    assert scaling() == {"mode": "fixed", "size": 0}
    # By the default pool's shape, 3 cores would be the smaller.
    cluster.scale(2, cores=3, pool="gpu")
    assert scaling() == {"mode": "fixed", "size": "3 cores"}
    adaptive = cluster.adapt(maximum=4, wait_count=5, pool="gpu")
    assert (scaling()["maximum"], scaling()["idleTimeout"]) == (4, "5s")
    cluster.scale(1, duration="1h")
    version = cluster.describe()["version"]
    assert open_it().describe()["version"] == version
    with pytest.raises(PolicyConflictError) as caught:
        open_it(maximum=5, idle_timeout="5s")
    assert caught.value.differences == {"pools.gpu.scaling.maximum": (4, 5)}

    adaptive.stop()
    assert scaling()["mode"] == "paused"
    cluster.adapt()
    assert cluster.policy["scaling"] == {"mode": "adaptive", "minimum": 0, "maximum": 10}


def test_workers_and_cost_are_counted_across_pools(tmp_path, monkeypatch, scheduler):
    (tmp_path / "limits.yaml").write_text("prices: {local: 0.25}")
    monkeypatch.setenv("DASK_AUTOSCALER_DATA_DIR", str(tmp_path))
    options = {"n_workers": 0, "interval": "300ms", "budget": {"perHour": 5}}
    with (
        local_mode(tmp_path, "--limits", tmp_path / "limits.yaml") as url,
        Cluster("pooled", scheduler, url=url, pools={"gpu": {**GPU, "processes": 2}}, **options) as cluster,
        cluster.get_client() as client,
    ):
        cluster.scale(2, pool="gpu")
        # The default pool is fixed at 0, which is no reason to refuse.
        data = client.scatter(20)
        assert client.submit(operator.add, data, 1, resources={"GPU": 1}).result() == 21
        cluster.scale(1)
        cluster.wait_for_workers(3, timeout=PATIENCE)
        assert cluster.plan == cluster.requested == cluster.observed
        assert len(cluster.requested) == 3

        until(lambda: (cluster.status.cost or {}).get("perHour") == 0.5)
        assert {each["name"]: each["target"]["workers"] for each in cluster.status.pools} == {
            "default": 1,
            "gpu": 2,
        }
        assert cluster.status.custom is None
        for text in ("Pool gpu", "fixed at 2", "$0.50 an hour", "$5.00 an hour"):
            assert text in cluster._repr_html_()


class Steady(Adaptive):
    async def target(self):
        return self.kwargs["workers"]


def test_custom_logic_decides_until_the_next_adapt(name, closing):
    def open_it():
        return closing(Cluster(name, maximum=3, interval="300ms"))

    with open_it() as first:
        first.adapt(Adaptive=Steady, maximum=3, workers=1)
    cluster = open_it()
    cluster.wait_for_workers(1, timeout=PATIENCE)
    assert cluster.status.custom == {"name": "Steady", "inForce": True}
    assert "Steady, in force" in cluster._repr_html_()
    cluster.adapt()
    until(lambda: cluster.status.custom is None)


def test_custom_logic_reaches_a_scheduler_on_the_same_loop(name):
    async def main():
        async with (
            bare_scheduler(asynchronous=True) as scheduler,
            Cluster(name, scheduler, asynchronous=True) as cluster,
        ):
            await cluster.adapt(Steady, maximum=1, workers=0)
            digest = cluster.policy["scaling"]["custom"]["digest"]
            assert any(digest in plugin for plugin in scheduler.scheduler.plugins)

    asyncio.run(asyncio.wait_for(main(), PATIENCE))
