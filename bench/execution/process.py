"""Running a function in a process group of its own, with a deadline and a memory limit."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import psutil

from bench.core.errors import describe_error
from bench.plugins.redaction import redact_text, register_globals
from bench.storage.mlflow_environment import get_model_variables

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
RETURN_VALUE_FILE = "return_value.pickle"
LOG_FILE = "log.txt"

type Work[Value] = Callable[[Path, int], Value]  # takes a working directory and a thread count


class AttemptCancelledError(Exception):
    """The attempt was cancelled, and leaves no result."""


@dataclass(frozen=True)
class Failure:
    """Why a call returned no value. `status` is "error", "timeout", "out-of-memory" or "crashed"."""

    status: str
    message: str


@dataclass(frozen=True)
class Limits:
    """The resources of one child process."""

    thread_count: int
    memory_bytes: float
    deadline: float | None = None  # seconds, or None for no limit


def run_in_process[Value](work: Work[Value], directory: Path, thread_count: int) -> Value | Failure:
    """Call `work` in this process. An exception becomes a Failure, and its traceback goes to the log."""
    try:
        return work(directory, thread_count)
    except Exception as error:
        register_globals()
        with (directory / LOG_FILE).open("a") as log:
            log.write(redact_text(traceback.format_exc()))
        return Failure(
            "out-of-memory" if isinstance(error, MemoryError) else "error", describe_error(error, redact_text)
        )


def run_in_child[Value](
    work: Work[Value], directory: Path, limits: Limits, is_cancelled: Callable[[], bool] = lambda: False
) -> Value | Failure:
    """Call `work` in a child process whose output goes to the log in `directory`."""
    variables = os.environ | dict.fromkeys(THREAD_VARIABLES, str(limits.thread_count)) | get_model_variables(directory)
    variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    # An unlinked file, because the work may hold the values of a user's globals.
    with tempfile.TemporaryFile() as work_file, (directory / LOG_FILE).open("ab") as log:
        pickle.dump(work, work_file)
        work_file.seek(0)
        arguments = map(str, [directory, limits.thread_count, work_file.fileno()])
        with subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "bench.execution.child", *arguments],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=variables,
            pass_fds=[work_file.fileno()],
            start_new_session=True,
        ) as child:
            try:
                return _wait_for_return_value(child, directory / RETURN_VALUE_FILE, limits, is_cancelled)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)


def _wait_for_return_value(
    child: subprocess.Popen[bytes], return_value_path: Path, limits: Limits, is_cancelled: Callable[[], bool]
) -> Any:
    started = monotonic()
    while True:
        exit_code = child.poll()
        if return_value_path.exists():
            return pickle.loads(return_value_path.read_bytes())
        if is_cancelled():
            raise AttemptCancelledError
        if exit_code is not None:
            cause = (
                f"by a signal ({signal.strsignal(-exit_code)})" if exit_code < 0 else f"with exit status {exit_code}"
            )
            return Failure("crashed", f"The fit's process ended {cause}. See its log.")
        if limits.deadline and monotonic() - started > limits.deadline:
            remedy = "Raise --budget, or make the model stop within it."
            return Failure("timeout", f"Stopped after {limits.deadline:.0f} s. {remedy}")
        if _measure_memory(child.pid) > limits.memory_bytes:
            remedy = "Lower --jobs or the model's max_samples."
            return Failure("out-of-memory", f"Stopped above {limits.memory_bytes / 1e9:.1f} GB. {remedy}")
        sleep(0.05)


def _measure_memory(pid: int) -> int:
    """Return the bytes that a process tree uses. Mapped files are left out, because the system can reclaim them."""
    try:
        process = psutil.Process(pid)
        memory_infos = [member.memory_info() for member in (process, *process.children(recursive=True))]
    except psutil.Error:
        return 0
    return sum(memory_info.rss - getattr(memory_info, "shared", 0) for memory_info in memory_infos)
