"""`Cluster()` with no name."""

import dask.config
import pytest

from dask_autoscaler import Cluster
from support import exists


def test_it_is_deleted_on_close_and_no_other_has_its_name(service, no_scheduler, capsys):
    with Cluster(scheduler=no_scheduler) as first:
        assert exists(first.name) and first.status.expiresAt
    with Cluster(scheduler=no_scheduler, shutdown_on_close=False) as second:
        assert second.name != first.name
    assert not exists(first.name) and exists(second.name)
    second.delete()
    assert "no worker will start" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "settings", "ttl"),
    [
        ({}, {}, "1d"),
        ({}, {"autoscaler.unnamed-ttl": "3h"}, "3h"),
        ({}, {"autoscaler.policy": {"ttl": "4h"}}, "4h"),
        ({"ttl": "5h"}, {"autoscaler.policy": {"ttl": "4h"}}, "5h"),
        ({"policy": {"ttl": "6h"}}, {}, "6h"),
        ({"policy": {"ttl": None}}, {}, None),
    ],
)
def test_its_ttl(service, no_scheduler, options, settings, ttl):
    with dask.config.set(settings), Cluster(scheduler=no_scheduler, **options) as cluster:
        assert cluster.policy.get("ttl") == ttl


def test_its_name_can_have_a_prefix(service, no_scheduler):
    with dask.config.set({"autoscaler.name-prefix": "ml-"}), Cluster(scheduler=no_scheduler) as cluster:
        assert cluster.name.startswith("ml-")


def test_a_policy_that_has_a_name_makes_a_cluster_that_stays(name, no_scheduler):
    with Cluster(scheduler=no_scheduler, policy={"name": name}) as cluster:
        assert (cluster.name, cluster.policy.get("ttl")) == (name, None)
    assert exists(name)
