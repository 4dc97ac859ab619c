"""Scheduling the jobs of a plan, and storing and logging their results."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import sleep

from bench.core.files import write_atomically
from bench.core.locks import LockHeldError
from bench.execution.environment import get_core_count, get_memory_limit
from bench.execution.job import Job
from bench.execution.planning.plan import Plan
from bench.execution.process import Limits
from bench.storage.mlflow_sync import Tracker
from bench.storage.result import NAME_FILE, NO_TEST_MARKER, Outcome, Result
from bench.storage.store import Store, get_timestamp, select_reusable

DEFAULT_CLUSTER_CONCURRENCY = 64  # the jobs submitted to a cluster at once, unless --jobs is set
NO_TEST_MESSAGE = b"Made with --no-test. Test metrics are hidden while this file exists.\n"
Attempt = Callable[[Job, Path], list[Outcome]]


@dataclass(frozen=True)
class ExecutionOptions:
    """The options of `run`, `sweep` and `backtest` that do not affect forecasts. `deadline` is in seconds."""

    force: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    memory_gb: float | None = None
    deadline: float | None = None
    dry_run: bool = False
    test: bool = True  # whether test metrics are shown
    name: str | None = None  # of the one requested model, on leaderboards

    @property
    def max_concurrency(self) -> int:
        """The number of fits that run at once."""
        return self.jobs or (DEFAULT_CLUSTER_CONCURRENCY if self.scheduler else 1)


class Progress:
    """Callbacks for the events of an execution. The command line overrides them to show progress."""

    def on_plan(self, plan: Plan, remaining_jobs: list[Job], options: ExecutionOptions) -> None:
        """Receive the plan, before any job starts."""

    def on_job_start(self, job: Job) -> None:
        """Receive a job that starts, in its worker thread."""

    def on_job_end(self, job: Job, results: list[Result]) -> None:
        """Receive the results of a job that has ended, failures included."""


def _find_finished_results(job: Job, find_result: Callable[[str], Result | None], since: str = "") -> dict[str, Result]:
    """Return a job's results that are finished, newer than `since`, and made from its members' current results."""
    member_ids = [member and member.id for member in map(find_result, job.member_keys)]
    finished_results = [
        result for result in map(find_result, job.keys) if result and result.is_ok and result.finished > since
    ]
    return {result.key: result for result in finished_results if result.fit.made_from == member_ids}


def list_remaining_jobs(plan: Plan, stored: dict[str, Result], *, force: bool = False) -> list[Job]:
    """Return the jobs to run, in the plan's order. `stored` holds the reusable results by key."""
    remaining_jobs = []
    pending_keys: set[str] = set()
    for job in plan.jobs.values():
        is_incomplete = len(_find_finished_results(job, stored.get)) < len(job.outputs)
        if force or is_incomplete or pending_keys.intersection(job.member_keys):
            remaining_jobs.append(job)
            pending_keys.update(job.keys)
    return remaining_jobs


def select_reusable_for_plan(plan: Plan, stored: Iterable[Result]) -> dict[str, Result]:
    """Return, by key, the stored results that the plan can reuse."""
    keys = {key for job in plan.jobs.values() for key in job.keys}
    return select_reusable(result for result in stored if result.key in keys)


def execute_plan(plan: Plan, store: Store, options: ExecutionOptions, progress: Progress) -> list[Result]:
    """Run the remaining jobs of a plan, and return the requested results, failures included."""
    started = get_timestamp()
    stored = store.load_results()
    results = select_reusable_for_plan(plan, stored.values())
    remaining_jobs = list_remaining_jobs(plan, results, force=options.force)
    max_concurrency = options.max_concurrency
    progress.on_plan(plan, remaining_jobs, options)
    tracker = Tracker(store)
    if remaining_jobs:
        with ThreadPoolExecutor(max_concurrency) as pool, open_backend(options) as attempt:
            run_job = partial(
                _claim_and_run_job, store=store, attempt=attempt, started=started, progress=progress, options=options
            )
            for job, job_results in _run_jobs(
                remaining_jobs, pool, max_concurrency, run_job, on_first_submission=tracker.warm_up
            ):
                results |= {result.key: result for result in job_results}
                progress.on_job_end(job, job_results)
                tracker.try_sync(job_results)
    used_results = [results[key] for job in plan.jobs.values() for key in job.keys]
    store.mark_current(used_results, (stored | {result.storage_key: result for result in used_results}).values())
    requested_results = [results[key] for key in plan.requested_keys]
    if options.name:
        for result in filter(lambda result: result.is_ok, requested_results):
            write_atomically(result.directory / NAME_FILE, options.name.encode())
    if options.test:
        for result in requested_results:
            if not result.shows_test:
                (result.directory / NO_TEST_MARKER).unlink(missing_ok=True)
    tracker.sync_or_warn(used_results)
    return requested_results


@contextmanager
def open_backend(options: ExecutionOptions) -> Iterator[Attempt]:
    """Yield a function that attempts a job locally or on a cluster. Leaving the context cancels running attempts."""
    from bench.execution.supervise import attempt_job

    cancellation = threading.Event()
    job_count = options.jobs or 1
    try:
        if options.scheduler:
            from bench.execution.cluster import connect_cluster

            with connect_cluster(options.scheduler, options.memory_gb, options.deadline) as attempt_remotely:
                yield attempt_remotely
        else:
            memory_bytes = options.memory_gb * 1e9 if options.memory_gb else get_memory_limit() / job_count
            limits = Limits(max(get_core_count() // job_count, 1), memory_bytes, options.deadline)
            yield lambda job, directory: attempt_job(job, directory, limits, cancellation.is_set)
    finally:
        cancellation.set()


def _run_jobs(
    remaining_jobs: list[Job],
    pool: ThreadPoolExecutor,
    max_concurrency: int,
    run_job: Callable[[Job], list[Result]],
    on_first_submission: Callable[[], None],
) -> Iterator[tuple[Job, list[Result]]]:
    """Yield each job with its results as it completes. An ensemble is submitted after its members complete."""
    waiting = deque(remaining_jobs)
    unfinished_keys = {key for job in remaining_jobs for key in job.keys}
    running: dict[Future[list[Result]], Job] = {}

    def submit_ready_jobs() -> None:
        for _ in range(len(waiting)):
            if len(running) == max_concurrency:
                break
            job = waiting.popleft()
            if unfinished_keys.intersection(job.member_keys):
                waiting.append(job)
            else:
                running[pool.submit(run_job, job)] = job

    submit_ready_jobs()
    on_first_submission()
    while waiting or running:
        completed = []
        # The timeout is needed because, with Polars' SIGINT handler, Ctrl-C does not interrupt a blocking wait.
        for future in wait(running, timeout=0.25, return_when=FIRST_COMPLETED).done:
            job = running.pop(future)
            try:
                completed.append((job, future.result()))
                unfinished_keys.difference_update(job.keys)
            except LockHeldError:  # another command holds its lock, so retry it last
                waiting.append(job)
                sleep(0.05)
        submit_ready_jobs()  # first, so that fits continue while the caller logs the completed jobs
        yield from completed


def _claim_and_run_job(
    job: Job, store: Store, attempt: Attempt, started: str, progress: Progress, options: ExecutionOptions
) -> list[Result]:
    find_result = partial(store.find_result, started=started)
    with store.claim_job(job.keys[0], job.title) as directory:
        results = _find_finished_results(job, find_result, started if options.force else "")
        if len(results) < len(job.outputs):
            progress.on_job_start(job)
            if job.member_keys:
                from bench.execution.work import run_ensemble_job

                outcomes = run_ensemble_job(job, list(map(find_result, job.member_keys)))
            else:
                outcomes = attempt(job, directory)
            # Saved with the result, so that no other command can show it unmarked.
            marker_files = {} if options.test else {NO_TEST_MARKER: NO_TEST_MESSAGE}
            for outcome in outcomes:
                if outcome.result.key not in results:  # a fit with several outputs replaces no finished one
                    results[outcome.result.key] = store.save(
                        Outcome(outcome.result, outcome.files | marker_files), directory
                    )
        return [results[key] for key in job.keys]
