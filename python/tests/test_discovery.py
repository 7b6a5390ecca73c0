"""With no URL, the package finds local mode or the region's deployment."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import dask.config
import pytest

from dask_autoscaler import ServiceUnreachableError, SettingsError, list_clusters
from dask_autoscaler.service.discovery import discover
from dask_autoscaler.service.transport import Transport
from dask_autoscaler.settings import LOCAL_URL

PROD = "https://prod.invalid"


class CloudFormation(BaseHTTPRequestHandler):
    def do_POST(self):
        [stack] = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())["StackName"]
        self.server.asked.append(stack)
        if url := self.server.urls.get(stack.removeprefix("dask-autoscaler-")):
            output = (
                f"<member><OutputKey>DaskAutoscalerUrl</OutputKey><OutputValue>{url}</OutputValue></member>"
            )
            stacks = f"<Stacks><member><Outputs>{output}</Outputs></member></Stacks>"
            status, body = 200, f"<R><DescribeStacksResult>{stacks}</DescribeStacksResult></R>"
        else:
            error = f"<Code>ValidationError</Code><Message>Stack with id {stack} does not exist</Message>"
            status, body = 400, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>"
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def aws(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), CloudFormation) as server:
        server.urls, server.asked = {"prod": PROD}, []
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    """The default data folder, in which local mode has never run."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DASK_AUTOSCALER_DATA_DIR", raising=False)
    (folder := tmp_path / ".dask-autoscaler").mkdir()
    return folder


@pytest.fixture
def closed_port(no_scheduler):
    return int(no_scheduler.rpartition(":")[2])


def test_a_url_wins_then_local_mode_then_the_deployment(aws, closed_port):
    assert discover("http://127.0.0.1:3", closed_port).url == "http://127.0.0.1:3"
    with dask.config.set({"autoscaler.url": LOCAL_URL}):
        assert discover(None, closed_port) == (LOCAL_URL, None)
    assert discover(None, aws.server_port) == (f"http://127.0.0.1:{aws.server_port}", None)
    assert aws.asked == []
    assert discover(None, closed_port) == (PROD, None)


def test_a_named_stage_is_used_and_never_replaced_by_local_mode(aws, service, on_paper, name, monkeypatch):
    on_paper(maximum=1)
    aws.urls["test"] = service
    monkeypatch.delenv("DASK_AUTOSCALER_URL")
    monkeypatch.setenv("DASK_AUTOSCALER_STAGE", "test")
    assert name in [cluster["name"] for cluster in list_clusters()]
    assert aws.asked == ["dask-autoscaler-test"]
    monkeypatch.setenv("DASK_AUTOSCALER_STAGE", "tset")
    with pytest.raises(SettingsError, match=r"^DASK_AUTOSCALER_STAGE.*dask-autoscaler-tset.* in eu-west-1"):
        list_clusters()


@pytest.mark.parametrize("name", ["TOKEN", "AUTH", "DATA_DIR"])
def test_a_stopped_local_mode_is_still_meant_by_its_variables(name, aws, closed_port, monkeypatch, tmp_path):
    (tmp_path / "token").write_text("secret")
    monkeypatch.setenv(f"DASK_AUTOSCALER_{name}", str(tmp_path) if name == "DATA_DIR" else "token")
    assert discover(None, closed_port) == (f"http://127.0.0.1:{closed_port}", None)


def test_a_stopped_local_mode_is_replaced_only_with_a_warning(aws, home, closed_port):
    (home / "token").write_text("secret")
    with dask.config.set({"autoscaler.data-dir": str(home)}):
        assert discover(None, closed_port).url == f"http://127.0.0.1:{closed_port}"
    with pytest.warns(UserWarning, match="local mode is not running"):
        assert discover(None, closed_port).url == PROD


@pytest.mark.parametrize(
    ("unset", "why"),
    [("AWS_REGION", "set AWS_REGION"), ("AWS_ACCESS_KEY_ID", "Unable to locate credentials")],
)
def test_without_a_region_or_credentials_nothing_is_asked(unset, why, aws, closed_port, monkeypatch):
    monkeypatch.delenv(unset)
    assert why in discover(None, closed_port).missed
    assert aws.asked == []


def test_with_neither_service_the_error_names_both_ways(aws, home, closed_port):
    aws.urls.clear()
    both = r"`dask-autoscaler local`.*dask-autoscaler-prod was not found in eu-west-1.*npm run setup"
    with pytest.raises(SettingsError, match=both):
        Transport(None, closed_port).call("GET", "/v1/clusters")
    (home / "token").write_text("secret")
    with pytest.raises(ServiceUnreachableError, match=both):
        Transport(None, closed_port).call("GET", "/v1/clusters")
