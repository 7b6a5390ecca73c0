import socket
import subprocess
import sys
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from dask_autoscaler import list_clusters
from support import LONG_PATIENCE, ROOT, output_of, start_python, until

OVERLAPPING_RUNS = """
from concurrent.futures import ThreadPoolExecutor
import runpy, sys
flow = runpy.run_path(sys.argv[1])["sum_of_squares"]
with ThreadPoolExecutor() as threads:
    print(*threads.map(flow, [2, 3]))
"""


@pytest.fixture
def prefect_server(service, monkeypatch, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/api"
    monkeypatch.setenv("PREFECT_API_URL", url)
    options = ["--host", "127.0.0.1", "--port", str(port), "--no-ui", "--no-services", "--analytics-off"]
    log = tmp_path / "server.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "prefect", "server", "start", *options]
        server = subprocess.Popen(command, stdout=output, stderr=output)

    def answers():
        assert server.poll() is None, log.read_text()
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health"):
            return True

    try:
        until(answers, LONG_PATIENCE)
        yield
    finally:
        server.terminate()
        server.wait(LONG_PATIENCE)


def test_runs_that_overlap_each_have_a_cluster_and_leave_nothing(prefect_server, machines_end):
    program = start_python("-c", OVERLAPPING_RUNS, ROOT / "examples/tools/prefect_flow.py")

    def both():
        assert program.poll() is None
        clusters = [each for each in list_clusters() if each["policy"].get("workload") == "squares"]
        return [each["policy"]["scaling"].get("maximum") for each in clusters] == [4, 4]

    try:
        until(both, LONG_PATIENCE)
    finally:
        output = output_of(program, LONG_PATIENCE)
    assert output == "1 5\n"
    assert not [each for each in list_clusters() if each["status"]["phase"] != "deleting"]
    machines_end()
