"""The table in forecasts.parquet. Its column names are part of the stored format."""

import numpy as np
import polars as pl

from bench.data.panel import Panel
from bench.metrics.forecast import QUANTILE_LEVELS, Forecast, Observations
from bench.protocol.samples import Samples, get_current_values, get_observed_values
from bench.protocol.target import TargetSpec
from bench.storage.result import Result

SAMPLE_COLUMNS = ("part", "region", "issued", "current", "target")
WEATHER_FORECAST_COLUMN = "has_weather_forecast"  # present if the data has an archive of weather forecasts
QUANTILE_COLUMNS = [f"q{round(100 * level)}" for level in QUANTILE_LEVELS]


def make_sample_rows(panel: Panel, samples: Samples, partition: str, horizon: int) -> pl.DataFrame:
    """Return a row per sample. The column `target` holds the observation `horizon` weeks after `issued`."""
    rows = pl.DataFrame(
        {
            "part": pl.repeat(partition, len(samples), eager=True),
            "region": pl.Series(panel.region_ids).gather(samples.region_indexes),
            "issued": pl.Series(samples.issue_days).cast(pl.Date),
            "current": get_current_values(panel, samples),
            "target": get_observed_values(panel, samples, horizon),
        }
    )
    if panel.forecasts:
        has_forecast = panel.forecasts.find_runs(samples.region_indexes, samples.issue_days) >= 0
        rows = rows.with_columns(pl.Series(WEATHER_FORECAST_COLUMN, has_forecast))
    return rows


def add_forecast(rows: pl.DataFrame, forecast: Forecast, target_spec: TargetSpec) -> pl.DataFrame:
    """Return sample rows with a forecast of one horizon, clipped to the target's range."""
    rows = rows.select(pl.selectors.by_name(*SAMPLE_COLUMNS, WEATHER_FORECAST_COLUMN, require_all=False))
    rows = rows.with_columns(forecast=target_spec.clip(forecast.values.astype(np.float32)))
    if forecast.probabilities is not None:
        probabilities = forecast.probabilities.astype(np.float32)
        rows = rows.hstack(pl.DataFrame(probabilities, target_spec.probability_columns, orient="row"))
    if forecast.quantiles is not None:
        quantiles = target_spec.clip(forecast.quantiles.astype(np.float32))
        rows = rows.hstack(pl.DataFrame(quantiles, QUANTILE_COLUMNS, orient="row"))
    return rows


def _list_columns(target_spec: TargetSpec, attribute: str) -> list[str]:
    return {"values": [], "probabilities": target_spec.probability_columns, "quantiles": QUANTILE_COLUMNS}[attribute]


def has_forecast_columns(result: Result, attribute: str) -> bool:
    """Return True if a successful result stores the Forecast attribute "values", "probabilities" or "quantiles"."""
    return set(_list_columns(result.target_spec, attribute)) <= set(result.forecast_columns)


def read_forecast(result: Result, partition: str, attribute: str = "values") -> Forecast:
    """Return a partition's values, and the Forecast's `attribute` if the result stores it."""
    columns = _list_columns(result.target_spec, attribute) if has_forecast_columns(result, attribute) else []
    return to_forecast(result.read_forecasts(partition, ["forecast", *columns]), result.target_spec)


def to_forecast(rows: pl.DataFrame, target_spec: TargetSpec) -> Forecast:
    """Return the forecast in a table, with its probabilities and quantiles if the table has them."""
    optional_arrays = (
        rows.select(columns).to_numpy() if columns[0] in rows.columns else None
        for columns in (target_spec.probability_columns, QUANTILE_COLUMNS)
    )
    return Forecast(rows["forecast"].to_numpy(), *optional_arrays)


def to_observations(rows: pl.DataFrame, target_spec: TargetSpec) -> Observations:
    """Return the observations in a table."""
    return Observations(rows["current"].to_numpy(), rows["target"].to_numpy(), target_spec)
