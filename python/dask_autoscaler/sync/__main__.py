"""The part of `dask-autoscaler apply --sync` that has to run in the user's own Python.

It reads one request as JSON, and prints the policy's `worker.environment`. Given a second line, which tells
that the policy is applied, it sends the code to the cluster.
"""

from __future__ import annotations

import json
import sys
import warnings
from pathlib import Path

from ..cluster import Cluster
from ..errors import AutoscalerError
from ..service.api import ClusterApi
from ..service.transport import Transport
from .request import SyncRequest


def tell(line: object) -> None:
    print(line, file=sys.stderr, flush=True)


def main() -> None:
    warnings.showwarning = lambda message, *_: tell(f"warning: {message}")
    request = json.loads(sys.stdin.readline())
    api = ClusterApi(Transport(request["url"]), request["planned"]["name"])
    script = Path(request["script"]) if "script" in request else None
    if script:
        # As under `python SCRIPT`, the working folder is not on the import path.
        del sys.path[0]
    sync = SyncRequest(request["sync"], request["ignored"], tell, script)
    environment = sync.store(api, request["planned"], request.get("inForce"))
    print(json.dumps(environment.field), flush=True)
    if sys.stdin.readline():
        with Cluster.from_name(api.name, url=request["url"], wait=False, quiet=True) as cluster:
            cluster._send_code(environment, request.get("inForce"))


if __name__ == "__main__":
    try:
        main()
    except AutoscalerError as error:
        sys.exit(str(error))
