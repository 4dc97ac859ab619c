"""Grouping results into boards, naming entries, and the verdicts."""

import io
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import find_results, run_command, write_model

import bench
from bench import BenchError
from bench.evaluation.boards import load_boards
from bench.evaluation.ranking import rank_board
from bench.report import formats, leaderboard_text

pytestmark = pytest.mark.usefixtures("without_mlflow")


def run_models(models, horizon=1, task="small", **options):
    return bench.run(task, models=models, horizon=horizon, target="regression", **options)


def get_mean_rows(*task, **options):
    board = bench.leaderboard(*task, **options)
    return board[board["horizon"] == "mean"].set_index("entry")


def load_ranking():
    (board,) = load_boards("results")
    return rank_board(board)


def improve_forecasts(model, error_reduction):
    """Move a stored baseline's forecasts toward the observations. `error_reduction` may depend on the rows."""
    for result in find_results(model=model):
        rows = result.read_forecasts()
        share = error_reduction(rows) if callable(error_reduction) else error_reduction
        forecast = rows["current"] + (rows["target"] - rows["current"]) * np.float32(share)
        rows.with_columns(forecast=forecast).write_parquet(result.directory / "forecasts.parquet")
        record = json.loads((result.directory / "result.json").read_text())
        record["metrics"]["val_mae"] = (forecast - rows["target"]).abs().filter(rows["part"] == "validation").mean()
        (result.directory / "result.json").write_text(json.dumps(record))


def test_scalings_splits_inputs_and_tasks_share_a_board_and_names_stay():
    shutil.copy("tasks/small.yaml", "tasks/twin.yaml")
    options_by_name = {
        "transition": {},
        "transition (scaling.weather=standard)": {"settings": {"task.scaling.weather": "standard"}},
        "transition (split=60-40)": {"split": "60-40"},
        "transition (source.weather=false)": {"settings": {"task.source.weather": False}},
        "transition (task=twin)": {"task": "twin"},
    }
    for count, options in enumerate(options_by_name.values(), 1):
        run_models("transition", **options)
        assert set(get_mean_rows().index) == set(list(options_by_name)[:count])
    board = get_mean_rows()
    assert board["board"].nunique() == 1
    assert board.loc[list(options_by_name), ["weather_scaling", "split", "weather"]].values.tolist()[1:4] == [
        ["standard", "fixed", True],
        ["robust", "60-40", True],
        ["robust", "fixed", False],
    ]
    assert bench.compare("small", "transition", "transition (split=60-40)")["low"].notna().all()
    assert "transition (task=small)" in get_mean_rows("twin").index


@pytest.mark.slow
def test_an_edited_preset_keeps_its_name_and_the_earlier_entry_shows_its_settings():
    Path("configs").mkdir()
    for sample_count in (100, 200):
        Path("configs/mine.yaml").write_text(f"model: transition\nmax_samples: {sample_count}")
        run_models("mine")
    assert set(get_mean_rows().index) == {"mine", "mine (max_samples=100)"}
    run_models("ridge", budget=30)
    run_models("ridge", budget=20)
    with pytest.raises(BenchError, match="has variants"):
        bench.compare("small", "ridge", "mine")


def test_an_additional_result_changes_no_rank_and_creates_no_false_leader():
    run_models("persistence,climatology,majority", "1,3,6")
    improve_forecasts("climatology", 0.3)
    ranks_before = get_mean_rows()["rank"].to_dict()
    run_models(write_model(fit="1 / 0"), 4)
    assert (
        get_mean_rows()["rank"].dropna().to_dict()
        == ranks_before
        == {"climatology": 1, "persistence": 2, "majority": 3}
    )
    run_models("transition", "1-6")
    assert leaderboard_text.format_verdict(load_ranking()).startswith("climatology leads at weeks 1, 3, 6")
    run_models("persistence,majority", "1-6")
    assert leaderboard_text.format_verdict(load_ranking()).startswith(
        "There is no overall leader: climatology lacks some"
    )
    assert not get_mean_rows()["leader"].any()


@pytest.mark.slow
def test_hidden_results_are_counted_and_a_failure_hides_no_success():
    def run_and_get_mae(predict, horizon="1,2"):
        return run_models(write_model(predict=predict), horizon)["mae"].mean()

    first_mae = run_and_get_mae("inputs.current")
    run_and_get_mae("1 / 0")
    assert get_mean_rows().loc["mine.py:Mine", ["score", "rank"]].tolist() == pytest.approx([first_mae, 1])
    assert "2 failed results: ZeroDivisionError" in leaderboard_text.list_notes(load_ranking())[-1]
    run_and_get_mae("inputs.current / 2", 1)
    rows = bench.leaderboard().query("horizon == 2 and status == 'ok'")
    assert rows["entry"].item().startswith("mine.py:Mine (earlier code")
    second_mae = run_and_get_mae("inputs.current / 2")
    assert get_mean_rows()["score"].to_dict() == {"mine.py:Mine": pytest.approx(second_mae)}
    assert leaderboard_text.list_notes(load_ranking()) == [
        "Hidden: 4 results of earlier code or data. --superseded shows them."
    ]
    assert get_mean_rows(superseded=True)["superseded"].sum() == 2
    run_and_get_mae("inputs.current")
    assert get_mean_rows()["score"].tolist() == pytest.approx([first_mae])


def test_the_verdicts_follow_the_forecasts():
    def get_verdicts(error_reduction):
        improve_forecasts("majority", error_reduction)
        return leaderboard_text.format_verdict(load_ranking()), leaderboard_text.describe_stability(load_ranking())[0]

    run_models("persistence,majority")
    verdict, stability = get_verdicts(0.3)
    assert verdict.startswith("majority leads at week 1")
    assert all(text in verdict for text in ("a skill of +30.0%", "That is significant."))
    assert stability == "The lead is stable: majority is first in every period."
    assert bench.compare("small", "persistence", "majority")["better"].tolist() == ["majority"] * 2
    verdict, stability = get_verdicts(lambda rows: np.where(rows["issued"].dt.year() == 2005, 0.5, -0.3))
    assert all(text in verdict for text in ("majority leads", "That is not significant"))
    assert stability == "The lead is not stable: majority is not first in Validation (tuned on), 2006."
    assert bench.compare("small", "persistence", "majority")["better"].isna().all()
    assert get_verdicts(-0.1)[0].endswith("No ranked entry beats persistence.")


@pytest.mark.slow
def test_a_backtest_is_pooled_as_its_stored_forecasts_are():
    arguments = ["small", "--model=persistence,transition", "--years=2005-2006", "--horizon=1,2", "--target=regression"]
    stdout = run_command("backtest", *arguments).stdout
    rows = bench.forecasts("small", backtest=True)
    errors = (rows["forecast"].astype(float) - rows["observed"]).abs()
    board = get_mean_rows("small", backtest=True)
    assert board["score"].to_dict() == pytest.approx(errors.groupby(rows["entry"], observed=True).mean().to_dict())
    yearly_mae = errors.groupby([rows["entry"], rows["year"]], observed=True).mean()
    assert board.loc["transition", "skill_2006"] == pytest.approx(
        1 - yearly_mae["transition", 2006] / yearly_mae["persistence", 2006]
    )
    assert rows[rows["year"] == 2005]["issued"].nunique() == 52
    assert all(
        text in stdout for text in ("backtest 2005-2006", "Skill by year", f"{board.loc['transition', 'score']:.4f}")
    )
    bench.backtest("small", models="majority", years=2006, horizon="1,2", target="regression")
    assert get_mean_rows(backtest=True)["rank"].dropna().to_dict() == {"persistence": 1, "transition": 2}
    assert get_mean_rows(years=2006)["rank"].notna().all()
    assert bench.compare("small", "majority", "transition", backtest=True)["board"][0].endswith("backtest 2006")
    assert "backtest 2005-2006" in bench.write_report("small", backtest=True).read_text()
    with pytest.raises(BenchError, match="--backtest"):
        bench.leaderboard("small")


def test_without_test_everything_ranks_on_validation():
    rows = run_models("persistence,transition").set_index("model")
    assert get_mean_rows(test=False)["score"].to_dict() == pytest.approx(rows["val_mae"].to_dict())
    assert bench.compare("small", "transition", "persistence", test=False)["a_score"][0] == pytest.approx(
        rows["val_mae"]["transition"]
    )
    bench.write_report(test=False)
    for name in ("index.html", "leaderboard.md"):
        text = Path("report", name).read_text()
        assert f"{rows['val_mae']['transition']:.4f}" in text
        assert f"{rows['mae']['transition']:.4f}" not in text


def test_tables_escape_any_name():
    run_models("persistence")
    rows = find_results()[0].read_forecasts("test")
    rows.select(fips="region", issued="issued", horizon=1, forecast="current").write_csv("mine.csv")
    names = ["[a]_b & 5% #1 $x^2$ {~} \\end <|>", "*Müller 干旱 🌵", "=1+1"]
    for name in names:
        bench.score("small", "mine.csv", name=name)
    table = pd.read_csv(io.StringIO(run_command("leaderboard", "--format", "csv").stdout))
    assert set(table["model"]) == {"persistence", *names[:2], "'=1+1"}
    assert "| 1 | persistence |" in run_command("leaderboard", "--format", "markdown").stdout
    latex = run_command("leaderboard", "--format", "latex").stdout
    assert latex.isascii()
    assert r"{*}M\"{u}ller" in latex
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{latex}\\end{{document}}")
        process = subprocess.run(
            ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"], capture_output=True
        )
        assert process.returncode == 0, Path("paper.log").read_text()[-900:]


def test_latex_distinguishes_a_minus_from_a_hyphen():
    assert formats.escape_latex("-7.8% to -0.8% in 2006-2007") == r"$-$7.8\% to $-$0.8\% in 2006{-}2007"
