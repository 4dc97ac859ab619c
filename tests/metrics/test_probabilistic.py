"""Probabilistic metrics against scikit-learn, the `scores` package and naive versions, on random inputs."""

import numpy as np
import pytest
import xarray as xr
from scores import continuous, probability
from sklearn import calibration, metrics

from bench.metrics import probabilistic
from bench.metrics.forecast import QUANTILE_LEVELS, Forecast, Observations
from bench.metrics.registry import get_metric
from bench.protocol.target import TargetSpec

SAMPLE_COUNT = 800


@pytest.fixture(params=range(3))
def scored(request):
    rng = np.random.default_rng(request.param)
    current = rng.uniform(-1, 5.5, SAMPLE_COUNT).clip(0, 5)
    observed, values = (current + rng.normal(0, 1, (2, SAMPLE_COUNT))).clip(0, 5)
    quantiles = np.sort(values[:, None] + rng.normal(0, 1, (SAMPLE_COUNT, len(QUANTILE_LEVELS))))
    forecast = Forecast(values, rng.dirichlet(np.full(6, 0.4), SAMPLE_COUNT), quantiles)
    return forecast, Observations(current, observed, TargetSpec())


def sum_from_class(probabilities, first_classes):
    first_classes = np.broadcast_to(first_classes, len(probabilities))
    return np.array([row[int(first) :].sum() for row, first in zip(probabilities, first_classes, strict=True)]).clip(
        0, 1
    )


def test_rps_is_the_mean_brier_score_over_the_class_boundaries(scored):
    forecast, observations = scored
    brier_scores = [
        probability.brier_score(
            xr.DataArray(sum_from_class(forecast.probabilities, first)),
            xr.DataArray((np.round(observations.observed) >= first).astype(float)),
        )
        for first in range(1, 6)
    ]
    assert get_metric("rps").compute(forecast, observations) == pytest.approx(np.mean(brier_scores))


@pytest.mark.parametrize("event", ["drought", "onset", "intensification", "recovery"])
def test_an_events_brier_score_uses_the_samples_at_risk(scored, event):
    forecast, observations = scored
    current, observed = np.round([observations.current, observations.observed])
    drought_probability = sum_from_class(forecast.probabilities, 2)
    at_risk, has_occurred, expected_probability = {
        "drought": (current >= 0, observed >= 2, drought_probability),
        "onset": (current < 2, observed >= 2, drought_probability),
        "recovery": (current >= 2, observed < 2, 1 - drought_probability),
        "intensification": (
            np.isin(current, [1, 2, 3, 4]),
            observed > current,
            sum_from_class(forecast.probabilities, current + 1),
        ),
    }[event]
    expected = metrics.brier_score_loss(has_occurred[at_risk], expected_probability[at_risk])
    assert get_metric(f"brier-{event}").compute(forecast, observations) == pytest.approx(expected)


def test_crps_is_twice_the_mean_pinball_loss_and_a_point_forecasts_mae(scored):
    forecast, observations = scored
    losses = [
        continuous.quantile_score(xr.DataArray(quantile), xr.DataArray(observations.observed), level)
        for level, quantile in zip(QUANTILE_LEVELS, forecast.quantiles.T, strict=True)
    ]
    crps = get_metric("crps")
    assert crps.compute(forecast, observations) == pytest.approx(2 * np.mean(losses))
    mae = metrics.mean_absolute_error(observations.observed, forecast.values)
    assert crps.compute(Forecast(forecast.values), observations) == pytest.approx(mae)


@pytest.mark.parametrize("name", ["rps", "brier-drought", "brier-onset", "brier-intensification", "brier-recovery"])
def test_a_forecast_without_probabilities_is_scored_as_certain(scored, name):
    forecast, observations = scored
    certain = Forecast(forecast.values, np.eye(6)[np.round(forecast.values).astype(int)])
    metric = get_metric(name)
    assert metric.compute(Forecast(forecast.values), observations) == pytest.approx(
        metric.compute(certain, observations)
    )


def test_reliability_roc_area_and_economic_value():
    rng = np.random.default_rng(0)
    forecast = rng.beta(0.5, 3, 5000)
    has_occurred = rng.random(5000) < forecast
    observed_frequency, mean_probability = calibration.calibration_curve(has_occurred, forecast, n_bins=10)
    np.testing.assert_allclose(
        probabilistic.compute_reliability(forecast, has_occurred)[:2], [mean_probability, observed_frequency]
    )
    curve = probabilistic.compute_roc_curve(forecast, has_occurred)
    assert probabilistic.compute_roc_area(*curve) == pytest.approx(
        metrics.roc_auc_score(has_occurred, forecast), abs=2e-4
    )
    base_rate = has_occurred.mean()
    expected = []
    for ratio in probabilistic.COST_LOSS_RATIOS:
        expense = np.where(forecast >= ratio, ratio, has_occurred).mean()
        expected.append((min(ratio, base_rate) - expense) / (min(ratio, base_rate) - base_rate * ratio))
    np.testing.assert_allclose(probabilistic.compute_economic_value(*curve, base_rate), expected, atol=1e-12)
