"""The values of windows, scalers and features, and their independence of later data."""

import math
import re
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT, make_inputs
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import interp1d
from sklearn.preprocessing import RobustScaler

from bench import BenchError
from bench.features.groups.climatology import RollingMean
from bench.features.groups.water import compute_reference_evapotranspiration
from bench.features.pipeline import fit_pipeline
from bench.features.scaling import fit_scaler, fit_weather_scalers
from bench.plugins.conformance import make_check_dataset, perturb_panel_after
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fixed_fold, make_fold
from bench.protocol.samples import Samples

TRAINING_PERIOD = (date(2000, 1, 1), date(2003, 12, 31))
ALL_INPUTS = ("history", "neighbours")


@pytest.fixture(scope="module")
def dataset():
    return make_check_dataset()


def make_day_inputs(dataset, panel, day, sees=ALL_INPUTS):
    fold = replace(make_fold(dataset), dataset=replace(dataset, panel=panel))
    return make_inputs(fold, [Samples.from_product(np.arange(24), np.array([day]))], sees)[0]


@pytest.mark.parametrize("weekday", range(7))
def test_nothing_after_the_issue_date_affects_the_inputs(dataset, weekday):
    day = int(dataset.samples["test"].issue_days[3]) + weekday
    original = make_day_inputs(dataset, dataset.panel, day)
    perturbed = make_day_inputs(dataset, perturb_panel_after(dataset.panel, day), day)
    assert any(name.startswith("near6_spi") for name in original.features())
    np.testing.assert_array_equal(original.windows(), perturbed.windows())
    np.testing.assert_array_equal(original.features(), perturbed.features())
    np.testing.assert_array_equal(original.static(), perturbed.static())
    np.testing.assert_array_equal(original.current, perturbed.current)
    perturbed_on_issue_date = make_day_inputs(dataset, perturb_panel_after(dataset.panel, day - 1), day)
    assert not original.features().equals(perturbed_on_issue_date.features())


@pytest.mark.parametrize("weekday", range(7))
def test_window_features_use_only_the_window_of_their_region(dataset, weekday):
    panel = dataset.panel
    day = int(dataset.samples["test"].issue_days[12]) + weekday
    window_days = slice(day - 179 - panel.first_day, None)
    window_weeks = slice(panel.get_week_index(day - 180) + 1, None)
    perturbed_panel = perturb_panel_after(panel, dataset.task.periods.get_days("train")[1])
    perturbed_panel.weather[:, 5, window_days] = panel.weather[:, 5, window_days]
    perturbed_panel.observations[5, window_weeks] = panel.observations[5, window_weeks]
    original = make_day_inputs(dataset, panel, day, ())[5:6]
    perturbed = make_day_inputs(dataset, perturbed_panel, day, ())[5:6]
    np.testing.assert_allclose(original.features(), perturbed.features(), atol=1e-5)
    np.testing.assert_array_equal(original.windows(), perturbed.windows())
    with pytest.raises(BenchError, match="needs 'history'"):
        original.features(["spi_365d"])


@pytest.mark.parametrize("fold_options", [{"split": "60-40-time"}, {"year": 2004}])
def test_all_fitted_state_ends_at_the_cutoff_of_the_fold(dataset, fold_options):
    periods = dataset.task.periods.model_copy(update={"train": TRAINING_PERIOD})
    task = dataset.task.model_copy(update={"periods": periods})
    original_fold = make_fold(Dataset.from_panel(task, dataset.panel), **fold_options)
    first_tuning_day = original_fold.tuning_samples.issue_days.min()
    perturbed_fold = make_fold(
        Dataset.from_panel(task, perturb_panel_after(dataset.panel, first_tuning_day)), **fold_options
    )
    original, perturbed = (
        make_inputs(fold, [fold.tuning_samples[fold.tuning_samples.issue_days == first_tuning_day]], ALL_INPUTS)[0]
        for fold in (original_fold, perturbed_fold)
    )
    assert len(original) == 24
    assert original.features().equals(perturbed.features())
    np.testing.assert_array_equal(original.windows(), perturbed.windows())


@given(st.integers(0, 1700), st.sets(st.integers(1, 26)))
def test_the_past_target_equals_scipys_linear_interpolation(dataset, offset, missing_lags):
    observations = np.random.default_rng(offset).uniform(0, 5, dataset.panel.observations.shape).astype("f4")
    panel = replace(dataset.panel, observations=observations)
    day = panel.first_observation_day + offset
    week_index = panel.get_week_index(day)
    observations[0, [week_index - lag for lag in missing_lags if lag <= week_index]] = np.nan
    days = np.arange(day - 179, day + 1)
    observation_days = panel.first_observation_day + 7 * np.arange(observations.shape[1])
    is_available = (observation_days >= days[0]) & (observation_days <= day) & ~np.isnan(observations[0])
    values = observations[0, is_available]
    if len(values) > 1:
        expected = interp1d(observation_days[is_available], values, fill_value="extrapolate")(days)
    else:
        expected = values.repeat(180)
    fold = make_fixed_fold(replace(dataset, panel=panel))
    _, (inputs,) = fit_pipeline(fold, [Samples.from_product(np.arange(24), np.array([day]))], features=False)
    windows = inputs.windows()
    np.testing.assert_allclose(windows[0, :, -3], expected, atol=2e-4)
    assert np.isnan(windows[:, days < panel.first_day, :-3]).all()


@given(
    st.lists(st.floats(-50, 50, width=16) | st.just(np.nan), min_size=2, max_size=60).filter(
        lambda values: np.isfinite(values).sum() > 1
    )
)
def test_scalers_agree_with_scikit_learn_and_numpy(values):
    values = np.float32(values)
    scaler = RobustScaler().fit(values[:, None].astype(float))
    assert fit_scaler(values, "robust") == pytest.approx((scaler.center_[0], scaler.scale_[0]), abs=1e-6)
    assert fit_scaler(values, "standard") == pytest.approx(
        (np.nanmean(values), np.nanstd(values.astype(float), ddof=1) or 1), abs=1e-4
    )


def test_weather_is_scaled_by_the_training_period(dataset):
    first_index, last_index = (day - dataset.panel.first_day for day in dataset.task.periods.get_days("train"))
    lower_quartile, median, upper_quartile = np.nanquantile(
        dataset.panel.weather[1, :, first_index : last_index + 1], [0.25, 0.5, 0.75]
    )
    np.testing.assert_allclose(
        fit_weather_scalers(make_fold(dataset))[1], [median, upper_quartile - lower_quartile], rtol=1e-5
    )


def test_a_missing_value_is_not_a_dry_day():
    precipitation = np.float32([[2] * 8 + [np.nan] * 2, [2] * 7 + [np.nan] * 3])
    np.testing.assert_array_equal(
        RollingMean(precipitation).compute(np.array([0, 1]), np.array([9, 9]), 10), [2, np.nan]
    )


def test_cube_roots_are_correctly_rounded_and_so_the_same_on_every_processor():
    precipitation = RollingMean(np.random.default_rng(0).gamma(0.5, 8, (1, 5000)))
    cells = np.zeros(5000, int), np.arange(5000)
    expected = [math.cbrt(value) for value in precipitation.compute(*cells, 1).tolist()]
    np.testing.assert_array_equal(precipitation.make_cube_root_series(1)(*cells), np.float32(expected))


def test_reference_evapotranspiration_follows_fao_56():
    # Its example 8 gives 32.2 MJ/m2 of radiation for 20 degrees south on 3 September.
    evapotranspiration = compute_reference_evapotranspiration(
        np.array([[20.0]]), 9.0, np.array([-20.0]), np.array([246])
    )
    assert evapotranspiration.item() == pytest.approx(0.0023 * 37.8 * 3 * 32.2 * 0.408, rel=3e-3)


def test_anomalies_are_standard_in_the_training_period(dataset):
    table = make_inputs(make_fold(dataset), [dataset.samples["train"]])[0].features(
        ["spi_30d", "spei_90d", "T2M_anomaly_7d"]
    )
    np.testing.assert_allclose([table.mean(), table.std()], [[0] * 3, [1] * 3], atol=0.15)


def test_every_feature_is_documented(dataset):
    patterns = [
        re.sub(r"<\w+>", ".+", name)
        for name in re.findall(r"`([\w<>]+)`", (REPOSITORY_ROOT / "docs/features.md").read_text())
    ]
    names = make_day_inputs(dataset, dataset.panel, dataset.panel.last_day).features().columns
    assert [name for name in names if not any(re.fullmatch(pattern, name) for pattern in patterns)] == []
