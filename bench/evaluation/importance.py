"""Permutation importance: how much a model's error grows when one group of its inputs is shuffled between samples."""

import logging
from typing import Any

import numpy as np

from bench.core.errors import BenchError
from bench.execution.fit import FoldFit
from bench.features.inputs import Inputs
from bench.features.modified_inputs import PermutedInputs
from bench.metrics.bootstrap import Bootstrap, LossEstimate
from bench.metrics.registry import Metric
from bench.storage.forecast_table import add_forecast, to_forecast, to_observations

MAX_SAMPLES = 20_000
PERMUTATION_COUNT = 3
logger = logging.getLogger(__name__)


def compute_permutation_importance(
    fit: FoldFit, problem_type: str, horizon: int, metric: Metric
) -> list[dict[str, Any]]:
    """Return a row per input group that the model reads, by descending importance on the validation samples.

    `importance` is the relative increase in error. Its 95% interval, `low` to `high`, covers weeks and permutations.
    """
    all_rows = fit.get_sample_rows("validation", horizon)
    indexes = np.sort(np.random.default_rng(0).permutation(len(all_rows))[:MAX_SAMPLES])
    rows = all_rows[indexes]
    target_spec = fit.target_spec
    observations = to_observations(rows, target_spec)
    _, week_indexes = np.unique(rows["issued"].to_physical().to_numpy() // 7, return_inverse=True)
    bootstrap = Bootstrap(int(week_indexes.max()) + 1)

    def estimate_loss(group: str | None, seeds: range, read_groups: dict[str, None]) -> LossEstimate:
        sums_by_seed = {}
        for seed in seeds:

            def permute_inputs(inputs: Inputs, seed: int = seed) -> Inputs:
                return PermutedInputs(inputs[indexes], group, seed, read_groups)

            forecast = fit.predict_modified("validation", problem_type, permute_inputs).select_horizon(horizon)
            clipped = to_forecast(add_forecast(rows, forecast, target_spec), target_spec)
            statistics = metric.compute_statistics(clipped, observations)
            sums_by_seed[seed] = statistics.sum_by_group(week_indexes, bootstrap.week_count)
        return bootstrap.estimate_loss(metric, sums_by_seed)

    read_groups: dict[str, None] = {}
    baseline = estimate_loss(None, range(1), read_groups)
    if not read_groups:
        raise BenchError("The model reads no features, windows or static columns, so there is nothing to shuffle.")
    importances = []
    for group in read_groups:
        logger.info("Shuffling %s", group)
        test = bootstrap.compare(estimate_loss(group, range(PERMUTATION_COUNT), {}), baseline)
        skill = test.skill
        importances.append(
            {
                "group": group,
                "importance": 0 - skill["skill"],
                "low": 0 - skill["skill_high"],
                "high": 0 - skill["skill_low"],
                "metric": metric.column,
                "score": metric.from_loss(test.other_loss),
                "shuffled_score": metric.from_loss(test.loss),
            }
        )
    return sorted(importances, key=lambda row: -row["importance"])
