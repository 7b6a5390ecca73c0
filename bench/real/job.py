"""The user's side of a case: submits one job when told to, and says when its results were in."""

from __future__ import annotations

import json
import sys
import time
from typing import Any

from distributed import Client, WorkerPlugin


class StartLog(WorkerPlugin):
    """Writes down every start of a task, so that a rerun shows whatever caused it."""

    def __init__(self, path: str) -> None:
        self.path = path

    def transition(self, key: object, start: str, finish: str, **kwargs: Any) -> None:
        if finish in ("executing", "rescheduled"):
            with open(self.path, "a") as log:
                log.write(f"{finish} {key}\n")


def sleep_through(client: Client, phases: list[dict[str, Any]]) -> None:
    for number, phase in enumerate(phases):
        keys = [f"{phase['name']}-{number}-{index}" for index in range(len(phase["durations"]))]
        client.gather(client.map(time.sleep, phase["durations"], key=keys))
        time.sleep(phase["pause"])


def sleep_after(seconds: float, *parents: None) -> None:
    time.sleep(seconds)


def sleep_as_graph(client: Client, tasks: list[dict[str, Any]]) -> None:
    keys = [f"{task['prefix']}-{index}" for index, task in enumerate(tasks)]
    graph = {
        key: (sleep_after, task["seconds"], *(keys[parent] for parent in task["parents"]))
        for key, task in zip(keys, tasks)
    }
    inputs = {parent for task in tasks for parent in task["parents"]}
    client.get(graph, [key for index, key in enumerate(keys) if index not in inputs])


def main() -> None:
    address, start_log, job = sys.argv[1], sys.argv[2], json.loads(sys.stdin.readline())
    if "computation" in job:
        from computations import COMPUTATIONS

    with Client(address, timeout=120) as client:
        client.register_plugin(StartLog(start_log))
        if "computation" in job:
            # Otherwise the scheduler imports these at the submit, while the case before has the cores.
            client.run_on_scheduler(exec, "import dask.array, dask.dataframe")
        print(json.dumps("ready"), flush=True)
        if not sys.stdin.readline():
            return
        submitted = time.time()
        if "computation" in job:
            COMPUTATIONS[job["computation"]]()
        elif "graph" in job:
            sleep_as_graph(client, job["graph"])
        else:
            sleep_through(client, job["phases"])
        print(json.dumps({"submittedAt": submitted * 1000, "finishedAt": time.time() * 1000}), flush=True)
        # The user's client stays connected through the idle tail.
        sys.stdin.read()


if __name__ == "__main__":
    main()
