"""Deletes a cluster, and waits until it is gone. Every call blocks."""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ..errors import ApiError, AutoscalerError, ClusterNotFoundError
from ..policy.opening import Opening
from ..service.api import PRECONDITION_FAILED, ClusterApi, identity_of
from ..service.transport import Reply
from ..settings import configured_seconds

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5


def wait_until_gone(api: ClusterApi, limit: float, stop: threading.Event) -> None:
    began = time.monotonic()
    with suppress(ClusterNotFoundError):
        # In any other phase, this is a new cluster that has taken the name.
        while (status := api.read().body["status"])["phase"] == "deleting":
            if time.monotonic() - began >= limit:
                raise TimeoutError(
                    f'cluster "{api.name}" is still being deleted after {limit:g} s ({status["reason"]}); '
                    "the service carries on, and delete(force=True) does not wait for running tasks"
                )
            if stop.wait(POLL_SECONDS):
                return


class Shutdown:
    """What `shutdown_on_close` asks of an object: to delete the cluster that it opened, and no other."""

    def __init__(self, api: ClusterApi, opening: Opening, on_gone: Callable[[], None]) -> None:
        self._api, self._opening, self._on_gone = api, opening, on_gone
        self._close_timeout = configured_seconds("close-timeout")
        self._process = os.getpid()
        #: Until then, a cluster that was there before has not been used, and is left as it was.
        self.has_opened = False
        self._is_due = True
        atexit.register(self._at_exit)

    def carry_out(self, timeout: float | None, stop: threading.Event) -> None:
        if not self._is_due:
            return
        opened = self._opening.outcome(self._api, only_if_new=not self.has_opened)
        is_going = opened is not None and self._delete(opened)
        self.cancel()
        if is_going and timeout != 0:
            try:
                wait_until_gone(self._api, self._close_timeout if timeout is None else timeout, stop)
                if self.has_opened and not stop.is_set():
                    self._on_gone()
            except (TimeoutError, AutoscalerError) as error:
                logger.warning("%s", error)

    def cancel(self) -> None:
        self._is_due = False
        atexit.unregister(self._at_exit)

    def _delete(self, opened: Reply) -> bool:
        with suppress(ClusterNotFoundError):
            while identity_of(current := self._api.read()) == identity_of(opened):
                try:
                    self._api.delete(force=False, etag=current.etag)
                    return True
                except ApiError as error:
                    if error.status != PRECONDITION_FAILED:
                        raise
        return False

    def try_to(self, timeout: float | None, stop: threading.Event) -> None:
        """For where a failure here would hide another, or has nobody to go to."""
        try:
            self.carry_out(timeout, stop)
        except AutoscalerError as error:
            name = self._api.name
            logger.error(
                'Cluster "%s" may run on; end it with `dask-autoscaler delete %s`: %s', name, name, error
            )

    def _at_exit(self) -> None:
        # A forked child inherits the hook, but must not delete the cluster.
        if os.getpid() == self._process:
            self.try_to(0, threading.Event())
