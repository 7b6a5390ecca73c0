"""What Python prints when a worker is lost."""

import os
import re
import signal
import subprocess

import pytest
from distributed import Client

from dask_autoscaler import Cluster
from support import PATIENCE, start_python, until

pytestmark = pytest.mark.long

OUT_OF_MEMORY = """
import sys, time
from dask_autoscaler import Cluster

def rechunk():
    held = b"x" * 450 * 2**20
    time.sleep(600)

no_retry = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
cluster = Cluster(sys.argv[1], threads=1, memory="400MiB", maximum=1, env=no_retry, shutdown_on_close=True)
ENDING
    cluster.get_client().submit(rechunk, key=("rechunk-0123456789abcdef", 0, 1)).result()
"""


@pytest.mark.parametrize("ending", ["with cluster:", "if True:"], ids=["closed", "left open"])
def test_a_program_that_fails_for_memory_prints_why_before_its_cluster_goes(name, ending):
    with start_python(
        "-c", OUT_OF_MEMORY.replace("ENDING", ending), name, stderr=subprocess.STDOUT
    ) as program:
        try:
            output, _ = program.communicate(timeout=2 * PATIENCE)
        finally:
            program.kill()
    assert "KilledWorker" in output
    losses = re.findall(rf'Cluster "{name}": worker \S+ was lost: (.*)', output)
    assert losses == ["out of memory at 400 MiB, in task rechunk"]


def test_a_loss_is_printed_as_the_job_goes_on_and_not_to_a_later_object(live):
    def printed(cluster):
        lines = cluster.get_logs(scheduler=False, workers=False)["Cluster"].splitlines()
        return [line for line in lines if "was lost" in line]

    cluster = live(threads=1, n_workers=1)
    with Client(cluster) as client:
        until(lambda: [each for each in cluster.status["machines"] if each["state"] == "ready"])
        [(address, pid)] = client.run(os.getpid).items()
        [worker] = until(lambda: cluster.workers)
        os.kill(pid, signal.SIGKILL)
        [line] = until(lambda: printed(cluster))
        assert line.startswith(f"worker {worker} was lost: a worker died")

        [event] = [each for each in cluster.events() if each["type"] == "worker-lost"]
        until(lambda: cluster.status["observedAt"] > event["at"])
        with Cluster.from_name(cluster.name) as later, Client(later):
            assert until(lambda: set(later.scheduler_info["workers"]) - {address})
            [pid] = client.run(os.getpid).values()
            os.kill(pid, signal.SIGKILL)
            until(lambda: len(printed(cluster)) == 2 and printed(later))
            assert printed(later) == printed(cluster)[1:]
