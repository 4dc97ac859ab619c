"""The Optuna hyperparameter search that every tuned model uses."""

from collections.abc import Callable, Mapping
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pydantic import Field, model_validator

from bench.core.catalog import StrictModel
from bench.models.base import Model, Setup

if TYPE_CHECKING:
    from optuna import Trial

RESERVED_BUDGET_FRACTION = 0.15  # for the work that follows the search


class ParameterRange(StrictModel):
    """The values of one hyperparameter: either `choices`, or `low` to `high`. Integer bounds give integers."""

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: list[Any] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not self.choices and (self.low is None or self.high is None or self.low > self.high):
            raise ValueError(f"set 'choices', or 'low' <= 'high' (low is {self.low}, high is {self.high}).")
        return self

    def suggest_value(self, trial: Trial, name: str) -> Any:
        """Return the value that `trial` draws for the hyperparameter `name`."""
        if self.low is None or self.high is None:
            return trial.suggest_categorical(name, self.choices)
        if isinstance(self.low, int) and isinstance(self.high, int):
            return trial.suggest_int(name, self.low, self.high, log=self.log)
        return trial.suggest_float(name, self.low, self.high, log=self.log)


class _CompletedTrial(NamedTuple):
    loss: float
    parameters: dict[str, Any]
    estimator: Any


def get_search_seconds_left(setup: Setup) -> float:
    """Return the remaining budget in seconds, less the fraction that is reserved for the work after the search."""
    return setup.seconds_left() - RESERVED_BUDGET_FRACTION * setup.budget


def search_hyperparameters[Estimator](
    model: Model,
    setup: Setup,
    run_trial: Callable[[dict[str, Any], Trial], tuple[float, Estimator]],
    *,
    defaults: Mapping[str, Any],
    space: Mapping[str, ParameterRange],
    trial_count: int,
    best_count: int = 1,
) -> list[Estimator]:
    """Return the estimators of the best trials, by ascending loss. Trials are sequential and seeded, so they repeat.

    Args:
        model: Receives the table of trials, notes, and `clock_cut` if the budget ends the search.
        setup: Supplies the seed and the budget.
        run_trial: From hyperparameters and the Optuna trial to the tuning loss and the fitted estimator.
        defaults: The hyperparameters of the first trial, and those outside `space`.
        space: The range of each searched hyperparameter. If it is empty, one trial runs.
        trial_count: The maximum number of trials.
        best_count: The maximum number of estimators to return.
    """
    import optuna

    sampler = optuna.samplers.TPESampler(seed=setup.seed, n_startup_trials=4)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=150)
    study = optuna.create_study(sampler=sampler, pruner=pruner)
    study.enqueue_trial({name: defaults[name] for name in space if name in defaults})
    best_trials: list[_CompletedTrial] = []
    rows: list[dict[str, Any]] = []
    for trial_index in range(trial_count if space else 1):
        if trial_index > 0 and get_search_seconds_left(setup) < max(row["seconds"] for row in rows):
            model.clock_cut = True
            break
        trial = study.ask()
        start_time = monotonic()
        parameters = {
            name: parameter_range.suggest_value(trial, name)
            for name, parameter_range in space.items()
            if trial_index > 0 or name in defaults
        }
        loss: float | None = None
        try:
            loss, estimator = run_trial({**defaults, **parameters}, trial)
        except optuna.TrialPruned:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(trial, loss)
            best_trials.append(_CompletedTrial(loss, parameters, estimator))
            best_trials = sorted(best_trials, key=lambda completed: completed.loss)[:best_count]
        seconds = monotonic() - start_time
        rows.append({"trial": trial_index, "loss": loss, "pruned": loss is None, "seconds": seconds, **parameters})
        print(rows[-1])
    model.notes |= {"trials": len(rows), "best": best_trials[0].parameters}
    model.tables["trials"] = {name: [row.get(name) for row in rows] for name in rows[-1]}
    return [completed.estimator for completed in best_trials]
