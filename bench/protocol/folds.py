"""Folds: the samples to fit, to tune on and to score, and the cut-off for all that is fitted."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from bench.core.errors import BenchError
from bench.data.dates import to_date, to_day
from bench.data.panel import Panel
from bench.protocol.dataset import Dataset
from bench.protocol.samples import Samples, get_last_target_day, is_complete, make_weekly_samples
from bench.protocol.spatial import select_holdout_regions
from bench.protocol.task import WINDOW_DAYS, Task

SPLITS = ("fixed", "60-40", "60-40-time", "spatial")
FIT_FRACTION = 0.6  # of the training period, under the 60-40 splits
MAX_TUNING_SAMPLES = 50_000
TUNING_YEARS = 2
MIN_FIT_YEARS = 2


@dataclass(frozen=True, eq=False)
class Fold:
    """A partition of a data set's samples.

    Attributes:
        dataset: The task and the panel that the samples index.
        fit_samples: The samples to fit on.
        tuning_samples: The samples for early stopping, searches and post-processing.
        scored_samples: The samples to score, by partition. They include `tuning_samples`, under `tuning_partition`.
        training_days: The first and last day that scalers, climatologies and the targets of `fit_samples` may use.
        split: One of SPLITS.
        year: The scored year of a backtest.
        holdout_regions: The indexes of the regions that no state shared between regions is fitted on.
    """

    dataset: Dataset
    fit_samples: Samples
    tuning_samples: Samples
    scored_samples: dict[str, Samples]
    training_days: tuple[int, int]
    split: str = "fixed"
    year: int | None = None
    holdout_regions: tuple[int, ...] = ()

    @property
    def panel(self) -> Panel:
        return self.dataset.panel

    @property
    def task(self) -> Task:
        return self.dataset.task

    @property
    def tuning_partition(self) -> str:
        """The key of the tuning samples in `scored_samples`."""
        return "tuning" if "tuning" in self.scored_samples else "validation"

    def find_first_scored_day(self) -> int:
        """Return the first issue day of the scored samples that are not tuned on."""
        held_out = [samples for name, samples in self.scored_samples.items() if name != self.tuning_partition]
        return int(Samples.concatenate(held_out).issue_days.min())

    def select_fit_samples(self, seed: int, limit: int | None, *, dense: bool) -> Samples:
        """Return at most `limit` samples to fit on, drawn with `seed`.

        If `dense` is True, samples from other weeks of the training period are added until there are `limit`.
        """
        samples = self.fit_samples
        rng = np.random.default_rng(seed)
        # Under 60-40, other days of the training years would overlap the tuning samples.
        if dense and limit and limit > len(samples) and self.split != "60-40":
            samples = Samples.concatenate([samples, self._draw_additional_samples(limit - len(samples), rng)])
        return subsample(samples, limit, rng)

    def _draw_additional_samples(self, count: int, rng: np.random.Generator) -> Samples:
        """Return at most `count` complete samples from (region, week) pairs that `fit_samples` lacks."""
        first_day, cutoff_day = self.training_days
        region_indexes = np.unique(self.fit_samples.region_indexes)
        days = np.arange(first_day + WINDOW_DAYS - 1, cutoff_day + 1, dtype=np.int32)
        days = days[get_last_target_day(self.panel, days, self.task.horizon_count) <= cutoff_day]
        cell_count = len(region_indexes) * len(days)
        cells = rng.choice(cell_count, min(cell_count, 2 * count), replace=False)  # twice, as some are dropped below
        candidates = Samples(region_indexes[cells // len(days)], days[cells % len(days)])
        candidates = candidates[is_complete(self.panel, candidates, self.task.horizon_count)]
        # Another day of a week that is fitted already has the same targets, and was measured to add nothing.
        combined = Samples.concatenate([self.fit_samples, candidates])
        week_indexes = self.panel.get_week_index(combined.issue_days).astype(np.int64)
        _, first_rows = np.unique(
            week_indexes * len(self.panel.region_ids) + combined.region_indexes, return_index=True
        )
        additional = combined[np.sort(first_rows[first_rows >= len(self.fit_samples)])[:count]]
        return additional[np.lexsort((additional.issue_days, additional.region_indexes))]


def make_fold(dataset: Dataset, split: str = "fixed", seed: int = 0, year: int | None = None) -> Fold:
    """Return the fold of a split or of a backtest year. Raise BenchError if a partition has no samples.

    Args:
        dataset: The samples to partition.
        split: One of SPLITS.
        seed: Seeds the splits "60-40" and "spatial".
        year: The year to score in a backtest. If it is set, `split` and `seed` are ignored.
    """
    if year:
        return _make_backtest_fold(dataset, year)
    dataset.require_samples()
    fixed_fold = make_fixed_fold(dataset)
    if split == "fixed":
        return fixed_fold
    if split == "spatial":
        return _make_spatial_fold(fixed_fold, seed)
    samples = dataset.samples["train"]
    first_day, cutoff_day = dataset.task.periods.get_days("train")
    if split == "60-40":
        is_fit_sample = np.random.default_rng(seed).permutation(len(samples)) < round(FIT_FRACTION * len(samples))
        fit_samples = samples[is_fit_sample]
        tuning_samples = samples[~is_fit_sample]
    else:
        cutoff_day = first_day + int(FIT_FRACTION * (cutoff_day - first_day + 1)) - 1
        last_target_days = get_last_target_day(dataset.panel, samples.issue_days, dataset.task.horizon_count)
        fit_samples = samples[last_target_days <= cutoff_day]
        tuning_samples = samples[samples.issue_days > cutoff_day]
    if not len(fit_samples) or not len(tuning_samples):
        raise BenchError(
            f"The split '{split}' leaves {len(fit_samples)} samples to fit and {len(tuning_samples)} to tune on."
            " Extend `periods.train` or use another split."
        )
    scored_samples = {"tuning": tuning_samples, **fixed_fold.scored_samples}
    return Fold(dataset, fit_samples, tuning_samples, scored_samples, (first_day, cutoff_day), split)


def make_fixed_fold(dataset: Dataset) -> Fold:
    """Return the fold of the task's own periods, without checking that they have samples."""
    samples = dataset.samples
    scored_samples = {partition: samples[partition] for partition in ("validation", "test")}
    return Fold(
        dataset, samples["train"], samples["validation"], scored_samples, dataset.task.periods.get_days("train")
    )


def get_first_backtest_year(task: Task) -> int:
    """Return the first year that has MIN_FIT_YEARS to fit on and TUNING_YEARS to tune on before it."""
    return task.periods.train[0].year + MIN_FIT_YEARS + TUNING_YEARS


def subsample(samples: Samples, limit: int | None, rng: np.random.Generator) -> Samples:
    """Return at most `limit` of `samples`, drawn without replacement and in their original order."""
    if limit is None or len(samples) <= limit:
        return samples
    return samples[np.sort(rng.choice(len(samples), limit, replace=False))]


def subsample_dates(samples: Samples, date_count: int, rng: np.random.Generator) -> Samples:
    """Return the samples of at most `date_count` issue dates, drawn without replacement."""
    return samples[np.isin(samples.issue_days, rng.permutation(np.unique(samples.issue_days))[:date_count])]


def _make_spatial_fold(fixed_fold: Fold, seed: int) -> Fold:
    dataset = fixed_fold.dataset
    all_samples = Samples.concatenate(list(dataset.samples.values()))
    holdout_regions = select_holdout_regions(dataset.panel, np.unique(all_samples.region_indexes), seed)
    fit_samples, tuning_samples = (
        samples[~np.isin(samples.region_indexes, holdout_regions)]
        for samples in (fixed_fold.fit_samples, fixed_fold.tuning_samples)
    )
    scored_samples = {"tuning": tuning_samples}
    for partition, samples in fixed_fold.scored_samples.items():
        scored_samples[partition] = samples[np.isin(samples.region_indexes, holdout_regions)]
    for partition, samples in {"training": fit_samples, **scored_samples}.items():
        if not len(samples):
            raise BenchError(
                f"The split 'spatial' leaves no {partition} samples with seed {seed}. Use another seed or split."
            )
    return Fold(
        dataset,
        fit_samples,
        tuning_samples,
        scored_samples,
        fixed_fold.training_days,
        "spatial",
        holdout_regions=tuple(holdout_regions.tolist()),
    )


def _make_backtest_fold(dataset: Dataset, year: int) -> Fold:
    def make_samples(partition: str, first_day: int, last_day: int, last_target_day: int) -> Samples:
        # Sampling is always weekly, as a single year's reference windows would all end between July and November.
        samples = make_weekly_samples(dataset.task, dataset.panel, first_day, last_day, last_target_day)
        samples = dataset.filter_samples(samples)
        description = f"the {partition} years of the backtest of {year} ({to_date(first_day)} to {to_date(last_day)})"
        dataset.require_coverage(samples, description, "choose other --years")
        return samples

    first_day, _ = dataset.task.periods.get_days("train")
    cutoff_day = to_day(date(year - TUNING_YEARS - 1, 12, 31))
    last_tuning_day = to_day(date(year - 1, 12, 31))
    fit_samples = make_samples("fitting", first_day + WINDOW_DAYS - 1, cutoff_day, cutoff_day)
    tuning_samples = make_samples("tuning", cutoff_day + 1, last_tuning_day, last_tuning_day)
    test_samples = make_samples("scored", last_tuning_day + 1, to_day(date(year, 12, 31)), dataset.panel.last_day)
    tuning_samples = subsample(tuning_samples, MAX_TUNING_SAMPLES, np.random.default_rng(0))
    scored_samples = {"validation": tuning_samples, "test": test_samples}
    return Fold(dataset, fit_samples, tuning_samples, scored_samples, (first_day, cutoff_day), year=year)
