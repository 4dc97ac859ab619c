"""Withheld inputs, and windows of perturbed lengths."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_inputs

import bench
from bench.plugins.conformance import perturb_panel_after
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.protocol.samples import Samples
from bench.protocol.task import load_task

NO_PAST_TARGET = {"inputs.past_score": False}
NO_WEATHER = {"source.weather": False}
ISSUE_DAY = 13_000


def make_day_inputs(overrides=None, transform_panel=lambda panel: panel, day=ISSUE_DAY, sees=("history", "neighbours")):
    dataset = Dataset.load(load_task("small", overrides))
    fold = make_fold(replace(dataset, panel=transform_panel(dataset.panel)))
    return make_inputs(fold, [Samples.from_product(np.arange(24), np.array([day]))], sees)[0]


def test_without_the_past_target_no_observation_affects_windows_or_features():
    def randomize_observations(panel):
        return replace(
            panel,
            observations=np.random.default_rng(0).random(panel.observations.shape, np.float32),
            cache_directory=None,
        )

    original = make_day_inputs(NO_PAST_TARGET)
    perturbed = make_day_inputs(NO_PAST_TARGET, randomize_observations)
    assert not np.array_equal(original.current, perturbed.current)
    np.testing.assert_array_equal(original.windows(365), perturbed.windows(365))
    for names in (None, ["score", "near6_gap"]):
        np.testing.assert_array_equal(original.features(names), perturbed.features(names))


def test_the_switch_is_in_the_content_of_the_task():
    content = load_task("small").get_content()
    assert set(content) == {"name", "target", "sampling", "periods", "scaling", "inputs", "horizon_count"}
    assert load_task("small", NO_PAST_TARGET).get_content() != content


def test_without_weather_leaves_the_features_of_a_task_without_weather():
    assert list(make_day_inputs().features(without=["weather"])) == list(make_day_inputs(NO_WEATHER).features())


@pytest.mark.parametrize(("task_name", "data_name"), [("uscrn", "uscrn"), ("droughted-stations", "stations")])
def test_real_data_without_weather_is_still_real(shared, task_name, data_name):
    dataset = Dataset.load(load_task(task_name, NO_WEATHER), shared / "data" / data_name)
    assert (dataset.provenance, dataset.panel.variables) == ("", [])
    dataset.require_samples()


@pytest.mark.parametrize("weekday", range(7))
def test_no_window_of_any_length_contains_later_data(weekday):
    day = ISSUE_DAY + weekday
    original = make_day_inputs(day=day)
    perturbed = make_day_inputs(transform_panel=lambda panel: perturb_panel_after(panel, day), day=day)
    for days in (7, 8, 181, 364, 365, 3000):
        assert original.windows(days).shape == (24, days, len(original.channels))
        np.testing.assert_array_equal(original.windows(days), perturbed.windows(days))
    np.testing.assert_allclose(original.windows(365)[:, -170:], original.windows()[:, -170:], atol=1e-5)


def test_a_longer_window_needs_history():
    with pytest.raises(bench.BenchError, match="Add 'history'"):
        make_day_inputs(sees=()).windows(days=181)
    with pytest.raises(bench.BenchError, match="integer of at least 7"):
        make_day_inputs().windows(days=0)


def test_inputs_follow_the_horizons_of_the_task():
    inputs = make_day_inputs({"horizons": [1, 8]}, sees=("scenarios",))
    assert inputs.horizon_count == 8
    assert inputs.scenarios().shape[2] == 8
    assert np.isfinite(inputs.scenarios()).any(axis=(1, 3)).all()
