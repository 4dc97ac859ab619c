"""Expanding grids into jobs, for `run`, `sweep` and `backtest`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import product

from bench.core.errors import BenchError, require_choice
from bench.execution.job import Job, describe_data
from bench.execution.planning.grid import Grid, select_overrides
from bench.execution.planning.specs import ModelSpec, resolve_specs
from bench.protocol.dataset import Dataset
from bench.protocol.folds import get_first_backtest_year, make_fold
from bench.protocol.task import PROBLEM_TYPES, Task
from bench.storage.schema import RequestRecord

MAX_JOBS = 100_000


@dataclass
class Plan:
    """The jobs of a command, and the keys of the results that it requests."""

    jobs: dict[str, Job] = field(default_factory=dict)  # by their first key; members come before their ensembles
    requested_keys: dict[str, None] = field(default_factory=dict)  # an ordered set
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set of messages for the user

    def add_jobs(self, spec: ModelSpec, template: Job, problem_type: str, horizon: int) -> str:
        """Add the jobs that one result needs, and return its key. `template` supplies all fields but the model's."""
        if len(self.jobs) >= MAX_JOBS:
            raise BenchError(f"That is more than {MAX_JOBS:,} fits. Split it into several sweeps.")
        request_fields = {
            "task": template.request.task,
            "set": template.request.set | spec.request.set,
            "variant": template.request.variant,
            "horizons": template.request.horizons if spec.joint else (),
        }
        model_fields = {
            "preset": spec.preset,
            "code": spec.code,
            "captured_model": spec.model_object,
            "problem_types": tuple(filter(spec.supports, template.problem_types))
            if spec.serves_both
            else (problem_type,),
            "horizons": spec.get_fit_horizons(horizon, template.task),
            "member_keys": tuple(self.add_jobs(member, template, problem_type, horizon) for member in spec.members),
            "request": spec.request.model_copy(update=request_fields),
        }
        job = template.model_copy(update=model_fields)
        planned_job = self.jobs.setdefault(job.keys[0], job)
        if len(job.problem_types) > len(
            planned_job.problem_types
        ):  # another grid requested only its first problem type
            planned_job.problem_types = job.problem_types
        if planned_job.request.variant != job.request.variant:  # a job that several variants share has no variant name
            planned_job.request.variant = None
        return job.compute_key(problem_type, horizon)


def make_plan(grids: Sequence[Grid]) -> Plan:
    """Return the jobs of all `grids`, without duplicates. Raises BenchError if there are none."""
    # Names and settings are all checked before any data is read.
    validated = [
        (grid, resolve_specs(grid), name, _load_and_check_task(grid, name)) for grid in grids for name in grid.tasks
    ]
    plan = Plan()
    for grid, specs, name, task in validated:
        dataset = Dataset.load(task, grid.data, grid.states)
        overrides = {f"task.{key}": value for key, value in select_overrides("task", grid.set).items()}
        request = RequestRecord(task=name, set=overrides, variant=grid.variant, horizons=grid.horizons)
        problem_types = tuple(problem_type for problem_type in PROBLEM_TYPES if problem_type in grid.targets)
        for year, split, seed in product(grid.years or [None], grid.splits, grid.seeds):
            template = Job(
                task=task,
                data=describe_data(make_fold(dataset, split, seed, year)),
                preset=specs[0].preset,
                code="",
                problem_types=problem_types,
                horizons=(),
                split=split,
                year=year,
                seed=seed,
                request=request,
            )
            for problem_type, horizon, spec in product(grid.targets, grid.horizons or task.horizons, specs):
                if spec.supports(problem_type):
                    key = plan.add_jobs(spec, template, problem_type, horizon)
                    plan.requested_keys[key] = None
                else:
                    plan.notes[f"{spec.preset.name} does not do {problem_type}."] = None
    if not plan.requested_keys:
        raise BenchError(f"{' '.join(plan.notes)} Choose another target or model.")
    return plan


def _load_and_check_task(grid: Grid, name: str) -> Task:
    task = grid.load_task(name)
    for horizon in grid.horizons:
        require_choice(f"horizon of {task.name}", str(horizon), map(str, task.horizons))
    first_year = get_first_backtest_year(task)
    if grid.years and (min(grid.years) < first_year or max(grid.years) > date.today().year):
        raise BenchError(
            f"{task.name} can be backtested from {first_year} on:"
            " earlier years are for fitting and tuning. Set --years."
        )
    return task
