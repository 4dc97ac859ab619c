"""The loss of each entry at each horizon and on average, in the form that the paired test takes."""

from collections.abc import Sequence

from bench.evaluation.entries import Entry
from bench.evaluation.weekly_sums import WeeklySums
from bench.metrics.bootstrap import Bootstrap, LossEstimate
from bench.metrics.registry import Metric

MEAN = "mean"
Column = int | str  # a horizon, or MEAN


class Losses:
    """Loss estimates by column. The column MEAN averages `mean_horizons`, for the entries that have all of them.

    Attributes:
        by_entry: By column and entry.
        reference: By column, where the metric's reference forecast is known.
    """

    def __init__(self, metric: Metric, sums: WeeklySums, horizons: Sequence[int], mean_horizons: Sequence[int]):
        self.bootstrap = bootstrap = Bootstrap(max(len(sums.week_starts), 1))
        self.by_entry: dict[Column, dict[Entry, LossEstimate]] = {
            horizon: {
                entry: bootstrap.estimate_loss(metric, sums_by_seed)
                for entry, sums_by_seed in sums.by_entry.get(horizon, {}).items()
            }
            for horizon in horizons
        }
        self.by_entry[MEAN] = {
            entry: LossEstimate.average([self.by_entry[horizon][entry] for horizon in mean_horizons])
            for entry in self.by_entry[mean_horizons[0]]
            if all(entry in self.by_entry[horizon] for horizon in mean_horizons)
        }
        self.reference: dict[Column, LossEstimate] = {
            horizon: bootstrap.estimate_loss(metric, {0: reference}) for horizon, reference in sums.reference.items()
        }
        if all(horizon in self.reference for horizon in mean_horizons):
            self.reference[MEAN] = LossEstimate.average([self.reference[horizon] for horizon in mean_horizons])
