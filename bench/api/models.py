"""Actions on one model: fitting it, checking it, reproducing a result and issuing an outlook."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bench.api.frames import Rows, return_dataframe
from bench.api.option_spec import OptionSpec, document_parameters
from bench.api.options import (
    MODEL_HELP,
    AsOfOption,
    BudgetOption,
    DataOption,
    ModelOption,
    OutputDirectoryOption,
    ResultsDirectoryOption,
    SeedOption,
    SettingsOption,
    StatesOption,
    TaskArgument,
)
from bench.core.errors import BenchError

if TYPE_CHECKING:
    from bench.execution.fit import FittedModel


@document_parameters
def fit(
    task: TaskArgument,
    model: ModelOption,
    *,
    data: DataOption = None,
    horizon: int = 3,
    target: str = "regression",
    split: str = "fixed",
    year: int | None = None,
    budget: BudgetOption = None,
    seed: SeedOption = 0,
    states: StatesOption = None,
    settings: SettingsOption = None,
) -> "FittedModel":
    """Fit one model in this process, as a run or a backtest of `year` would. Nothing is stored.

    `.model` is the model's own object, `.inputs("test")` its inputs, and `.predict("test")` a DataFrame.
    """
    from bench.execution.environment import get_core_count
    from bench.execution.fit import FitOptions, FittedModel, fit_on_fold
    from bench.execution.planning.grid import make_grid
    from bench.execution.planning.specs import resolve_specs
    from bench.protocol.dataset import Dataset
    from bench.protocol.folds import make_fold

    grid = make_grid(
        task,
        data=data,
        horizon=horizon,
        models=[model],
        target=target,
        split=split,
        years=year,
        budget=budget,
        seed=seed,
        states=states,
        settings=settings,
    )
    (spec,) = resolve_specs(grid, in_process=True)
    if len(grid.horizons) != 1:
        raise BenchError(f"horizon is {horizon!r}, but `fit` takes exactly one horizon.")
    if not spec.supports(target):
        raise BenchError(f"target is {target!r}, but `fit` takes one problem type that {spec.preset.name} supports.")
    fold = make_fold(Dataset.load(grid.load_task(task), grid.data, grid.states), split, seed, year)
    options = FitOptions((target,), grid.horizons[0], seed, get_core_count(), fits_all_inputs=True)
    return FittedModel(fit_on_fold(spec, fold, options), fold, options)


@document_parameters
def check(
    model: Annotated[str | type, OptionSpec("MODEL", MODEL_HELP, is_positional=True)],
    *,
    settings: SettingsOption = None,
) -> Rows:
    """Test a model for conformance and leakage.

    Returns a row per problem type and check, with `ok` and a `message` that describes any failure.
    """
    from bench.execution.check import check_model

    return check_model(model, settings or {})


@document_parameters
def reproduce(
    result: Annotated[
        str | Path,
        OptionSpec("RESULT", "A result's directory or key prefix, or a whole results directory.", is_positional=True),
    ],
    *,
    data: DataOption = None,
    entry: Annotated[str | None, OptionSpec("NAME", "Only this entry or model of a results directory.")] = None,
    results: ResultsDirectoryOption = "results",
    on_comparison: Callable[[dict[str, Any]], None] = lambda comparison: None,
) -> dict[str, Any]:
    """Run stored results again. Reports whether the forecasts are identical, and what has changed.

    This executes the source of a user's model that is stored with a result. For a results directory, the returned
    `results` lists a comparison for each result on its leaderboards, and `on_comparison` receives each as it is made.
    """
    from bench.execution.reproduce import find_result, reproduce_result, reproduce_results
    from bench.storage.store import Store

    if not any(Path(result).glob("*/*/result.json")):
        if entry:
            raise BenchError(f"--entry needs a results directory, and '{result}' is none.")
        return reproduce_result(find_result(Store(results), str(result)), data)

    from bench.evaluation.boards import select_reproducible_results

    selected = select_reproducible_results(Store(result).load_results().values(), entry)
    if data and len({stored.data.location for stored in selected}) > 1:
        raise BenchError(
            f"--data is one path, but the results in {result} use several data sets. Omit it, or add --entry."
        )
    comparisons = []
    for comparison in reproduce_results(selected, data):
        on_comparison(comparison)
        comparisons.append(comparison)
    return {"identical": all(comparison["identical"] for comparison in comparisons), "results": comparisons}


@document_parameters
@return_dataframe
def forecast(
    task: TaskArgument,
    *,
    model: ModelOption,
    out: OutputDirectoryOption,
    data: DataOption = None,
    as_of: AsOfOption = None,
    budget: BudgetOption = None,
    seed: SeedOption = 0,
    states: StatesOption = None,
    settings: SettingsOption = None,
) -> Rows:
    """Issue an outlook, as CSV and as maps."""
    from bench.core.output_directories import append_states, stage_output_directory
    from bench.execution.planning.grid import make_grid
    from bench.execution.planning.specs import resolve_specs
    from bench.outlook.issue import make_outlook
    from bench.protocol.dataset import Dataset
    from bench.protocol.task import parse_date
    from bench.report.outlook_page import OutlookPage

    grid = make_grid(task, models=[model], data=data, budget=budget, seed=seed, states=states, settings=settings)
    (spec,) = resolve_specs(grid)
    loaded_task = grid.load_task(task)
    as_of_date = parse_date(as_of, "--as-of") if as_of else None
    command = append_states(f"forecast {loaded_task.name}", grid.states)
    with stage_output_directory(out, command, ("outlook.csv", "index.html")) as staging_directory:
        dataset = Dataset.load(loaded_task, grid.data, grid.states)
        page = OutlookPage(make_outlook(dataset, spec, as_of_date, seed))
        for name, content in page.render_files().items():
            (staging_directory / name).write_bytes(content)
    return page.to_table().to_pandas().to_dict("records")
