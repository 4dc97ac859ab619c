"""Runs, sweeps and backtests. Each returns a row per result; a failed one has its `status` and `error`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

from bench.api.frames import Rows, return_dataframe
from bench.api.option_spec import OptionSpec, document_parameters
from bench.api.options import (
    BudgetOption,
    DataByTaskOption,
    DataOption,
    DeadlineOption,
    ForceOption,
    HorizonOption,
    JobsOption,
    MemoryOption,
    ModelsOption,
    NameOption,
    ProblemTypeOption,
    ResultsDirectoryOption,
    SchedulerOption,
    SeedsOption,
    SettingsOption,
    SplitOption,
    StatesOption,
    TaskArgument,
    TestOption,
    YearsOption,
)
from bench.core.errors import BenchError

if TYPE_CHECKING:
    from bench.execution.planning.grid import Grid
    from bench.execution.scheduler import ExecutionOptions, Progress

DEFAULT_BACKTEST_YEAR_COUNT = 5


@document_parameters
@return_dataframe
def run(
    task: TaskArgument,
    *,
    data: DataOption = None,
    horizon: HorizonOption = None,
    models: ModelsOption = None,
    target: ProblemTypeOption = None,
    split: SplitOption = None,
    budget: BudgetOption = None,
    seed: SeedsOption = None,
    states: StatesOption = None,
    settings: SettingsOption = None,
    name: NameOption = None,
    jobs: JobsOption = None,
    force: ForceOption = False,
    test: TestOption = True,
    results: ResultsDirectoryOption = "results",
    progress: "Progress | None" = None,
) -> Rows:
    """Fit and score models. By default persistence, lightgbm and autogluon."""
    from bench.execution.planning.grid import make_grid
    from bench.execution.scheduler import ExecutionOptions

    grid = make_grid(
        task,
        data=data,
        horizon=horizon,
        models=models,
        target=target,
        split=split,
        budget=budget,
        seed=seed,
        states=states,
        settings=settings,
    )
    return _execute_grids([grid], results, ExecutionOptions(force=force, jobs=jobs, test=test, name=name), progress)


@document_parameters
@return_dataframe
def sweep(
    name: Annotated[
        str, OptionSpec("SWEEP", "quick, ablation, paper, leaderboard, or a YAML file.", is_positional=True)
    ],
    *,
    data: DataByTaskOption = None,
    tasks: Annotated[Sequence[str], OptionSpec("NAME", "Only this task of the sweep.", "--task", list[str])] = (),
    budget: BudgetOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    memory: MemoryOption = None,
    deadline: DeadlineOption = None,
    test: TestOption = True,
    dry_run: Annotated[bool, OptionSpec(None, "List the remaining jobs, and run nothing.", "--dry-run", bool)] = False,
    results: ResultsDirectoryOption = "results",
    progress: "Progress | None" = None,
) -> Rows:
    """Run a grid of tasks, models, splits and seeds. The same command resumes after any interruption."""
    from bench.execution.planning.sweeps import load_sweep
    from bench.execution.scheduler import ExecutionOptions

    data_paths = data if isinstance(data, Mapping) else {"": data}
    grids = load_sweep(name, {task: str(path) for task, path in data_paths.items() if path}, budget, tasks)
    options = ExecutionOptions(
        jobs=jobs, scheduler=scheduler, memory_gb=memory, deadline=deadline, dry_run=dry_run, test=test
    )
    return _execute_grids(grids, results, options, progress)


@document_parameters
@return_dataframe
def backtest(
    task: TaskArgument,
    *,
    models: ModelsOption = None,
    data: DataOption = None,
    years: YearsOption = None,
    horizon: HorizonOption = None,
    target: ProblemTypeOption = None,
    budget: BudgetOption = None,
    seed: SeedsOption = None,
    states: StatesOption = None,
    settings: SettingsOption = None,
    name: NameOption = None,
    jobs: JobsOption = None,
    force: ForceOption = False,
    test: TestOption = True,
    results: ResultsDirectoryOption = "results",
    progress: "Progress | None" = None,
) -> Rows:
    """Score models year by year. Each year is fitted and tuned on earlier ones only."""
    from bench.execution.planning.grid import make_grid
    from bench.execution.scheduler import ExecutionOptions
    from bench.protocol.folds import get_first_backtest_year

    if years is None:  # the test period stays unseen
        loaded_task = make_grid(task, settings=settings).load_task(task)
        first_test_year = loaded_task.periods.test[0].year
        first_year = max(get_first_backtest_year(loaded_task), first_test_year - DEFAULT_BACKTEST_YEAR_COUNT)
        years = range(first_year, first_test_year) or [first_test_year - 1]
    grid = make_grid(
        task,
        data=data,
        horizon=horizon,
        models=models,
        target=target,
        years=years,
        budget=budget,
        seed=seed,
        states=states,
        settings=settings,
    )
    return _execute_grids([grid], results, ExecutionOptions(force=force, jobs=jobs, test=test, name=name), progress)


def _execute_grids(
    grids: Sequence["Grid"], results: ResultsDirectoryOption, options: "ExecutionOptions", progress: "Progress | None"
) -> Rows:
    from bench.execution.planning.plan import make_plan
    from bench.execution.scheduler import Progress, execute_plan, list_remaining_jobs, select_reusable_for_plan
    from bench.storage.result import validate_entry_name
    from bench.storage.store import Store

    if options.name is not None:
        validate_entry_name(options.name)
        if len(grids[0].models) > 1:
            raise BenchError(
                f"--name labels one model, but {len(grids[0].models)} are selected. Give one with --model."
            )
    plan = make_plan(grids)
    store = Store(results)
    progress = progress or Progress()
    if options.dry_run:
        remaining_jobs = list_remaining_jobs(plan, select_reusable_for_plan(plan, store.load_results().values()))
        progress.on_plan(plan, remaining_jobs, options)
        return [job.to_row() for job in remaining_jobs]
    return [result.to_row(test=options.test) for result in execute_plan(plan, store, options, progress)]
