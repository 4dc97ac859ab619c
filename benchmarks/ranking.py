"""The leaderboard and the report for 30 models by 6 horizons, against resampling with scikit-learn's metrics.

usage: python benchmarks/ranking.py DATA    (any directory with the national scores)
"""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn.metrics import mean_absolute_error
from timing import (
    BENCH,
    Measurement,
    enter_empty_workspace,
    make_python_command,
    measure_command,
    print_measurement,
    summarize_measurements,
)

from bench.execution.fit import fit_reference
from bench.execution.outcomes import make_outcome, make_region_file
from bench.execution.planning.grid import Grid
from bench.execution.planning.plan import make_plan
from bench.metrics.bootstrap import REPLICATE_COUNT, Bootstrap
from bench.metrics.forecast import Forecast
from bench.metrics.registry import METRICS
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.storage.forecast_table import make_sample_rows
from bench.storage.schema import FitMetadata
from bench.storage.store import Store

MODEL_COUNT = 30
TIMED_REPLICATES = 5


def write_results(data: Path) -> None:
    """Store persistence with noise, and random class probabilities, under 30 names."""
    grid = Grid(tasks="droughted-weekly", models="persistence", targets="regression", data=str(data))
    store = Store()
    random = np.random.default_rng(0)
    for job in make_plan([grid]).jobs.values():
        dataset = Dataset.load(job.task, data)
        (horizon,) = job.horizons
        rows = make_sample_rows(dataset.panel, dataset.samples["test"], "test", horizon)
        table = fit_reference(make_fold(dataset), horizon)
        probabilities = random.dirichlet(np.ones(job.task.target.class_count), rows.height)
        for index in range(MODEL_COUNT):
            model_job = job.model_copy(update={"preset": job.preset.model_copy(update={"name": f"noisy-{index}"})})
            values = rows["current"].to_numpy() + random.normal(0, 0.01 * (index + 1), rows.height)
            partitions = dict.fromkeys(("validation", "test"), (rows, Forecast(values, probabilities)))
            files = make_region_file(dataset.panel)
            outcome = make_outcome(
                model_job, "regression", horizon, partitions, FitMetadata(seconds=index), {}, files, table
            )
            with store.claim_job(model_job.keys[0], model_job.title) as directory:
                store.save(outcome, directory)


def time_resampling() -> float:
    """Return the seconds for all replicates, extrapolated from a few because all of them take many minutes."""
    results = Store().load_results().values()
    frames = [result.read_forecasts("test", ["issued", "target", "forecast"]) for result in results]
    columns = [(frame["target"].to_numpy(), frame["forecast"].to_numpy()) for frame in frames]
    _, week_indexes = np.unique(frames[0]["issued"].to_physical(), return_inverse=True)
    started = perf_counter()
    for weights in Bootstrap(week_indexes.max() + 1).weights[:TIMED_REPLICATES]:
        rows = np.arange(len(week_indexes)).repeat(weights[week_indexes].astype(int))
        for observed, forecast in columns:
            mean_absolute_error(observed[rows], forecast[rows])
    return (perf_counter() - started) * REPLICATE_COUNT / TIMED_REPLICATES


def main(data: Path) -> None:
    with enter_empty_workspace():
        write_results(data)
        baseline_seconds = time_resampling()
        print_measurement("resampling with scikit-learn (scaled up)", Measurement(baseline_seconds, 0))
        for name, command in (
            ("bench leaderboard", [*BENCH, "leaderboard"]),
            ("bench.leaderboard()", make_python_command("import bench; bench.leaderboard()")),
        ):
            measurement = summarize_measurements([measure_command(command) for _ in range(3)])
            print_measurement(f"{name}, {baseline_seconds / measurement.seconds:.0f} times faster", measurement)
        seconds_by_metric = {}
        for metric in METRICS:
            command = [*BENCH, "leaderboard", "--metric", metric.name]
            measurement = summarize_measurements([measure_command(command) for _ in range(3)])
            seconds_by_metric[metric.name] = measurement.seconds
            ratio = measurement.seconds / seconds_by_metric["mae"]
            print_measurement(f"--metric {metric.name}, {ratio:.2f} times the time for mae", measurement)
        for option in (["--by", "region"], ["--weight", "area"]):
            print_measurement(" ".join(option), measure_command([*BENCH, "leaderboard", "--metric", "rps", *option]))
        measurement = measure_command([*BENCH, "report"])
        print_measurement(f"bench report, {Path('report/index.html').stat().st_size / 1e6:.1f} MB", measurement)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
