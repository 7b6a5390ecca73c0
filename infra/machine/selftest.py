"""The job of `dask-autoscaler selftest`, which has no Python of its own and no way to the scheduler.

The scheduler runs this as a preload, which starts it again as a client. It reports through the log.
"""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
import time
import traceback
from collections import Counter
from itertools import count
from typing import Any

import psutil
from distributed import Client, get_worker

# Half an hour of work, which outlasts any boot. The scheduler keeps the last 1,000 events of a topic.
BACKLOG_TASKS, TASK_SECONDS = 900, 2
TRANSFER_BYTES = 10_000_000
# Several polls and heartbeats, so that a drain which does not wait would cut the task short.
SECONDS_AFTER_CORDON = 8
TOPIC = RESOURCE = "selftest"


def report(kind: str, **fields: object) -> None:
    # A machine ships a line with this prefix at once. One write keeps it whole among others' lines.
    sys.stdout.write(f"dask-autoscaler: selftest: {json.dumps({'kind': kind, **fields})}\n")
    sys.stdout.flush()


def report_boot(pid: int) -> None:
    report("boot", step="image", at=psutil.Process(pid).create_time())
    report("boot", step="dask", at=time.time())


def dask_setup(scheduler: Any) -> None:
    report_boot(os.getpid())
    subprocess.Popen([sys.executable, "-c", os.environ["SELFTEST_JOB"], scheduler.address])


def counted(key: str, function: Any, *args: Any) -> Any:
    worker = get_worker()
    worker.log_event(TOPIC, [key, worker.address])
    return function(*args)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def outlast_cordon(address: str) -> bytes:
    worker = get_worker()
    if worker.address == address:
        report("printed")
        while worker.status.name != "closing_gracefully":
            time.sleep(0.2)
        time.sleep(SECONDS_AFTER_CORDON)
    return os.urandom(TRANSFER_BYTES)


def until(find: Any) -> Any:
    while not (found := find()):
        time.sleep(0.5)
    return found


def main(client: Client) -> None:
    futures: dict[str, Any] = {}

    def submit(key: str, function: Any, *args: Any, **options: Any) -> Any:
        # Dask would take the bare key, as an argument, for a dependency.
        futures[key] = client.submit(counted, f"={key}", function, *args, key=key, **options)
        return futures[key]

    def workers(launched: bool) -> list[str]:
        known = client.scheduler_info()["workers"]
        return [at for at, worker in known.items() if (RESOURCE in worker["resources"]) == launched]

    def starts() -> list[tuple[str, str]]:
        return [(key[1:], address) for _, (key, address) in client.get_events(TOPIC)]

    [own] = until(lambda: workers(launched=False))
    submit("first", digest, b"", workers=[own]).result()
    report("first-result")

    for index in range(BACKLOG_TASKS):
        submit(f"backlog-{index}", time.sleep, TASK_SECONDS, priority=-1)
    [launched] = until(lambda: workers(launched=True))
    client.run(lambda: report_boot(os.getppid()), workers=[launched])

    intact = True
    for way, (source, target) in {"out": (own, launched), "back": (launched, own)}.items():
        data = submit(f"data-{way}", os.urandom, TRANSFER_BYTES, workers=[source])
        sent = submit(f"sent-{way}", digest, data, workers=[source])
        received = submit(f"received-{way}", digest, data, workers=[target])
        intact &= sent.result() == received.result()
    report("transferred", bytes=TRANSFER_BYTES, intact=intact)

    # Dask could not make these again without the machine, so their loss would hang the job.
    for key in [key for key in futures if key.endswith(("-out", "-back"))]:
        futures.pop(key).release()
    # A strict restriction would block the drain. With a loose one the task may be stolen, so it is repeated.
    for attempt in count():
        key = f"busy-{attempt}"
        submit(key, outlast_cordon, launched, workers=[launched], allow_other_workers=True)
        if until(lambda key=key: dict(starts()).get(key)) == launched:
            break
    report("busy")

    until(lambda: launched not in workers(launched=True))
    # A result that was lost is computed again before it is gathered, and so counts twice.
    moved = {key for key, address in starts() if address == launched and key in futures}
    client.gather([futures[key] for key in moved])
    # A task's event reaches the scheduler before its result does.
    runs = Counter(key for key, _ in starts())
    client.cancel(list(futures.values()))
    report("drained", tasks=len(runs), moved=len(moved), repeated=[key for key in runs if runs[key] > 1][:20])


if __name__ == "__main__":
    try:
        with Client(sys.argv[1], timeout=300) as connected:
            main(connected)
    except Exception as error:
        traceback.print_exc()
        report("failed", error=repr(error)[:500])
