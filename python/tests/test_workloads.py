import time

import pytest

from dask_autoscaler import InvalidPolicyError, clear_learned, learned


@pytest.mark.long
def test_figures_outlive_the_cluster_under_its_workload(live, name):
    workload = f"{name}-etl"
    cluster = live(workload=workload, maximum=1, threads=1)
    assert cluster.learned() == {"name": workload, "boots": [], "tasks": []}
    with cluster.get_client() as client:
        futures = client.map(time.sleep, [2, 2.1], key="nap")
        client.gather(futures)
        cluster.delete(force=True)

    assert [task["prefix"] for task in learned(workload)["tasks"]] == ["nap"]
    assert cluster.learned() == learned(workload)
    assert learned(name)["tasks"] == []
    clear_learned(workload)
    assert learned(workload)["tasks"] == []


def test_a_cluster_is_its_own_workload_by_default(on_paper, name):
    cluster = on_paper(maximum=1)
    cluster.clear_learned()
    assert "clearedAt" in learned(name)
    assert cluster.learned() == learned(name)


def test_a_wrong_name_is_refused(service):
    with pytest.raises(ValueError, match="workload: cannot use"):
        clear_learned("../clusters/research")
    with pytest.raises(InvalidPolicyError, match="lower-case"):
        learned("Nightly")
