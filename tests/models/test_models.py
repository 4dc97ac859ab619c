import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import find_results, run_command, write_model
from scipy import stats
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import bench
from bench import BenchError
from bench.data.dates import get_day_of_year, get_year
from bench.models import registry
from bench.models.exceedance import ExceedanceDistribution
from bench.models.presets import list_presets, read_preset
from bench.models.statistical.analog import compute_distances
from bench.models.statistical.bayes_mlp import BayesianNetworks
from bench.models.statistical.stepwise import StepwiseRegressor
from bench.protocol.target import TargetSpec

QUICK_PRESETS = {"persistence", "climatology", "majority", "transition", "ridge", "lightgbm", "analog", "cnn", "lda"}
# Smaller fits, which complete within the budget, so that determinism is checked too.
REDUCED_SETTINGS = {
    "cnn": {"epochs": 2, "tuning_samples": 200},
    "lightgbm": {"rounds": 60},
    "lstm-paper": {"epochs": 1, "max_samples": 64, "tuning_samples": 64},
    "autogluon-paper": {"max_samples": 60},
    "chronos": {"weights": "amazon/chronos-bolt-small", "weeks": 16},
}
LEAKING_PREDICT = """[self.read_later_sample(inputs, row) for row in range(len(inputs))]
        return np.round(values) if self.classify else np.array(values)
    def read_later_sample(self, inputs, row):
        is_later = (inputs.county == inputs.county[row]) & (inputs.issued == inputs.issued[row] + 14)
        values = inputs.current[is_later.argmax() if is_later.any() else row]"""


def get_check_failures(model, **settings):
    return {row["check"]: row["message"] for row in bench.check(model, settings=settings) if not row["ok"]}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(preset.name, marks=() if preset.name in QUICK_PRESETS else pytest.mark.slow)
        for preset in list_presets()
    ],
)
def test_built_in_models_conform(name):
    if read_preset(name).model in ("network", "scenario") and not find_spec("torch"):
        pytest.skip("needs the extra deep")
    if name == "chronos" and not find_spec("chronos"):
        pytest.skip("needs the extra pretrained")
    assert (
        get_check_failures(name, **{f"{name}.{key}": value for key, value in REDUCED_SETTINGS.get(name, {}).items()})
        == {}
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"similarity": "manhattan", "output": "nearest"},
        {"similarity": "cosine", "output": "draw"},
        {"similarity": "mahalanobis", "output": "regression"},
        {"similarity": "correlation", "correction": "variance"},
        {"similarity": "teweles-wobus", "correction": "quantile"},
    ],
)
def test_analog_variants_conform(settings):
    assert get_check_failures("analog", **{f"analog.{key}": value for key, value in settings.items()}) == {}


def test_reading_later_samples_fails_the_check_and_gains_nothing_in_a_run(without_mlflow):
    model = write_model(predict=LEAKING_PREDICT)
    assert "reads later samples" in get_check_failures(model)["no leak when the future changes"]
    assert bench.run("small", models=model, horizon=2, target="regression")["mae_skill"].item() == 0


@pytest.mark.parametrize(
    ("model_code", "check", "message"),
    [
        ({"predict": "inputs.current[:, None]"}, "fits with gaps", "shape"),
        ({"predict": "inputs.windows()[:, -1, 0]"}, "fits with gaps", "NaN"),
        (
            {"predict": "1\n        return bench.Forecast(inputs.current * 0, np.ones((len(inputs), 6)))"},
            "fits with gaps",
            "sum to 1",
        ),
        ({"predict": "inputs.current * 100"}, "range", "from 0 to 5"),
        ({"predict": "inputs.current / inputs.current.std()"}, "no leak when samples are dropped", "rest of the batch"),
        ({"predict": "np.sort(inputs.current)"}, "no leak when samples are reordered", "another order"),
        (
            {"fit": "self.shift = np.random.default_rng().random()", "predict": "inputs.current + self.shift"},
            "same seed",
            "setup.seed",
        ),
    ],
)
def test_each_check_can_fail(model_code, check, message):
    failures = get_check_failures(write_model(**model_code))
    assert any(name.startswith(check) and message in error for name, error in failures.items())


@pytest.mark.parametrize("target_spec", [TargetSpec(), TargetSpec(labels=tuple("abcde"))])
def test_median_and_class_probabilities_follow_from_exceedance_probabilities(target_spec):
    def predict_exceedance(rows):
        return stats.norm.sf(rows[:, -2], rows[:, 0], 0.4)

    means = np.array([2.0, 3.2, 0.9, 2.01])
    current = np.float32([2, 2, 2, 2])
    forecast = ExceedanceDistribution(predict_exceedance, target_spec, margin=0.0).predict(means[:, None], current)
    np.testing.assert_allclose(forecast.values, means, atol=0.015)
    boundaries = [0.5, 1.5, 2.5, 3.5, 4.5][: target_spec.maximum]
    cumulative = stats.norm.cdf(np.array([-np.inf, *boundaries, np.inf]), means[:, None], 0.4)
    np.testing.assert_allclose(forecast.probabilities, np.diff(cumulative), atol=2e-3)


def select_features_naively(x, y):
    def compute_p_value(column, others):
        reduced_rss, full_rss = (
            np.linalg.lstsq(np.c_[np.ones(len(x)), x[:, columns]], y)[1][0] for columns in (others, [*others, column])
        )
        return stats.f.sf((reduced_rss - full_rss) / full_rss * (len(x) - len(others) - 2), 1, len(x) - len(others) - 2)

    selected = []
    while True:
        removal_p_values = {
            column: compute_p_value(column, [other for other in selected if other != column]) for column in selected
        }
        entry_p_values = {
            column: compute_p_value(column, selected) for column in range(x.shape[1]) if column not in selected
        }
        if removal_p_values and max(removal_p_values.values()) > 0.10:
            selected.remove(max(removal_p_values, key=removal_p_values.get))
        elif entry_p_values and min(entry_p_values.values()) < 0.05:
            selected.append(min(entry_p_values, key=entry_p_values.get))
        else:
            return sorted(selected)


@pytest.mark.parametrize("seed", range(5))
def test_stepwise_agrees_with_a_naive_version(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(120, 9))
    x[:, 0] = x[:, 1] + x[:, 2] + rng.normal(0, 0.6, 120)  # enters first, and is removed later
    y = x[:, 1] + x[:, 2] + 0.2 * x[:, 3] + rng.normal(0, 0.5, 120)
    model = StepwiseRegressor().fit(x, y)
    selected = select_features_naively(x, y)
    assert np.flatnonzero(model.coef_).tolist() == selected
    np.testing.assert_allclose(
        [model.intercept_, *model.coef_[selected]], np.linalg.lstsq(np.c_[np.ones(120), x[:, selected]], y)[0]
    )


def test_bayesian_networks_learn_a_curve_and_shrink_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    noise = rng.normal(0, 0.3, 400)
    with threadpool_limits(1):  # threads only slow down matrices this small
        signal_model = BayesianNetworks().fit(x, np.tanh(2 * x[:, 0]) + noise)
        noise_model = BayesianNetworks().fit(x, noise)
    assert np.abs(signal_model.predict(x) - np.tanh(2 * x[:, 0])).mean() < 0.07
    assert noise_model.networks_[0].alpha > 10 * signal_model.networks_[0].alpha


def test_similarities_rank_like_scipy():
    queries, candidates = np.random.default_rng(0).normal(size=(2, 7, 5))
    for similarity, scipy_metric in {
        "euclidean": "sqeuclidean",
        "manhattan": "cityblock",
        "cosine": "cosine",
        "correlation": "correlation",
    }.items():
        np.testing.assert_allclose(
            compute_distances(queries, candidates, similarity), cdist(queries, candidates, scipy_metric)
        )
    expected = cdist(queries, candidates, lambda a, b: np.abs(a - b).sum() / np.maximum(np.abs(a), np.abs(b)).sum())
    np.testing.assert_allclose(compute_distances(queries, candidates, "teweles-wobus"), expected)


def test_analogs_come_from_the_same_season_of_other_years():
    fitted = bench.fit("small", "analog", horizon=2)
    issue_days = fitted.inputs("train").issued
    analog_days = issue_days[fitted.model.find_analogs(fitted.model.components, issue_days)]
    day_differences = np.abs(get_day_of_year(analog_days) - get_day_of_year(issue_days)[:, None])
    assert np.minimum(day_differences, 365 - day_differences).max() <= 60
    assert (get_year(analog_days) != get_year(issue_days + 12)[:, None]).all()


@pytest.mark.slow
def test_lightgbm_is_deterministic_at_any_thread_count(without_mlflow):
    def run_lightgbm(**options):
        row = bench.run(
            "small",
            models="lightgbm",
            horizon=4,
            target="regression",
            settings={"lightgbm.trials": 2, "lightgbm.rounds": 60},
            force=True,
            **options,
        ).iloc[0]
        assert not row["clock_cut"]
        return find_results()[0].read_forecasts()

    assert run_lightgbm().equals(run_lightgbm(jobs=2))
    assert len((find_results()[0].directory / "trials.csv").read_text().splitlines()) == 3


@pytest.mark.slow
def test_both_learners_beat_persistence_on_the_stations_validation_years(shared, without_mlflow):
    rows = bench.run("uscrn", data=shared / "data/uscrn", models="lightgbm,autogluon", horizon=3, target="regression")
    assert (rows["val_mae_skill"] > 0.04).all()


@pytest.mark.slow
def test_a_search_that_exceeds_the_budget_is_marked_clock_cut(without_mlflow):
    row = bench.run(
        "small", models="lightgbm", horizon=1, target="regression", budget=10, settings={"lightgbm.trials": 5000}
    ).iloc[0]
    assert (row["status"], row["clock_cut"]) == ("ok", True)


@pytest.mark.slow
def test_autogluon_keeps_its_leaderboard_and_no_working_files(without_mlflow):
    row = bench.run("small", models="autogluon", horizon=4, target="regression").iloc[0]
    assert row["status"] == "ok", row["error"]
    leaderboard = (find_results()[0].directory / "autogluon_leaderboard.csv").read_text()
    assert all(name in leaderboard for name in ("LightGBM", "CatBoost", "XGBoost", "SmallNetwork", "WeightedEnsemble"))
    assert not list(Path().rglob("*.pkl"))


@pytest.mark.parametrize(
    "cause", ["libgomp.so.1: cannot open shared object file", "not imported_modules: @rpath/libomp.dylib"]
)
def test_missing_openmp_gives_the_install_commands(cause):
    error = bench.check(write_model(fit=f"raise OSError({cause!r})"))[0]["message"]
    assert all(text in error for text in ("brew install libomp", "libgomp1"))


def test_the_model_list_starts_with_the_recommended_models_and_names_all():
    output = run_command("models").stdout
    assert [line.split()[0] for line in output.splitlines()[2:4]] == ["persistence", "scenario"]
    assert {preset.name for preset in list_presets()} <= set(output.replace(",", "").split())
    assert "Your own" not in output


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(registry, "get_version", lambda name: None)
    with pytest.raises(BenchError, match=r"lstm needs torch.*EXTRAS=deep.*pip install torch"):
        bench.run("small", models="lstm")


def test_listing_models_imports_no_slow_library():
    code = "import sys; from bench.cli.listing import models; models(); print(*sys.modules, file=sys.stderr)"
    imported_modules = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr.split()
    )
    assert "bench.models.presets" in imported_modules
    assert not imported_modules & {
        "torch",
        "sklearn",
        "lightgbm",
        "autogluon",
        "optuna",
        "mlflow",
        "pandas",
        "xgboost",
        "catboost",
    }


def test_modules_and_entry_points_are_models_too(without_mlflow, workspace, monkeypatch):
    write_model("plugged")
    (workspace / "plugged-1.dist-info").mkdir()
    (workspace / "plugged-1.dist-info/METADATA").write_text("Name: plugged\nVersion: 1\n")
    (workspace / "plugged-1.dist-info/entry_points.txt").write_text("[droughtbench.models]\nplug = plugged:Mine\n")
    monkeypatch.syspath_prepend(workspace)
    rows = bench.run("small", models=["plug", "plugged:Mine"], horizon=1, target="regression")
    assert rows["status"].tolist() == ["ok", "ok"]
    assert all((Path(path) / "source/plugged.py").exists() for path in rows["path"])
