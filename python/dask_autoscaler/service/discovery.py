"""Finds the service for a caller who gave no URL. The command's discovery.ts has the same rules."""

from __future__ import annotations

import os
import socket
from typing import NamedTuple

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from ..errors import SettingsError, warn
from ..settings import DEFAULTS, LOCAL_PORT, configured, data_dir, service_url, shared_setting
from .auth import configured_region

DEFAULT_STAGE = "prod"
QUICKLY = Config(connect_timeout=2, read_timeout=5, retries={"total_max_attempts": 2, "mode": "standard"})


class Discovery(NamedTuple):
    url: str
    #: Why no deployment was found, where one was sought.
    missed: str | None = None


def discover(given: str | None, local_port: int = LOCAL_PORT) -> Discovery:
    if given is not None or shared_setting("url") is not None:
        return Discovery(service_url(given))
    stage, local = shared_setting("stage"), f"http://127.0.0.1:{local_port}"
    if not stage and (_names_local_mode() or _listens(local_port)):
        return Discovery(local)
    discovery = _deployment_of(stage or DEFAULT_STAGE, otherwise=local)
    # A stage that was asked for is never replaced by local mode.
    if stage and discovery.missed:
        raise SettingsError(f"DASK_AUTOSCALER_STAGE (autoscaler.stage): {discovery.missed}")
    if not stage and not discovery.missed and _has_run_here():
        warn(
            f"local mode is not running, so this uses the deployment at {discovery.url}; "
            f"set DASK_AUTOSCALER_STAGE={DEFAULT_STAGE} for that, or else DASK_AUTOSCALER_AUTH=token"
        )
    return discovery


def _names_local_mode() -> bool:
    """A local mode that has stopped must not hand such a caller's changes to a deployment."""
    if os.environ.get("DASK_AUTOSCALER_TOKEN", "").strip() or str(shared_setting("auth")).lower() == "token":
        return True
    is_chosen = os.environ.get("DASK_AUTOSCALER_DATA_DIR") or configured("data-dir") != DEFAULTS["data-dir"]
    return bool(is_chosen) and _has_run_here()


def _has_run_here() -> bool:
    return os.path.exists(data_dir() / "token")


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _deployment_of(stage: str, otherwise: str) -> Discovery:
    stack, session, region = f"dask-autoscaler-{stage}", Session(), None
    try:
        if not (region := configured_region(session)):
            return Discovery(otherwise, "to use a deployment, set AWS_REGION and AWS credentials")
        client = session.create_client("cloudformation", region_name=region, config=QUICKLY)
        for output in client.describe_stacks(StackName=stack)["Stacks"][0].get("Outputs", []):
            if output["OutputKey"] == "DaskAutoscalerUrl":
                return Discovery(service_url(output["OutputValue"]))
        why = "its first deploy has not finished"
    except (BotoCoreError, ClientError, RuntimeError) as error:
        why = str(error)
    return Discovery(
        otherwise,
        f"the deployment {stack} was not found{f' in {region}' if region else ''} ({why}); check your AWS "
        "credentials, AWS_REGION and DASK_AUTOSCALER_STAGE, or make it with `npm run setup`",
    )
