"""A metric that is added to the registry appears everywhere."""

import numpy as np
import pytest
from helpers import list_mlflow_runs

import bench
from bench.metrics import registry


@pytest.fixture
def cubic_error():
    def compute_cubic_errors(forecast, observations):
        return registry.Statistics(np.abs(forecast.values - observations.observed.astype(float)) ** 3)

    registry.METRICS.append(registry.Metric("cubic", "cubic_error", "cubic error", compute_cubic_errors))
    yield
    registry.METRICS.pop()


def test_a_new_metric_appears_in_results_mlflow_leaderboards_and_comparisons(cubic_error):
    results = bench.run("small", models="persistence,majority", horizon=2, target="regression")
    forecasts = bench.forecasts("small")
    errors = (forecasts["forecast"].astype(float) - forecasts["observed"]).abs() ** 3
    expected = errors.groupby(forecasts["model"], observed=True).mean().to_dict()

    assert results.set_index("model")["cubic_error"].to_dict() == pytest.approx(expected)
    logged = {run.data.params["model"]: run.data.metrics["cubic_error"] for run in list_mlflow_runs()}
    assert logged == pytest.approx(expected)
    board = bench.leaderboard("small", metric="cubic").query("horizon == 2").set_index("model")
    assert board["score"].to_dict() == pytest.approx(expected)
    assert board.loc["majority", "skill"] == pytest.approx(1 - expected["majority"] / expected["persistence"])
    comparison = bench.compare("small", "majority", "persistence", metric="cubic").iloc[0]
    assert comparison["difference"] == pytest.approx(expected["majority"] - expected["persistence"])
    assert comparison["better"] == "persistence"
