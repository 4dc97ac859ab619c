"""Exporting a task's samples and inputs as files, for training outside the harness."""

import io
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from bench.core.errors import BenchError
from bench.core.labels import add_provenance
from bench.core.output_directories import append_states, stage_output_directory
from bench.core.text import to_csv_bytes
from bench.data.loading import DEMO, locate_data
from bench.features.inputs import Inputs
from bench.features.pipeline import fit_pipeline
from bench.features.scaling import scale_static_columns
from bench.protocol.dataset import Dataset
from bench.protocol.folds import Fold, make_fixed_fold
from bench.protocol.samples import get_observed_series
from bench.protocol.task import PERIODS, WINDOW_DAYS, load_task
from bench.storage.forecast_table import make_sample_rows

BATCH_SIZE = 8192
LEAKAGE_WARNING = (
    "Later windows and features contain earlier samples' targets in their observation history."
    " A forecast may use only samples issued no later than it."
)
README_TEMPLATE = """{title}, data fingerprint {fingerprint}

PERIOD is train, validation or test. A period's files have the same rows in the same order.

PERIOD_samples.parquet   fips, issued, current (the last observation), and except for test the targets,
                         week1 to week{horizon_count}
PERIOD_windows.npy       float32 (sample, {window_days} days, channel), scaled, missing values as NaN;
                         export.json names the channels
PERIOD_features.parquet  the feature table; some features use data from before the window, or from other regions
static.parquet           scaled static columns per region
submission.csv           fill in `forecast` for all rows of the horizons that you submit, and remove the other rows;
                         class probabilities may go in the columns p0 to p{last_class},
                         and quantiles in q10, q20, ..., q90

{warning}

Score it with: bench score {task} submission.csv --name NAME (and the same --data and --states as the export)
"""


def write_export(
    task_name: str, output_directory: str | Path, data: str | Path | None, states: Sequence[str], include_windows: bool
) -> Dataset:
    """Write the files that README_TEMPLATE describes, and return the exported data set.

    Args:
        task_name: A task's name or path.
        output_directory: Must be outside the data directory.
        data: The data's location. None means the task's own.
        states: Two-letter codes of the US states to keep. Empty means all regions.
        include_windows: Whether to write the input windows, which are by far the largest files.
    """
    task = load_task(task_name)
    location = locate_data(task.source, data, task.name)
    if location != DEMO and _is_in_data_directory(Path(output_directory).resolve(), Path(location)):
        raise BenchError(
            f"{output_directory} is in the data set's own folder, and would be read as data. Choose another --out."
        )
    suffixes = ["samples.parquet", "features.parquet"]
    if include_windows:
        suffixes.append("windows.npy")
    file_names = [f"{period}_{suffix}" for period in PERIODS for suffix in suffixes]
    file_names += ["export.json", "static.parquet", "submission.csv", "README.txt"]
    with stage_output_directory(output_directory, append_states(f"export {task.name}", states), file_names) as staging:
        dataset = Dataset.load(task, location, states)
        dataset.require_samples(check_variables=False)  # an export is also a way to inspect missing weather
        if include_windows:
            _require_disk_space(dataset, staging)
        _write_files(make_fixed_fold(dataset), staging, include_windows)
    return dataset


def _is_in_data_directory(directory: Path, location: Path) -> bool:
    if location.is_dir():
        return directory.is_relative_to(location)
    return directory == location.parent and location.suffix.lower() != ".zip"


def _require_disk_space(dataset: Dataset, directory: Path) -> None:
    channel_count = len(dataset.panel.variables) + 3  # with the past observation, and the season's sine and cosine
    byte_count = sum(dataset.sample_counts.values()) * WINDOW_DAYS * channel_count * np.float32().itemsize
    if byte_count > shutil.disk_usage(directory).free:
        raise BenchError(
            f"The windows take {byte_count / 1e9:.0f} GB, more than is free in {directory.parent}."
            " Add --no-windows or --states."
        )


def _write_files(fold: Fold, directory: Path, include_windows: bool) -> None:
    dataset = fold.dataset
    panel = fold.panel
    task = dataset.task
    _, input_sets = fit_pipeline(fold, list(dataset.samples.values()), ("history", "neighbours"))
    summary = dataset.summarize() | {"channels": input_sets[0].channels}
    (directory / "export.json").write_bytes(json.dumps(summary, indent=1).encode())
    for period, inputs in zip(dataset.samples, input_sets, strict=True):
        _write_parquet(directory / f"{period}_samples.parquet", _build_sample_table(dataset, period))
        _write_parquet(directory / f"{period}_features.parquet", pl.from_pandas(inputs.features()))
        if include_windows:
            _write_windows(directory / f"{period}_windows.npy", inputs)
    static_columns = dict(zip(panel.static_names, scale_static_columns(panel, task).T, strict=True))
    _write_parquet(directory / "static.parquet", pl.DataFrame({"fips": panel.region_ids, **static_columns}))
    test_keys = _build_sample_table(dataset, "test").select("fips", "issued")
    template = pl.concat(test_keys.with_columns(horizon=horizon, forecast=None) for horizon in task.horizons)
    (directory / "submission.csv").write_bytes(to_csv_bytes(template))
    readme = README_TEMPLATE.format(
        title=add_provenance(task.name, dataset.provenance),
        fingerprint=dataset.fingerprint,
        horizon_count=task.horizon_count,
        window_days=WINDOW_DAYS,
        last_class=task.target.maximum,
        warning=LEAKAGE_WARNING,
        task=task.name,
    )
    (directory / "README.txt").write_bytes(readme.encode())


def _build_sample_table(dataset: Dataset, period: str) -> pl.DataFrame:
    samples = dataset.samples[period]
    rows = make_sample_rows(dataset.panel, samples, period, 1).select(fips="region", issued="issued", current="current")
    if period == "test":
        return rows
    observed = get_observed_series(dataset.panel, samples, dataset.task.horizon_count)
    names = [f"week{horizon}" for horizon in range(1, dataset.task.horizon_count + 1)]
    return rows.hstack(pl.DataFrame(observed, names, orient="row"))


def _write_parquet(path: Path, frame: pl.DataFrame) -> None:
    """Write through a buffer: polars reports a failed write as its own error type, without errno."""
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    try:
        path.write_bytes(buffer.getvalue())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _write_windows(path: Path, inputs: Inputs) -> None:
    shape = (len(inputs), WINDOW_DAYS, len(inputs.channels))
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for start in range(0, len(inputs), BATCH_SIZE):
            file.write(inputs[start : start + BATCH_SIZE].windows().data)
