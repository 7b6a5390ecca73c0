"""Gives joblib's `backend="dask"` a backend that suits our clients. Other clients get joblib's own."""

from __future__ import annotations

import logging
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client, get_client

from ..service.api import ClusterApi

logger = logging.getLogger(__name__)

_apis: WeakKeyDictionary[Client, ClusterApi] = WeakKeyDictionary()


def adapt_joblib_to(client: Client, api: ClusterApi) -> None:
    """joblib has no entry point for backends, and may be imported later, so it is imported here."""
    _apis[client] = api
    try:
        if not find_spec("joblib"):
            return
        from joblib._dask import DaskDistributedBackend
        from joblib.parallel import BACKENDS, register_parallel_backend
    except Exception:
        logger.debug("joblib cannot be imported, so its backend is left alone", exc_info=True)
        return
    # A backend that the user registered under this name stays.
    if BACKENDS.get("dask", DaskDistributedBackend) is DaskDistributedBackend:
        register_parallel_backend("dask", _backend)


def _backend(**options: Any) -> Any:
    from joblib._dask import DaskDistributedBackend

    from .joblib_backend import AutoscalingBackend

    api = _api_for(options)
    return AutoscalingBackend(api, **options) if api else DaskDistributedBackend(**options)


def _api_for(options: dict[str, Any]) -> ClusterApi | None:
    """Finds the client as joblib will."""
    if options.get("client") is not None:
        return _apis.get(options["client"])
    try:
        return None if options.get("scheduler_host") else _apis.get(get_client())
    except ValueError:
        return None
