"""Ranking and publishing stored results."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bench.api.frames import Rows, return_dataframe
from bench.api.option_spec import OptionSpec, document_parameters
from bench.api.options import (
    BacktestOption,
    HorizonOption,
    MetricOption,
    OptionalTaskArgument,
    OutputDirectoryOption,
    PooledYearsOption,
    ProblemTypeOption,
    ResultsDirectoryOption,
    SplitOption,
    StratificationOption,
    SupersededOption,
    TaskArgument,
    TestOption,
    WeightOption,
    WithForecastOption,
)

if TYPE_CHECKING:
    import pandas as pd

    from bench.evaluation.boards import Board


def select_boards(
    task: str | None = None,
    *,
    results: ResultsDirectoryOption,
    horizon: HorizonOption = None,
    years: PooledYearsOption = None,
    **filters: Any,
) -> list["Board"]:
    """Return the boards that the options of `leaderboard` select. `filters` go to `load_boards` unchanged."""
    from bench.evaluation.boards import load_boards
    from bench.execution.planning.grid import parse_horizons, parse_years

    horizons = () if horizon is None else parse_horizons(horizon)
    pooled_years = () if years is None else parse_years(years)
    return load_boards(results, task, horizons=horizons, years=pooled_years, **filters)


@document_parameters
@return_dataframe
def leaderboard(
    task: OptionalTaskArgument = None,
    *,
    horizon: HorizonOption = None,
    target: ProblemTypeOption = None,
    split: SplitOption = None,
    backtest: BacktestOption = False,
    years: PooledYearsOption = None,
    test: TestOption = True,
    metric: MetricOption = None,
    by: StratificationOption = None,
    weight: WeightOption = None,
    with_forecast: WithForecastOption = False,
    superseded: SupersededOption = False,
    results: ResultsDirectoryOption = "results",
) -> Rows:
    """Rank the stored results, with skill and intervals.

    Returns a row per entry and horizon, and one for its mean.
    """
    from bench.evaluation.ranking import rank_board

    boards = select_boards(
        task,
        results=results,
        horizon=horizon,
        target=target,
        split=split,
        backtest=backtest,
        years=years,
        test=test,
        metric=metric,
        by=by,
        weight=weight,
        with_forecast=with_forecast,
        superseded=superseded,
    )
    return [row for board in boards for row in rank_board(board).to_rows()]


@document_parameters
@return_dataframe
def compare(
    task: TaskArgument,
    a: Annotated[str, OptionSpec("A", "A model, as the leaderboard names it.", is_positional=True)],
    b: Annotated[str, OptionSpec("B", "Another. The difference is A minus B.", is_positional=True)],
    *,
    horizon: HorizonOption = None,
    target: ProblemTypeOption = None,
    split: SplitOption = None,
    backtest: BacktestOption = False,
    years: PooledYearsOption = None,
    test: TestOption = True,
    metric: MetricOption = None,
    by: StratificationOption = None,
    weight: WeightOption = None,
    with_forecast: WithForecastOption = False,
    results: ResultsDirectoryOption = "results",
) -> Rows:
    """Show the paired difference between two models."""
    from bench.evaluation.comparison import compare_entries

    boards = select_boards(
        task,
        results=results,
        horizon=horizon,
        target=target,
        split=split,
        backtest=backtest,
        years=years,
        test=test,
        metric=metric,
        by=by,
        weight=weight,
        with_forecast=with_forecast,
    )
    return compare_entries(boards, a, b)


@document_parameters
def forecasts(
    task: OptionalTaskArgument = None,
    *,
    models: str | Sequence[str] = (),
    horizon: HorizonOption = None,
    target: ProblemTypeOption = None,
    split: SplitOption = None,
    backtest: BacktestOption = False,
    years: PooledYearsOption = None,
    test: TestOption = True,
    results: ResultsDirectoryOption = "results",
) -> "pd.DataFrame":
    """Return the stored forecasts, with a row per entry, horizon, seed and sample, and its `observed` value.

    `models` names entries or models, and `test=False` selects the validation samples.
    """
    from bench.evaluation.forecasts import build_forecast_table

    boards = select_boards(
        task, results=results, horizon=horizon, target=target, split=split, backtest=backtest, years=years, test=test
    )
    return build_forecast_table(boards, [models] if isinstance(models, str) else models).to_pandas()


@document_parameters
def compute_diagnostics(
    task: OptionalTaskArgument = None,
    *,
    horizon: HorizonOption = None,
    target: ProblemTypeOption = None,
    split: SplitOption = None,
    backtest: BacktestOption = False,
    years: PooledYearsOption = None,
    test: TestOption = True,
    results: ResultsDirectoryOption = "results",
) -> dict[str, "pd.DataFrame"]:
    """Return the tables "reliability", "roc", "roc_area" and "economic_value" of the entries with probabilities.

    Each has rows per entry, horizon and event, averaged over seeds. The events are onset, drought and worsening.
    """
    from bench.evaluation.probability_diagnostics import build_probability_tables

    boards = select_boards(
        task, results=results, horizon=horizon, target=target, split=split, backtest=backtest, years=years, test=test
    )
    return {name: table.to_pandas() for name, table in build_probability_tables(boards).items()}


@document_parameters
def write_report(
    task: OptionalTaskArgument = None,
    *,
    out: OutputDirectoryOption = "report",
    horizon: HorizonOption = None,
    target: ProblemTypeOption = None,
    split: SplitOption = None,
    backtest: BacktestOption = False,
    years: PooledYearsOption = None,
    test: TestOption = True,
    metric: MetricOption = None,
    by: StratificationOption = None,
    weight: WeightOption = None,
    with_forecast: WithForecastOption = False,
    superseded: SupersededOption = False,
    results: ResultsDirectoryOption = "results",
) -> Path:
    """Write a page, Markdown and CSV from the results."""
    from bench.core.output_directories import stage_output_directory
    from bench.report.document import REPORT_FILE_NAMES, write_report_files

    with stage_output_directory(out, "report", REPORT_FILE_NAMES) as staging_directory:
        boards = select_boards(
            task,
            results=results,
            horizon=horizon,
            target=target,
            split=split,
            backtest=backtest,
            years=years,
            test=test,
            metric=metric,
            by=by,
            weight=weight,
            with_forecast=with_forecast,
            superseded=superseded,
        )
        write_report_files(boards, staging_directory)
    return Path(out) / "index.html"
