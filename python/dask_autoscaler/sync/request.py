"""What a caller asked to have synced. Nothing is scanned, or imported for it, until it is needed."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import SyncError
from ..policy.pools import section_of
from ..service.api import ClusterApi, Document

if TYPE_CHECKING:
    from .environment import Environment

OTHER_SOFTWARE = ("image", "command", "pip", "conda")


def environment_in(policy: Document) -> Document | None:
    found: Document | None = section_of(policy, "worker").get("environment")
    return found


def _check_syntax(script: Path) -> None:
    """The machines get this same Python, so the fault need not cost a boot."""
    try:
        compile(script.read_bytes(), script, "exec")
    except (SyntaxError, ValueError) as error:
        raise SyncError(f"script: Python cannot read {script}: {error}") from None


class SyncRequest:
    def __init__(
        self, sync: Any, ignored: Any, log: Callable[[str], None], script: Path | None = None
    ) -> None:
        if not (sync is None or isinstance(sync, (bool, str, os.PathLike))):
            raise TypeError(f'sync: cannot use {sync!r}; give True, or a file such as "requirements.txt"')
        #: None leaves it to the operator.
        self.is_asked: bool | None = None if sync is None else sync is not False
        self._file = None if sync is None or isinstance(sync, bool) else Path(sync).expanduser().absolute()
        if self._file and not self._file.is_file():
            raise SyncError(f"sync: there is no file {self._file}; give one that exists, or True")
        ignored = [ignored] if isinstance(ignored, str) else ignored or []
        self.ignored: list[str] = list(ignored) if isinstance(ignored, Iterable) else [ignored]
        if not all(isinstance(each, str) and each for each in self.ignored):
            raise TypeError(f"sync_ignore: cannot use {ignored!r}; list packages' names and files' patterns")
        self._log, self._script = log, script

    def applies_to(self, policy: Document, cluster: Document) -> bool:
        worker = section_of(policy, "worker")
        chosen = [field for field in (*OTHER_SOFTWARE, "environment") if worker.get(field) is not None]
        if self.is_asked and chosen and chosen[0] in OTHER_SOFTWARE:
            raise TypeError(f"sync: brings its own Python and packages, so it cannot go with {chosen[0]}=")
        return bool(cluster.get("syncByDefault") and not chosen) if self.is_asked is None else self.is_asked

    def store(self, api: ClusterApi, planned: Document, in_force: Document | None) -> Environment:
        """`planned` is the service's answer for the policy that is to have it."""
        if "platforms" not in planned:
            raise SyncError(f"sync: the service at {api.transport.url} is too old for it; upgrade that")
        if sys.version_info < (3, 10):
            raise SyncError("sync: needs Python 3.10 or later; upgrade, or give image=")
        if self._script:
            _check_syntax(self._script)
        try:
            from .environment import Environment

            environment = Environment(self._file, self.ignored, planned["platforms"], self._log, self._script)
        except ModuleNotFoundError as error:
            raise SyncError(f"sync: {error}; install dask-autoscaler with its dependencies") from None
        environment.store(api, section_of(planned["policy"], "worker").get("env", {}), in_force)
        return environment
