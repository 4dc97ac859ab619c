"""Metrics against other implementations and worked examples."""

import numpy as np
import pytest
import xarray as xr
from helpers import compute_metrics
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from scores import categorical, continuous
from sklearn import metrics

from bench.metrics import series
from bench.metrics.bootstrap import Bootstrap
from bench.metrics.deterministic import compute_class_f1, compute_confusion_matrix, compute_macro_f1
from bench.metrics.events import compute_event_metrics
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.registry import get_default_metric, get_metric
from bench.postprocessing.calibration import ProbabilityCalibrator
from bench.postprocessing.decision_rules import MacroF1DecisionRule
from bench.protocol.target import TargetSpec

TARGET_VALUE = st.floats(0, 5, width=32) | st.sampled_from([0, 0.5, 1.5, 2.5, 3.5, 4.5, 5])
USDM = TargetSpec()
RNG = np.random.default_rng(0)
CURRENT = RNG.uniform(0, 5, 600)
OBSERVED, FORECAST = (CURRENT + RNG.normal(0, 1, (2, 600))).clip(0, 5)


@given(st.lists(st.tuples(TARGET_VALUE, TARGET_VALUE), min_size=1, max_size=40))
def test_deterministic_metrics_agree_with_scikit_learn(pairs):
    observed, forecast = np.array(pairs, np.float32).T
    actual = compute_metrics(observed, forecast, forecast)
    classes = np.round([observed, forecast])
    assert actual["mae"] == pytest.approx(metrics.mean_absolute_error(observed, forecast), abs=1e-5)
    assert actual["rmse"] == pytest.approx(metrics.root_mean_squared_error(observed, forecast), abs=1e-5)
    assert actual["bias"] == pytest.approx(np.mean(forecast - observed), abs=1e-5)
    assert actual["f1_macro"] == pytest.approx(metrics.f1_score(*classes, average="macro"))
    counts = compute_confusion_matrix(observed, forecast, 6)
    np.testing.assert_array_equal(counts, metrics.confusion_matrix(*classes, labels=range(6)))
    np.testing.assert_allclose(
        compute_class_f1(counts), metrics.f1_score(*classes, labels=range(6), average=None, zero_division=np.nan)
    )


def make_contingency_table(is_forecast, is_observed):
    return categorical.BinaryContingencyManager(xr.DataArray(is_forecast * 1.0), xr.DataArray(is_observed * 1.0))


def test_peirce_agrees_with_scores():
    observed = OBSERVED > 2
    forecast = FORECAST > 3
    assert compute_metrics(observed * 1.0, forecast * 1.0, CURRENT)["peirce"] == pytest.approx(
        make_contingency_table(forecast, observed).peirce_skill_score().item()
    )


def test_events_agree_with_scores():
    current_class, observed_class, forecast_class = np.round([CURRENT, OBSERVED, FORECAST])
    rules = {
        "onset": (current_class <= 1, lambda future_class: future_class >= 2),
        "removal": (current_class >= 2, lambda future_class: future_class <= 1),
        "improvement": (current_class >= 1, lambda future_class: future_class < current_class),
        "intensification": (np.isin(current_class, [1, 2, 3, 4]), lambda future_class: future_class > current_class),
        "rapid onset": (current_class <= 3, lambda future_class: future_class - current_class >= 2),
    }
    actual = compute_event_metrics(CURRENT, OBSERVED, FORECAST, 4, USDM)
    for name, (is_eligible, rule) in rules.items():
        table = make_contingency_table(rule(forecast_class)[is_eligible], rule(observed_class)[is_eligible])
        for rate in ("base_rate", "hit_rate", "false_alarm_ratio", "critical_success_index"):
            assert actual[name][rate] == pytest.approx(getattr(table, rate)().item())
    assert "rapid onset" not in compute_event_metrics(CURRENT, OBSERVED, FORECAST, 5, USDM)


def test_events_and_probability_scores_follow_the_target_spec():
    target_spec = TargetSpec(labels=("a", "b", "c", "d"), drought_class=1)
    current = np.array([0.0, 1, 2, 3])
    observed = np.array([1.0, 3, 3, 3])
    events = compute_event_metrics(current, observed, observed, 4, target_spec)
    assert events["onset"]["events"] == 1
    assert events["intensification"]["base_rate"] == 1  # the highest class cannot intensify
    assert events["rapid onset"]["base_rate"] == 0.5  # nor can the two highest rise by two
    uniform = np.full((4, 4), 0.25)
    assert (
        get_metric("brier-drought").compute(Forecast(current, uniform), Observations(current, observed, target_spec))
        == 0.25**2
    )
    first_rps = get_metric("rps").compute(
        Forecast(current[:1], uniform[:1]), Observations(current[:1], observed[:1], target_spec)
    )
    assert first_rps == pytest.approx((2 * 0.25**2 + 0.5**2) / 3)
    assert series.compute_yearly_indices(current[None], target_spec)["weeks"] == 3
    calibrated = ProbabilityCalibrator(current, observed, target_spec.class_count)(current, observed, None)
    assert calibrated.shape == (4, 4)
    np.testing.assert_allclose(calibrated.sum(axis=1), 1)


def test_realism_agrees_with_scipy_and_scores():
    observed = OBSERVED.reshape(6, 100).copy()
    observed[5] = 1
    forecast = FORECAST.reshape(6, 100)
    actual = series.compute_realism_metrics(observed, forecast, np.repeat([2019, 2020], 50), USDM)

    def compute_autocorrelation(values):
        covariance = signal.correlate(values - values.mean(), values - values.mean())[99:]
        return covariance[1:13] / covariance[0]

    def compute_expected(observed, forecast):
        return {
            "correlation": stats.pearsonr(observed, forecast)[0],
            "spread_ratio": stats.tstd(forecast) / stats.tstd(observed),
            "kge": continuous.kge(xr.DataArray(forecast), xr.DataArray(observed)).item(),
            "autocorrelation_error": np.abs(
                compute_autocorrelation(observed) - compute_autocorrelation(forecast)
            ).mean(),
        }

    assert (actual["counties"], actual["constant"], actual["peaks"]) == (5, 1, 10)
    expected_by_region = [compute_expected(observed[index], forecast[index]) for index in range(5)]
    for name in expected_by_region[0]:
        assert actual[name] == pytest.approx(np.mean([expected[name] for expected in expected_by_region]))


def test_realism_on_a_worked_example():
    observed, forecast = np.zeros((2, 1, 52))
    observed[0, 10:14] = [2, 3, 3, 2]
    forecast[0, 12:15] = [2, 2, 1]
    actual = series.compute_realism_metrics(observed, forecast, np.full(52, 2019), USDM)
    # The observed series changes in weeks 10, 11, 13 and 14, and the forecast has the same direction in the last.
    # Both have two consecutive extreme weeks.
    expected = {
        "direction": 0.25,
        "amplitude_error": 1,
        "peak_agreement": 1,
        "drought_weeks_error": 2,
        "extremes": 2,
        "extremogram_error": 0,
    }
    assert {name: actual[name] for name in expected} == expected
    assert series.compute_extremogram(observed)[0].tolist() == [0.5] + [0] * 11


def test_yearly_indices_and_their_agreement_on_worked_examples():
    indices = series.compute_yearly_indices(np.array([[2, 2, 0, 3, 2, 4, 1, 2, 0, 0, 0.0]]), USDM)
    assert {name: values.item() for name, values in indices.items()} == {"weeks": 6, "spell": 3, "peak": 4, "p90": 3}
    observed = np.array([1.0, 2, 3])  # twice its absolute deviations make 4
    assert [series.compute_refined_agreement(observed, observed + error) for error in (0, 1, 4)] == pytest.approx(
        [1, 0.25, -2 / 3]
    )
    years = np.full(100, 2019)
    actual = series.compute_drought_indices(OBSERVED.reshape(6, 100) / 1.2, years, USDM)
    assert series.compute_index_agreement(actual, actual)["mean"] == 1


@pytest.mark.parametrize("problem_type", ["regression", "classification"])
def test_a_replicate_equals_resampling_whole_weeks(problem_type):
    week_indexes = np.arange(600) % 50
    bootstrap = Bootstrap(50, replicate_count=5)
    metric = get_default_metric(problem_type)
    statistics = metric.compute_statistics(Forecast(FORECAST), Observations(CURRENT, OBSERVED, USDM))
    losses = bootstrap.estimate_loss(metric, {0: statistics.sum_by_group(week_indexes, 50)}).replicates
    replicates = map(metric.from_loss, losses)
    for replicate, weights in zip(replicates, bootstrap.weights, strict=True):
        rows = np.arange(600).repeat(weights[week_indexes].astype(int))
        if problem_type == "classification":
            expected = metrics.f1_score(np.round(OBSERVED[rows]), np.round(FORECAST[rows]), average="macro")
        else:
            expected = metrics.mean_absolute_error(OBSERVED[rows], FORECAST[rows])
        assert replicate == pytest.approx(expected)
    assert bootstrap.block_length >= 8


def test_the_tuned_decision_beats_the_most_probable_class():
    rng = np.random.default_rng(2)
    probabilities = rng.dirichlet([3, 1.5, 0.8, 0.4, 0.2, 0.1], 20_000)
    observed, current = (rng.random((2, 20_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=2).clip(0, 5)
    predicted_classes = MacroF1DecisionRule.fit(probabilities[::2], current[::2], observed[::2])(
        probabilities[1::2], current[1::2]
    )
    assert (
        compute_macro_f1(compute_confusion_matrix(observed[1::2], predicted_classes, 6))
        > compute_macro_f1(compute_confusion_matrix(observed[1::2], probabilities[1::2].argmax(axis=1), 6)) + 0.01
    )
