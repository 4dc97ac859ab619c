import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import find_results, run_command, write_model
from sklearn.metrics import f1_score, mean_absolute_error

import bench
from bench import BenchError
from bench.metrics.forecast import Forecast, Observations
from bench.postprocessing.bias_correction import inflate_variance, map_quantiles
from bench.postprocessing.ensemble import WeightedEnsemble
from bench.protocol.target import TargetSpec

pytestmark = pytest.mark.usefixtures("without_mlflow")
ONE_FIT = {"horizon": 2, "target": "regression"}


def test_a_result_holds_its_forecasts_and_its_metrics_follow_from_them():
    row = bench.run("small", models="climatology", split="60-40", **ONE_FIT).iloc[0]
    (result,) = find_results()
    rows = result.read_forecasts()
    test = rows.filter(part="test")
    assert test.equals(result.read_forecasts("test"))
    assert rows["part"].unique(maintain_order=True).to_list() == ["tuning", "validation", "test"]
    assert row["mae"] == pytest.approx(mean_absolute_error(test["target"], test["forecast"]))
    assert row["mae_skill"] == pytest.approx(1 - row["mae"] / mean_absolute_error(test["target"], test["current"]))
    assert row["f1_macro"] == pytest.approx(
        f1_score(np.round(test["target"]), np.round(test["forecast"]), average="macro")
    )
    assert (row["label"], row["n"], result.format) == ("simulated", test.height, 3)


def test_a_result_is_reused_for_copied_data_but_not_for_other_options(simulation):
    def run_majority(**options):
        return bench.run("small", models="majority", **ONE_FIT, **options)["path"].item()

    first = run_majority()
    assert run_majority(data=shutil.copytree(simulation, "copy")) == run_majority(budget=5) == first
    changed = {
        run_majority(seed=1),
        run_majority(states="OR"),
        run_majority(split="60-40-time"),
        run_majority(settings={"task.scaling.weather": "none"}),
    }
    assert len(changed - {first}) == 4
    assert run_majority(force=True) != first
    assert not Path(first).exists()


def test_a_failure_stops_no_other_model_and_force_keeps_the_finished_result():
    model = write_model(fit="assert not os.access('broken', os.F_OK), 'forced failure'", predict="inputs.current + 5")
    finished_path = bench.run("small", models=model, **ONE_FIT)["path"].item()
    assert find_results()[0].fit.clipped > 0
    Path("broken").touch()
    rows = bench.run("small", models=[model, "persistence"], force=True, **ONE_FIT)
    assert rows[["status", "error"]].values.tolist() == [["error", "AssertionError: forced failure"], ["ok", None]]
    assert "Traceback" in Path(rows["path"][0], "log.txt").read_text()
    assert Path(finished_path).exists()
    Path("broken").unlink()
    assert bench.run("small", models=model, **ONE_FIT)["path"].item() == finished_path


def test_a_joint_model_is_one_fit_with_the_sum_of_the_budgets():
    model = write_model(
        fit="self.notes['received'] = (setup.budget, train.y.shape[1])\n    joint = True",
        predict="inputs.current[:, None] * 0 + np.arange(6)",
    )
    assert len(bench.run("small", models=model, budget=7, **ONE_FIT)) == 1
    assert sorted(
        (result.horizon, result.read_forecasts()["forecast"][0], result.notes["received"]) for result in find_results()
    ) == [(index + 1, index, [42, 6]) for index in range(6)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "lightgmb"}, "Did you mean 'lightgbm'"),
        ({"settings": {"lightgbm.trails": 3}}, "Did you mean 'trials'"),
        ({"settings": {"lightgbm.trials": "many"}}, "trials: Input should be a valid integer"),
        ({"settings": {"ridge.trials": 3}}, "start the key with"),
        ({"horizon": "0-7"}, "not a horizon"),
        ({"budget": "soon"}, "not a duration"),
        ({"split": "60/40"}, "Did you mean '60-40'"),
        ({"states": "ME"}, "no county in ME"),
        ({"data": "nowhere"}, "nothing at"),
        ({"models": "lda", "target": "regression"}, "lda does not do regression"),
        ({"models": "absent.py:Model"}, "no file absent.py"),
    ],
)
def test_an_invalid_option_is_refused_before_anything_runs(options, message):
    with pytest.raises(BenchError, match=message):
        bench.run("small", **options)
    assert not Path("results").exists()


def test_an_ensemble_and_a_correction_are_made_from_stored_results():
    settings = {"ensemble.members": ["persistence", "climatology"]}
    assert bench.run("small", models="ensemble", horizon=2, settings=settings)["status"].tolist() == ["ok", "ok"]
    ensemble, *members = (
        find_results(model=name, problem_type="regression")[0] for name in ("ensemble", "persistence", "climatology")
    )
    weights = ensemble.notes["weights"]
    assert weights[0] > 0.9
    np.testing.assert_allclose(
        ensemble.read_forecasts()["forecast"],
        weights @ np.array([member.read_forecasts()["forecast"] for member in members]),
        atol=1e-3,
    )
    bench.run("small", models="transition", settings={"transition.correction": "quantile"}, **ONE_FIT)
    assert {"transition", "transition (correction=quantile)"} < set(bench.leaderboard()["entry"])


def test_an_ensemble_is_rebuilt_when_a_member_is_replaced():
    def run_ensemble():
        settings = {"ensemble.members": ["persistence", "majority"]}
        return bench.run("small", models="ensemble", settings=settings, **ONE_FIT)["path"].item()

    first = run_ensemble()
    assert run_ensemble() == first
    bench.run("small", models="majority", force=True, **ONE_FIT)
    assert run_ensemble() != first


def test_numpy_values_serve_as_options_and_as_notes():
    model = write_model(fit="self.notes['counts'] = {np.int64(1): np.float32(2)}")
    bench.run("small", models=model, target="regression", horizon=np.int64(2), seed=np.arange(1))
    assert find_results()[0].notes["counts"] == {"1": 2}


def test_a_backtest_on_other_regions_is_labelled_custom():
    rows = bench.backtest(
        "small", models="persistence", years=[2005], settings={"task.expect.counties": 3108}, **ONE_FIT
    )
    assert rows["label"].item() == "simulated, custom"


@pytest.mark.parametrize("problem_type", ["regression", "classification"])
def test_an_ensemble_from_fit_equals_that_of_a_run(problem_type):
    options = {"horizon": 2, "target": problem_type, "settings": {"ensemble.members": ["transition", "climatology"]}}
    bench.run("small", models="ensemble", **options)
    fitted = bench.fit("small", "ensemble", **options)
    np.testing.assert_array_equal(
        fitted.predict()["forecast"], find_results(model="ensemble")[0].read_forecasts("test")["forecast"]
    )


def test_an_ensemble_weights_its_members_by_the_tuning_samples():
    generator = np.random.default_rng(0)
    observed = generator.uniform(0, 5, 400)
    members = [Forecast(observed + generator.normal(0, standard_deviation, 400)) for standard_deviation in (0.2, 1)]
    assert WeightedEnsemble(members, Observations(observed, observed, TargetSpec()), "regression").weights[0] > 0.85


@pytest.mark.slow
def test_a_class_is_fitted_for_inspection_as_a_run_fits_it():
    class Shift(bench.Model):
        def fit(self, train, tune, setup):
            self.shift = float((train.y - train.inputs.current).mean())

        def predict(self, inputs):
            return inputs.current + self.shift

    fitted = bench.fit("small", Shift, **ONE_FIT)
    assert isinstance(fitted.model, Shift)
    expected = (fitted.inputs("test").current + fitted.model.shift).clip(0, 5)
    np.testing.assert_allclose(fitted.predict("test")["forecast"], expected)
    assert not Path("results").exists()
    assert bench.run("small", models=[Shift], results="elsewhere", **ONE_FIT)["model"].item() == "Shift"
    assert bench.leaderboard(results="elsewhere")["score"][0] == pytest.approx(
        mean_absolute_error(fitted.predict()["target"], expected)
    )
    assert bench.reproduce(next(Path("elsewhere/small").iterdir()))["identical"]


def test_notes_do_not_affect_the_fit_metadata():
    bench.run("small", models=write_model(fit="self.notes |= {'clock_cut': True, 'seconds': 'many'}"), **ONE_FIT)
    assert (find_results()[0].fit.clock_cut, find_results()[0].notes) == (False, {"clock_cut": True, "seconds": "many"})


@pytest.mark.slow
def test_checks_and_outlooks_report_a_crash_as_runs_do():
    model = write_model(fit="os._exit(3)")
    assert "exit status 3" in bench.check(model)[0]["message"]
    with pytest.raises(BenchError, match="exit status 3"):
        bench.forecast("small", model=model, out="out")


def test_a_key_given_twice_is_refused():
    process = run_command("run", "small", "--set", "lightgbm.trials=1", "--set", "lightgbm.trials=2")
    assert "given twice" in process.stderr


def test_corrections_restore_the_observed_variance():
    observed = np.random.default_rng(0).gamma(1, 1, 500)
    shrunk = 0.5 + 0.4 * np.sqrt(observed)
    assert inflate_variance(shrunk, shrunk, observed).std() == pytest.approx(observed.std())
    np.testing.assert_allclose(map_quantiles(shrunk, shrunk, observed), observed)


def test_a_backtest_fits_and_tunes_before_each_scored_year():
    model = write_model(fit="self.notes['last'] = int(max(train.inputs.issued.max(), tune.inputs.issued.max())) + 40")
    assert bench.backtest("small", models=model, years=[2005, 2006], **ONE_FIT)["year"].tolist() == [2005, 2006]
    for result in find_results():
        year = result.year
        assert result.read_forecasts("test")["issued"].dt.year().unique().to_list() == [year]
        assert str(np.datetime64(result.notes["last"], "D")).startswith(f"{year - 1}-12")
    with pytest.raises(BenchError, match="from 2005 on"):
        bench.backtest("small", models=model, years=[2003])


def test_a_result_is_reproduced_from_its_own_source_on_moved_data(simulation, tmp_path, monkeypatch):
    Path("helper.py").write_text("SHIFT = 0.25")
    model = write_model(predict="inputs.current + __import__('helper').SHIFT + float(os.environ.get('DRIFT', 0))")
    bench.run("small", models=model, data=shutil.copytree(simulation, "data"), **ONE_FIT)
    copy = shutil.copytree(
        find_results()[0].directory, tmp_path / "other/results/small" / find_results()[0].directory.name
    )
    Path("data").rename(tmp_path / "other/moved")
    for name in ("helper.py", "mine.py"):
        Path(name).unlink()
    monkeypatch.chdir(tmp_path / "other")
    with pytest.raises(BenchError, match="--data"):
        bench.reproduce(copy)
    report = bench.reproduce(copy, data="moved")
    assert (report["identical"], report["differences"]) == (True, {})
    monkeypatch.setenv("DRIFT", "0.5")
    process = run_command("reproduce", copy, "--data", "moved", "--json")
    assert (process.returncode, json.loads(process.stdout)["largest_difference"]) == (1, pytest.approx(0.5))


def test_provenance_names_the_git_commit():
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], [*identity, "commit", "-q", "--allow-empty", "-m", "start"]):
        subprocess.run(["git", *arguments], check=True)
    bench.run("small", models=write_model(), **ONE_FIT)
    assert (
        find_results()[0].environment["git_commit"]
        == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    )
