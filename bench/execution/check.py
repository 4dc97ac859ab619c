"""Running the conformance suite on a model, under the limits of a run."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from bench.execution.fit import FitOptions, fit_predictor
from bench.execution.planning.grid import make_grid
from bench.execution.planning.specs import ModelSpec, get_reference, resolve_specs
from bench.execution.process import Failure
from bench.execution.supervise import run_with_limits
from bench.models.base import Model
from bench.models.presets import get_preset_name
from bench.plugins.conformance import FIT_CHECK, REGION_COUNT, TASK, ConformanceSuite, make_check_dataset
from bench.protocol.folds import make_fold
from bench.protocol.task import PROBLEM_TYPES

CHECK_HORIZON = 2
BUDGET_SECONDS = 15
MAX_SAMPLES = 1000


def check_model(model: str | type[Model], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return a row per problem type and check, with `ok` and the `message` of a failed check."""
    settings = {f"{get_preset_name(get_reference(model))}.max_samples": MAX_SAMPLES, **settings}
    (spec,) = resolve_specs(make_grid(TASK.name, models=[model], budget=BUDGET_SECONDS, settings=settings))
    problem_types = list(filter(spec.supports, PROBLEM_TYPES))
    work = partial(_run_suite, spec, problem_types)
    messages = run_with_limits(work, spec, TASK, REGION_COUNT, 4 * MAX_SAMPLES, fit_count=2 * len(problem_types))
    if isinstance(messages, Failure):
        messages = {problem_type: {FIT_CHECK: messages.message} for problem_type in problem_types}
    return [
        {"target": problem_type, "check": check, "ok": not message, "message": message}
        for problem_type, message_by_check in messages.items()
        for check, message in message_by_check.items()
    ]


def _run_suite(
    spec: ModelSpec, problem_types: list[str], directory: Path, threads: int
) -> dict[str, dict[str, str | None]]:
    dataset = make_check_dataset()
    messages = {}
    for problem_type in problem_types:
        options = FitOptions((problem_type,), CHECK_HORIZON, threads=threads, directory=directory)
        fit = partial(fit_predictor, spec, make_fold(dataset), options)
        messages[problem_type] = ConformanceSuite(fit, dataset, problem_type).run()
    return messages
