"""Submits scripts to local mode. The synced one downloads from PyPI and conda-forge."""

import json
import subprocess
import sys

import dask.config
import pytest

from dask_autoscaler import ApiError, Script, SyncError, list_clusters, submit
from laptop import Laptop, write
from support import ROOT, exists, until

pytestmark = pytest.mark.long

JOB = """
import json, os, sys, time
from distributed import Client
import helper

print("waiting")
while not os.path.exists(sys.argv[1]):
    time.sleep(0.1)
print(json.dumps([helper.report(), Client().submit(helper.report).result()]))
sys.exit(4)
"""


def test_a_script_runs_to_its_end_once_its_command_is_killed_and_its_venv_deleted(name, tmp_path):
    laptop = Laptop(tmp_path / "laptop")
    write(laptop.work, {"job.py": JOB})
    arguments = ["submit", "--name", name, "--maximum", "1", "work/job.py", "--", tmp_path / "go"]
    command = ["node", ROOT / "dist/cli/main.js", *arguments]
    with subprocess.Popen(
        command, cwd=laptop.folder, env=laptop.environ(), stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"waiting\n"
        process.kill()
    laptop.lose()
    (tmp_path / "go").touch()

    until(lambda: not exists(name))
    script = Script(name)
    assert script.wait() == 4
    expected = ["1.15.0", "forty-two", "1.2", "{}.{}".format(*sys.version_info[:2])]
    assert json.loads(script.output().splitlines()[1]) == [expected, expected]
    [receipt] = script.usage()
    assert [(prefix["name"], prefix["tasks"]) for prefix in receipt["prefixes"]] == [("report", 1)]
    assert receipt["machineSeconds"] > 0


def test_submit_shows_the_output_and_gives_the_code(name, tmp_path, capsys):
    write(tmp_path, {"job.py": "import sys; print(sys.argv[1:]); sys.exit('no luck')"})
    script = submit(tmp_path / "job.py", ["a b", 2], name=name, sync=False, maximum=1)
    assert (script.exit_code, script.status()["outcome"], exists(name)) == (1, "exited", False)
    printed = capsys.readouterr()
    assert printed.out == "['a b', '2']\n"
    assert printed.err == f'no luck\nCluster "{name}": job.py exited with code 1\n'

    write(tmp_path, {"job.py": "import time; time.sleep(600)"})
    with dask.config.set({"autoscaler.policy": {"ttl": "3h", "scheduler": {"address": "tcp://127.0.0.1:1"}}}):
        later = submit(tmp_path / "job.py", name=name, sync=False, detach=True)
    assert {cluster["name"]: cluster["policy"].get("ttl") for cluster in list_clusters()}[name] == "3h"
    with pytest.raises(ApiError, match="use another name"):
        submit(tmp_path / "job.py", name=name, sync=False)
    script.cancel()
    with pytest.raises(TimeoutError):
        later.wait(timeout="2s")
    later.cancel()
    assert (later.wait(), later.status()["outcome"]) == (None, "cancelled")
    assert Script(name, id=script.id).output() in ("['a b', '2']\nno luck\n", "no luck\n['a b', '2']\n")


def test_what_cannot_run_costs_no_boot(name, tmp_path):
    write(tmp_path, {"job.py": "print('a'"})
    with pytest.raises(SyncError, match=r"cannot read .*job.py.*line 1"):
        submit(tmp_path / "job.py", name=name)
    with pytest.raises(FileNotFoundError, match="script: there is no file"):
        submit(tmp_path / "typo.py", name=name)
    with pytest.raises(TypeError, match=r"args: .*give a list"):
        submit(tmp_path / "job.py", "--date 1", name=name)
    assert not exists(name)
