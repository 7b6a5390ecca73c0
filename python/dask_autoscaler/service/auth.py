"""Proves who is calling: a bearer token to local mode, an AWS signature to a deployment."""

from __future__ import annotations

import os
import re
from typing import Any, Protocol
from urllib.parse import urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from ..errors import SettingsError
from ..settings import data_dir, is_loopback, shared_setting

GATEWAY_HOST = re.compile(r"\.execute-api\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)$")


class Auth(Protocol):
    #: What to do when the service refuses us.
    cure: str
    #: A file of certificate authorities to trust instead of the usual ones.
    ca_bundle: str | None

    def sign(self, request: AWSRequest) -> None: ...

    def forget(self) -> None:
        """Drops what was cached, so that the next request looks its credentials up anew."""


class TokenAuth:
    ca_bundle: str | None = None

    def __init__(self) -> None:
        self._variable = os.environ.get("DASK_AUTOSCALER_TOKEN", "").strip()
        self._file = data_dir() / "token"
        self._source = "DASK_AUTOSCALER_TOKEN" if self._variable else str(self._file)
        self.cure = (
            f"the token came from {self._source}; set DASK_AUTOSCALER_DATA_DIR to the service's --data-dir, "
            "or DASK_AUTOSCALER_TOKEN to its token"
        )

    def sign(self, request: AWSRequest) -> None:
        token = self._variable or self._read_file()
        if not (token and token.isascii() and token.isprintable()):
            raise SettingsError(f"a token is one line of ASCII text, but {self.cure}")
        request.headers["Authorization"] = f"Bearer {token}"

    def forget(self) -> None:
        """The file is read for each request."""

    def _read_file(self) -> str:
        try:
            return self._file.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise SettingsError(
                f"cannot read local mode's token from {self._file} ({error.strerror}); start "
                "`dask-autoscaler local`, set DASK_AUTOSCALER_DATA_DIR to its --data-dir, "
                "or set DASK_AUTOSCALER_URL to a deployment"
            ) from None


class IamAuth:
    cure = "check that your AWS credentials are current, and allow execute-api:Invoke on this route"

    def __init__(self, url: str) -> None:
        session = Session()
        try:
            self.ca_bundle: str | None = session.get_config_variable("ca_bundle") or None
            self.region = _region_for(url, session)
        except BotoCoreError as error:
            raise SettingsError(f"cannot read the AWS configuration: {error}") from error
        self._credentials: Any = None

    def sign(self, request: AWSRequest) -> None:
        try:
            credentials = self._credentials = self._credentials or Session().get_credentials()
            # Freezing renews those that are about to expire.
            frozen = credentials and credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError, RuntimeError) as error:
            self.forget()
            raise SettingsError(f"cannot get AWS credentials: {error}; sign in to AWS again") from error
        if not frozen:
            raise SettingsError("there are no AWS credentials; set AWS_PROFILE, or run `aws configure`")
        SigV4Auth(frozen, "execute-api", self.region).add_auth(request)

    def forget(self) -> None:
        self._credentials = None


def gateway_region(url: str) -> str | None:
    gateway = GATEWAY_HOST.search(urlsplit(url).hostname or "")
    return gateway[1] if gateway else None


def configured_region(session: Session) -> str | None:
    # botocore alone among the SDKs does not read AWS_REGION.
    return os.environ.get("AWS_REGION") or session.get_config_variable("region") or None


def _region_for(url: str, session: Session) -> str:
    region = gateway_region(url) or configured_region(session)
    if not region:
        raise SettingsError(f"cannot tell the AWS region of {url}; set AWS_REGION")
    return region


def auth_for(url: str) -> Auth:
    kind = str(shared_setting("auth") or ("token" if is_loopback(url) else "iam")).lower()
    if kind == "token":
        return TokenAuth()
    if kind == "iam":
        return IamAuth(url)
    raise SettingsError(f"DASK_AUTOSCALER_AUTH (autoscaler.auth): {kind!r} is not a choice; use iam or token")
