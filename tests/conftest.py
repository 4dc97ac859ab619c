import os
from pathlib import Path

import pytest
from helpers import TASK
from hypothesis import HealthCheck, settings

from bench.data.sources.simulate import write_simulation
from bench.storage.mlflow_environment import get_mlflow_variables
from bench.storage.mlflow_sync import Tracker

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("MLFLOW_EXPERIMENT_NAME", None)
os.environ.update(get_mlflow_variables())
# Two test processes share the cores, and OpenMP's busy waiting would slow both many times over.
os.environ["OMP_WAIT_POLICY"] = "passive"


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["BENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def simulation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulation")
    write_simulation(folder, county_count=24, years=range(2000, 2007))
    return folder


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, simulation):
    """An empty working directory, with a task named small."""
    folder = tmp_path / "work"
    (folder / "tasks").mkdir(parents=True)
    (folder / "tasks/small.yaml").write_text(TASK.format(data=simulation))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def without_mlflow(monkeypatch):
    """For tests that are not about MLflow, whose first use takes seconds."""
    monkeypatch.setattr(Tracker, "sync", lambda self, results: 0)
    monkeypatch.setattr(Tracker, "warm_up", lambda self: None)


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ and expected/."""
    if not os.environ.get("BENCH_TEST_DATA"):
        pytest.skip("BENCH_TEST_DATA is not set")
    folder = Path(os.environ["BENCH_TEST_DATA"]).resolve()
    return folder if (folder / "expected").exists() else folder.parent
