"""Where the service is, and this package's other entries in `dask.config`."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config

from .errors import SettingsError
from .quantities import seconds

LOCAL_PORT = 8790
LOCAL_URL = f"http://127.0.0.1:{LOCAL_PORT}"

DEFAULTS: dict[str, Any] = {
    "url": None,
    "stage": None,
    "auth": None,
    "data-dir": "~/.dask-autoscaler",
    "policy": {},
    "name-prefix": None,
    "unnamed-ttl": "24h",
    "check-versions": None,
    "image-registry": "https://ghcr.io",
    "request-timeout": "30s",
    "scatter-timeout": "15m",
    # Longer than the service gives a machine to boot, so that its error comes first.
    "scheduler-timeout": "20m",
    "close-timeout": "2m",
    "custom-timeout": "10s",
    # One wake lasts ten minutes, so this leaves room for one to fail.
    "wake-interval": "4m",
}
dask.config.update_defaults({"autoscaler": DEFAULTS})


def configured(key: str) -> Any:
    value = dask.config.get(f"autoscaler.{key}", None)
    return DEFAULTS[key] if value is None else value


def configured_seconds(key: str) -> float:
    amount = seconds(f"autoscaler.{key}", configured(key))
    if amount == 0:
        raise SettingsError(f"autoscaler.{key}: must be above zero, such as {DEFAULTS[key]!r}")
    return amount


def shared_setting(key: str) -> Any:
    """A setting that the command line has too. Its variable wins, so that the two agree in one shell."""
    variable = f"DASK_AUTOSCALER_{key.upper().replace('-', '_')}"
    return os.environ.get(variable, "").strip() or configured(key)


def data_dir() -> Path:
    return Path(shared_setting("data-dir")).expanduser().absolute()


def service_url(given: str | None) -> str:
    # An empty argument is a script's unset variable, and must not quietly mean another service.
    chosen = shared_setting("url") if given is None else given
    url = str(LOCAL_URL if chosen is None else chosen).strip()
    url = re.sub(r"(/v1(/clusters)?)?/*$", "", url)
    # Parsers disagree on the host of a URL with these in it, and the host decides who gets the token.
    if not any(mark in "@\\?#" or mark.isspace() for mark in url):
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
    raise SettingsError(
        f"url: cannot use {url!r}; set url= or DASK_AUTOSCALER_URL to the service's http:// or https:// "
        f"address, with no user or query, such as {LOCAL_URL}"
    )


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
