"""Turning a job's forecasts, or its failure, into what is stored."""

import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from bench.data.panel import Panel
from bench.execution.environment import describe_environment
from bench.execution.job import Job
from bench.metrics.deterministic import compute_confusion_matrix, compute_peirce_score
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.reference import make_references
from bench.metrics.registry import METRICS
from bench.storage.forecast_table import add_forecast, to_forecast, to_observations
from bench.storage.metric_sums import METRIC_SUMS_FILE, compute_metric_sums, encode_metric_sums
from bench.storage.result import METRIC_PREFIXES, Outcome, Result
from bench.storage.schema import FitMetadata


def make_region_file(panel: Panel) -> dict[str, bytes]:
    """Return regions.parquet, by name, with each region's identifier, coordinates and any area."""
    coordinates = panel.get_coordinates()
    lat, lon = np.full((2, len(panel.region_ids)), np.nan) if coordinates is None else coordinates.T
    regions = pl.DataFrame({"region": panel.region_ids, "lat": lat, "lon": lon})
    if "area" in panel.static_names:
        regions = regions.with_columns(area=panel.static[:, panel.static_names.index("area")])
    return {"regions.parquet": _to_parquet(regions)}


def make_outcome(
    job: Job,
    problem_type: str,
    horizon: int,
    partitions: Mapping[str, tuple[pl.DataFrame, Forecast]],
    metadata: FitMetadata,
    notes: dict[str, Any],
    files: dict[str, bytes],
    transition_table: np.ndarray | None,
) -> Outcome:
    """Score one of a job's outputs.

    `partitions` holds the sample rows and the forecast of each scored partition, and `transition_table` the reference
    probabilities of the horizon.
    """
    target_spec = job.task.target
    result = _make_result(job, problem_type, horizon)
    tables: list[pl.DataFrame] = []
    clipped_count = 0
    sums_by_partition = {}
    for partition, (sample_rows, forecast) in partitions.items():
        table = add_forecast(sample_rows, forecast, target_spec)
        stored_forecast = to_forecast(table, target_spec)
        observations = to_observations(table, target_spec)
        issue_days = table["issued"].to_physical().to_numpy()
        references = make_references(observations, issue_days, problem_type, transition_table)
        sums = sums_by_partition[partition] = compute_metric_sums(stored_forecast, references, observations, issue_days)
        for name, value in summarize_metrics(sums, stored_forecast, observations).items():
            result.metrics[METRIC_PREFIXES[partition] + name] = None if math.isnan(value) else value
        if partition == "test":
            files = files | {"confusion.csv": _make_confusion_table(stored_forecast, observations)}
        clipped_count += int((stored_forecast.values != forecast.values.astype(np.float32)).sum())
        result.rows[partition] = (sum(map(len, tables)), len(table))
        tables.append(table)
    result.fit = metadata.model_copy(update={"clipped": clipped_count})
    result.notes = notes
    forecast_file = _to_parquet(pl.concat(tables))
    sums_file = encode_metric_sums(sums_by_partition, transition_table, forecast_file)
    return Outcome(result, files | {"forecasts.parquet": forecast_file, METRIC_SUMS_FILE: sums_file})


def summarize_metrics(sums: dict[str, np.ndarray], forecast: Forecast, observations: Observations) -> dict[str, float]:
    """Return each registered metric and its skill by column name, with the sample count, bias and Peirce score."""
    values: dict[str, float] = {"n": len(forecast.values)}
    for metric in METRICS:
        value, reference_value = (
            float(metric.compute_from_sums(sums[name].sum(axis=0))) if name in sums else math.nan
            for name in (metric.name, f"{metric.name}/reference")
        )
        values[metric.column] = value
        values[f"{metric.column}_skill"] = float(metric.compute_skill(value, reference_value))
    counts = compute_confusion_matrix(observations.observed, forecast.values, observations.target_spec.class_count)
    values["bias"] = float(np.subtract(forecast.values, observations.observed, dtype=float).mean())
    values["peirce"] = compute_peirce_score(counts)
    return values


def make_failure_outcomes(job: Job, status: str, error: str, log: bytes) -> list[Outcome]:
    """Return a failed outcome for each of a job's outputs."""
    failure = {"status": status, "error": error}
    return [Outcome(_make_result(job, *output).model_copy(update=failure), {"log.txt": log}) for output in job.outputs]


def _make_result(job: Job, problem_type: str, horizon: int) -> Result:
    return Result(
        key=job.compute_key(problem_type, horizon),
        task=job.task.name,
        label=job.data.label,
        model=job.preset.name,
        target=problem_type,
        split=job.split,
        year=job.year,
        horizon=horizon,
        seed=job.seed,
        verified=job.request.file is None,
        tuned_on="validation" if job.split == "fixed" else "tuning",
        job=job.to_record(),
        environment=describe_environment(),
    )


def _make_confusion_table(forecast: Forecast, observations: Observations) -> bytes:
    labels = observations.target_spec.labels
    counts = compute_confusion_matrix(observations.observed, forecast.values, len(labels))
    table = pl.DataFrame(counts, [f"forecast {label}" for label in labels], orient="row")
    return table.insert_column(0, pl.Series("observed", labels)).write_csv().encode()


def _to_parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, row_group_size=65_536)
    return buffer.getvalue()
