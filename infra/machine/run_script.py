"""Runs a submitted script beside the scheduler, which loads this as a plugin.

Each line of its output goes to the machine's log, behind the name of its stream.
"""

from __future__ import annotations

import base64
import codecs
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from typing import IO, Any

import dask
from distributed.diagnostics.plugin import SchedulerPlugin

NAME = "dask-autoscaler-script"
#: The machine's supervisor would cut a longer line, and the rest would lack its stream's name.
LONGEST_LINE_BYTES = 12_000
#: What the script has left running may keep its pipes open.
PIPE_SECONDS = 5
#: For the machine to send its last lines, and for the scheduler to cancel the script's tasks.
LINGER_SECONDS = 2
#: As a shell gives for a command that cannot be run.
NOT_STARTED = 126


def settings_for(scheduler: Any) -> dict[str, str]:
    """What a plain `Client()` needs to find this scheduler."""
    settings = {"DASK_SCHEDULER_ADDRESS": scheduler.address, "PYTHONIOENCODING": "utf-8"}
    if scheduler.address.startswith("tls:"):
        security, comm = scheduler.security, "DASK_DISTRIBUTED__COMM__"
        settings[f"{comm}REQUIRE_ENCRYPTION"] = "True"
        settings[f"{comm}TLS__CA_FILE"] = security.tls_ca_file
        settings[f"{comm}TLS__CLIENT__CERT"] = security.tls_scheduler_cert
        settings[f"{comm}TLS__CLIENT__KEY"] = security.tls_scheduler_key
    return settings


class ScriptRunner(SchedulerPlugin):
    name = NAME
    idempotent = True

    def __init__(self, scheduler_id: str, script: str) -> None:
        self.scheduler_id, self.script = scheduler_id, json.loads(script)
        self.exit: dict[str, Any] | None = None
        self.lines = 0

    async def start(self, scheduler: Any) -> None:
        if scheduler.id != self.scheduler_id or "dask_autoscaler_script" in scheduler.handlers:
            return
        scheduler.handlers["dask_autoscaler_script"] = lambda: self.exit
        # `client.shutdown()` would end the script with its scheduler. The script's end stops that anyway.
        scheduler.handlers["terminate"] = lambda: None
        self.turn = Lock()
        Thread(target=self.run, args=(settings_for(scheduler),), daemon=True).start()

    def say(self, line: str) -> None:
        with self.turn, suppress(OSError):
            sys.stdout.buffer.write(f"{line}\n".encode())
            sys.stdout.buffer.flush()

    def relay(self, stream: str, pipe: IO[bytes]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while chunk := pipe.readline(LONGEST_LINE_BYTES):
            # A progress bar redraws itself after a carriage return.
            text = decoder.decode(chunk).rstrip("\r\n").rpartition("\r")[2]
            self.say(f"[{stream}] {text}")
            with self.turn:
                self.lines += 1

    def run(self, settings: dict[str, str]) -> None:
        try:
            code = self.run_to_end(settings)
        except Exception as error:
            self.say(f"[stderr] the script could not start: {error}")
            code = NOT_STARTED
        # A machine sends its log at once after a line of ours.
        self.say(f"dask-autoscaler: the script has ended with {code}")
        time.sleep(LINGER_SECONDS)
        killer = next((each.name for each in signal.Signals if each == -code), None)
        self.exit = {"code": code if code >= 0 else 128 - code, "signal": killer, "lines": self.lines}

    def run_to_end(self, settings: dict[str, str]) -> int:
        folder = tempfile.mkdtemp(prefix="script-", dir=dask.config.get("temporary-directory", None))
        path = Path(folder, self.script["name"])
        path.write_bytes(base64.b64decode(self.script["source"]))
        child = subprocess.Popen(
            [sys.executable, "-u", path, *self.script["args"]],
            cwd=folder,
            env={**os.environ, **settings},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        # Short of memory, the kernel then kills the script, and the scheduler lives to tell of it.
        with suppress(OSError):
            Path(f"/proc/{child.pid}/oom_score_adj").write_text("900")
        pipes = {"stdout": child.stdout, "stderr": child.stderr}
        readers = [Thread(target=self.relay, args=each, daemon=True) for each in pipes.items()]
        for reader in readers:
            reader.start()
        code = child.wait()
        for reader in readers:
            reader.join(PIPE_SECONDS)
        return code
