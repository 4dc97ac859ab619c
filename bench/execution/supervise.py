"""Attempting fits under their deadlines and memory limits."""

import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.execution.environment import get_core_count, get_memory_limit
from bench.execution.job import Job
from bench.execution.outcomes import make_failure_outcomes
from bench.execution.planning.specs import ModelSpec
from bench.execution.process import LOG_FILE, Failure, Limits, Work, run_in_child, run_in_process
from bench.execution.work import run_job
from bench.models.presets import Preset
from bench.plugins.dependencies import collect_dependencies
from bench.protocol.task import Task
from bench.storage.result import Outcome

MAX_LOG_BYTES = 2_000_000
GRACE_SECONDS = 60  # for imports and data, which the budget does not cover
GRACE_SECONDS_PER_REGION = 0.02  # for features


def compute_deadline(fits: Iterable[tuple[Preset, int]], region_count: int, sample_count: int) -> float:
    """Return the seconds after which a process is killed.

    Args:
        fits: The preset and the horizon count of each fit in the process.
        region_count: The number of regions to compute features for.
        sample_count: The number of samples that each fit forecasts.
    """
    seconds = sum(
        1.5 * (preset.budget or 0) * horizon_count + preset.forecast_seconds * sample_count / 1000
        for preset, horizon_count in fits
    )
    return seconds + GRACE_SECONDS + GRACE_SECONDS_PER_REGION * region_count


def compute_job_deadline(job: Job) -> float:
    """Return the seconds after which a job is killed, unless --deadline is set."""
    sample_counts = job.data.samples
    tuning_count = 0 if job.split == "fixed" else sample_counts["train"] // 2
    sample_count = tuning_count + sample_counts["validation"] + sample_counts["test"]
    return compute_deadline([(job.preset, len(job.horizons))], job.data.region_count, sample_count)


def attempt_job(job: Job, directory: Path, limits: Limits, is_cancelled: Callable[[], bool]) -> list[Outcome]:
    """Run a job in its working `directory`, and return an outcome per output, whether it succeeds or fails."""
    (directory / LOG_FILE).write_text(f"{job.title}\n")
    work = partial(run_job, job)
    limits = replace(limits, deadline=limits.deadline or compute_job_deadline(job))
    if job.budget:
        return_value = run_in_child(work, directory, limits, is_cancelled)
    else:
        return_value = run_in_process(work, directory, limits.thread_count)
    with (directory / LOG_FILE).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - MAX_LOG_BYTES, 0))
        log = file.read()
    if isinstance(return_value, Failure):
        log += f"\n{return_value.status}: {return_value.message}\n".encode()
        outcomes = make_failure_outcomes(job, return_value.status, return_value.message, log)
    else:
        outcomes = [
            Outcome(outcome.result, outcome.files | {LOG_FILE: log + b"\nok: finished\n"}) for outcome in return_value
        ]
    dependencies = collect_dependencies(directory)
    for outcome in outcomes:
        outcome.result.dependencies = dependencies
    return outcomes


def run_with_limits[Value](
    work: Work[Value], spec: ModelSpec, task: Task, region_count: int, sample_count: int, fit_count: int = 1
) -> Value | Failure:
    """Call `work` under the limits of a run that fits `spec` `fit_count` times. See `compute_deadline`."""
    presets = [(base_spec.preset, len(base_spec.get_fit_horizons(1, task))) for base_spec in spec.list_base_models()]
    limits = Limits(
        get_core_count(), get_memory_limit(), compute_deadline(presets * fit_count, region_count, sample_count)
    )
    with tempfile.TemporaryDirectory() as directory:
        if any(preset.budget for preset, _ in presets):
            return run_in_child(work, Path(directory), limits)
        return run_in_process(work, Path(directory), limits.thread_count)
