"""Installs a synced environment, unless that is done, and then becomes its Python.

Arguments: the folders for objects, downloads, installs and code; the two hashes; and Python's own arguments.
Standard library only: it runs under whatever Python the host has.
"""

from __future__ import annotations

import fcntl
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path
from typing import Any
from urllib.request import urlopen

PLATFORMS = {
    "Linux x86_64": "linux-64",
    "Linux aarch64": "linux-aarch64",
    "Darwin x86_64": "osx-64",
    "Darwin arm64": "osx-arm64",
}
TRIES = 3
# The scheduler keeps what a worker tells as it joins. Each worker's process imports this main module again.
# A --preload would do too, but Dask would then pass over the user's configured ones.
WORKER = """from distributed import worker
from distributed.cli.dask_worker import main
worker.DEFAULT_STARTUP_INFORMATION["boot_steps"] = lambda _: {}
if __name__ == "__main__": main()"""
steps: list[dict[str, Any]] = []


def note(name: str, seconds: float) -> None:
    steps.append({"name": name, "seconds": round(seconds, 1)})
    print(f"dask-autoscaler: {name} took {seconds:.1f} s", flush=True)


def checked(data: bytes, digest: str) -> bytes:
    if hashlib.sha256(data).hexdigest() != digest:
        raise ValueError(f"the bytes for {digest[:12]} have another hash")
    return data


def step(name: str, work: Any, *args: Any) -> None:
    began = time.monotonic()
    for tries_left in reversed(range(TRIES)):
        try:
            work(*args)
            break
        except Exception as error:
            if not tries_left:
                sys.exit(f"dask-autoscaler: install failed: {name}: {error}")
            time.sleep(2)
    note(name, time.monotonic() - began)


def run(env: dict[str, str], *command: Any) -> None:
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        print(done.stdout, flush=True)
        raise RuntimeError(" ".join(done.stdout.split())[-250:])


def fetch_micromamba(pinned: str, path: Path) -> None:
    url, digest = pinned.split("#")
    with tarfile.open(fileobj=io.BytesIO(checked(urlopen(url, timeout=60).read(), digest))) as archive:
        program = archive.extractfile("bin/micromamba")
        assert program
        part = path.with_suffix(f".{os.getpid()}")
        part.write_bytes(program.read())
    part.chmod(0o755)
    part.rename(path)


def install(lock: dict[str, Any], cache: Path, folder: Path) -> None:
    prefix, conda, pylock = folder / "env", folder / "conda.txt", folder / "pylock.toml"
    conda.write_text("\n".join(["@EXPLICIT", *lock["conda"]]))
    pylock.write_text(lock["pylock"], encoding="utf-8")
    # uv looks there for git.
    env = {"UV_CACHE_DIR": str(cache / "uv"), **os.environ, "PATH": f"{prefix}/bin:{os.getenv('PATH')}"}
    mamba = cache / f"micromamba-{lock['micromamba'][-12:]}"
    if not mamba.exists():
        step("micromamba", fetch_micromamba, lock["micromamba"], mamba)

    def create() -> None:
        shutil.rmtree(prefix, ignore_errors=True)
        run(
            env,
            mamba,
            "create",
            "-qy",
            "--no-rc",
            "--no-env",
            "-r",
            cache / "conda",
            "-p",
            prefix,
            "-f",
            conda,
        )

    step("Python and conda packages", create)
    flags = ["--no-config", "--python", prefix / "bin/python", "-r", pylock]
    step("Python packages", run, env, prefix / "bin/uv", "pip", "install", "-q", *flags)
    # uv would also compile packages' own tests, which can be half of their source. A bad file is no failure.
    compiler = [prefix / "bin/python", "-Im", "compileall", "-qq", "-j0", "-x", "site-packages/.*/tests/"]
    step("bytecode", subprocess.call, [*compiler, *prefix.glob("lib/python3.??/site-packages")])


def unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(checked(archive.read_bytes(), archive.name))) as files:
        (folder / archive.name).mkdir(parents=True, exist_ok=True)
        files.extractall(folder / archive.name)
    (folder / "current").write_text(archive.name)


def main() -> None:
    objects, cache, installs, code = map(Path, sys.argv[1:5])
    packages, first_code, *arguments = sys.argv[5:]
    if uptimes := [float(each) for each in os.environ.pop("BOOT_UPTIMES", "").split()]:
        note("the system and secrets", uptimes[0])
        note("the download of the lock and code", uptimes[1] - uptimes[0])
    folder, system = installs / packages, os.uname()
    for each in (cache, folder):
        each.mkdir(parents=True, exist_ok=True)
    # A scheduler and its worker share one install, and so do a cluster's machines in local mode.
    with open(folder / "lock", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            try:
                locks = json.loads(checked((objects / packages).read_bytes(), packages))["platforms"]
                install(locks[PLATFORMS[f"{system.sysname} {system.machine}"]], cache, folder)
            except Exception as error:
                sys.exit(f"dask-autoscaler: install failed: the lock: {error!r}")
            (folder / "done").touch()
        # A sync moves this on, so that workers which start again have the newer code.
        if not (code / "current").exists():
            step("your code", unpack, objects / first_code, code)
    current, prefix = code / (code / "current").read_text(), folder / "env"
    paths = [str(current), *filter(None, [os.getenv("PYTHONPATH")])]
    os.environ.update(DASK_AUTOSCALER_CODE=str(current), PYTHONPATH=":".join(paths), CONDA_PREFIX=str(prefix))
    os.environ["PATH"] = f"{prefix}/bin:{os.getenv('PATH')}"
    # Packages such as GDAL and PROJ find their data by what these scripts set.
    activate = 'for each in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ ! -f "$each" ] || . "$each"; done'
    if arguments[1] == "distributed.cli.dask_worker":
        (code / "dask-worker.py").write_text(WORKER.format(steps))
        arguments[:2] = [str(code / "dask-worker.py")]
    os.chdir(code)
    os.execvp("bash", ["bash", "-c", f'{activate}; exec "$0" "$@"', f"{prefix}/bin/python", *arguments])


if __name__ == "__main__":
    main()
