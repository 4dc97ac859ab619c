"""Exporting a task's samples, and scoring external forecasts."""

import operator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from bench.api.frames import Rows, return_dataframe
from bench.api.option_spec import OptionSpec, document_parameters
from bench.api.options import (
    DataOption,
    OutputDirectoryOption,
    ResultsDirectoryOption,
    StatesOption,
    TaskArgument,
)

if TYPE_CHECKING:
    from bench.protocol.dataset import Dataset

WindowsOption = Annotated[
    bool,
    OptionSpec(
        None,
        "Omit the windows, which are by far the largest.",
        "--no-windows",
        bool,
        operator.not_,
        python_help="True writes the windows, which are by far the largest files. False omits them.",
    ),
]
SubmissionArgument = Annotated[
    str | Path, OptionSpec("FILE", "The completed template of `bench export`: CSV or Parquet.", is_positional=True)
]


@document_parameters
def export(
    task: TaskArgument,
    out: OutputDirectoryOption,
    *,
    data: DataOption = None,
    states: StatesOption = None,
    windows: WindowsOption = True,
) -> "Dataset":
    """Write samples and inputs, to train elsewhere. Test targets are omitted."""
    from bench.core.catalog import to_list
    from bench.evaluation.export import write_export

    return write_export(task, out, data, to_list(states or ""), windows)


@document_parameters
@return_dataframe
def score(
    task: TaskArgument,
    file: SubmissionArgument,
    *,
    name: Annotated[str, OptionSpec("NAME", "Its name on the leaderboard.")],
    data: DataOption = None,
    target: Annotated[str, OptionSpec("TYPE", "regression or classification.")] = "regression",
    states: StatesOption = None,
    results: ResultsDirectoryOption = "results",
) -> Rows:
    """Score forecasts made elsewhere, as unverified."""
    from bench.core.catalog import to_list
    from bench.evaluation.submission import score_submission
    from bench.storage.store import Store

    saved_results = score_submission(task, Path(file), name, data, target, to_list(states or ""), Store(results))
    return [result.to_row() for result in saved_results]
