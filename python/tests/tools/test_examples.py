import re

import pytest

from dask_autoscaler import list_clusters
from support import LONG_PATIENCE, ROOT, output_of, start_python


@pytest.fixture
def run(machines_end, tmp_path):
    def run(example, *arguments):
        program = start_python(ROOT / "examples/tools" / example, *arguments, cwd=tmp_path)
        output = output_of(program, LONG_PATIENCE)
        assert not [each for each in list_clusters() if each["status"]["phase"] != "deleting"]
        machines_end()
        return output

    return run


def test_scikit_learn(run):
    assert re.fullmatch(r"The best gamma is 0.001, with an accuracy of 0.9\d.\n", run("grid_search.py"))


def test_xarray_with_zarr(run, tmp_path):
    assert run("xarray_zarr.py", tmp_path / "weather.zarr") == "The mean of July is 7.0.\n"
    assert len(list((tmp_path / "weather.zarr/temperature/c").iterdir())) == 5


def test_xgboost(run, monkeypatch):
    # Its tracker would otherwise listen on the host's outer address.
    monkeypatch.setenv("DASK_XGBOOST__SCHEDULER_ADDRESS", "127.0.0.1")
    assert float(re.search(r"The accuracy is (\S+)\.\n", run("xgboost_training.py"))[1]) > 0.98


def test_optuna(run):
    assert run("optuna_study.py").startswith("After 20 trials, the best x is ")
