"""Detailed verification of one horizon of a board, as DataFrames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from bench.evaluation.boards import Board, read_observations
from bench.evaluation.entries import Entry
from bench.evaluation.probability_diagnostics import diagnose_probabilities
from bench.evaluation.series_diagnostics import SeriesDiagnostics, diagnose_series
from bench.evaluation.strata import Strata, stratify_samples
from bench.metrics.deterministic import (
    compute_class_f1,
    compute_confusion_matrix,
    compute_peirce_score,
    compute_skill,
    divide_or_nan,
    forecast_persistence,
)
from bench.metrics.events import compute_event_metrics
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.registry import METRICS
from bench.storage.result import Result

TOP_FEATURE_COUNT = 12
QUANTILE_LEVELS = 1 - np.geomspace(1, 0.001, 40)
STRATIFICATION_TITLES = {"region": "climate region", "season": "season of issue", "class": "initial class"}


@dataclass(frozen=True, eq=False)
class HorizonDiagnostics:
    """The diagnostics of one horizon. Each attribute lists the columns of its frame, which may have none if empty.

    Event and probability tables average over an entry's seeds, and the others show its lowest seed.

    Attributes:
        horizon: In weeks.
        regions: region, lat and lon of the scored regions.
        deterministic_metrics: entry, the metrics of point forecasts, bias, peirce and class_f1 (a list by class).
        confusion_matrix: entry (the first only), observed_label, sample_count and forecast_counts (a list by class).
        event_metrics: entry, event and the keys of `compute_event_metrics`.
        probabilities: The tables of `diagnose_probabilities`.
        quantiles: entry, observed and forecast, at QUANTILE_LEVELS.
        feature_importance: entry, feature and share, for the entries that store importances.
        stratified_skill: stratification, stratum, entry, skill (of MAE, against persistence) and sample_count.
        regional_mae_reduction: entry and mae_reduction, with a row per entry and row of `regions`.
        series: None unless the samples are weekly.
    """

    horizon: int
    regions: pl.DataFrame
    deterministic_metrics: pl.DataFrame
    confusion_matrix: pl.DataFrame
    event_metrics: pl.DataFrame
    probabilities: dict[str, pl.DataFrame]
    quantiles: pl.DataFrame
    feature_importance: pl.DataFrame
    stratified_skill: pl.DataFrame
    regional_mae_reduction: pl.DataFrame
    series: SeriesDiagnostics | None


def diagnose_horizon(board: Board, entries: Sequence[Entry], horizon: int) -> HorizonDiagnostics:
    """Compute all diagnostics of one horizon from the stored forecasts.

    Args:
        board: Must have a successful result at `horizon`.
        entries: The board's entries, in the order of the returned rows.
        horizon: In weeks.
    """
    available = board.get_results_by_entry(horizon)
    results_by_name = {entry.name: available[entry] for entry in entries if entry in available}
    first_name, first_results = next(iter(results_by_name.items()))
    issue_days, observations = read_observations(first_results, board.partition)
    regions, region_indexes = _read_regions(board, first_results)
    forecasts = {name: board.read_forecast(results).values for name, results in results_by_name.items()}
    persistence = forecast_persistence(observations.current, board.problem_type)
    samples = board.read_columns(first_results, ["region", "issued", "current"])
    stratifications = {
        title: stratify_samples(name, samples, first_results[0])
        for name, title in STRATIFICATION_TITLES.items()
        if name != "region" or board.latest_result.job.task.source.has_us_counties
    }
    is_weekly = board.is_backtest or board.latest_result.job.task.sampling == "weekly"
    return HorizonDiagnostics(
        horizon=horizon,
        regions=regions,
        deterministic_metrics=_tabulate_deterministic_metrics(forecasts, observations),
        confusion_matrix=_tabulate_confusion_matrix(first_name, forecasts[first_name], observations),
        event_metrics=_tabulate_event_metrics(board, entries, observations, horizon),
        probabilities=diagnose_probabilities(board, entries, horizon),
        quantiles=_tabulate_quantiles(forecasts, observations),
        feature_importance=_concatenate(
            [_read_feature_importance(name, results[-1]) for name, results in results_by_name.items()]
        ),
        stratified_skill=_tabulate_stratified_skill(forecasts, persistence, observations, stratifications),
        regional_mae_reduction=_tabulate_mae_reduction(forecasts, persistence, observations, region_indexes),
        series=diagnose_series(forecasts, observations, region_indexes, issue_days, horizon) if is_weekly else None,
    )


def sum_absolute_errors(values: np.ndarray, observed: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    """Return the total absolute error of each group, of shape (group_count,). The arrays have shape (sample,)."""
    return np.bincount(groups, np.abs(values - observed), group_count)


def _concatenate(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    non_empty = [frame for frame in frames if not frame.is_empty()]
    return pl.concat(non_empty, how="vertical_relaxed") if non_empty else pl.DataFrame()


def _read_regions(board: Board, results: Sequence[Result]) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the table of the scored regions, and each sample's row index in it."""
    region_ids = board.read_columns(results, ["region"]).to_series()
    regions = results[0].read_regions().filter(pl.col("region").is_in(region_ids.unique().implode()))
    return regions, region_ids.cast(pl.Enum(regions["region"])).to_physical().to_numpy().astype(int)


def _tabulate_deterministic_metrics(forecasts: dict[str, np.ndarray], observations: Observations) -> pl.DataFrame:
    rows = []
    for name, values in forecasts.items():
        counts = compute_confusion_matrix(observations.observed, values, observations.target_spec.class_count)
        rows.append(
            {
                "entry": name,
                **{
                    metric.column: metric.compute(Forecast(values), observations)
                    for metric in METRICS
                    if metric.uses == "values"
                },
                "bias": np.subtract(values, observations.observed, dtype=float).mean(),
                "peirce": compute_peirce_score(counts),
                "class_f1": compute_class_f1(counts).tolist(),
            }
        )
    return pl.DataFrame(rows)


def _tabulate_confusion_matrix(name: str, values: np.ndarray, observations: Observations) -> pl.DataFrame:
    counts = compute_confusion_matrix(observations.observed, values, observations.target_spec.class_count)
    return pl.DataFrame(
        {
            "entry": name,
            "observed_label": observations.target_spec.labels,
            "sample_count": counts.sum(axis=1),
            "forecast_counts": counts.tolist(),
        }
    )


def _tabulate_event_metrics(
    board: Board, entries: Sequence[Entry], observations: Observations, horizon: int
) -> pl.DataFrame:
    rows = []
    for entry in entries:
        for results in board.get_results_by_seed(entry, horizon).values():
            values = board.read_forecast(results).values
            metrics_by_event = compute_event_metrics(
                observations.current, observations.observed, values, horizon, observations.target_spec
            )
            rows += [{"entry": entry.name, "event": event, **metrics} for event, metrics in metrics_by_event.items()]
    return pl.DataFrame(rows).fill_nan(None).group_by("entry", "event", "events", maintain_order=True).mean()


def _compute_quantiles(values: np.ndarray) -> np.ndarray:
    """For this many levels, one sort is twice as fast as `np.quantile`."""
    return np.asarray(np.interp(QUANTILE_LEVELS * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def _tabulate_quantiles(forecasts: dict[str, np.ndarray], observations: Observations) -> pl.DataFrame:
    observed = _compute_quantiles(observations.observed)
    return pl.concat(
        pl.DataFrame({"entry": name, "observed": observed, "forecast": _compute_quantiles(values)})
        for name, values in forecasts.items()
    )


def _read_feature_importance(name: str, result: Result) -> pl.DataFrame:
    path = result.directory / "importance.csv"
    table = pl.read_csv(path, glob=False, infer_schema=False) if path.exists() else pl.DataFrame()
    if not {"feature", "importance"} <= set(table.columns):
        return pl.DataFrame()
    importance = pl.col("importance").cast(pl.Float64, strict=False).fill_null(0)
    shares = table.select("feature", share=importance / importance.sum(), entry=pl.lit(name))
    return shares.sort("share", "feature").tail(TOP_FEATURE_COUNT)


def _tabulate_stratified_skill(
    forecasts: dict[str, np.ndarray],
    persistence: np.ndarray,
    observations: Observations,
    stratifications: dict[str, Strata],
) -> pl.DataFrame:
    """`stratifications` holds the strata by title. Empty strata are omitted."""
    frames = []
    for stratification, strata in stratifications.items():
        groups = strata.indexes
        sample_counts = np.bincount(groups, minlength=len(strata.names))
        reference_errors = sum_absolute_errors(persistence, observations.observed, groups, len(strata.names))
        for name, values in forecasts.items():
            errors = sum_absolute_errors(values, observations.observed, groups, len(strata.names))
            columns = {
                "stratification": stratification,
                "stratum": strata.names,
                "entry": name,
                "skill": compute_skill(errors, reference_errors),
                "sample_count": sample_counts,
            }
            frames.append(pl.DataFrame(columns))
    return pl.concat(frames).filter(pl.col("sample_count") > 0)


def _tabulate_mae_reduction(
    forecasts: dict[str, np.ndarray], persistence: np.ndarray, observations: Observations, region_indexes: np.ndarray
) -> pl.DataFrame:
    """Persistence's MAE minus the entry's, by region. Unlike skill, it is defined where the target is constant."""
    sample_counts = np.bincount(region_indexes)
    reference_errors = sum_absolute_errors(persistence, observations.observed, region_indexes, len(sample_counts))
    frames = []
    for name, values in forecasts.items():
        errors = sum_absolute_errors(values, observations.observed, region_indexes, len(sample_counts))
        reduction = divide_or_nan(reference_errors - errors, sample_counts)
        frames.append(pl.DataFrame({"entry": name, "mae_reduction": reduction}))
    return pl.concat(frames)
