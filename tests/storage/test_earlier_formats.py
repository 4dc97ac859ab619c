"""format-1/ was written by release 0.1.0 and format-2/ by 0.2.0, on simulated data. Only paths were changed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT, find_results, list_mlflow_runs, run_command, run_json_command

import bench
from bench.core.files import list_files
from bench.data.sources.simulate import write_simulation

OPEN_WITH_RENAMED_KEY = """
from bench.protocol.task import InputSwitches
from bench.storage.store import Store
assert "past_score" not in InputSwitches.model_fields
(result,) = Store().load_results().values()
print(result.to_row()["past_score"], result.read_forecasts("test").height)
"""


@pytest.fixture(params=[1, 2])
def records(request):
    fixture = Path(__file__).parent / f"format-{request.param}"
    shutil.copytree(fixture, "results")
    yield [json.loads(path.read_text()) for path in fixture.glob("*/*/result.json")]
    for path in list_files(fixture):
        assert Path("results", path.relative_to(fixture)).read_bytes() == path.read_bytes()


def test_migration_preserves_every_field(records):
    assert len(records) == len(find_results()) >= 8
    for record in records:
        (result,) = find_results(id=record["id"])
        assert result.predates_format_3
        assert result.metrics == record["metrics"]
        assert (result.notes | result.fit.model_dump()).items() >= (record["fit"] | record.get("notes", {})).items()
        assert not result.is_ok or result.read_forecasts("test").height == record["metrics"]["n"]
    assert [(result.task, result.entry_name) for result in find_results(year=2005)] == [("small", "persistence")]


def test_migrated_results_are_ranked_compared_and_reported(records):
    board = bench.leaderboard("small", target="regression")
    rows = board[board["horizon"] == 2]
    expected_maes = [
        result.metrics["mae"] for result in find_results(problem_type="regression", status="ok", year=None)
    ]
    assert sorted(rows["score"].dropna()) == pytest.approx(sorted(expected_maes))
    assert "failed (error)" in set(rows["status"])
    pooled = bench.leaderboard("small", years=2005)["score"][0]
    assert pooled == pytest.approx(find_results(year=2005)[0].metrics["mae"])
    user_model = "mine" if find_results(model="mine") else "mine.py:Mine"
    difference = bench.compare("small", "ridge", user_model)["difference"][0]
    assert difference == pytest.approx(
        find_results(model="ridge")[0].metrics["mae"] - find_results(model=user_model)[0].metrics["mae"]
    )
    page = bench.write_report("small").read_text()
    assert all(result.model in page for result in find_results(shows_test=True))


@pytest.mark.slow
def test_migrated_results_appear_in_status_and_mlflow(records):
    status = run_json_command("status")
    finished = [record for record in records if record["status"] == "ok"]
    assert (status["done"], [row["error"] for row in status["failed"]]) == (len(finished), ["ValueError: no luck"])
    assert f"Logged {len(finished)} results" in run_command("sync").stdout
    hidden = {result.id for result in find_results(shows_test=False)}
    logged = {run.data.tags["bench_id"]: run.data.metrics.get("mae") for run in list_mlflow_runs()}
    assert logged == {record["id"]: None if record["id"] in hidden else record["metrics"]["mae"] for record in finished}


def test_a_user_model_of_format_2_is_reproduced_from_its_stored_source():
    shutil.copytree(Path(__file__).parent / "format-2", "results")
    Path("data").mkdir()
    write_simulation(Path("data"), county_count=8, years=range(2000, 2007))
    (result,) = find_results(model="mine.py:Mine")
    report = bench.reproduce(result.directory, data="data")
    assert report["identical"]
    assert report["mae"] == pytest.approx([result.metrics["mae"]] * 2)


def test_a_stored_result_opens_after_a_key_of_the_task_is_renamed(without_mlflow):
    row = bench.run("small", models="persistence", horizon=1, target="regression").iloc[0]
    assert not find_results()[0].predates_format_3
    shutil.copytree(REPOSITORY_ROOT / "bench", "bench", ignore=shutil.ignore_patterns("__pycache__"))
    task_module = Path("bench/protocol/task.py")
    task_module.write_text(task_module.read_text().replace("past_score", "past_target"))
    process = subprocess.run([sys.executable, "-c", OPEN_WITH_RENAMED_KEY], capture_output=True, text=True)
    assert process.stdout.split() == ["True", f"{row['n']:.0f}"], process.stderr
