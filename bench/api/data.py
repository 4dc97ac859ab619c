"""Downloading and preparing data sets."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

from bench.api.option_spec import OptionSpec, document_parameters
from bench.api.options import DataOption, TaskArgument
from bench.core.errors import BenchError, require_choice

TASK_BY_SOURCE = {"stations": "droughted-stations", "uscrn": "uscrn", "history": "droughted-history"}


@document_parameters
def prepare(task: TaskArgument, *, data: DataOption = None) -> dict[str, Any]:
    """Read a task's data into the cache and describe it."""
    from bench.protocol.dataset import Dataset
    from bench.protocol.task import load_task

    dataset = Dataset.load(load_task(task), data)
    forecasts = dataset.panel.forecasts
    return dataset.summarize() | {"forecast_runs": len(forecasts.issue_days) if forecasts else 0}


@document_parameters
def fetch_dataset(
    source: Annotated[str, OptionSpec("SOURCE", "stations, uscrn, history or power.", is_positional=True)],
    *,
    out: Annotated[
        Path | None, OptionSpec("DIR", "Default: the cache, where the tasks find it.", value_type=Path)
    ] = None,
    static: Annotated[Path | None, OptionSpec("PATH", "Default: soil_data.csv from Kaggle.", value_type=Path)] = None,
    states: Annotated[str | None, OptionSpec("OR,WA", "For power.")] = None,
    since: Annotated[date | str | None, OptionSpec("DATE", "For power. Default: 2000-01-01.")] = None,
    until: Annotated[date | str | None, OptionSpec("DATE", "For stations and power. Default: today.")] = None,
) -> Path:
    """Build a data set from NOAA, USDM and NASA POWER.

    Returns the directory that was written.
    """
    from bench.core.catalog import to_list
    from bench.data.loading import get_download_directory
    from bench.data.sources import datasets
    from bench.protocol.task import parse_date

    require_choice("source", source, (*TASK_BY_SOURCE, "power"))
    if source != "power" and (states or since):
        raise BenchError(f"--states and --since are for power. {source} has fixed counties and a fixed start.")
    if source not in ("power", "stations") and until:
        raise BenchError(f"--until is for stations and power. {source} has fixed years.")
    output_directory = out or get_download_directory(source)
    last_date = parse_date(until or date.today(), "--until")
    if source == "power":
        if not states or not out:
            raise BenchError("The source power needs --states and --out: bench data fetch power --states OR --out DIR")
        first_date = parse_date(since or datasets.FIRST_USDM_DATE, "--since")
        datasets.fetch_power(output_directory, to_list(states), first_date, last_date, static)
    elif source == "stations":
        datasets.fetch_stations(output_directory, last_date, static)
    elif source == "uscrn":
        datasets.fetch_uscrn(output_directory, static)
    else:
        datasets.fetch_history(output_directory, static)
    return output_directory
