"""Calling a fitted model's `predict` in batches, and validating its output."""

from math import ceil

import numpy as np

from bench.core.errors import BenchError
from bench.features.inputs import Inputs, expand_to_model_view
from bench.metrics.forecast import QUANTILE_LEVELS, Forecast, concatenate_forecasts
from bench.models.base import Model

BATCH_SIZE = 16_384


def predict_in_batches(model: Model, inputs: Inputs, problem_type: str, *, by_date: bool) -> Forecast:
    """Return the validated float32 forecast of all `inputs`, in their order.

    Args:
        model: A fitted model.
        inputs: The samples to forecast.
        problem_type: What `model` was fitted for.
        by_date: Whether to pass one issue date at a time, in order, so that no later sample can be read.
    """
    if by_date:
        order = np.argsort(inputs.issued, kind="stable")
        batches = np.split(order, np.flatnonzero(np.diff(inputs.issued[order])) + 1)
    else:
        batches = np.array_split(np.arange(len(inputs)), ceil(len(inputs) / BATCH_SIZE))
    forecast = concatenate_forecasts([_predict_batch(model, inputs[rows], problem_type) for rows in batches])
    return forecast[np.argsort(np.concatenate(batches))]


def _predict_batch(model: Model, inputs: Inputs, problem_type: str) -> Forecast:
    model_inputs, rows = expand_to_model_view(inputs)
    output = model.predict(model_inputs)
    forecast = output if isinstance(output, Forecast) else Forecast(output)
    shape = (len(model_inputs), inputs.horizon_count) if model.joint else (len(model_inputs),)
    values = _to_array("values", forecast.values, shape)[rows]
    if not np.isfinite(values).all():
        raise BenchError("predict returned NaN or infinity. Missing inputs are NaN: impute or mask them.")
    if problem_type == "classification" and (values != np.round(values)).any():
        raise BenchError("predict returned non-integer values. Return class indexes when setup.classify is true.")
    probabilities = None
    if forecast.probabilities is not None:
        probabilities = _to_array("probabilities", forecast.probabilities, (*shape, inputs.target_spec.class_count))[
            rows
        ]
        if not ((probabilities >= -1e-6).all() and np.allclose(probabilities.sum(axis=-1), 1, atol=1e-3)):
            raise BenchError("predict returned probabilities that are negative or do not sum to 1. Normalise them.")
        probabilities = probabilities.clip(0, 1)
    quantiles = None
    if forecast.quantiles is not None:
        quantiles = _to_array("quantiles", forecast.quantiles, (*shape, len(QUANTILE_LEVELS)))[rows]
        if not (np.isfinite(quantiles).all() and (np.diff(quantiles) >= -1e-4).all()):
            raise BenchError(
                "predict returned quantiles that are not finite or decrease. Sort them along the last axis."
            )
    return Forecast(values, probabilities, quantiles)


def _to_array(name: str, output: np.ndarray, expected_shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(output, np.float32)
    if array.shape != expected_shape:
        raise BenchError(f"predict returned {name} of shape {array.shape}. The expected shape is {expected_shape}.")
    return array
