"""A data set truncated to what was known on an issue day. Days are counted from 1970-01-01."""

import logging
from dataclasses import replace
from datetime import date

import numpy as np

from bench.core.errors import BenchError
from bench.data.dates import to_date, to_day
from bench.data.panel import Panel
from bench.data.regions import get_state_mask
from bench.protocol.dataset import Dataset
from bench.protocol.folds import MAX_TUNING_SAMPLES, Fold, make_fold, subsample
from bench.protocol.samples import Samples
from bench.protocol.task import derive_periods

logger = logging.getLogger(__name__)


def find_issue_day(dataset: Dataset, as_of: date | None) -> int:
    """Return the last publication day up to `as_of`, or the data's last day if that is earlier."""
    panel = dataset.panel
    publication_days = panel.list_observation_days() + dataset.task.target.publication_lag
    last_date = to_date(panel.last_day)
    if as_of and as_of > last_date:
        if to_day(as_of) > panel.last_day + 7:
            raise BenchError(
                f"The data end on {last_date}, over 7 days before --as-of {as_of}. Add later data, or omit --as-of."
            )
        logger.warning("The data end on %s.", last_date)
    eligible_days = publication_days[publication_days <= to_day(as_of)] if as_of else publication_days
    if not len(eligible_days):
        raise BenchError(
            f"--as-of {as_of} is before the first observation's publication, on {to_date(publication_days[0])}."
            " Use a later date."
        )
    return min(int(eligible_days[-1]), panel.last_day)


def make_outlook_fold(full_dataset: Dataset, issue_day: int) -> Fold:
    """Return a fold whose periods end on `issue_day`, and whose samples are issued on the same weekday.

    The samples of `issue_day` itself are the scored partition "outlook".
    """
    panel = truncate_panel(full_dataset.panel, issue_day)
    full_task = full_dataset.task
    first_week_start = panel.list_observation_days()[0] - 6  # of the 7 days that end on the first observation
    first_day = max(full_task.periods.get_days("train")[0], panel.first_day, first_week_start)
    task = full_task.model_copy(
        update={
            "periods": derive_periods(first_day, issue_day),
            "sampling": "weekly",
            "expect": full_task.expect.model_copy(update={"samples": {}}),
        }
    )
    dataset = Dataset.from_panel(task, panel, full_dataset.location, full_dataset.states)
    days_before_publication = task.target.publication_lag - panel.get_observation_age(issue_day)
    shifted_samples = {
        period: Samples(samples.region_indexes, samples.issue_days - days_before_publication)
        for period, samples in dataset.samples.items()
    }
    fold = make_fold(replace(dataset, samples=shifted_samples))
    tuning_samples = subsample(fold.tuning_samples, MAX_TUNING_SAMPLES, np.random.default_rng(0))
    region_indexes = np.flatnonzero(get_state_mask(panel, full_dataset.states))
    outlook_samples = Samples.from_product(region_indexes, np.array([issue_day]))
    scored_samples = fold.scored_samples | {"validation": tuning_samples, "outlook": outlook_samples}
    return replace(fold, tuning_samples=tuning_samples, scored_samples=scored_samples)


def truncate_panel(panel: Panel, last_day: int) -> Panel:
    """Return `panel` without the days after `last_day`, and without the regions and variables that begin later."""
    weather = panel.weather[:, :, : last_day - panel.first_day + 1]
    observations = panel.observations[:, : panel.get_week_index(last_day) + 1]
    region_indexes = np.flatnonzero(~np.isnan(observations).all(axis=1))
    variables = [
        name
        for name, values in zip(panel.variables, weather, strict=True)
        if not np.isnan(values).all(axis=1)[region_indexes].all()
    ]
    truncated = replace(
        panel,
        weather=weather,
        observations=observations,
        cache_directory=panel.cache_directory and panel.cache_directory / f"until-{last_day}",
    )
    return truncated.select([panel.region_ids[index] for index in region_indexes], variables)
