import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT, run_command, run_json_command, write_model
from typer.testing import CliRunner

import bench
from bench.cli.main import app

COMMANDS = (
    "run", "sweep", "backtest", "tune", "explain", "leaderboard", "compare", "report", "forecast",
    "export", "score", "tasks", "models", "check", "reproduce", "ui", "sync", "status", "clean",
    "data prepare", "data fetch",
)  # fmt: skip
RESULT_FIELDS = {
    "task",
    "model",
    "target",
    "split",
    "horizon",
    "seed",
    "status",
    "n",
    "mae",
    "rmse",
    "f1_macro",
    "mae_skill",
    "val_mae",
    "val_f1_macro",
}


@pytest.mark.slow
def test_json_is_all_that_reaches_standard_output_and_a_failure_sets_the_status():
    noisy = write_model("noisy", fit="print('model output')")
    Path("noisy.py").write_text("print('on import')" + Path("noisy.py").read_text())
    arguments = ["run", "small", "--horizon", 1, "--target", "regression", "--model", noisy]
    process = run_command(*arguments, "--model", write_model(fit="1 / 0"), "--json")
    rows = json.loads(process.stdout)
    assert (process.returncode, [row["status"] for row in rows]) == (1, ["ok", "error"])
    assert all(set(row) >= RESULT_FIELDS for row in rows)
    assert "model output" in Path(rows[0]["path"], "log.txt").read_text()
    test_output = run_command(*arguments).stdout
    validation_output = run_command(*arguments, "--no-test").stdout
    assert all(text in test_output for text in (f"{rows[0]['mae']:.4f}", "simulated", "Macro-F1 (rounded)"))
    assert f"{rows[0]['mae']:.4f}" not in validation_output
    assert f"{rows[0]['val_mae']:.4f}" in validation_output
    assert "mae" not in run_json_command(*arguments, "--no-test")[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tasks uscrm", "Did you mean 'uscrn'"),
        ("run small --set trials", "KEY=VALUE"),
        ("run small --model mine.py", "as in mine.py:MyModel"),
        ("leaderboard", "no results"),
        ("ui", "no results"),
        ("data fetch power", "needs --states and --out"),
        ("data fetch uscrn --until 2020-01-01", "uscrn has fixed years"),
        ("sweep absent.yaml", "no sweep file"),
        ("forecast small --model persistence --as-of yesterday --out out", "not a date"),
        ("export small --out tasks/small.yaml", "Check the path"),
    ],
)
def test_an_error_is_one_line_without_a_traceback(arguments, message):
    process = run_command(*arguments.split())
    assert (process.returncode, process.stdout, len(process.stderr.splitlines())) == (1, "", 1)
    assert message in process.stderr


def test_help_lists_every_command_with_an_untruncated_summary():
    process = run_command("--help", env=os.environ | {"COLUMNS": "80"})
    assert process.returncode == 0, process.stderr
    summaries = dict(line.split(maxsplit=1) for line in process.stdout.partition("Commands:\n")[2].splitlines())
    assert set(summaries) == {command.split()[0] for command in COMMANDS}
    assert [summary for summary in summaries.values() if summary.endswith("...")] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    result = CliRunner().invoke(app, [*command.split(), "--help"], prog_name="bench")
    assert result.exit_code == 0, result.output
    assert result.output.startswith(f"Usage: bench {command} ")


def test_help_imports_no_heavy_library():
    code = "import sys, bench.cli.main; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "bench.api.running" in modules
    assert not modules & {"numpy", "pandas", "polars", "pydantic", "rich", "yaml"}


def test_version_is_printed():
    assert run_command("--version").stdout == f"droughtbench {version('droughtbench')}\n"


@pytest.mark.parametrize(
    ("name", "expected_models", "expected_paper_budgets"),
    [
        ("quick", {"persistence", "lightgbm"}, []),
        ("paper", {"autogluon-paper", "lstm-paper"}, [1000] * 24),
        ("leaderboard", {"persistence", "lightgbm", "chronos"}, [1000]),
    ],
)
@pytest.mark.slow
def test_shipped_sweeps_plan(name, expected_models, expected_paper_budgets):
    if name != "quick":
        pytest.importorskip("chronos" if name == "leaderboard" else "torch")
    jobs = run_json_command("sweep", name, "--data", "demo", "--dry-run")
    assert {job["label"] for job in jobs} == {"simulated, custom"}
    assert {job["model"] for job in jobs} >= expected_models
    assert [job["budget"] for job in jobs if job["model"] == "autogluon-paper"] == expected_paper_budgets


def test_the_demo_substitutes_for_a_task_with_stations(without_mlflow):
    runs = [
        bench.run(task, data="demo", models="persistence", horizon=1, target="regression")
        for task in ("droughted", "droughted-stations")
    ]
    assert runs[1]["mae"].tolist() == runs[0]["mae"].tolist()
    assert runs[1]["label"].tolist() == ["simulated, custom"]


@pytest.mark.slow
def test_clean_frees_the_cache_and_nothing_else(monkeypatch, without_mlflow):
    monkeypatch.setenv("BENCH_CACHE", ".")
    bench.run("small", models="persistence", horizon=1)
    user_files = [Path(name, "mine.txt") for name in ("downloads", "demo", "panels")]
    download = Path("droughtbench-cache/downloads/response")
    log = Path("results/.work/killed/title.txt")
    for path in (*user_files, download, log):
        path.parent.mkdir()
        path.write_text("kept")
    assert "Nothing was removed" in run_command("clean", stdin=subprocess.DEVNULL).stdout
    assert [path.exists() for path in (Path("droughtbench-cache/panels"), download, log)] == [True, True, True]
    assert "Freed" in run_command("clean", "--yes").stdout
    assert [path.exists() for path in (Path("droughtbench-cache/panels"), download, log)] == [False, True, False]
    assert "Freed" in run_command("clean", "--yes", "--downloads").stdout
    assert os.listdir("droughtbench-cache") == ["lock"]
    assert [path.read_text() for path in user_files] == ["kept"] * 3
    assert run_json_command("status")["done"] == 2


@pytest.mark.slow
def test_the_guides_examples_run(without_mlflow):
    blocks = re.findall(
        r"```(?:python|yaml)\n# (\S+)\n(.*?)```", (REPOSITORY_ROOT / "docs/own-model.md").read_text(), re.DOTALL
    )
    for name, text in blocks:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    models = ["my_model.py:Trend", "rain_model.py:Rain", "graph_model.py:Graph", "extra-trees"]
    assert len(blocks) == len(models)
    for model in models:
        rows = bench.check(model)
        assert rows
        assert [row for row in rows if not row["ok"]] == []
    assert set(bench.run("small", models=models, horizon=2, target="regression")["status"]) == {"ok"}


@pytest.mark.slow
@pytest.mark.parametrize("source_type", ["wheel", "git"])
def test_the_package_works_outside_the_checkout(tmp_path, source_type):
    uv = os.environ.get("UV") or shutil.which("uv") or shutil.which(REPOSITORY_ROOT / ".bootstrap/bin/uv")
    if not uv:
        pytest.skip("uv is not installed; `make test-slow` obtains it")
    repository = tmp_path / "repository"
    for name in ("bench", "configs", "tasks"):
        shutil.copytree(REPOSITORY_ROOT / name, repository / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY_ROOT / name, repository)
    if source_type == "wheel":
        subprocess.run([uv, "build", "--quiet", "--wheel", "--python", sys.executable, repository], check=True)
        (source,) = repository.glob("dist/*.whl")
    else:
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the package"]):
            subprocess.run([*git, *arguments], cwd=repository, check=True)
        source = f"git+{repository.as_uri()}"
    options = ["--quiet", "--no-deps", "--python", sys.executable, "--target", tmp_path / "site"]
    subprocess.run([uv, "pip", "install", *options, source], check=True)
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    package_path = subprocess.check_output(
        [sys.executable, "-c", "import bench; print(bench.__file__)"], env=variables, text=True
    )
    assert package_path.startswith(str(tmp_path))
    for arguments in (["run", "droughted", "--data", "demo", "--model", "ridge", "--horizon", 1], ["report"]):
        process = run_command(*arguments, env=variables)
        assert process.returncode == 0, process.stderr
