"""Tests against the real libraries of docs/guides/tools.md, from zero workers and with a slow boot.

Several processes share these tests out, and each collects them all, so a test imports its own library.
"""

import os

import pytest

from support import ROOT, local_mode, machine_processes, until

#: For the service too, since its machines inherit them.
SETTINGS = {
    # As `sync=True` would, this gives the machines our package, which Prefect's tasks refer to.
    "PYTHONPATH": str(ROOT / "python"),
    "OMP_NUM_THREADS": "1",
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    # A first import on a busy host can block a process for longer than Dask's 30 s.
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5m",
}


@pytest.fixture(scope="session")
def shared_service(tmp_path_factory, nothing_of_the_developers):
    data_dir = tmp_path_factory.mktemp("service")
    with pytest.MonkeyPatch.context() as patch:
        for variable in [each for each in os.environ if each.startswith("PREFECT_")]:
            patch.delenv(variable)
        for variable, value in {**SETTINGS, "PREFECT_HOME": str(tmp_path_factory.mktemp("prefect"))}.items():
            patch.setenv(variable, value)
        with local_mode(data_dir, "--boot-delay", "15s") as url:
            yield url, data_dir


@pytest.fixture
def machines_end(shared_service, service):
    """Call it to wait until no process is left of the machines that the test started."""
    earlier = machine_processes(shared_service[1])
    return lambda: until(lambda: machine_processes(shared_service[1]) <= earlier)
