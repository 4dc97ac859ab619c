import csv
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from helpers import find_results, run_command, write_model

import bench

pytestmark = pytest.mark.usefixtures("without_mlflow")
REGRESSION = {"target": "regression"}


def get_mean_rows(**options):
    board = bench.leaderboard(**options)
    return board[board["horizon"] == "mean"].set_index("entry")


def test_ranks_means_and_seeds():
    rows = bench.run("small", models="persistence,climatology", horizon="1,2", split="60-40", seed=[0, 1])
    for problem_type, metric in (("regression", "mae"), ("classification", "f1_macro")):
        board = get_mean_rows(target=problem_type).set_index("model")
        by_seed = rows[rows["target"] == problem_type].groupby(["model", "seed"])[metric].mean()
        assert board[["rank", "leader", "tied_with_leader", "seeds"]].values.tolist() == [
            [1, True, False, 2],
            [2, False, False, 2],
        ]
        assert board.loc["climatology", "score"] == pytest.approx(by_seed["climatology"].mean())
        assert board.loc["climatology", "seed_spread"] == pytest.approx(by_seed["climatology"].std())
        assert board.loc["climatology", "skill_high"] < 0 == board.loc["persistence", "skill"]
    difference = bench.compare("small", "climatology", "persistence", **REGRESSION).set_index("horizon").loc["mean"]
    assert (
        0
        < difference["low"]
        < difference["difference"]
        == pytest.approx(np.diff(get_mean_rows(**REGRESSION)["score"]).item())
    )
    assert difference["better"] == "persistence (split=60-40)"


def test_missing_and_failed_horizons_get_no_mean_rank():
    failing = write_model(fit="assert setup.horizon == 1")
    bench.run("small", models=["persistence", failing], horizon="1,2", **REGRESSION)
    bench.run("small", models=["climatology", "transition"], horizon="1,2", **REGRESSION)
    bench.run("small", models="majority", horizon=1, **REGRESSION)
    board = bench.leaderboard()
    assert board[board["horizon"] == 2].set_index("entry")["status"].to_dict() == {
        "persistence": "ok",
        "climatology": "ok",
        "transition": "ok",
        "majority": "missing",
        "mine.py:Mine": "failed (error)",
    }
    assert get_mean_rows()["rank"].dropna().to_dict() == {"persistence": 1, "transition": 2, "climatology": 3}
    assert get_mean_rows(horizon=1)["rank"].notna().all()
    page = bench.write_report(out="report").read_text()
    assert all(text in page for text in ("failed (error)", "1 model without a rank. --horizon 1 ranks all"))
    assert get_mean_rows()["status"][["majority", "mine.py:Mine"]].tolist() == ["incomplete", "failed (error)"]


@pytest.mark.slow
def test_a_fit_that_the_clock_cut_is_marked_and_a_report_is_filtered_by_problem_type_and_split():
    cut_model = write_model(fit="self.clock_cut = True")
    bench.run("small", models=["persistence", cut_model], horizon=1, **REGRESSION)
    bench.run("small", models="persistence", horizon=1, split="60-40")
    assert get_mean_rows(split="fixed")["clock_cut"].to_dict() == {"persistence": False, "mine.py:Mine": True}
    bench.write_report(split="fixed", **REGRESSION)
    text = Path("report/leaderboard.md").read_text()
    assert text.count("(cut)") == 1
    assert text.count("\n## ") == 1


def test_a_joint_model_costs_no_other_entry_its_rank():
    joint = write_model(fit="pass\n    joint = True", predict="np.ones((len(inputs), 6))")
    bench.run("small", models=["persistence", joint], horizon=3, **REGRESSION)
    assert get_mean_rows()["rank"].to_dict() == {"persistence": 1, "mine.py:Mine": 2}
    assert "persistence leads at week 3" in bench.write_report(out="report").read_text()


def test_other_samples_or_data_are_never_ranked_together(simulation):
    unmarked = shutil.copytree(simulation, "unmarked", ignore=lambda *_: ["SIMULATED"])
    for model, options in (
        ("persistence", {}),
        ("majority", {"states": "OR"}),
        ("climatology", {"data": unmarked}),
        ("transition", {"split": "spatial"}),
    ):
        bench.run("small", models=model, horizon=1, **REGRESSION, **options)
    assert get_mean_rows()["rank"].tolist() == [1] * 4


@pytest.mark.slow
def test_a_rows_command_requests_exactly_its_results(simulation):
    settings = {"task.scaling.static": "none", "transition.max_samples": 200, "transition.correction": "variance"}
    bench.run("small", models="transition", horizon="2,3", split="60-40-time", seed=4, states="OR", settings=settings)
    for command in get_mean_rows()["command"]:
        assert "Nothing left to do" in run_command(*shlex.split(command.replace("DATA", str(simulation)))[1:]).stderr


@pytest.mark.slow
def test_a_report_is_the_same_bytes_from_a_copy_and_names_stay_text(tmp_path, monkeypatch):
    bench.run("small", models="persistence,transition", horizon=4)
    bench.run("small", models="transition", horizon=4, split="60-40", **REGRESSION)
    rows = find_results(model="persistence", **REGRESSION)[0].read_forecasts("test")
    rows.select(fips="region", issued="issued", horizon=4, forecast=pl.col("current") * 0.9).write_csv("mine.csv")
    for name in ("<script>", "=1+1", "a|b", "$\\x{$"):
        bench.score("small", "mine.csv", name=name)
    page = bench.write_report(out="report").read_text()
    shutil.copytree("results", tmp_path / "elsewhere/results")
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "empty"))
    assert run_command("report", "--out", "copy", cwd=tmp_path / "elsewhere").returncode == 0
    for name in ("index.html", "leaderboard.md", "leaderboard.csv"):
        assert Path("report", name).read_bytes() == (tmp_path / "elsewhere/copy" / name).read_bytes()
        assert "simulated" in Path("report", name).read_text()
    assert all(
        text in page
        for text in (
            "&lt;script&gt;",
            "Rapid onset",
            "Optimistic bias",
            "Rounded and direct macro-F1",
            "Series realism",
        )
    )
    assert page.count("<script") == 3  # the data, the charting library and ours
    assert not any(text in page for text in ("downloads it", str(tmp_path.parent)))
    figures = sorted(Path("report/figures").iterdir())
    assert {"skill", "map", "quantiles"} < {path.stem.rpartition("-")[2] for path in figures}
    for path in figures:
        assert path.read_bytes() == (tmp_path / "elsewhere/copy/figures" / path.name).read_bytes()
        assert "simulated" in "".join(ElementTree.parse(path).getroot().itertext())
    table = [line for line in Path("report/leaderboard.md").read_text().splitlines() if line.startswith("|")]
    assert all(any(text in line for line in table) for text in ("a\\|b", "&lt;script&gt;"))
    with Path("report/leaderboard.csv").open() as file:
        assert {"'=1+1", "a|b", "<script>"} < {row["model"] for row in csv.DictReader(file)}


@pytest.mark.slow
def test_a_board_of_real_data_names_its_download_and_is_unchanged_by_another_board(shared):
    bench.run("droughted-history", data=shared / "data/national", models="persistence", horizon=1, **REGRESSION)
    section_before = bench.write_report(out="report").read_text().partition("<section")[2].partition("</section>")[0]
    assert "bench data fetch history" in Path("report/leaderboard.md").read_text()
    bench.run("small", models="persistence", horizon=1, **REGRESSION)
    real, simulated, _ = bench.write_report(out="report").read_text().split("</section>")
    assert real.endswith(section_before)
    assert "bench data fetch" not in simulated
