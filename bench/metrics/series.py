"""Metrics that compare the temporal structure of forecast and observed series.

A series holds target values of shape (region, week). `years` is each week's calendar year, of shape (week,).
"""

from collections.abc import Iterator

import numpy as np

from bench.metrics.deterministic import divide_or_nan
from bench.protocol.target import TargetSpec

LAGS = np.arange(1, 13)  # in weeks
EXTREME_QUANTILE = 0.97
PEAK_TOLERANCE_WEEKS = 2
MIN_WEEKS_PER_YEAR = 26


def is_varying(series: np.ndarray) -> np.ndarray:
    """Return a mask of shape (region,) that is False where the series is constant."""
    return np.asarray(np.ptp(series, axis=1) > 0)


def compute_autocorrelation(series: np.ndarray) -> np.ndarray:
    """Return the autocorrelation at each of LAGS, of shape (region, lag)."""
    centred = series - series.mean(axis=1, keepdims=True)
    products = [np.einsum("ij,ij->i", centred[:, lag:], centred[:, :-lag]) for lag in LAGS]
    return divide_or_nan(np.column_stack(products), (centred**2).sum(axis=1, keepdims=True))


def compute_extremogram(series: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the extremogram, of shape (lag,), and the number of extreme values.

    The extremogram is the probability of an extreme value at each of LAGS after another, pooled over regions.
    """
    is_extreme = (series >= np.quantile(series, EXTREME_QUANTILE)).T.copy()  # by week, so that slices are contiguous
    probabilities = []
    for lag in LAGS:
        pair_count = int(np.count_nonzero(is_extreme[lag:] & is_extreme[:-lag]))
        probabilities.append(divide_or_nan(pair_count, int(np.count_nonzero(is_extreme[:-lag]))))
    return np.array(probabilities), int(np.count_nonzero(is_extreme))


def compute_realism_metrics(
    observed: np.ndarray,
    forecast: np.ndarray,
    years: np.ndarray,
    target_spec: TargetSpec,
) -> dict[str, float]:
    """Return the metrics of a `forecast` series against the `observed` one, by name.

    Regions in which either series is constant are excluded. Only the region counts are returned if no region remains,
    or if no year has MIN_WEEKS_PER_YEAR weeks.
    """
    is_included = is_varying(observed) & is_varying(forecast)
    region_counts = {"counties": int(is_included.sum()), "constant": int((~is_included).sum())}
    if not is_included.any() or not list(_split_by_year(observed, years)):
        return dict(region_counts)
    observed = observed[is_included]
    forecast = forecast[is_included]

    observed_mean = observed.mean(axis=1)
    forecast_mean = forecast.mean(axis=1)
    observed_std = observed.std(axis=1)
    forecast_std = forecast.std(axis=1)
    correlation = ((observed * forecast).mean(axis=1) - observed_mean * forecast_mean) / (observed_std * forecast_std)
    mean_ratio = forecast_mean / observed_mean
    std_ratio = forecast_std / observed_std
    kling_gupta_efficiency = 1 - np.sqrt((correlation - 1) ** 2 + (std_ratio - 1) ** 2 + (mean_ratio - 1) ** 2)

    observed_direction = np.sign(np.diff(observed))
    has_changed = observed_direction != 0
    has_same_direction = has_changed & (observed_direction == np.sign(np.diff(forecast)))

    amplitude_errors = []
    yearly_peak_offsets = []
    for observed_year, forecast_year in zip(
        _split_by_year(observed, years), _split_by_year(forecast, years), strict=True
    ):
        amplitude_errors.append(np.ptp(observed_year, axis=1) - np.ptp(forecast_year, axis=1))
        offsets = np.abs(observed_year.argmax(axis=1) - forecast_year.argmax(axis=1))
        yearly_peak_offsets.append(offsets[is_varying(observed_year)])
    peak_offsets = np.concatenate(yearly_peak_offsets)

    autocorrelation_errors = compute_autocorrelation(observed) - compute_autocorrelation(forecast)
    observed_extremogram, extreme_count = compute_extremogram(observed)
    forecast_extremogram, _ = compute_extremogram(forecast)
    observed_drought_weeks = _is_drought(observed, target_spec).sum(axis=1)
    forecast_drought_weeks = _is_drought(forecast, target_spec).sum(axis=1)
    return region_counts | {
        "correlation": _compute_nanmean(correlation),
        "spread_ratio": _compute_nanmean(std_ratio),
        "kge": _compute_nanmean(kling_gupta_efficiency),
        "direction": _compute_nanmean(has_same_direction.sum(axis=1) / has_changed.sum(axis=1)),
        "amplitude_error": _compute_nanmean(np.abs(amplitude_errors)),
        "peak_agreement": _compute_nanmean((peak_offsets <= PEAK_TOLERANCE_WEEKS).astype(float)),
        "peaks": len(peak_offsets),
        "autocorrelation_error": _compute_nanmean(np.abs(autocorrelation_errors)),
        "extremogram_error": _compute_nanmean(np.abs(observed_extremogram - forecast_extremogram)),
        "extremes": extreme_count,
        "drought_weeks_error": _compute_nanmean(np.abs(observed_drought_weeks - forecast_drought_weeks)),
    }


def compute_yearly_indices(series: np.ndarray, target_spec: TargetSpec) -> dict[str, np.ndarray]:
    """Return the drought indices of one year's `series`, each of shape (region,).

    They are the weeks in drought, the longest run of such weeks, the maximum value and the 90th percentile.
    """
    is_drought = _is_drought(series, target_spec)
    cumulative_weeks = is_drought.cumsum(axis=1, dtype=np.int16)
    run_lengths = cumulative_weeks - np.maximum.accumulate(cumulative_weeks * ~is_drought, axis=1)
    return {
        "weeks": cumulative_weeks[:, -1],
        "spell": run_lengths.max(axis=1),
        "peak": series.max(axis=1),
        "p90": np.quantile(series, 0.9, axis=1),
    }


def compute_drought_indices(
    series: np.ndarray,
    years: np.ndarray,
    target_spec: TargetSpec,
) -> dict[str, np.ndarray]:
    """Return each of the yearly indices, of shape (year * region,). Empty if there is no region or no usable year."""
    yearly_indices = [
        compute_yearly_indices(year_series, target_spec)
        for year_series in _split_by_year(series, years)
        if len(year_series)
    ]
    if not yearly_indices:
        return {}
    return {name: np.concatenate([indices[name] for indices in yearly_indices]) for name in yearly_indices[0]}


def compute_refined_agreement(observed: np.ndarray, forecast: np.ndarray) -> float:
    """Return the refined index of agreement of Willmott, Robeson and Matsuura (2012), from -1 to 1 (perfect)."""
    error = np.abs(forecast - observed).sum()
    deviation = 2 * np.abs(observed - observed.mean()).sum()
    return float(1 - divide_or_nan(error, deviation) if error <= deviation else deviation / error - 1)


def compute_index_agreement(observed: dict[str, np.ndarray], forecast: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the refined agreement of each index from `compute_drought_indices`, and their "mean"."""
    if not observed:
        return {}
    agreements = {name: compute_refined_agreement(observed[name], forecast[name]) for name in observed}
    return agreements | {"mean": _compute_nanmean(np.array(list(agreements.values())))}


def _split_by_year(series: np.ndarray, years: np.ndarray) -> Iterator[np.ndarray]:
    for year in np.unique(years):
        if (years == year).sum() >= MIN_WEEKS_PER_YEAR:
            yield series[:, years == year]


def _compute_nanmean(values: np.ndarray) -> float:
    """Return the mean of the values that are not NaN. Unlike `np.nanmean`, it does not warn if there are none."""
    return float(divide_or_nan(np.nansum(values), (~np.isnan(values)).sum()))


def _is_drought(series: np.ndarray, target_spec: TargetSpec) -> np.ndarray:
    return np.asarray(np.round(series) >= target_spec.drought_class)
