"""Scalers of the weather variables and the static columns. Missing values are ignored."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.data.panel import Panel
from bench.features.cache import get_or_build_arrays
from bench.protocol.folds import Fold
from bench.protocol.task import Task


def fit_scaler(values: np.ndarray, method: str) -> tuple[float, float]:
    """Return the centre and scale of `values`. A scale of 0 is replaced by 1.

    Args:
        values: Any shape.
        method: "robust" (median and interquartile range), "standard" (mean and standard deviation) or "none".
    """
    if method == "none":
        return 0.0, 1.0
    valid_values = values[~np.isnan(values)]
    if not len(valid_values):
        return 0.0, 1.0
    if method == "standard":
        centre = valid_values.mean(dtype=float)
        scale = valid_values.std(dtype=float, ddof=1) if valid_values.min() != valid_values.max() else 0
    else:
        import polars as pl

        # NumPy's quantiles are several times slower, and so is its sort on some processors.
        quartiles = pl.Series(valid_values.astype(float)).quantile([0.25, 0.5, 0.75], "linear")
        lower_quartile, centre, upper_quartile = np.array(quartiles)
        scale = upper_quartile - lower_quartile
    return float(centre), float(scale) or 1.0


def fit_weather_scalers(fold: Fold) -> np.ndarray:
    """Return each variable's centre and scale, of shape (variable, 2).

    They are fitted on `fold.training_days`, without `fold.holdout_regions`.
    """
    panel = fold.panel
    method = fold.task.scaling.weather
    first_index, last_index = (day - panel.first_day for day in fold.training_days)
    training_weather = panel.weather[:, :, max(first_index, 0) : max(last_index + 1, 0)]

    def fit_layer(layer: np.ndarray) -> tuple[float, float]:
        if fold.holdout_regions:
            layer = np.delete(layer, list(fold.holdout_regions), axis=0)
        return fit_scaler(layer, method)

    def write_scales(directory: Path) -> None:
        with ThreadPoolExecutor(2) as pool:
            scales = list(pool.map(fit_layer, training_weather))
        np.save(directory / "scales.npy", np.array(scales, np.float32).reshape(-1, 2))

    key = ["scales", first_index, last_index, method, fold.holdout_regions]
    return np.array(get_or_build_arrays(panel, key, write_scales)["scales"])


def scale_static_columns(panel: Panel, task: Task, holdout_regions: tuple[int, ...] = ()) -> np.ndarray:
    """Return the static columns, of shape (region, column), with scalers that are fitted without `holdout_regions`."""
    training_static = np.delete(panel.static, list(holdout_regions), axis=0)
    scales = np.array([fit_scaler(column, task.scaling.static) for column in training_static.T]).reshape(-1, 2)
    return ((panel.static - scales[:, 0]) / scales[:, 1]).astype(np.float32)
