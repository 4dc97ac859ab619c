"""What each feature group adds to untuned LightGBM, on the validation years alone.

usage: python benchmarks/feature_groups.py TASK DATA
"""

import sys
from contextlib import redirect_stdout

import numpy as np

import bench
from bench.features.groups.feature import GROUPS
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.registry import get_metric
from bench.protocol.target import TargetSpec

HORIZON = 3


def evaluate_model(task: str, data: str, without: list[str]) -> np.ndarray:
    """Return the MAE skill and the ranked probability score without some feature groups."""
    settings = {"lightgbm.trials": 1, "lightgbm.without": without}
    with redirect_stdout(sys.stderr):
        rows = bench.fit(task, "lightgbm", data=data, horizon=HORIZON, settings=settings).predict("validation")
    observed, forecast, current = rows[["target", "forecast", "current"]].to_numpy().T
    probabilities = rows.filter(regex=r"^p\d$").to_numpy()
    skill = 1 - np.abs(forecast - observed).mean() / np.abs(current - observed).mean()
    rps = get_metric("rps").compute(Forecast(forecast, probabilities), Observations(current, observed, TargetSpec()))
    return np.array([skill, rps])


def main(task: str, data: str) -> None:
    skill, error = evaluate_model(task, data, [])
    print(f"all features: MAE skill {skill:+.1%}, RPS {error:.5f}")
    for name, without in {**{group: [group] for group in GROUPS}, "all weather": ["weather"]}.items():
        ablated_skill, ablated_error = evaluate_model(task, data, without)
        print(f"| {name} | {100 * (skill - ablated_skill):+z.1f} | {ablated_error / error - 1:+z.1%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
