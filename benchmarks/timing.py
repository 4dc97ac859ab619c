"""Timing commands in fresh processes."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from statistics import median
from time import perf_counter
from typing import NamedTuple

import psutil

BENCH = [sys.executable, "-m", "bench"]
# A bare parse of a directory's time series, with the batches discarded.
PARSE_SCRIPT = """
import sys, pathlib, polars as pl
for path in pathlib.Path(sys.argv[1]).rglob("*timeseries*"):
    if path.suffix == ".csv":
        schema = dict.fromkeys(path.open().readline().strip().split(","), pl.Float32) | {"date": pl.String}
        table = pl.scan_csv(path, schema=schema)
    elif path.suffix == ".parquet":
        table = pl.scan_parquet(path)
    else:
        continue
    for _ in table.collect_batches():
        pass
"""


class Measurement(NamedTuple):
    seconds: float
    gigabytes: float  # the peak resident memory of a process and its children together, mapped files included


def measure_command(command: Sequence[object]) -> Measurement:
    """Run a command, and exit with its output if it fails."""
    started = perf_counter()
    memory_samples = [0]
    finished = threading.Event()

    def sample_memory(process: psutil.Process) -> None:
        while not finished.wait(0.2):  # a shorter interval would take a noticeable share of two cores
            with suppress(psutil.Error):
                members = [process, *process.children(recursive=True)]
                memory_samples.append(sum(member.memory_info().rss for member in members))

    with tempfile.TemporaryFile() as log, subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process:
        threading.Thread(target=sample_memory, args=(psutil.Process(process.pid),)).start()
        try:
            process.wait()
        finally:
            finished.set()
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    return Measurement(perf_counter() - started, max(memory_samples) / 1e9)


def make_python_command(code: str, *arguments: object) -> list[object]:
    return [sys.executable, "-c", code, *arguments]


def summarize_measurements(measurements: Sequence[Measurement]) -> Measurement:
    """Return the median time and the largest memory."""
    seconds, gigabytes = zip(*measurements, strict=True)
    return Measurement(median(seconds), max(gigabytes))


def print_measurement(name: str, measurement: Measurement, baseline: Measurement | None = None) -> None:
    ratio = f"{measurement.seconds / baseline.seconds:6.2f} x" if baseline else ""
    print(f"{name:52} {measurement.seconds:7.2f} s {measurement.gigabytes:5.2f} GB {ratio}", flush=True)


@contextmanager
def enter_empty_workspace() -> Iterator[None]:
    """Change to a temporary directory with an empty cache."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["BENCH_CACHE"] = os.path.join(directory, "cache")
        yield
