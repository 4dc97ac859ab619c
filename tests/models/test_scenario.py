"""Weather scenarios, and the model that uses them."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import find_results, make_inputs, write_model, write_weather_forecasts
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench import BenchError
from bench.features.inputs import get_future_weather
from bench.models.neural.outcomes import OutcomeBins
from bench.plugins.conformance import perturb_panel_after
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.protocol.samples import Samples
from bench.protocol.target import TargetSpec
from bench.protocol.task import load_task

pytestmark = pytest.mark.usefixtures("without_mlflow")


def make_inputs_for_day(dataset, day, sees=("scenarios",)):
    return make_inputs(make_fold(dataset), [Samples.from_product(np.arange(24), np.array([day]))], sees)[0]


@pytest.mark.parametrize("weekday", range(7))
def test_horizons_cover_the_days_after_issue_and_scenarios_come_from_fitted_years(weekday):
    dataset = Dataset.load(load_task("small"))
    panel = dataset.panel
    day = int(dataset.samples["test"].issue_days[20]) + weekday
    inputs = make_inputs_for_day(dataset, day)
    precipitation = panel.get_layer("PRECTOT")[3]
    last_observation_day = day - panel.get_observation_age(day)

    def sum_weekly_precipitation(shift):
        edges = np.maximum(last_observation_day + 7 * np.arange(7), day + 1) + shift - panel.first_day
        return [precipitation[start:end].sum() for start, end in pairwise(edges)]

    np.testing.assert_allclose(get_future_weather(inputs)[3, :, 0], sum_weekly_precipitation(0), atol=1e-3)
    expected = [sum_weekly_precipitation(shift - years) for years in (730, 1096, 1461) for shift in (-7, 0, 7)]
    np.testing.assert_allclose(inputs.scenarios()[3, :, :, 0], expected, atol=1e-3)
    perturbed = replace(dataset, panel=perturb_panel_after(panel, dataset.task.periods.get_days("train")[1]))
    np.testing.assert_array_equal(make_inputs_for_day(perturbed, day).scenarios(), inputs.scenarios())


def test_a_training_sample_never_gets_its_own_future_as_a_scenario():
    dataset = Dataset.load(load_task("small"))
    inputs = make_inputs_for_day(dataset, int(dataset.samples["train"].issue_days[50]))
    assert not (inputs.scenarios() == get_future_weather(inputs)[:, None])[:, :, 1:4, 2].any()
    with pytest.raises(BenchError, match="needs 'scenarios'"):
        make_inputs_for_day(dataset, 13000, ()).scenarios()


def test_only_a_model_that_sees_scenarios_gets_the_weather_that_followed():
    without_scenarios = bench.fit("small", write_model(fit="self.weather = train.weather"))
    with_scenarios = bench.fit(
        "small", write_model("other", fit="self.weather = train[:5].weather\n    sees = ['scenarios']")
    )
    assert without_scenarios.model.weather is None
    assert with_scenarios.model.weather.shape == (5, 6, 3)


@pytest.mark.parametrize("labels", ["abc", "abcdef", "abcdefgh"])
@given(seed=st.integers(0, 500))
def test_the_median_and_class_probabilities_are_those_of_the_outcomes(labels, seed):
    target_spec = TargetSpec(labels=tuple(labels))
    bins = OutcomeBins(target_spec)
    rng = np.random.default_rng(seed)
    draw_count = 4001
    current = np.float32([rng.choice([0, 2, target_spec.maximum, rng.uniform(0, target_spec.maximum)])])
    changed = target_spec.clip(current + rng.normal(rng.normal(0, 0.7), 0.5, draw_count))
    conditions = [rng.random(draw_count) < fraction for fraction in rng.uniform(0, 0.6, 2)]
    observed = np.select(conditions, [current, changed.round()], changed)
    outcomes = bins.encode_outcomes(current, observed[None])[0]
    probabilities = np.float32(np.bincount(outcomes, minlength=bins.outcome_count) / draw_count)
    assert not probabilities[~bins.compute_feasibility_mask()[round(current[0])]].any()
    class_frequencies = np.bincount(observed.round().astype(int), minlength=target_spec.class_count) / draw_count
    class_probabilities = bins.compute_class_probabilities(probabilities[None, None], current)[0, 0]
    np.testing.assert_allclose(class_probabilities, class_frequencies, atol=5e-3)
    median = bins.compute_medians(probabilities[None, None], current, 0).item()
    assert np.abs(observed - median).mean() <= np.abs(observed - np.median(observed)).mean() + 0.02


@pytest.mark.slow
def test_forecasts_help_and_the_oracle_helps_most_but_is_never_ranked(simulation):
    pytest.importorskip("torch")
    Path("configs").mkdir()
    Path("configs/scenario.yaml").write_text("model: scenario\nsettings: {epochs: 12}")  # the data is tiny
    options = {"models": "scenario", "horizon": 4, "target": "regression"}
    mae_without_forecasts = bench.run("small", **options)["mae"].item()
    mae_with_forecasts = bench.run("small", **options, **write_weather_forecasts(simulation, noise=0.3))["mae"].item()
    oracle = bench.run("small", **options, settings={"scenario.weather": "observed"}).iloc[0]
    assert oracle["mae"] < mae_with_forecasts < mae_without_forecasts
    assert "oracle" in oracle["entry"]
    leaderboard = bench.leaderboard(horizon=4).query("horizon == 4").set_index("entry")
    assert leaderboard["rank"].dropna().to_dict() == {
        "scenario (source.forecasts=runs.parquet, local preset)": 1,
        "scenario (local preset)": 2,
    }
    assert leaderboard["saw"].str.contains("weather forecasts").tolist() == [True, False, False]
    assert all("simulated" in result.label for result in find_results())
    with pytest.raises(BenchError, match="future weather is unknown"):
        bench.forecast("small", model="scenario", out="out", settings={"scenario.weather": "observed"})


@pytest.mark.slow
def test_the_check_detects_an_oracle():
    model = write_model(predict="inputs.current + np.nan_to_num(inputs.scenarios()[:, 0, 1, 2]) / 99")
    Path("mine.py").write_text(Path("mine.py").read_text() + "    sees = ['scenarios']\n    targets = ['regression']\n")
    assert all(row["ok"] for row in bench.check(model))
    failed = [row["check"] for row in bench.check(model, settings={f"{model}.weather": "observed"}) if not row["ok"]]
    assert failed == ["no leak when the future changes"]


@pytest.mark.slow
def test_one_fit_gives_both_problem_types_and_all_horizons_on_reference_samples():
    pytest.importorskip("torch")
    settings = {"task.sampling": "reference", "scenario.steps": 30}
    bench.run("small", models="scenario", settings=settings)
    assert len(find_results(status="ok")) == 12
    assert len({result.fit.seconds for result in find_results()}) == 1
    single_fit = bench.fit("small", "scenario", horizon=4, target="classification", settings=settings).predict()
    np.testing.assert_array_equal(
        single_fit["forecast"], find_results(horizon=4, target="classification")[0].read_forecasts("test")["forecast"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", ["lightgbm", "scenario"])
def test_quantiles_are_calibrated_and_beat_the_point_forecast(model):
    settings = {"task.sampling": "weekly"} | ({"lightgbm.trials": 1} if model == "lightgbm" else {})
    rows = bench.fit("small", model, horizon=3, settings=settings).predict("validation")
    quantiles = rows.filter(regex=r"^q\d0$").to_numpy()
    errors = rows["target"].to_numpy()[:, None] - quantiles
    levels = np.arange(1, 10) / 10
    # The target has atoms, so a level lies between the frequencies of "below" and "not above".
    assert ((errors < -0.02).mean(axis=0) < levels + 0.07).all()
    assert ((errors <= 0.02).mean(axis=0) > levels - 0.07).all()
    assert 2 * (errors * (levels - (errors < 0))).mean() < 0.95 * (rows["target"] - rows["forecast"]).abs().mean()
