"""One HTTP call to the service: signed, repeated where that may help, and its refusal made an error."""

from __future__ import annotations

import getpass
import json
import os
import random
import re
import socket
import sys
import time
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import urllib3
from botocore.awsrequest import AWSRequest

from ..errors import (
    ApiError,
    ClusterNotFoundError,
    InvalidPolicyError,
    ServiceUnreachableError,
    SettingsError,
)
from ..quantities import plain
from ..settings import LOCAL_PORT, configured_seconds, is_loopback
from ..version import __version__
from .auth import auth_for
from .discovery import discover
from .http import HttpClient

#: Every route can be repeated safely: a size is a level, never a step.
RETRY_WAITS_SECONDS = (0.25, 0.5, 1.0)
TRANSIENT_STATUSES = (429, 500, 502, 503, 504)


class Reply(NamedTuple):
    body: Any
    etag: str


class Transport:
    def __init__(self, url: str | None, local_port: int = LOCAL_PORT) -> None:
        self.url, self._missed = discover(url, local_port)
        self._auth = auth_for(self.url)
        self._http = self.client_for(self.url)

    def client_for(self, url: str) -> HttpClient:
        """With the same certificates and time limit, but no credentials."""
        return HttpClient(url, self._auth.ca_bundle, configured_seconds("request-timeout"))

    def call(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        url = self.url + path + (f"?{urlencode(query, quote_via=quote)}" if query else "")
        data = b"" if body is None else json.dumps(plain(body)).encode()
        headers = {"User-Agent": user_agent(), **(headers or {})}
        if data:
            headers["Content-Type"] = "application/json"
        try:
            response = self._send_with_retries(method, url, data, headers)
        except (ServiceUnreachableError, SettingsError) as error:
            if self._missed:
                error.args = (f"{error}; {self._missed}",)
            raise
        if _refuses_caller(response):
            # Keys in a file carry no expiry: a refusal is the only sign that they were replaced.
            self._auth.forget()
            response = self._send_with_retries(method, url, data, headers)
        return self._read(response)

    def close(self) -> None:
        """Drops idle connections. A later call makes a new one."""
        self._http.close()

    def _send_with_retries(
        self, method: str, url: str, data: bytes, headers: Mapping[str, str]
    ) -> urllib3.BaseHTTPResponse:
        waits = list(RETRY_WAITS_SECONDS)
        while True:
            request = AWSRequest(method, url, headers, data)
            self._auth.sign(request)
            try:
                response = self._http.send(request)
                if response.status not in TRANSIENT_STATUSES or not waits:
                    return response
            except urllib3.exceptions.HTTPError as error:
                if not waits:
                    cure = "start `dask-autoscaler local`" if is_loopback(self.url) else "check the network"
                    raise ServiceUnreachableError(
                        f"no answer from {self.url} ({error}); {cure}, or set DASK_AUTOSCALER_URL"
                    ) from error
            time.sleep(waits.pop(0) * random.uniform(0.5, 1))

    def _read(self, response: urllib3.BaseHTTPResponse) -> Reply:
        status, body = response.status, _document_in(response)
        if status == 204 or (200 <= status < 300 and body is not None):
            return Reply(body, response.headers.get("etag", ""))

        problem = body or {}
        said = problem.get("detail") or problem.get("message") or problem.get("Message")
        answer = f"{self.url} answered {status}" + (f" ({said})" if said else "")
        if _refuses_caller(response):
            raise ApiError(f"{answer}; {self._auth.cure}", status)
        if "detail" not in problem or "errors" not in problem:
            cure = (
                "try again later" if status in TRANSIENT_STATUSES else "check that this is the service's URL"
            )
            raise ApiError(f"{answer}; {cure}", status)
        kind = {404: ClusterNotFoundError, 422: InvalidPolicyError}.get(status, ApiError)
        raise kind(problem["detail"], status, {each["field"]: each["message"] for each in problem["errors"]})


def _refuses_caller(response: urllib3.BaseHTTPResponse) -> bool:
    """A 403 with a problem document is the API's own, and has nothing to do with the credentials."""
    return response.status == 401 or (
        response.status == 403 and "detail" not in (_document_in(response) or {})
    )


def _document_in(response: urllib3.BaseHTTPResponse) -> dict[str, Any] | None:
    try:
        body = json.loads(response.data)
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def user_agent() -> str:
    """The history keeps this, and many people may share one AWS role."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    program = os.path.basename(sys.argv[0]) if sys.argv and sys.argv[0] not in ("", "-", "-c") else "python"
    caller = f"{program[:50]}; {user}@{socket.gethostname()}; pid {os.getpid()}"
    return f"dask-autoscaler-python/{__version__} ({re.sub(r'[^ -~]', '?', caller)})"
