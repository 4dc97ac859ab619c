"""Real processes that fail, are killed or run concurrently."""

import json
import random
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from helpers import (
    BENCH,
    find_free_port,
    find_results,
    list_mlflow_runs,
    run_command,
    run_json_command,
    wait_until,
    write_model,
)

import bench
from bench.storage.store import Store

# Starts a child process, and writes both process ids to a file, before the fault.
SPAWN = """import subprocess
        open('pids', 'a').write(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid} ")
        """
HANG = "sum(range(10**15))"  # in native code, holding the interpreter's lock
KILL_SCRIPT = """
import os, sys, {module}
from bench.cli.main import main
original = {owner}.{name}
calls = []
def kill_or_call(*args, **options):
    calls.append({condition})
    if sum(calls) == {call_count}:
        os.kill(os.getpid(), 9)
    return original(*args, **options)
{owner}.{name} = kill_or_call
main()
"""


def write_sweep(models, horizons="1"):
    Path("sweep.yaml").write_text(
        json.dumps({"tasks": "small", "models": models, "horizons": horizons, "targets": "regression"})
    )
    return ["sweep", "sweep.yaml"]


@contextmanager
def start_process(*arguments):
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process)


def kill_tree(process):
    for member in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def have_all_processes_exited():
    def is_alive(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    return not any(is_alive(int(pid)) for pid in Path("pids").read_text().split())


def assert_results_match_runs(expected_count, uri=None):
    results = find_results(status="ok")
    runs = list_mlflow_runs(uri)
    assert len(results) == len(list(Path("results").glob("small*/*"))) == expected_count
    assert sorted(run.data.tags["bench_id"] for run in runs) == sorted(result.id for result in results)
    assert all(run.info.status == "FINISHED" and "mae" in run.data.metrics for run in runs)


def read_all_forecasts(results_directory="results"):
    return {key: result.read_forecasts().write_csv() for key, result in Store(results_directory).load_results().items()}


@pytest.mark.slow
def test_each_failure_mode_gets_its_status_and_leaves_no_process():
    faults = {
        "error": "raise ValueError('no')",
        "timeout": HANG,
        "crashed": "import ctypes; ctypes.string_at(0)",
        "out-of-memory": "array = np.ones(10**8); time.sleep(60)",
    }
    models = [write_model(f"model{index}", SPAWN + fault) for index, fault in enumerate(faults.values())]
    process = run_command(*write_sweep(models), "--deadline", 8, "--memory", 0.5, "--jobs", 2, "--json")
    assert (process.returncode, [row["status"] for row in json.loads(process.stdout)]) == (1, list(faults))
    assert wait_until(have_all_processes_exited, 5)
    status = run_json_command("status")
    assert (status["done"], len(status["failed"])) == (0, 4)
    assert "Segmentation fault" in (find_results(status="crashed")[0].directory / "log.txt").read_text()
    assert len(run_json_command(*write_sweep(models), "--dry-run")) == 4


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_stopping_the_command_stops_its_fit(stop_signal):
    with start_process(*BENCH, *write_sweep([write_model(fit=SPAWN + HANG)])) as process:
        wait_until(lambda: Path("pids").exists() and Path("pids").read_text())
        assert [job["status"] for job in run_json_command("status")["unfinished"]] == ["running"]
        process.send_signal(stop_signal)
        assert process.wait(10) != 0
    assert wait_until(have_all_processes_exited, 5)
    assert not find_results()


KILL_POINTS = {
    "panel": ("pathlib", "pathlib.Path", "rename", "'panels' in str(args[0])", 1),
    "result file": ("os", "os", "fsync", "True", 3),
    "result directory": ("pathlib", "pathlib.Path", "rename", "'staged' in str(args[0])", 2),
    "mlflow schema": ("alembic.op", "alembic.op", "create_table", "True", 3),
    "mlflow metrics": ("mlflow", "mlflow.MlflowClient", "log_batch", "True", 1),
    "mlflow artifacts": ("shutil", "shutil", "copystat", "'mlruns' in str(args[1])", 2),
    "mlflow status": ("mlflow", "mlflow.MlflowClient", "set_terminated", "True", 2),
    "sync marker": ("pathlib", "pathlib.Path", "touch", "'.tracked' in str(args[0])", 1),
}


def run_killed_at(kill_point, arguments):
    code = KILL_SCRIPT.format(
        **dict(zip(("module", "owner", "name", "condition", "call_count"), kill_point, strict=True))
    )
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == -9


@pytest.mark.parametrize(
    "kill_point_name",
    [name if name == "mlflow status" else pytest.param(name, marks=pytest.mark.slow) for name in KILL_POINTS],
)
@pytest.mark.slow
def test_a_kill_during_a_write_loses_and_repeats_nothing(kill_point_name, monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    arguments = write_sweep(["persistence", "climatology"])
    run_killed_at(KILL_POINTS[kill_point_name], arguments)
    assert run_command(*arguments).returncode == 0
    assert_results_match_runs(2)
    assert len(list(Path("mlruns").rglob("forecasts.parquet"))) == 2


def test_a_kill_while_replacing_a_result_leaves_one_valid_result(without_mlflow):
    bench.run("small", models="majority", horizon=1, target="regression")
    (old,) = find_results()
    run_killed_at(
        ("pathlib", "pathlib.Path", "rename", "'staged' in str(args[1])", 1),
        ["run", "small", "--model=majority", "--horizon=1", "--force"],
    )
    (new,) = find_results()
    assert new.id != old.id
    assert new.read_forecasts().equals(old.read_forecasts())


@pytest.mark.slow
def test_a_full_disk_is_reported_and_the_same_command_resumes():
    arguments = write_sweep(["persistence", "climatology"])
    bench.prepare("small")
    process = run_command(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)))
    assert (process.returncode, "Free some space" in process.stderr, "Traceback" in process.stderr) == (1, True, False)
    assert run_command(*arguments).returncode == 0
    assert_results_match_runs(2)


@pytest.mark.slow
def test_two_commands_share_the_work():
    arguments = write_sweep([write_model(fit="open('fits', 'a').write(str(setup.horizon))")], "1-6")
    with start_process(*BENCH, *arguments) as first, start_process(*BENCH, *arguments) as second:
        assert (first.wait(200), second.wait(200)) == (0, 0)
    assert sorted(Path("fits").read_text()) == list("123456")
    assert_results_match_runs(6)


@pytest.mark.slow
def test_a_sweep_killed_twenty_times_equals_an_uninterrupted_one():
    model = write_model(
        fit="time.sleep(0.7); self.shift = np.random.default_rng(setup.seed).random()",
        predict="inputs.current + self.shift",
    )
    arguments = write_sweep([model, "transition", "majority"], "1-6")
    generator = random.Random(0)
    Path("sweep.yaml").write_text(json.dumps(json.loads(Path("sweep.yaml").read_text()) | {"seeds": list(range(6))}))
    for kill_index in range(20):
        with start_process(*BENCH, *arguments) as process:
            time.sleep(generator.uniform(0.3, 6 if kill_index % 4 == 3 else 2))
            assert process.poll() is None
            process.kill()
    assert run_command(*arguments, "--jobs", 2).returncode == 0
    assert_results_match_runs(108)
    Path("results").rename("interrupted")
    assert run_command(*arguments, "--jobs", 2).returncode == 0
    assert read_all_forecasts() == read_all_forecasts("interrupted")


@pytest.mark.slow
def test_dask_gives_the_local_forecasts_when_a_worker_dies(without_mlflow):
    distributed = pytest.importorskip("distributed")
    address = f"tcp://127.0.0.1:{find_free_port()}"
    dask = [sys.executable, "-m", "dask"]
    model = write_model(fit="open('pids', 'a').write(f'{os.getpid()} '); time.sleep(1)", predict="inputs.current * 0.9")
    arguments = write_sweep([model, "transition"], "1-6")
    backtest = {"models": ["ridge"], "horizons": 1, "years": "2005-2006", "set": {"ridge.trials": 1}}
    Path("sweep.yaml").write_text(json.dumps(json.loads(Path("sweep.yaml").read_text()) | {"grids": [{}, backtest]}))
    with ExitStack() as stack:
        stack.enter_context(
            start_process(*dask, "scheduler", "--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        )
        options = [
            "--nthreads",
            1,
            "--no-nanny",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [stack.enter_context(start_process(*dask, "worker", address, *options)) for _ in range(2)]
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2)
        sweep = stack.enter_context(start_process(*BENCH, *arguments, "--scheduler", address))
        wait_until(
            lambda: (
                Path("pids").exists()
                and {str(child.pid) for child in psutil.Process(workers[0].pid).children()}
                & set(Path("pids").read_text().split())
            )
        )
        workers[0].kill()
        assert sweep.wait(200) == 0
    assert len(Path("pids").read_text().split()) == 7
    assert have_all_processes_exited()
    assert_results_match_runs(14)
    assert {result.job.year for result in find_results(model="ridge")} == {2005, 2006}
    Path("results").rename("cluster")
    bench.sweep("sweep.yaml", jobs=2)
    assert read_all_forecasts() == read_all_forecasts("cluster")


def test_a_worker_refuses_other_data(tmp_path):
    from bench.execution.planning.grid import Grid
    from bench.execution.planning.plan import make_plan
    from bench.execution.work import run_job

    (job, _) = make_plan([Grid(tasks="small", models="persistence", horizons=1)]).jobs.values()
    job.data.location = "demo"
    with pytest.raises(bench.BenchError, match="is not what the job was planned on"):
        run_job(job, tmp_path, 1)


@pytest.mark.slow
def test_a_tracking_server_may_stop_during_a_sweep(monkeypatch):
    import requests

    port = find_free_port()
    uri = f"http://127.0.0.1:{port}"
    server = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]

    def is_healthy():
        with suppress(requests.ConnectionError):
            return requests.get(f"{uri}/health", timeout=5).ok

    arguments = write_sweep(["persistence", write_model(fit="while not os.path.exists('go'): time.sleep(0.1)")], "1-2")
    with start_process(*server) as first:
        wait_until(is_healthy)
        with monkeypatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", uri)
            with start_process(*BENCH, *arguments) as sweep:
                wait_until(lambda: list(Path("results").glob(".tracked/*/*")))
                kill_tree(first)
                Path("go").touch()
                assert sweep.wait(100) == 0
    assert len(find_results(status="ok")) == 4
    with start_process(*server):
        wait_until(is_healthy)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        assert "Logged 3 results" in run_command("sync").stdout
        assert_results_match_runs(4, uri)


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP")
@pytest.mark.parametrize("user_variables, expected_spin_count", [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7")])
def test_the_openmp_spin_count_is_low_unless_the_user_sets_it(user_variables, expected_spin_count, monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    for name, value in ({"OMP_DISPLAY_ENV": "verbose"} | user_variables).items():
        monkeypatch.setenv(name, value)
    code = "import bench; bench.fit('small', 'persistence'); import lightgbm"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", stderr)) == {expected_spin_count}
