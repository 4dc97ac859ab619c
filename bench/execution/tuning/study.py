"""Running an Optuna study whose trials are fits that are scored before the test period, and never stored as results."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import FrozenTrial, Trial, TrialState

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.core.labels import add_provenance
from bench.core.locks import LockHeldError, lock_path
from bench.execution.job import Job
from bench.execution.planning.grid import Grid, select_overrides
from bench.execution.planning.plan import make_plan
from bench.execution.planning.specs import resolve_specs
from bench.execution.scheduler import Attempt, ExecutionOptions, open_backend
from bench.execution.tuning.space import read_search_space, require_replaceable_preset, write_preset
from bench.metrics.registry import Metric
from bench.storage.mlflow_environment import to_sqlite_uri
from bench.storage.mlflow_sync import Tracker
from bench.storage.store import Store

STUDY_DIRECTORY = ".studies"
STARTUP_TRIALS = 5  # that are neither guided by earlier ones nor pruned
STATUS_BY_STATE = {TrialState.COMPLETE: "ok", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class Study:
    """A search for the settings of the one model, task and problem type of `grid`.

    The first trial has the model's own settings. A trial's value is the metric's mean over the grid's years, horizons
    and seeds, on the validation samples or, for a backtest, on each year.
    """

    def __init__(self, grid: Grid, metric: Metric, store: Store):
        self._grid = grid
        self._metric = metric
        self._store = store
        task = grid.load_task(grid.tasks[0])
        first_test_year = task.periods.test[0].year
        if grid.years and max(grid.years) >= first_test_year:
            raise BenchError(f"--years reaches the test period of {task.name}. Tune on years before {first_test_year}.")
        self._horizons = grid.horizons or task.horizons
        (self.spec,) = resolve_specs(grid, in_process=True)
        name = self.spec.preset.name
        self._fixed_settings = select_overrides(Path(name).name, grid.set) | select_overrides(name, grid.set)
        space = read_search_space(self.spec)
        self._space = {setting: values for setting, values in space.items() if setting not in self._fixed_settings}
        jobs = self._plan_jobs({})
        self._title = add_provenance(f"{task.name} tuning", jobs[0].data.label)
        ranges = {setting: values.model_dump() for setting, values in self._space.items()}
        self._id = compute_digest([[job.keys for job in jobs], self._horizons, ranges, metric.name])

    def _plan_jobs(self, settings: dict[str, Any]) -> list[Job]:
        overrides = {f"{self.spec.preset.name}.{setting}": value for setting, value in settings.items()}
        return list(make_plan([self._grid.model_copy(update={"set": self._grid.set | overrides})]).jobs.values())

    def run(
        self, trial_count: int, options: ExecutionOptions, preset_path: Path, on_trial: Callable[[dict[str, Any]], None]
    ) -> list[dict[str, Any]]:
        """Run trials until `trial_count` have finished, write the best as a preset, and return a row per trial."""
        require_replaceable_preset(preset_path)
        tracker = Tracker(self._store)
        with self._open_study() as study:
            for trial in self._run_trials(study, trial_count, options):
                on_trial(self._to_row(trial))
                tracker.sync_study(self._title, self._id, self.spec.preset.name, self._list_rows(study))
            rows = self._list_rows(study)
            tracker.sync_study(self._title, self._id, self.spec.preset.name, rows)
            if not any(row["status"] == "ok" for row in rows):
                raise BenchError(f"Every trial failed. The last error was: {rows[-1]['error']}")
            best = study.best_trial
        description = (
            f"{self.spec.preset.name} with the best of {len(rows)} trials by {self._metric.title} ({self._title})."
        )
        budget = {"budget": self._grid.budget} if self._grid.budget else {}
        write_preset(preset_path, self.spec, budget | self._fixed_settings | best.params, description)
        return [row | {"best": row["trial"] == best.number, "preset": str(preset_path)} for row in rows]

    @contextmanager
    def _open_study(self) -> Iterator[optuna.Study]:
        """Yield the stored study under a lock, with the trials that were interrupted queued again."""
        directory = self._store.root / STUDY_DIRECTORY
        directory.mkdir(parents=True, exist_ok=True)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            with lock_path(directory / f"{self._id}.lock", blocking=False):
                study = optuna.create_study(
                    storage=to_sqlite_uri(directory / f"{self._id}.db"),
                    study_name=self._id,
                    direction="maximize" if self._metric.higher_is_better else "minimize",
                    pruner=optuna.pruners.MedianPruner(n_startup_trials=STARTUP_TRIALS),
                    load_if_exists=True,
                )
                for trial in study.get_trials(states=[TrialState.RUNNING]):
                    if trial.params:
                        study.enqueue_trial(trial.params)
                    study.tell(trial.number, state=TrialState.FAIL)
                seed = len(study.trials)  # or a resumed study would repeat its first draws
                study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS)
                yield study
        except LockHeldError:
            raise BenchError(
                "This study is running in another process. Use --jobs to run trials in parallel."
            ) from None

    def _list_rows(self, study: optuna.Study) -> list[dict[str, Any]]:
        """An interrupted trial is failed without an error, and does not count."""
        trials = study.get_trials(states=list(STATUS_BY_STATE))
        return [
            self._to_row(trial) for trial in trials if trial.state != TrialState.FAIL or "error" in trial.user_attrs
        ]

    def _to_row(self, trial: FrozenTrial) -> dict[str, Any]:
        return {
            "trial": trial.number,
            "status": STATUS_BY_STATE[trial.state],
            "metric": self._metric.column,
            "score": trial.value if trial.state == TrialState.COMPLETE else None,
            "settings": trial.params,
            "error": trial.user_attrs.get("error"),
        }

    def _run_trials(self, study: optuna.Study, trial_count: int, options: ExecutionOptions) -> Iterator[FrozenTrial]:
        """Yield each trial as it finishes. Only this thread finishes trials, so an interruption fails none."""
        rows = self._list_rows(study)
        remaining_count = trial_count - len(rows)
        needs_defaults = all(row["settings"] for row in rows)
        running: dict[Future[float], Trial] = {}
        with ThreadPoolExecutor(options.max_concurrency) as pool, open_backend(options) as attempt:
            while remaining_count > 0 or running:
                while remaining_count > 0 and len(running) < options.max_concurrency:
                    trial = study.ask()
                    space = {} if needs_defaults else self._space
                    settings = {setting: values.suggest_value(trial, setting) for setting, values in space.items()}
                    running[pool.submit(self._evaluate_trial, trial, settings, attempt)] = trial
                    needs_defaults = False
                    remaining_count -= 1
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    trial = running.pop(future)
                    try:
                        finished = study.tell(trial, future.result())
                    except optuna.TrialPruned:
                        finished = study.tell(trial, state=TrialState.PRUNED)
                    except BenchError as error:
                        trial.set_user_attr("error", str(error))
                        finished = study.tell(trial, state=TrialState.FAIL)
                    yield finished

    def _evaluate_trial(self, trial: Trial, settings: dict[str, Any], attempt: Attempt) -> float:
        jobs = self._plan_jobs(settings)
        name = self._metric.column if self._grid.years else f"val_{self._metric.column}"
        values = []
        for step, job in enumerate(jobs):
            if step and trial.should_prune():
                raise optuna.TrialPruned
            with tempfile.TemporaryDirectory() as directory:
                results = [outcome.result for outcome in attempt(job, Path(directory))]
            for result in results:
                if not result.is_ok:
                    raise BenchError(str(result.error))
                if result.horizon in self._horizons:
                    if (value := result.metrics[name]) is None:
                        raise BenchError(
                            f"The {self._metric.title} is undefined on these samples. Choose another --metric."
                        )
                    values.append(value)
            trial.report(fmean(values), step)
        return fmean(values)
