"""This process's environment as the service stores it: a lock of packages, and an archive of code."""

from __future__ import annotations

import io
import json
import os
import platform
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from distributed.protocol.pickle import dumps

from ..custom import by_value
from ..errors import SyncError
from ..manager.versions import difference_from
from ..service.api import ClusterApi, Document
from ..settings import data_dir
from .code import Code
from .files import wanted_from
from .installed import OURS, Scan
from .lock import lock_for
from .objects import download, hash_of, upload
from .receiver import CodeReceiver
from .wanted import PLATFORMS

FORMAT = 1
#: The same versions are then locked again, which brings newer builds of what Python links to.
LOCK_CACHE_SECONDS = 7 * 86400
#: uv reads an index's credentials from any of these.
LOGIN_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "NETRC")


class Environment:
    def __init__(
        self,
        file: Path | None,
        ignored: list[str],
        platforms: list[str],
        log: Callable[[str], None],
        script: Path | None = None,
    ) -> None:
        if unknown := set(platforms) - set(PLATFORMS):
            raise SyncError(f"sync: machines of {unknown.pop()} cannot be synced; leave sync out")
        log("scanning the packages and code here")
        scan = Scan(ignored)
        own = [each for each in scan.own if not file or each.is_editable or each.name == OURS]
        # First, since it is the quickest to refuse.
        code = Code(own, [], scan.patterns_in(ignored), script)
        self._platforms = platforms
        excluded = [*filter(_could_be_package, ignored), OURS, *(each.name for each in own)]
        compiled = [name for name, each in scan.distributions.items() if each.is_compiled]
        wanted = {
            each: wanted_from(file, each, excluded, compiled) if file else scan.wanted_on(each)
            for each in platforms
        }
        key = hash_of(_json([FORMAT, platform.python_version(), {k: asdict(v) for k, v in wanted.items()}]))
        cached = data_dir() / "locks" / key
        if not file and cached.is_file() and time.time() - cached.stat().st_mtime < LOCK_CACHE_SECONDS:
            self._packages = cached.read_bytes()
        else:
            log(f"locking the packages for {' and '.join(platforms)}")
            locks = [lock_for(wanted[each], each, file.parent if file else Path.cwd()) for each in platforms]
            self._packages = _json(
                {
                    "format": FORMAT,
                    "source": None if file else key,
                    "versions": {name: version for lock in locks for name, version in lock.versions.items()},
                    "privateHosts": sorted({host for lock in locks for host in lock.private_hosts}),
                    "platforms": {each: lock.document for each, lock in zip(platforms, locks)},
                }
            )
            if file:
                projects = [file.parent] if file.name in ("pyproject.toml", "uv.lock") else []
                if folders := [*projects, *locks[0].folders]:
                    code = Code(own, folders, scan.patterns_in(ignored), script)
            else:
                _keep(cached, self._packages)
        here = (platform.system(), platform.machine())
        code.check_runs_on(platforms, next((name for name in PLATFORMS if PLATFORMS[name][1:] == here), None))
        self._code = code.archive()
        self._log = log

    @property
    def field(self) -> Document:
        """The policy's `worker.environment`."""
        return {
            "packages": hash_of(self._packages),
            "code": hash_of(self._code),
            "platforms": self._platforms,
        }

    def store(self, api: ClusterApi, env: Mapping[str, Any], in_force: Document | None) -> None:
        """`env` is the policy's `worker.env`, and `in_force` its environment until now."""
        ours = json.loads(self._packages)
        if ours["privateHosts"] and not any(name.startswith(LOGIN_VARIABLES) for name in env):
            raise SyncError(
                f"sync: {ours['privateHosts'][0]} wants a login, which machines lack; store the index's URL "
                'with its user and password as a secret, and give env={"UV_INDEX": {"secret": REFERENCE}}'
            )
        if in_force and in_force["packages"] != hash_of(self._packages):
            # The same versions, locked on another day, are no reason to replace machines.
            stored = download(api, in_force["packages"])
            if stored and in_force["platforms"] == self._platforms and _is_same(json.loads(stored), ours):
                self._packages = stored
        if in_force != self.field:
            self._log(f"uploading {len(json.loads(self._packages)['versions'])} packages' lock and your code")
        for content in (self._packages, self._code):
            upload(api, content)

    def adopt_same_code(self, api: ClusterApi, in_force: Document) -> None:
        """Each script leaves itself out, which alone is no difference between two scripts of one folder."""
        if in_force["code"] != hash_of(self._code) and (stored := download(api, in_force["code"])):
            scripts = {os.fsdecode(ZipFile(io.BytesIO(each)).comment) for each in (stored, self._code)}
            unimported = {name for name in scripts if name.removesuffix(".py") not in sys.modules}
            differing = {
                name for name, _ in _checksums_in(stored).items() ^ _checksums_in(self._code).items()
            }
            if differing <= unimported:
                self._code = stored

    def differences_from(self, api: ClusterApi, in_force: Document) -> dict[str, tuple[Any, Any]]:
        """Each package's two versions, and each file's two checksums."""
        differences = {}
        parts = {"packages": (self._packages, _versions_in), "code": (self._code, _checksums_in)}
        for part, (content, read) in parts.items():
            if in_force[part] != hash_of(content) and (stored := download(api, in_force[part])):
                theirs, ours = read(stored), read(content)
                for name in sorted({*theirs, *ours}):
                    if theirs.get(name) != ours.get(name):
                        differences[f"{part}[{name}]"] = (theirs.get(name), ours.get(name))
        return differences

    async def send_code(self, scheduler: Any) -> None:
        """`scheduler` is an rpc. It needs the code too, to read graphs, and gives it to workers that join."""
        # Another Python's bytecode can crash the scheduler.
        if difference := difference_from((await scheduler.versions())["packages"], counts_dask=False):
            raise SyncError(f"sync: the scheduler {difference}; sync from the scheduler's version")
        receiver = CodeReceiver(self._code)
        function = by_value(CodeReceiver.setup, CodeReceiver)
        plugin = by_value(receiver, CodeReceiver)
        arguments = by_value((receiver,), CodeReceiver)
        replies = {
            "the scheduler": await scheduler.run_function(function=function, args=arguments, kwargs=dumps({}))
        }
        replies.update(
            await scheduler.register_worker_plugin(plugin=plugin, name=receiver.name, idempotent=False)
        )
        for who, reply in replies.items():
            if reply["status"] == "error":
                raise SyncError(f"sync: {who} could not take the code: {reply['exception_text']}")


def _is_same(theirs: Document, ours: Document) -> bool:
    def chosen(packages: Document) -> list[Any]:
        return [packages["versions"], *(lock["pylock"] for lock in packages["platforms"].values())]

    return bool(ours["source"] and theirs["source"] == ours["source"]) or chosen(theirs) == chosen(ours)


def _could_be_package(pattern: str) -> bool:
    return (
        pattern.replace("-", "_").replace(".", "_").isidentifier()
        and pattern[0].isalnum()
        and pattern[-1].isalnum()
    )


def _json(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


def _keep(path: Path, content: bytes) -> None:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(f".{time.time_ns()}")
        part.write_bytes(content)
        part.replace(path)


def _versions_in(packages: bytes) -> dict[str, str]:
    versions: dict[str, str] = json.loads(packages)["versions"]
    return versions


def _checksums_in(code: bytes) -> dict[str, str]:
    return {entry.filename: f"{entry.CRC:08x}" for entry in ZipFile(io.BytesIO(code)).infolist()}
