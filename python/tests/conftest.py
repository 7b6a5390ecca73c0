import os
import shlex
import socket
import sys
import threading
from contextlib import ExitStack
from functools import partial
from http.server import ThreadingHTTPServer
from uuid import uuid4

import dask.config
import pytest
from distributed import Client

from dask_autoscaler import Cluster
from dask_autoscaler.service.api import ClusterApi
from dask_autoscaler.service.transport import Transport
from support import ROOT, Relay, bare_scheduler, local_mode


@pytest.fixture(scope="session", autouse=True)
def nothing_of_the_developers(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for variable in list(os.environ):
            if variable.startswith(("AWS_", "DASK_AUTOSCALER_")):
                patch.delenv(variable)
        for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(variable, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        # With no URL, the package looks for a deployment.
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        # No test may reach a real AWS CLI.
        aws = tmp_path_factory.mktemp("bin") / "aws"
        stand_in = shlex.join([sys.executable, str(ROOT / "python/tests/stand_in_aws.py")])
        aws.write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n')
        aws.chmod(0o755)
        patch.setenv("PATH", str(aws.parent), prepend=os.pathsep)
        with dask.config.set({"autoscaler.image-registry": "http://127.0.0.1:9"}):
            yield


@pytest.fixture(scope="module", autouse=True)
def no_client_left_open():
    """One that stays would log errors into later tests, and could become their default."""
    yield
    assert not [client for client in Client._instances if client.status in ("running", "connecting")]


@pytest.fixture(scope="session")
def shared_service(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("service")
    with local_mode(data_dir) as url:
        yield url, data_dir


@pytest.fixture
def service(shared_service, monkeypatch):
    url, data_dir = shared_service
    monkeypatch.setenv("DASK_AUTOSCALER_URL", url)
    monkeypatch.setenv("DASK_AUTOSCALER_DATA_DIR", str(data_dir))
    return url


@pytest.fixture
def relay(service, shared_service):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.service = service.removeprefix("http://")
        server.token = (shared_service[1] / "token").read_text().strip()
        server.url = f"http://127.0.0.1:{server.server_port}/stage"
        server.seen, server.faults = [], []
        server.edit = lambda cluster: None
        server.gate = threading.Event()
        server.gate.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def name(service):
    name = f"test-{uuid4().hex[:8]}"
    yield name
    ClusterApi(Transport(service), name).delete(force=True)


@pytest.fixture
def scheduler():
    with bare_scheduler() as scheduler:
        yield scheduler


@pytest.fixture(scope="session")
def held_ports():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def no_scheduler(held_ports):
    """An address of ours where nothing listens, so that a policy is stored but launches nothing."""
    holder = held_ports.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    return f"tcp://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def on_paper(name, no_scheduler, closing):
    """Opens the test's cluster, with no scheduler behind it."""
    return lambda **options: closing(Cluster(name, no_scheduler, **options))


@pytest.fixture
def live(name, scheduler, closing):
    """Opens the test's cluster on a real scheduler."""
    make = partial(Cluster, name, scheduler.scheduler_address, interval="300ms")
    return lambda **options: closing(make(**options))
