import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import psutil
from distributed import LocalCluster

from dask_autoscaler import list_clusters

ROOT = Path(__file__).parents[2]
#: Only a failing test waits this long.
PATIENCE = 120
#: For where large libraries are imported for the first time, on a busy host.
LONG_PATIENCE = 480


def until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.2)
    return value


@contextmanager
def local_mode(data_dir, *options, python=sys.executable):
    """The built CLI's local mode, with workers under that Python. Gives its URL."""
    log = data_dir / "service.log"
    command = ["node", ROOT / "dist/cli/main.js", "local", "--port", "0", "--data-dir", data_dir, *options]
    with log.open("w") as output:
        environment = {**os.environ, "DASK_AUTOSCALER_PYTHON": python}
        service = subprocess.Popen(command, stdout=output, stderr=output, env=environment)

    def listening():
        assert service.poll() is None, log.read_text()
        return re.search(r"Listening on (http://[\d.:]+),", log.read_text())

    try:
        yield until(listening)[1]
    finally:
        service.terminate()
        service.wait(PATIENCE)


class Relay(BaseHTTPRequestHandler):
    """Stands where API Gateway would. Its server can note, hold up, fail and edit what passes."""

    def relay(self):
        self.server.gate.wait(PATIENCE)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {key.lower(): value for key, value in self.headers.items()}
        self.server.seen.append(
            {"method": self.command, "target": self.path, "headers": headers, "body": body.decode()}
        )
        service = HTTPConnection(self.server.service)
        passed = {**headers, "authorization": f"Bearer {self.server.token}"}
        service.request(self.command, self.path.removeprefix("/stage"), body, passed)
        reply = service.getresponse()
        is_fault = bool(self.server.faults)
        status, content = self.server.faults.pop(0) if self.server.faults else (reply.status, reply.read())
        service.close()
        if status < 300 and not is_fault and "policy" in (cluster := json.loads(content or "{}")):
            self.server.edit(cluster)
            content = json.dumps(cluster).encode()
        self.send_response(status)
        self.send_header("etag", reply.getheader("etag", ""))
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_PATCH = do_POST = do_DELETE = relay

    def log_message(self, *arguments):
        pass


def exists(name):
    return name in [each["name"] for each in list_clusters()]


def machine_processes(data_dir):
    """Those that a local service's machines run, which work in its folder or name it."""
    return {
        process.pid
        for process in psutil.process_iter(["cmdline", "cwd"])
        if f"{data_dir}/" in f"{process.info['cwd']} {process.info['cmdline']}"
    }


def bare_scheduler(**options):
    return LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options)


def start_python(*arguments, path=ROOT / "python", python=sys.executable, **options):
    environment = {**os.environ, "PYTHONPATH": str(path)}
    return subprocess.Popen(
        [python, *arguments], env=environment, stdout=subprocess.PIPE, text=True, **options
    )


def output_of(process, patience=PATIENCE):
    try:
        output, _ = process.communicate(timeout=patience)
    finally:
        process.kill()
    assert process.returncode == 0
    return output
