"""Verification of one horizon's weekly forecasts as a time series per region, as DataFrames."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bench.data.dates import get_year
from bench.metrics.forecast import Observations
from bench.metrics.series import (
    LAGS,
    compute_autocorrelation,
    compute_drought_indices,
    compute_extremogram,
    compute_index_agreement,
    compute_realism_metrics,
    is_varying,
)
from bench.protocol.target import TargetSpec

OBSERVED = "observed"  # in the column `entry`, the name of the observed series


@dataclass(frozen=True, eq=False)
class SeriesDiagnostics:
    """The diagnostics of the regions that have a sample in every week.

    Each attribute lists the columns of its frame. A frame without rows may have no columns.

    Attributes:
        realism_metrics: entry, and those keys of `compute_realism_metrics` that are defined.
        index_agreement: entry, and those keys of `compute_index_agreement` that are defined.
        lag_curves: entry, lag (in weeks), autocorrelation and extremogram. It includes OBSERVED.
        example_series: entry, date and value, for the region with the largest variance. It includes OBSERVED.
        incomplete_region_count: The number of regions that are excluded for missing weeks.
    """

    realism_metrics: pl.DataFrame
    index_agreement: pl.DataFrame
    lag_curves: pl.DataFrame
    example_series: pl.DataFrame
    incomplete_region_count: int


def diagnose_series(
    forecasts: dict[str, np.ndarray],
    observations: Observations,
    region_indexes: np.ndarray,
    issue_days: np.ndarray,
    horizon: int,
) -> SeriesDiagnostics:
    """Arrange weekly samples as a series per region, and compare the forecast series with the observed ones.

    Args:
        forecasts: The forecast values by entry name, each of shape (sample,).
        observations: Of the same samples.
        region_indexes: Consecutive from 0, of shape (sample,).
        issue_days: Days since 1970-01-01, of shape (sample,).
        horizon: In weeks.
    """
    target_spec = observations.target_spec
    unique_issue_days, week_indexes = np.unique(issue_days, return_inverse=True)
    valid_days = unique_issue_days - target_spec.publication_lag + 7 * horizon
    years = get_year(valid_days)
    is_complete = np.bincount(region_indexes) == len(valid_days)
    sample_indexes = np.empty((len(is_complete), len(valid_days)), np.intp)
    sample_indexes[region_indexes, week_indexes] = np.arange(len(region_indexes))
    sample_indexes = sample_indexes[is_complete]
    observed = observations.observed[sample_indexes]
    forecast_series = {name: values[sample_indexes] for name, values in forecasts.items()}
    all_series = [(OBSERVED, observed), *forecast_series.items()]
    realism_rows = [
        {"entry": name, **compute_realism_metrics(observed, series, years, target_spec)}
        for name, series in forecast_series.items()
    ]
    return SeriesDiagnostics(
        realism_metrics=pl.DataFrame(realism_rows, infer_schema_length=None),
        index_agreement=_tabulate_index_agreement(observed, forecast_series, years, target_spec),
        lag_curves=_tabulate_lag_curves(observed, all_series),
        example_series=_tabulate_example_series(observed, all_series, valid_days),
        incomplete_region_count=int(np.count_nonzero(~is_complete)),
    )


def _tabulate_index_agreement(
    observed: np.ndarray, forecast_series: dict[str, np.ndarray], years: np.ndarray, target_spec: TargetSpec
) -> pl.DataFrame:
    observed_indices = compute_drought_indices(observed, years, target_spec)
    rows = []
    for name, series in forecast_series.items():
        indices = compute_drought_indices(series, years, target_spec)
        rows.append({"entry": name, **compute_index_agreement(observed_indices, indices)})
    return pl.DataFrame(rows)


def _tabulate_lag_curves(observed: np.ndarray, all_series: list[tuple[str, np.ndarray]]) -> pl.DataFrame:
    """Each curve covers the regions in which both the observed series and that series vary."""
    is_observed_varying = is_varying(observed)
    frames = []
    for name, series in all_series:
        varying_series = series[is_observed_varying & is_varying(series)]
        if len(varying_series) and series.shape[1] > 2 * LAGS[-1]:
            columns = {
                "entry": name,
                "lag": LAGS,
                "autocorrelation": compute_autocorrelation(varying_series).mean(axis=0),
                "extremogram": compute_extremogram(varying_series)[0],
            }
            frames.append(pl.DataFrame(columns))
    return pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame()


def _tabulate_example_series(
    observed: np.ndarray, all_series: list[tuple[str, np.ndarray]], valid_days: np.ndarray
) -> pl.DataFrame:
    if not len(observed):
        return pl.DataFrame()
    region_index = observed.std(axis=1).argmax()
    dates = pl.Series(valid_days, dtype=pl.Int32).cast(pl.Date)
    frames = [
        pl.DataFrame({"entry": name, "date": dates, "value": series[region_index]}) for name, series in all_series
    ]
    return pl.concat(frames, how="vertical_relaxed")
