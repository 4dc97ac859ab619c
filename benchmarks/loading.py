"""From CSV to windows and features, against a bare parse of the same files.

usage: python benchmarks/loading.py DATA    (the Kaggle directory, or one of its size)
"""

import os
import sys
from collections import defaultdict
from pathlib import Path

from timing import (
    BENCH,
    PARSE_SCRIPT,
    Measurement,
    enter_empty_workspace,
    make_python_command,
    measure_command,
    print_measurement,
    summarize_measurements,
)

INPUTS = """
import sys
from bench.features.pipeline import fit_pipeline
from bench.protocol.dataset import Dataset
from bench.protocol.samples import Samples
from bench.protocol.folds import make_fold
from bench.protocol.task import load_task
dataset = Dataset.load(load_task("droughted"), sys.argv[1])
fold = make_fold(dataset)
sample_sets = list(dataset.samples.values())
"""
WINDOWS = INPUTS + "windows = [inputs.windows() for inputs in fit_pipeline(fold, sample_sets, features=False)[1]]"
FEATURES = f"""{INPUTS}
sample_sets[0] = fold.select_fit_samples(0, len(sample_sets[0]) + 500_000, dense=True)
fit_pipeline(fold, [Samples.concatenate(sample_sets)], ["history", "neighbours"], windows=False)[1][0].features()
"""


def main(data: Path) -> None:
    steps = {
        "bare parse": make_python_command(PARSE_SCRIPT, data),
        "bench data prepare": [*BENCH, "data", "prepare", "droughted", "--data", data],
        "all scaled windows, scalers included": make_python_command(WINDOWS, data),
        "features, with 500,000 denser samples": make_python_command(FEATURES, data),
        "bench --help": [*BENCH, "--help"],
    }
    run = [*BENCH, "run", "droughted", "--data", data, "--model", "persistence"]
    measurements: dict[str, list[Measurement]] = defaultdict(list)
    for _ in range(3):
        with enter_empty_workspace():
            for name, command in steps.items():
                measurements[name].append(measure_command(command))
            measure_command(run)
            measurements["a run with nothing left to do"].append(measure_command(run))
        os.sync()
    pairs = zip(measurements["bench data prepare"], measurements["all scaled windows, scalers included"], strict=True)
    measurements["prepare and windows together"] = [
        Measurement(first.seconds + second.seconds, max(first.gigabytes, second.gigabytes)) for first, second in pairs
    ]
    for name, repeats in measurements.items():
        print_measurement(name, summarize_measurements(repeats), summarize_measurements(measurements["bare parse"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
