"""The parameter types that several Python functions and their commands share."""

import operator
import re
import reprlib
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from bench.api.option_spec import OptionSpec
from bench.core.errors import BenchError


def parse_pairs(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    """Return the KEY=VALUE `texts` of a repeated option as a dict. `option` is its name, for error messages."""
    values = {}
    for text in texts or ():
        key, separator, value = (field.strip() for field in text.partition("="))
        if not separator:
            raise BenchError(f"{option} {text}: write it as KEY=VALUE.")
        if key in values:
            raise BenchError(f"{option} {key} is given twice. Keep one.")
        values[key] = value
    return values


def parse_settings(texts: Sequence[str]) -> dict[str, Any]:
    """Return the KEY=VALUE `texts` of --set as a dict, with each value parsed as YAML."""
    import yaml

    from bench.core.catalog import parse_yaml

    values = {}
    for key, text in parse_pairs("--set", texts).items():
        try:
            values[key] = parse_yaml(text)
        except yaml.YAMLError as error:
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            raise BenchError(
                f"--set {key}={reprlib.repr(text)}: the value is not valid YAML: {problem}. Correct or quote it."
            ) from None
    return values


def _parse_data_paths(texts: Sequence[str]) -> dict[str, str]:
    """Return the paths by task name. The path for all tasks has the empty key."""
    return parse_pairs("--data", [text if re.match(r"[\w.-]+=", text) else f"={text}" for text in texts])


MODEL_HELP = "A name from `bench models`, or file.py:Class."
MODEL_PYTHON_HELP = 'A name from `bench models`, "file.py:Class", or a class.'
SET_PYTHON_HELP = 'A dict like {"lightgbm.trials": 50, "task.scaling.weather": "standard"}.'
SET_HELP = "Like lightgbm.trials=50 or task.scaling.weather=standard. Can be repeated."
JOBS_HELP = "Concurrent fits, which share the cores. Default: 1, or 64 on a cluster."

TaskArgument = Annotated[str, OptionSpec("TASK", "A name from `bench tasks`, or a YAML file.", is_positional=True)]
OptionalTaskArgument = Annotated[str | None, OptionSpec("TASK", "Only this task.", is_positional=True)]
DataOption = Annotated[
    str | Path | None, OptionSpec("PATH", "The data's directory or zip file, or `demo` for a simulation.")
]
DataByTaskOption = Annotated[
    str | Path | Mapping[str, str | Path] | None,
    OptionSpec(
        "PATH",
        "For all tasks, or TASK=PATH for one. Can be repeated.",
        value_type=list[str],
        parse=_parse_data_paths,
        python_help="One path for all tasks, or a dict from task name to path.",
    ),
]
HorizonOption = Annotated[
    int | str | Sequence[int] | None, OptionSpec("WEEKS", "Weeks ahead: 3, 1-6 or 1,3. Default: all.")
]
YearsOption = Annotated[
    int | str | Sequence[int] | None, OptionSpec("2014-2018", "Default: the five before the test period.")
]
ModelOption = Annotated[str | type, OptionSpec("NAME", MODEL_HELP, python_help=MODEL_PYTHON_HELP)]
ModelsOption = Annotated[
    str | type | Sequence[str | type] | None,
    OptionSpec(
        "NAME",
        f"{MODEL_HELP} Can be repeated.",
        "--model",
        list[str],
        ",".join,
        python_help=f"{MODEL_PYTHON_HELP} Or a list of these.",
    ),
]
ProblemTypeOption = Annotated[str | None, OptionSpec("TYPE", "regression or classification. Default: both.")]
SplitOption = Annotated[str | None, OptionSpec("NAME", "fixed, 60-40, 60-40-time or spatial. A run defaults to fixed.")]
BudgetOption = Annotated[
    float | str | None, OptionSpec("TIME", "Per horizon and problem type, like 60s or 10m. Default: the model's.")
]
SeedsOption = Annotated[int | str | Sequence[int] | None, OptionSpec("N", "Default: 0. Give 0,1,2 for several.")]
SeedOption = Annotated[int, OptionSpec("N", "The model's random seed.", value_type=int, minimum=0)]
StatesOption = Annotated[str | Sequence[str] | None, OptionSpec("OR,WA", "Only these states' samples.")]
SettingsOption = Annotated[
    Mapping[str, Any] | None,
    OptionSpec("KEY=VALUE", SET_HELP, "--set", list[str], parse_settings, python_help=SET_PYTHON_HELP),
]
JobsOption = Annotated[int | None, OptionSpec("N", JOBS_HELP, value_type=int, minimum=1)]
SchedulerOption = Annotated[str | None, OptionSpec("ADDRESS", "Run on this Dask scheduler's workers.")]
MemoryOption = Annotated[
    float | None, OptionSpec("GB", "Memory limit per fit. Default: its share.", value_type=float, minimum=0.1)
]
DeadlineOption = Annotated[
    float | None, OptionSpec("SECONDS", "Stop any fit after this long.", value_type=float, minimum=1)
]
ForceOption = Annotated[bool, OptionSpec(None, "Run finished results again.", "--force", bool)]
TestOption = Annotated[
    bool,
    OptionSpec(
        None,
        "Use validation metrics and hide test metrics.",
        "--no-test",
        bool,
        operator.not_,
        python_help="True shows test metrics. False hides them and uses validation metrics.",
    ),
]
MetricOption = Annotated[
    str | None,
    OptionSpec(
        "NAME",
        "mae, rmse, f1, rps, crps, brier-drought, brier-onset, brier-intensification or brier-recovery."
        " Default: mae, or f1 for classification.",
    ),
]
StratificationOption = Annotated[
    str | None, OptionSpec("NAME", "Also score within each season, region, year or class.")
]
WeightOption = Annotated[str | None, OptionSpec("area", "Weight each region by its area.")]
WithForecastOption = Annotated[
    bool, OptionSpec(None, "Score only the samples that have a weather forecast.", "--with-forecast", bool)
]
NameOption = Annotated[str | None, OptionSpec("TEXT", "The name of the one model on leaderboards.")]
BacktestOption = Annotated[bool, OptionSpec(None, "Pool the backtests' years.", "--backtest", bool)]
PooledYearsOption = Annotated[
    int | str | Sequence[int] | None, OptionSpec("2014-2018", "Only these years of the backtests.")
]
SupersededOption = Annotated[bool, OptionSpec(None, "Also show results of earlier code or data.", "--superseded", bool)]
AsOfOption = Annotated[date | str | None, OptionSpec("DATE", "Use only what was published by then. Default: all.")]
OutputDirectoryOption = Annotated[str | Path, OptionSpec("DIR", "The output directory.")]
ResultsDirectoryOption = Annotated[str | Path, OptionSpec("DIR", "The results directory.")]
