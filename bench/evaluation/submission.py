"""Scoring forecasts that were made outside the harness."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from bench.core.errors import BenchError, require_choice
from bench.data.readers.key_encoding import KeyEncoder, normalize_region_id
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.execution.fit import fit_reference
from bench.execution.job import Job, describe_data
from bench.execution.outcomes import make_outcome, make_region_file
from bench.models.presets import Preset
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.protocol.task import PROBLEM_TYPES, Task, load_task
from bench.storage.forecast_table import QUANTILE_COLUMNS, make_sample_rows, to_forecast
from bench.storage.mlflow_sync import Tracker
from bench.storage.result import Result, validate_entry_name
from bench.storage.schema import FitMetadata, RequestRecord
from bench.storage.store import Store

KEY_COLUMNS = ["region", "issued", "horizon"]
RANGE_TOLERANCE = 2  # in classes. A forecast this far outside the target's range is clipped; one further is rejected
PROBABILITY_SUM_TOLERANCE = 0.011


def score_submission(
    task_name: str,
    path: Path,
    name: str,
    data: str | Path | None,
    problem_type: str,
    states: Sequence[str],
    store: Store,
) -> list[Result]:
    """Validate and score a submission file, and return its stored, unverified results: one per horizon.

    Args:
        task_name: A task's name or path.
        path: The completed template of `bench export`, as CSV or Parquet.
        name: The model name on the leaderboard.
        data: The data's location. None means the task's own.
        problem_type: "regression" or "classification".
        states: The same US states as in the export. Empty means all regions.
        store: Where the results are saved.
    """
    validate_entry_name(name)
    if not path.is_file():
        raise BenchError(f"There is no file {path}. Check the path.")
    require_choice("target", problem_type, PROBLEM_TYPES)
    dataset = Dataset.load(load_task(task_name), data, states)
    fold = make_fold(dataset)
    data_record = describe_data(fold)
    table = Table(path, ["fips", "issued", "horizon", "forecast"])
    submitted_rows = _read_rows(table, dataset)
    _validate_rows(table, submitted_rows, dataset.task, problem_type)
    rows_by_horizon = _join_test_samples(table, submitted_rows.cast({"horizon": pl.Int32}), dataset)
    results = []
    for horizon, rows in rows_by_horizon.items():
        job = Job(
            task=dataset.task,
            data=data_record,
            preset=Preset(name=name, model="submission", budget=None),
            code=hashlib.sha256(rows.drop(ROW_NUMBER).write_csv().encode()).hexdigest()[:16],
            problem_types=(problem_type,),
            horizons=(horizon,),
            request=RequestRecord(task=task_name, file=path.name),
        )
        partitions = {"test": (rows, to_forecast(rows, dataset.task.target))}
        files = make_region_file(dataset.panel)
        outcome = make_outcome(
            job, problem_type, horizon, partitions, FitMetadata(), {}, files, fit_reference(fold, horizon)
        )
        with store.claim_job(job.keys[0], job.title, wait=True) as claim:
            results.append(store.find_result(job.keys[0]) or store.save(outcome, claim))
    store.mark_current(results, store.load_results().values())
    Tracker(store).sync_or_warn(results)
    return results


def _find_optional_columns(table: Table, names: list[str], description: str) -> list[str]:
    """Return `names` if the table has all of them, or an empty list if it has none."""
    present = [name for name in names if name in table.columns]
    if present and present != names:
        raise table.make_error(
            None, f"it has {', '.join(present)}. {description} need all of {names[0]} to {names[-1]}."
        )
    return present


def _read_rows(table: Table, dataset: Dataset) -> pl.DataFrame:
    value_columns = ["horizon", "forecast"]
    value_columns += _find_optional_columns(table, dataset.task.target.probability_columns, "Class probabilities")
    value_columns += _find_optional_columns(table, QUANTILE_COLUMNS, "Quantiles")
    batches = list(table.read_batches(["fips", "issued"], value_columns))
    if not batches:
        raise table.make_error(None, "it has no rows. Fill in the template from `bench export`.")
    rows = pl.concat(batches)
    region_encoder = KeyEncoder(table, "fips")
    date_encoder = KeyEncoder(table, "issued")
    region_codes = region_encoder.encode_batch(rows)
    date_codes = date_encoder.encode_batch(rows)
    id_by_key = {normalize_region_id(region_id): region_id for region_id in dataset.panel.region_ids}
    region_ids = pl.Series([id_by_key.get(key, key) for key in region_encoder.parse_region_ids()]).gather(region_codes)
    issue_dates = pl.Series(date_encoder.parse_days()[date_codes]).cast(pl.Date)
    return rows.drop("fips").with_columns(region=region_ids, issued=issue_dates)


def _validate_rows(table: Table, rows: pl.DataFrame, task: Task, problem_type: str) -> None:
    def reject_where(is_invalid: pl.Expr, message: str) -> None:
        _reject_rows(table, rows.filter(is_invalid), message)

    forecast = pl.col("forecast")
    maximum = task.target.maximum
    reject_where(
        ~pl.col("horizon").cast(pl.Float64).is_in(list(map(float, task.horizons))).fill_null(False),
        f"its horizon is not one of the task's horizons ({', '.join(map(str, task.horizons))}).",
    )
    reject_where(forecast.is_null(), "its forecast is empty, a missing-value code or not finite. Provide a number.")
    reject_where(
        ~forecast.is_between(-RANGE_TOLERANCE, maximum + RANGE_TOLERANCE),
        f"its forecast is more than {RANGE_TOLERANCE} outside the target's range, 0 to {maximum}.",
    )
    reject_where(~pl.struct(KEY_COLUMNS).is_first_distinct(), "it is a duplicate of an earlier row. Keep one.")
    if problem_type == "classification":
        reject_where(forecast % 1 != 0, "its forecast is not an integer class. Round it, or use --target regression.")
    probability_columns = task.target.probability_columns
    if probability_columns[0] in rows.columns:
        probabilities = pl.col(probability_columns).fill_null(-1)
        sum_error = (pl.sum_horizontal(probabilities) - 1).abs()
        reject_where(
            (pl.min_horizontal(probabilities) < 0) | (sum_error > PROBABILITY_SUM_TOLERANCE),
            f"p0 to {probability_columns[-1]} are missing, are negative or do not sum to 1.",
        )
    if QUANTILE_COLUMNS[0] in rows.columns:
        is_in_range = pl.col(QUANTILE_COLUMNS).is_between(-RANGE_TOLERANCE, maximum + RANGE_TOLERANCE).fill_null(False)
        reject_where(
            ~pl.all_horizontal(is_in_range),
            f"q10 to q90 are missing, or are more than {RANGE_TOLERANCE} outside the target's range, 0 to {maximum}.",
        )
        decreases = [pl.col(upper) < pl.col(lower) for lower, upper in pairwise(QUANTILE_COLUMNS)]
        reject_where(pl.any_horizontal(decreases), "its quantiles decrease from q10 to q90. Sort them.")


def _join_test_samples(table: Table, rows: pl.DataFrame, dataset: Dataset) -> dict[int, pl.DataFrame]:
    """Return by horizon the test samples, in their own order, with the submitted columns."""
    horizons = [horizon for horizon in dataset.task.horizons if horizon in rows["horizon"]] or dataset.task.horizons
    expected_rows = pl.concat(
        make_sample_rows(dataset.panel, dataset.samples["test"], "test", horizon).with_columns(
            horizon=pl.lit(horizon, pl.Int32)
        )
        for horizon in horizons
    )
    _reject_rows(
        table,
        rows.join(expected_rows, on=KEY_COLUMNS, how="anti").sort(ROW_NUMBER),
        f"it is not a test sample of {dataset.task.name}. Use the export's task, --data and --states.",
    )
    joined = expected_rows.join(rows, on=KEY_COLUMNS, how="left", maintain_order="left")
    _reject_rows(
        table, joined.filter(pl.col(ROW_NUMBER).is_null()), "this row is missing. A horizon needs every test sample."
    )
    return {horizon: joined.filter(horizon=horizon) for horizon in horizons}


def _reject_rows(table: Table, invalid_rows: pl.DataFrame, message: str) -> None:
    """Raise an error that names the first of `invalid_rows`, if there are any."""
    if invalid_rows.is_empty():
        return
    row_number, region_id, issue_date, horizon = invalid_rows.select(
        pl.selectors.by_name(ROW_NUMBER, *KEY_COLUMNS)
    ).row(0)
    horizon_text = "empty" if horizon is None else np.format_float_positional(horizon, trim="-")
    suffix = f" ({invalid_rows.height - 1:,} more like it.)" if invalid_rows.height > 1 else ""
    raise table.make_error(
        row_number, f"fips {region_id}, issued {issue_date}, horizon {horizon_text}: {message}{suffix}"
    )
