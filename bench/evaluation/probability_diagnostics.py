"""Reliability, discrimination and economic value of an entry's event probabilities, averaged over its seeds."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from bench.core.errors import BenchError
from bench.evaluation.boards import Board, read_observations
from bench.evaluation.entries import Entry
from bench.metrics.deterministic import divide_or_nan
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.probabilistic import (
    COST_LOSS_RATIOS,
    THRESHOLD_COUNT,
    compute_economic_value,
    compute_reliability,
    compute_roc_area,
    compute_roc_curve,
    get_event,
)
from bench.storage.forecast_table import has_forecast_columns

EVENTS = ("onset", "drought", "worsening")
TABLE_NAMES = ("reliability", "roc", "roc_area", "economic_value")
ROC_THRESHOLDS = (0, 0.001, 0.002, 0.005, *COST_LOSS_RATIOS, 1)


def build_probability_tables(boards: Sequence[Board]) -> dict[str, pl.DataFrame]:
    """Return the tables of `diagnose_probabilities` for all boards and horizons, with identifying columns."""
    frames = defaultdict(list)
    for board in boards:
        result = board.latest_result
        identity = {"board": board.title, "task": result.task, "label": result.label, "target": board.problem_type}
        for horizon in board.horizons:
            keys = [pl.lit(value).alias(name) for name, value in (identity | {"horizon": horizon}).items()]
            for name, frame in diagnose_probabilities(board, board.entries, horizon).items():
                if not frame.is_empty():
                    frames[name].append(frame.select(*keys, pl.all()))
    if not frames:
        raise BenchError("No matching result has class probabilities. Run a model that gives them, such as lightgbm.")
    return {name: pl.concat(parts) for name, parts in frames.items()}


def diagnose_probabilities(board: Board, entries: Sequence[Entry], horizon: int) -> dict[str, pl.DataFrame]:
    """Return these tables for the `entries` that have probabilities. Each starts with the columns entry and event.

    - reliability: forecast_probability, observed_frequency and sample_count, by probability bin.
    - roc: threshold, false_alarm_rate and hit_rate.
    - roc_area: roc_area and base_rate.
    - economic_value: cost_loss_ratio and value.
    """
    frames: dict[str, list[pl.DataFrame]] = {name: [] for name in TABLE_NAMES}
    observations = None
    for entry in entries:
        results_by_seed = board.get_results_by_seed(entry, horizon).values()
        if not results_by_seed or not has_forecast_columns(entry.first_result, "probabilities"):
            continue
        observations = observations or read_observations(next(iter(results_by_seed)), board.partition)[1]
        forecasts = [board.read_forecast(results, "probabilities") for results in results_by_seed]
        for event in EVENTS:
            for name, frame in _diagnose_event(event, forecasts, observations).items():
                frames[name].append(
                    frame.select(pl.lit(entry.name).alias("entry"), pl.lit(event).alias("event"), pl.all())
                )
    return {name: pl.concat(parts) if parts else pl.DataFrame() for name, parts in frames.items()}


def _diagnose_event(event: str, forecasts: Sequence[Forecast], observations: Observations) -> dict[str, pl.DataFrame]:
    probabilities = []
    for forecast in forecasts:
        at_risk, probability, is_observed = get_event(event, forecast, observations)
        probabilities.append(probability[at_risk])
    is_observed = is_observed[at_risk]
    base_rate = float(divide_or_nan(is_observed.sum(), len(is_observed)))
    curves = np.array([compute_roc_curve(probability, is_observed) for probability in probabilities])
    false_alarm_rate, hit_rate = curves.mean(axis=0)
    indexes = np.round(np.array(ROC_THRESHOLDS) * THRESHOLD_COUNT).astype(int)
    reliability = tabulate_reliability(np.concatenate(probabilities), np.tile(is_observed, len(forecasts)))
    return {
        "reliability": reliability.with_columns(pl.col("sample_count") / len(forecasts)),
        "roc": pl.DataFrame(
            {
                "threshold": np.array(ROC_THRESHOLDS),
                "false_alarm_rate": false_alarm_rate[indexes],
                "hit_rate": hit_rate[indexes],
            }
        ),
        "roc_area": pl.DataFrame(
            {"roc_area": np.mean([compute_roc_area(*curve) for curve in curves]), "base_rate": base_rate}
        ),
        "economic_value": pl.DataFrame(
            {
                "cost_loss_ratio": COST_LOSS_RATIOS,
                "value": compute_economic_value(false_alarm_rate, hit_rate, base_rate),
            }
        ),
    }


def tabulate_reliability(probabilities: np.ndarray, has_occurred: np.ndarray) -> pl.DataFrame:
    """Return forecast_probability, observed_frequency and sample_count of each probability bin that has samples.

    Args:
        probabilities: The forecast probability of an event, of shape (sample,).
        has_occurred: Whether the event occurred, of shape (sample,).
    """
    names = ("forecast_probability", "observed_frequency", "sample_count")
    bins = pl.DataFrame(dict(zip(names, compute_reliability(probabilities, has_occurred), strict=True)))
    return bins.filter(pl.col("sample_count") > 0)
