"""Runs a script on a cluster of its own, whether or not this process lives."""

from __future__ import annotations

import base64
import math
import os
import re
import secrets
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .arguments import merged, policy_document, policy_from
from .errors import ApiError, ClusterNotFoundError, ServiceUnreachableError
from .quantities import Duration, seconds
from .service.api import ClusterApi, Document, with_warnings
from .service.transport import TRANSIENT_STATUSES, Transport
from .settings import configured, is_loopback
from .sync.request import OTHER_SOFTWARE, SyncRequest

LARGEST_BYTES = 150_000
#: A delete can wait for tasks that the script left behind, and CloudWatch shows a line seconds late.
DELETE_SECONDS, LAST_LINES_SECONDS = 120, 30
#: Some regions allow a whole account only 5 searches of CloudWatch a second.
POLL_SECONDS, LOCAL_POLL_SECONDS = 3, 0.5
LOSSES = ("worker-lost", "machine-lost", "boot-failed", "launch-failed")


class Script:
    """A submitted script. `submit` gives one, and `Script(name)` finds it until 30 days after its end."""

    def __init__(self, name: str, *, id: str | None = None, url: str | None = None) -> None:
        self._api = ClusterApi(Transport(url), name)
        self._last = self._api.script(id)
        #: Its cluster's name, and the id that tells that cluster from others of the name.
        self.name, self.id = name, str(self._last["clusterId"])

    def __repr__(self) -> str:
        return f"Script({self.name!r}, {self._last['state']}: {self._last['reason']})"

    def status(self) -> Document:
        """Its `state`, and once that is "ended", its `outcome`, `exitCode` and `reason`."""
        self._last = self._api.script(self.id)
        return self._last

    @property
    def exit_code(self) -> int | None:
        """None until it has exited, and where it was cancelled or lost its scheduler."""
        code: int | None = (self._last if self._last["state"] == "ended" else self.status()).get("exitCode")
        return code

    def output(self) -> str:
        """What it has printed so far, on both streams."""
        machine = self.status().get("machine")
        lines = self._api.logs(machine, {"id": self.id}) if machine else []
        return "".join(f"{line['text']}\n" for line in lines if "stream" in line)

    def usage(self) -> list[Document]:
        """A receipt for each of its jobs that has ended, newest first."""
        return self._api.jobs(None, id=self.id)

    def cancel(self) -> None:
        """Ends the script and its machines at once."""
        with suppress(ClusterNotFoundError):
            # A later cluster may have the name by now.
            if (cluster := self._api.read()).body["id"] == self.id:
                self._api.delete(force=True, etag=cluster.etag)

    def wait(self, timeout: Duration | None = None, *, show_output: bool = False) -> int | None:
        """Gives `exit_code`, once the script has ended and its cluster is gone."""
        deadline = time.monotonic() + (math.inf if timeout is None else seconds("timeout", timeout))
        output = _Output(self._api, self.id)
        ended_at = gone_at = math.inf
        while True:
            try:
                status = self.status()
                if show_output:
                    output.show(status)
            except (ServiceUnreachableError, ApiError) as error:
                if isinstance(error, ApiError) and error.status not in TRANSIENT_STATUSES:
                    raise
            status, now = self._last, time.monotonic()
            ended_at = min(ended_at, now if status["state"] == "ended" else math.inf)
            gone_at = min(gone_at, now if "clusterEndedAt" in status else math.inf)
            is_whole = not show_output or output.lines >= status.get("lines", 0)
            if now >= min(gone_at + (0 if is_whole else LAST_LINES_SECONDS), ended_at + DELETE_SECONDS):
                return self.exit_code
            if now >= deadline:
                raise TimeoutError(f'the script of "{self.name}" is still {status["state"]}, and goes on')
            time.sleep(LOCAL_POLL_SECONDS if is_loopback(self._api.transport.url) else POLL_SECONDS)


class _Output:
    """Prints a script's new lines, and what happens to its machines."""

    def __init__(self, api: ClusterApi, cluster_id: str) -> None:
        self._api, self._id = api, cluster_id
        self._place: Document = {"id": cluster_id}
        self._told: set[str] = set()
        self.lines = 0

    def show(self, status: Document) -> None:
        for line in self._api.logs(status["machine"], self._place) if "machine" in status else []:
            if "stream" in line:
                self.lines += 1
                print(line["text"], file=getattr(sys, line["stream"]), flush=True)
        events = reversed(self._api.events(20, self._id))
        news = [event["reason"] for event in events if event["type"] in LOSSES]
        for reason in [*news, *([status["reason"]] if status["state"] == "ended" else [])]:
            if reason not in self._told:
                self._told.add(reason)
                _tell(self._api.name, reason)


def _tell(name: str, line: str) -> None:
    print(f'Cluster "{name}": {line}', file=sys.stderr, flush=True)


def _read(script: str | os.PathLike[str], args: Iterable[Any]) -> Document:
    path = Path(script).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"script: there is no file {path}; give the path of a Python script")
    if path.stat().st_size > LARGEST_BYTES:
        raise ValueError(f"script: is over {LARGEST_BYTES // 1000} kB; move its code to modules beside it")
    if isinstance(args, (str, bytes)):
        raise TypeError(f'args: cannot use {args!r}; give a list, such as ["--date", "2026-12-01"]')
    source = base64.b64encode(path.read_bytes()).decode()
    return {"name": path.name, "source": source, "args": [str(each) for each in args]}


def submit(
    script: str | os.PathLike[str],
    args: Iterable[Any] = (),
    *,
    name: str | None = None,
    detach: bool = False,
    policy: Mapping[str, Any] | None = None,
    sync: bool | str | os.PathLike[str] | None = None,
    sync_ignore: Iterable[str] | None = None,
    url: str | None = None,
    quiet: bool = False,
    **fields: Any,
) -> Script:
    """Runs a script on a new cluster's scheduler, where a plain `Client()` finds the cluster.

    >>> submit("job.py", ["--date", "2026-12-01"], name="nightly", maximum=40).exit_code

    It syncs this process's packages and the code beside the script, unless `sync` is False or the policy
    names other software. Without `detach`, it shows the script's output until its end. The cluster is then
    deleted. The other arguments are as for `Cluster`.
    """
    body: Document = {"script": _read(script, args), "token": secrets.token_hex(16)}
    name = name or (policy or {}).get("name")
    stem = re.sub("[^a-z0-9]+", "-", Path(script).stem.lower()).strip("-") or "script"
    workload = f"{configured('name-prefix') or ''}{stem}"[:32].strip("-")
    # Runs of one script share what they learn, whatever each is called.
    defaults = {} if name else {"workload": workload}
    api = ClusterApi(Transport(url), name or f"{workload}-{secrets.token_hex(3)}")
    defaults = merged(defaults, policy_document("autoscaler.policy", configured("policy"), api.name))
    # A script runs on a scheduler of its own, whichever one the user's other clusters have.
    defaults.get("scheduler", {}).pop("address", None)
    given = merged(merged(defaults, policy_document("policy", policy or {}, api.name)), policy_from(fields))
    has_software = any((given.get("worker") or {}).get(field) for field in (*OTHER_SOFTWARE, "environment"))
    request = SyncRequest(
        not has_software if sync is None else sync,
        sync_ignore,
        lambda line: None if quiet else _tell(api.name, line),
        Path(script).expanduser().absolute(),
    )
    try:
        planned = api.submit({**body, "policy": given}, dry_run=True).body
        if request.applies_to(given, planned):
            given = merged(given, {"worker": {"environment": request.store(api, planned, None).field}})
        cluster = with_warnings(api.submit({**body, "policy": given}))
    finally:
        api.close()
    submitted = Script(api.name, id=cluster["id"], url=api.transport.url)
    if not detach:
        _follow(submitted)
    return submitted


def _follow(script: Script) -> None:
    try:
        script.wait(show_output=True)
    except KeyboardInterrupt:
        answer = input("\nCancel the script, or detach and let it run? [c/D] ") if sys.stdin.isatty() else ""
        if answer.strip().lower() in ("c", "cancel"):
            script.cancel()
        else:
            _tell(script.name, f"it goes on; Script({script.name!r}).wait() or .cancel() finds it again")
        raise
