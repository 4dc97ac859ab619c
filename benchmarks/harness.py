"""What the harness itself measurements: per isolated fit, with two jobs, and with 2,000 results.

usage: python benchmarks/harness.py
"""

import json
from pathlib import Path

from timing import (
    BENCH,
    Measurement,
    enter_empty_workspace,
    make_python_command,
    measure_command,
    print_measurement,
    summarize_measurements,
)

MODELS = """
import bench, numpy
class Idle(bench.Model):
    def fit(self, train, tune, setup):
        pass
    def predict(self, inputs):
        return inputs.current
class Busy(Idle):
    def fit(self, train, tune, setup):
        sum(range(600_000_000))  # several seconds on one thread
"""
# MLflow is left out while the 2,000 results are made, which is not timed.
FILL_SCRIPT = """
import bench, bench.storage.mlflow_sync as mlflow_sync
mlflow_sync.Tracker.sync = lambda self, results: 0
bench.sweep("many.yaml", jobs=2)
"""


def write_sweep(name: str, **grid: object) -> list[str]:
    Path(name).write_text(json.dumps({"tasks": "droughted", "data": "demo", "targets": "regression", **grid}))
    return [*BENCH, "sweep", name]


def main() -> None:
    with enter_empty_workspace():
        Path("timed.py").write_text(MODELS)
        measure_command(write_sweep("first.yaml", models="persistence", horizons=1))
        idle = measure_command(write_sweep("idle.yaml", models="timed.py:Idle", seeds=[0, 1]))
        print_measurement(
            "an isolated fit that does nothing, with MLflow", Measurement(idle.seconds / 12, idle.gigabytes)
        )
        serial = measure_command(write_sweep("busy.yaml", models="timed.py:Busy", seeds=0))
        parallel = measure_command([*write_sweep("busy.yaml", models="timed.py:Busy", seeds=1), "--jobs", "2"])
        print_measurement("six single-threaded fits, one job", serial)
        print_measurement(
            f"the same with --jobs 2, {serial.seconds / parallel.seconds:.2f} times as fast", parallel, serial
        )
    with enter_empty_workspace():
        large_sweep = write_sweep(
            "many.yaml",
            models="persistence,climatology,majority,transition",
            targets="regression,classification",
            seeds=list(range(42)),
        )
        measure_command(make_python_command(FILL_SCRIPT))
        for name, command in (
            ("status", [*BENCH, "status"]),
            ("leaderboard", [*BENCH, "leaderboard"]),
            ("finished sweep", large_sweep),
        ):
            print_measurement(
                f"{name} with 2,016 results", summarize_measurements([measure_command(command) for _ in range(3)])
            )


if __name__ == "__main__":
    main()
