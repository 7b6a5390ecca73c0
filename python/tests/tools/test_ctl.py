"""dask-ctl needs an older Dask, so it and the machines run under the Python that `CTL_PYTHON` names."""

import os
import subprocess
import sys

import pytest

from dask_autoscaler import Cluster, list_clusters
from support import LONG_PATIENCE, ROOT, exists, local_mode, output_of, start_python, until

CONNECT = """
import sys
from dask_ctl.lifecycle import get_cluster
from distributed import Client
with get_cluster(sys.argv[1]) as cluster, Client(cluster) as client:
    print(client.submit(sum, [1, 2]).result())
"""


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("service")
    with local_mode(data_dir, "--boot-delay", "15s", python=os.environ["CTL_PYTHON"]) as url:
        yield url, data_dir


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Runs a Python that has our package installed, since only then is there an entry point."""
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, ROOT / "python"], check=True)
    # Its own method would try whatever listens on Dask's default port.
    monkeypatch.setenv("DASK_CTL__DISABLE_DISCOVERY", "['proxycluster']")
    monkeypatch.setenv("COLUMNS", "250")
    where = {"python": os.environ["CTL_PYTHON"], "path": tmp_path, "cwd": tmp_path}
    return lambda *arguments: output_of(start_python(*arguments, **where), LONG_PATIENCE)


def test_list_scale_connect_and_delete(name, python, machines_end, relay, monkeypatch):
    def dask_cluster(*arguments):
        return python("-m", "dask", "cluster", *arguments)

    def row():
        [line] = [line for line in dask_cluster("list").splitlines() if name in line]
        return line.split()

    with Cluster(name, threads=2, memory="1GiB", wait=False) as cluster:
        assert f"Scaled cluster {name} to 1 workers" in dask_cluster("scale", name, "1")
        assert cluster.policy["scaling"] == {"mode": "fixed", "size": 1}
        address = cluster.status["scheduler"]["address"]

    with monkeypatch.context() as patch:
        patch.setenv("DASK_AUTOSCALER_URL", relay.url)
        assert row()[1:8] == [
            address,
            "dask_autoscaler.tools.ctl.DiscoveredCluster",
            "autoscaler",
            "1",
            "2",
            "1.00",
            "GiB",
        ]
    # A wake would launch the scheduler of each cluster that has stopped its own.
    assert {request["method"] for request in relay.seen} == {"GET"}

    assert python("-c", CONNECT, name) == "3\n"
    assert [each["status"]["phase"] for each in list_clusters() if each["name"] == name] == ["active"]
    assert f"Deleted cluster {name}" in dask_cluster("delete", name)
    until(lambda: not exists(name))
    machines_end()
