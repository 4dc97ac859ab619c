"""A model's loss on the tuning samples, and the rejection of a fit that the budget ended too early."""

import numpy as np

from bench.core.errors import BenchError
from bench.metrics.deterministic import forecast_persistence
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.registry import Metric, get_default_metric, get_metric
from bench.models.base import Examples, Model, Setup
from bench.protocol.target import to_class

MAX_LOSS_RATIO = 1.1  # relative to the baseline's loss


def compute_tuning_loss(metric: Metric, values: np.ndarray, tune: Examples) -> float:
    """Return the loss of `values`, which are broadcast to the shape of `tune.y` and clipped to the target's range.

    The horizons of a joint model are pooled.
    """
    target_spec = tune.inputs.target_spec
    forecast = Forecast(target_spec.clip(np.broadcast_to(values, tune.y.shape)).ravel())
    observations = Observations(_broadcast_current(tune).ravel(), tune.y.ravel(), target_spec)
    return float(metric.to_loss(metric.compute(forecast, observations)))


def reject_underfitted_model(
    model: Model, tune: Examples, setup: Setup, *, forecasts_level: bool = False, uses_squared_error: bool = False
) -> None:
    """Raise BenchError if the budget ended the fit before it matched a baseline on the tuning samples.

    Class probabilities are checked too, by the ranked probability score (RPS).

    Args:
        model: A fitted model. It is not checked unless its `clock_cut` is true.
        tune: The tuning samples.
        setup: Supplies the problem type.
        forecasts_level: True if the model forecasts the level and not the change. It can then lose to persistence
            even when fully fitted, so it need only beat a constant.
        uses_squared_error: True to evaluate a regression by RMSE, and not by MAE.
    """
    if not model.clock_cut:
        return
    metric = get_metric("rmse") if uses_squared_error and not setup.classify else get_default_metric(setup.target)
    output = model.predict(tune.inputs)
    forecast = output if isinstance(output, Forecast) else Forecast(output)
    loss = compute_tuning_loss(metric, forecast.values, tune)
    if forecasts_level:
        baseline_name = "a constant"
        constant = _fit_constant(tune.y, is_classifier=setup.classify, uses_squared_error=uses_squared_error)
        baseline_loss = compute_tuning_loss(metric, constant, tune)
        is_acceptable = loss < baseline_loss
    else:
        baseline_name = "persistence"
        baseline_loss = compute_tuning_loss(metric, forecast_persistence(_broadcast_current(tune), setup.target), tune)
        is_acceptable = loss <= MAX_LOSS_RATIO * baseline_loss
    if not is_acceptable:
        raise BenchError(
            f"The budget ended the fit while the model was underfitted: its {metric.title} loss on the tuning samples"
            f" is {loss:.3f}, against {baseline_loss:.3f} for {baseline_name}. Raise --budget."
        )
    if forecast.probabilities is not None:
        _reject_underfitted_probabilities(forecast.probabilities, tune, forecasts_level=forecasts_level)


def _broadcast_current(examples: Examples) -> np.ndarray:
    """Return each sample's last observation, in the shape of `examples.y`."""
    current = examples.inputs.current
    return np.broadcast_to(current if examples.y.ndim == 1 else current[:, None], examples.y.shape)


def _fit_constant(observed: np.ndarray, *, is_classifier: bool, uses_squared_error: bool) -> np.ndarray:
    if is_classifier:
        return np.asarray(np.bincount(to_class(observed).ravel()).argmax())
    return np.asarray(np.mean(observed) if uses_squared_error else np.median(observed))


def _reject_underfitted_probabilities(probabilities: np.ndarray, tune: Examples, *, forecasts_level: bool) -> None:
    """Compare the RPS with that of class frequencies, which depend on the current class unless `forecasts_level`."""
    class_count = tune.inputs.target_spec.class_count
    observed = to_class(tune.y).reshape(len(tune), -1)  # (sample, horizon)
    condition = np.zeros(len(tune), int) if forecasts_level else to_class(tune.inputs.current)
    cells = (condition[:, None], np.arange(observed.shape[1]))
    counts = np.full((class_count, observed.shape[1], class_count), 1 / class_count)  # a uniform prior of one sample
    np.add.at(counts, (*cells, observed), 1)
    frequencies = counts[cells] - np.eye(class_count)[observed]  # leave-one-out, so that the baseline is out of sample
    frequencies /= frequencies.sum(axis=2, keepdims=True)
    observations = Observations(_broadcast_current(tune).ravel(), observed.ravel(), tune.inputs.target_spec)
    model_rps, baseline_rps = (
        get_metric("rps").compute(Forecast(observations.current, scored.reshape(-1, class_count)), observations)
        for scored in (probabilities, frequencies)
    )
    if not model_rps <= MAX_LOSS_RATIO * baseline_rps:  # true for NaN too
        baseline_name = "class frequencies" if forecasts_level else "class frequencies given the current class"
        raise BenchError(
            "The budget ended the fit while the class probabilities were underfitted: their RPS on the tuning samples"
            f" is {model_rps:.4f}, against {baseline_rps:.4f} for {baseline_name}. Raise --budget."
        )
