"""Attempting jobs on Dask workers. They send outcomes back, and the client alone stores them."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path

from bench.core.errors import BenchError, describe_error
from bench.execution.environment import get_core_count, get_memory_limit
from bench.execution.job import Job
from bench.execution.outcomes import make_failure_outcomes
from bench.execution.process import Limits
from bench.execution.supervise import attempt_job
from bench.models.registry import require_distribution
from bench.storage.result import Outcome


@contextmanager
def connect_cluster(
    address: str, memory_gb: float | None, deadline: float | None
) -> Iterator[Callable[[Job, Path], list[Outcome]]]:
    """Yield a function that attempts a job on the cluster.

    Args:
        address: That of the Dask scheduler.
        memory_gb: The limit per job; None for an equal share of the worker's memory.
        deadline: The seconds per job; None for one derived from its budget.
    """
    require_distribution("distributed", "--scheduler")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except OSError, ValueError:
        raise BenchError(f"No Dask scheduler answers at {address}. Start one, or check the address.") from None

    def attempt_remotely(job: Job, directory: Path) -> list[Outcome]:
        (directory / "log.txt").write_text(f"{job.title}\nSent to {address}. The log comes back with the result.\n")
        try:
            outcomes: list[Outcome] = client.submit(run_on_worker, job, memory_gb, deadline, pure=False).result()
        except CancelledError:
            raise BenchError(
                f"The scheduler at {address} closed the connection. Run the command again to resume."
            ) from None
        except Exception as error:
            status = "lost" if isinstance(error, KilledWorker) else "error"
            return make_failure_outcomes(job, status, describe_error(error), f"{job.title}\n{error}\n".encode())
        return outcomes

    with client:
        yield attempt_remotely


def run_on_worker(job: Job, memory_gb: float | None, deadline: float | None) -> list[Outcome]:
    """Attempt a job with one thread slot's share of this Dask worker's cores and memory."""
    from distributed import get_worker

    worker = get_worker()
    task_key = worker.get_current_task()
    slot_count = worker.state.nthreads
    memory_bytes = (
        memory_gb * 1e9 if memory_gb else (worker.memory_manager.memory_limit or get_memory_limit()) / slot_count
    )

    def is_cancelled() -> bool:
        task = worker.state.tasks.get(task_key)
        return task is None or task.state == "cancelled"

    limits = Limits(max(get_core_count() // slot_count, 1), memory_bytes, deadline)
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as directory:
        return attempt_job(job, Path(directory), limits, is_cancelled)
