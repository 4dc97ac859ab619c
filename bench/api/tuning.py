"""Understanding and improving one model, on the samples before the test period."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from bench.api.frames import Rows, return_dataframe
from bench.api.option_spec import OptionSpec, document_parameters
from bench.api.options import (
    BudgetOption,
    DataOption,
    HorizonOption,
    JobsOption,
    MemoryOption,
    MetricOption,
    ModelOption,
    ResultsDirectoryOption,
    SchedulerOption,
    SeedOption,
    SeedsOption,
    SettingsOption,
    StatesOption,
    TaskArgument,
)
from bench.core.errors import BenchError

OneProblemTypeOption = Annotated[str, OptionSpec("NAME", "regression or classification.")]


@document_parameters
@return_dataframe
def tune(
    task: TaskArgument,
    *,
    model: ModelOption,
    trials: Annotated[int, OptionSpec("N", "The number of trials, including those of earlier calls.", None, int)] = 20,
    metric: MetricOption = None,
    years: Annotated[
        int | str | list[int] | None, OptionSpec("2014-2018", "Score these backtest years. Default: validation.")
    ] = None,
    data: DataOption = None,
    horizon: HorizonOption = None,
    target: OneProblemTypeOption = "regression",
    budget: BudgetOption = None,
    seed: SeedsOption = None,
    states: StatesOption = None,
    settings: SettingsOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    memory: MemoryOption = None,
    out: Annotated[str | Path | None, OptionSpec("FILE", "The preset. Default: configs/MODEL-tuned.yaml.")] = None,
    results: ResultsDirectoryOption = "results",
    on_trial: Callable[[dict[str, Any]], None] = lambda row: None,
) -> Rows:
    """Search for a model's best settings, and write a preset.

    The same call resumes. Returns a row per trial. `on_trial` receives each row as its trial finishes.
    """
    from bench.execution.planning.grid import make_grid
    from bench.execution.scheduler import ExecutionOptions
    from bench.execution.tuning.study import Study
    from bench.metrics.registry import get_default_metric, get_metric
    from bench.storage.store import Store

    if trials < 1:
        raise BenchError(f"--trials is {trials}. Give at least 1.")
    grid = make_grid(
        task,
        models=[model],
        data=data,
        horizon=horizon,
        target=[target],
        years=years,
        budget=budget,
        seed=seed,
        states=states,
        settings=settings,
    )
    study = Study(grid, get_metric(metric) if metric else get_default_metric(target), Store(results))
    preset_path = Path(out or f"configs/{study.spec.preset.name.rpartition(':')[2]}-tuned.yaml")
    return study.run(trials, ExecutionOptions(jobs=jobs, scheduler=scheduler, memory_gb=memory), preset_path, on_trial)


@document_parameters
@return_dataframe
def explain(
    task: TaskArgument,
    *,
    model: ModelOption,
    data: DataOption = None,
    horizon: Annotated[int, OptionSpec("N", "Weeks ahead.", None, int)] = 3,
    target: OneProblemTypeOption = "regression",
    metric: MetricOption = None,
    budget: BudgetOption = None,
    seed: SeedOption = 0,
    states: StatesOption = None,
    settings: SettingsOption = None,
) -> Rows:
    """Show how much a model depends on each group of inputs.

    The model is fitted in this process. Each group is shuffled between validation samples, and gets a row.
    """
    from bench.api.models import fit
    from bench.evaluation.importance import compute_permutation_importance
    from bench.metrics.registry import get_default_metric, get_metric

    chosen_metric = get_metric(metric) if metric else get_default_metric(target)
    fitted = fit(
        task,
        model,
        data=data,
        horizon=horizon,
        target=target,
        budget=budget,
        seed=seed,
        states=states,
        settings=settings,
    )
    identity = {"task": fitted.fold.task.name, "label": fitted.fold.dataset.provenance, "horizon": horizon}
    return [identity | row for row in compute_permutation_importance(fitted.fold_fit, target, horizon, chosen_metric)]
