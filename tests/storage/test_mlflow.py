import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import requests
from helpers import find_free_port, find_results, list_mlflow_runs, run_command, wait_until, write_model

import bench
from bench.storage.mlflow_environment import get_tracking_uri
from bench.storage.mlflow_sync import Tracker
from bench.storage.store import Store

ONE_FIT = {"models": "persistence", "horizon": 3, "target": "regression"}


def make_client():
    from mlflow import MlflowClient

    return MlflowClient(get_tracking_uri())


def get_metric_history(run, name):
    return sorted((point.step, point.value) for point in make_client().get_metric_history(run.info.run_id, name))


def download_forecasts():
    runs = list_mlflow_runs(get_tracking_uri())
    return [Path(make_client().download_artifacts(run.info.run_id, "forecasts.parquet")) for run in runs]


def sync_results():
    return Tracker(Store()).sync(find_results())


@pytest.mark.slow
def test_a_result_is_one_run_also_after_force_and_a_move(workspace, monkeypatch):
    bench.run("small", **ONE_FIT)
    row = bench.run("small", force=True, **ONE_FIT).iloc[0]
    (run,) = list_mlflow_runs()
    assert run.info.run_name == "persistence h3 regression fixed (simulated)"
    assert run.inputs.dataset_inputs[0].dataset.digest == find_results()[0].data.fingerprint
    for name in ("n", "mae", "rmse", "f1_macro", "mae_skill", "val_mae", "val_f1_macro", "fit_seconds"):
        assert run.data.metrics[name] == pytest.approx(row[name])
    monkeypatch.chdir(shutil.move(workspace, workspace.with_name("moved")))
    assert "Logged 0 results; MLflow had 1" in run_command("sync").stdout
    bench.run("small", **ONE_FIT | {"horizon": 4})
    directories = [Path(run.info.artifact_uri) for run in list_mlflow_runs()]
    assert [
        (directory / name).exists() for directory in directories for name in ("forecasts.parquet", "confusion.csv")
    ] == [True] * 4
    assert not workspace.exists()


@pytest.mark.slow
def test_a_models_files_and_curves_are_kept_and_it_makes_no_stray_run():
    fit = """import mlflow
        (setup.folder / "w").write_text("weights")
        self.files |= {"weights.pt": setup.folder / "w", "raw": b"1"}
        for step in range(3):
            self.log("loss", 1 / (step + 1), step)
            self.log("mae", 9, step)
            mlflow.log_metric("gain", step, step)"""
    row = bench.run("small", **ONE_FIT | {"models": write_model(fit=fit)}).iloc[0]
    assert Path(row["path"], "files/weights.pt").read_text() == "weights"
    (run,) = list_mlflow_runs()
    assert (run.data.metrics["mae"], run.data.metrics["curve_mae"]) == (row["mae"], 9)
    assert get_metric_history(run, "loss") == [(0, 1), (1, 0.5), (2, pytest.approx(1 / 3))]
    assert get_metric_history(run, "gain") == [(0, 0), (1, 1), (2, 2)]


def test_a_tracking_failure_loses_nothing(monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{find_free_port()}")
        assert bench.run("small", **ONE_FIT)["status"].item() == "ok"
    assert "bench sync" in caplog.text
    bench.run("small", **ONE_FIT)
    assert len(list_mlflow_runs()) == 1


@pytest.mark.slow
def test_a_deleted_experiment_or_database_is_rebuilt_without_duplicates():
    bench.run("small", **ONE_FIT)
    bench.run("small", force=True, **ONE_FIT)
    make_client().delete_experiment(list_mlflow_runs()[0].info.experiment_id)
    assert "Logged 1 result" in run_command("sync").stdout
    assert len(list_mlflow_runs()) == 1
    Path("mlflow.db").unlink()
    assert run_command("run", "small", "--model=persistence", "--horizon=3,4", "--target=regression").returncode == 0
    assert len(list_mlflow_runs(f"sqlite:///{shutil.copy('mlflow.db', Path('copy.db').resolve())}")) == 2


def test_a_backtest_has_its_own_experiment_and_metrics_are_logged_at_the_horizon():
    bench.run("small", **ONE_FIT)
    bench.backtest("small", years=2005, **ONE_FIT)
    expected = {result.id: [(3, result.metrics["mae"])] for result in find_results()}
    assert {run.data.tags["bench_id"]: get_metric_history(run, "mae") for run in list_mlflow_runs()} == expected
    suffix = f"(simulated data) {find_results()[0].data.fingerprint[:8]}"
    names = {experiment.name for experiment in make_client().search_experiments()}
    assert names == {"Default", f"small {suffix}", f"small backtest {suffix}"}


@pytest.mark.slow
def test_a_deleted_database_is_rebuilt_while_the_caller_holds_a_pooled_connection(monkeypatch):
    from mlflow import MlflowClient

    with monkeypatch.context() as patch:
        patch.delenv("MLFLOW_SQLALCHEMYSTORE_POOLCLASS")
        MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}").search_experiments()
    for _ in range(2):
        bench.run("small", **ONE_FIT)
        assert len(download_forecasts()) == 1
        Path("mlflow.db").unlink()


@pytest.mark.slow
def test_the_named_experiment_gets_the_runs_also_after_a_change_of_name(monkeypatch):
    for name in ("/Users/me/drought", "other"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
        bench.run("small", **ONE_FIT)
        assert len(make_client().search_runs([make_client().get_experiment_by_name(name).experiment_id])) == 1
    assert len(list_mlflow_runs()) == 2


def test_test_metrics_are_not_logged_until_a_run_requests_them():
    def get_test_outputs():
        names_by_horizon = {}
        for run in list_mlflow_runs():
            assert get_metric_history(run, "val_mae") == [
                (int(run.data.params["horizon"]), run.data.metrics["val_mae"])
            ]
            names = {name for name in run.data.metrics if not name.startswith(("val_", "tune_"))}
            names |= {file.path for file in make_client().list_artifacts(run.info.run_id)}
            names_by_horizon[run.data.params["horizon"]] = names - {"fit_seconds", "log.txt", "regions.parquet"}
        return names_by_horizon

    bench.run("small", test=False, **ONE_FIT | {"horizon": [3, 4]})
    assert get_test_outputs() == {"3": set(), "4": set()}
    shutil.rmtree("mlruns")
    assert (sync_results(), sync_results()) == (2, 0)
    assert get_test_outputs() == {"3": set(), "4": set()}
    for test in (True, False):  # what was shown stays shown
        bench.run("small", test=test, **ONE_FIT)
        assert get_test_outputs()["3"] >= {"mae", "result.json", "forecasts.parquet", "confusion.csv"}
        assert get_test_outputs()["4"] == set()
    assert (sync_results(), len(list_mlflow_runs())) == (0, 2)


@pytest.mark.slow
def test_sync_restores_missing_artifacts_and_renames_a_corrupt_database():
    bench.run("small", **ONE_FIT)
    shutil.rmtree("mlruns")
    assert (sync_results(), sync_results()) == (1, 0)
    content = Path("mlflow.db").read_bytes()
    for number, damaged in enumerate((content[: len(content) // 2], b""), 1):
        Path("mlflow.db").write_bytes(damaged)
        assert sync_results() == 1
        assert Path(f"mlflow.db.damaged-{number}").read_bytes() == damaged
        (logged,) = download_forecasts()
        assert logged.read_bytes() == (find_results()[0].directory / "forecasts.parquet").read_bytes()


def test_artifact_uris_follow_moves_to_and_from_a_path_with_special_characters(workspace, monkeypatch):
    unusual_path = workspace.with_name("a?b#c%20d é")
    for source, destination in ((workspace, unusual_path), (unusual_path, workspace), (workspace, unusual_path)):
        monkeypatch.chdir(shutil.move(source, destination))
        bench.run("small", **ONE_FIT)
        assert len(download_forecasts()) == 1
        assert sync_results() == 0
        assert len(list(Path("mlruns").rglob("forecasts.parquet"))) == 1
        assert list(destination.parent.iterdir()) == [destination]


@pytest.mark.slow
def test_the_ui_serves_the_runs_and_leaves_no_process(workspace, monkeypatch):
    def request_runs():
        try:
            return requests.post(f"{address}/api/2.0/mlflow/runs/search", json={"experiment_ids": ["1"]}).json()["runs"]
        except requests.ConnectionError:
            return None

    monkeypatch.chdir(shutil.move(workspace, workspace.with_name("a?b#c%20d")))
    bench.run("small", **ONE_FIT)
    Path("mlflow.db").write_bytes(Path("mlflow.db").read_bytes()[:5000])
    port = find_free_port()
    address = f"http://127.0.0.1:{port}"
    with subprocess.Popen([sys.executable, "-m", "bench", "ui", f"--port={port}"], stdout=subprocess.PIPE) as ui:
        try:
            wait_until(request_runs)
            assert len(request_runs()) == 1
            servers = psutil.Process(ui.pid).children(recursive=True)
        finally:
            ui.terminate()
        output = ui.stdout.read().decode()
        assert f"{address}/#/experiments/1/" in output
        assert '"Model training" tab' in output
    assert psutil.wait_procs(servers, 10)[1] == []
