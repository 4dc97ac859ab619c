"""Printing a plan and its progress."""

from rich import progress

from bench.cli.output import error_console
from bench.core.labels import add_provenance, pluralize
from bench.execution.job import Job
from bench.execution.planning.plan import Plan
from bench.execution.scheduler import ExecutionOptions, Progress
from bench.report.numbers import format_duration
from bench.storage.result import Result


class ConsoleProgress(Progress):
    """Reports progress on standard error. Enter `display` to show a spinner for each running job."""

    def __init__(self) -> None:
        self.display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            console=error_console,
            transient=True,
            disable=not error_console.is_terminal,
        )
        self._spinner_ids: dict[str, progress.TaskID] = {}  # by each running job's first key
        self._finished_count = 0
        self._total_count = 0

    def on_plan(self, plan: Plan, remaining_jobs: list[Job], options: ExecutionOptions) -> None:
        self._total_count = len(remaining_jobs)
        for line in dict.fromkeys([*map(_format_sample_counts, plan.jobs.values()), *plan.notes]):
            error_console.print(line)
        if not remaining_jobs:
            error_console.print("Nothing left to do.")
            return
        model_names = ", ".join(dict.fromkeys(job.preset.name for job in remaining_jobs))
        reused_count = len(plan.jobs) - len(remaining_jobs)
        error_console.print(
            f"Plan: {pluralize(len(remaining_jobs), 'fit')} of {model_names}; {reused_count:,} done before."
        )
        if budgeted_jobs := [job for job in remaining_jobs if job.budget]:
            error_console.print(_format_time_bounds(budgeted_jobs, options))

    def on_job_start(self, job: Job) -> None:
        self._spinner_ids[job.keys[0]] = self.display.add_task(job.title)

    def on_job_end(self, job: Job, results: list[Result]) -> None:
        if job.keys[0] in self._spinner_ids:
            self.display.remove_task(self._spinner_ids.pop(job.keys[0]))
        self._finished_count += 1
        status = next((result.status for result in results if not result.is_ok), "ok")
        error_console.print(
            f"[{self._finished_count}/{self._total_count}] {job.title}: {status}",
            style="dim" if status == "ok" else "red",
        )


def _format_sample_counts(job: Job) -> str:
    sample_counts = ", ".join(f"{count:,} {period}" for period, count in job.data.samples.items())
    dropped_count = sum(job.data.dropped.values())
    name = add_provenance(f"{job.task.name} {job.year}" if job.year else job.task.name, job.data.label)
    return f"{name}: {sample_counts} samples; {dropped_count:,} dropped for a missing map"


def _format_time_bounds(jobs: list[Job], options: ExecutionOptions) -> str:
    from bench.execution.supervise import compute_job_deadline

    deadlines = [options.deadline or compute_job_deadline(job) for job in jobs]
    concurrency = 1 if options.scheduler else options.jobs or 1
    max_duration = format_duration((sum(deadlines) - max(deadlines)) / concurrency + max(deadlines))
    total_budget = format_duration(sum(job.budget for job in jobs))
    qualifier = " on one worker" if options.scheduler else ""
    return f"Budgets add up to {total_budget}. The longest it can take{qualifier} is {max_duration}."
