"""A task applied to a panel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.data.loading import load_panel, locate_data
from bench.data.panel import Panel
from bench.data.regions import get_state_mask
from bench.protocol.samples import Samples, get_last_target_day, is_complete, make_period_samples
from bench.protocol.target import TargetSpec
from bench.protocol.task import PERIODS, Task

COVERAGE_SAMPLE_COUNT = 400  # the samples that are drawn to estimate a variable's coverage
COVERAGE_WINDOW_DAYS = 14  # a variable covers a sample if it has values on half of these days up to the issue date
MIN_COVERAGE = 0.05  # as a fraction of a period's samples
RANGE_TOLERANCE = 0.001  # area fractions are rounded, so their sum can exceed the maximum


@dataclass(frozen=True, eq=False)
class Dataset:
    """A task's samples in a panel.

    Attributes:
        task: Defines the periods, the sampling and the target.
        panel: The data of all regions, whatever `states` is.
        location: Where the data was read from, for messages.
        states: The postal codes of the US states that the samples are restricted to. Empty for all regions.
        samples: The complete samples of each period.
        dropped_counts: The number of samples of each period that lack an observation.
    """

    task: Task
    panel: Panel
    location: str
    states: tuple[str, ...]
    samples: dict[str, Samples]
    dropped_counts: dict[str, int]

    @classmethod
    def load(cls, task: Task, data: str | Path | None = None, states: Sequence[str] = ()) -> Dataset:
        """Load the task's panel, from the path `data` if it is set, and select the samples in `states`."""
        location = locate_data(task.source, data, task.name)
        source = task.source
        if task.target.column != TargetSpec().column:
            source = source.model_copy(update={"columns": source.columns | {"score": task.target.column}})
        panel = load_panel(source, location)
        if (maximum := np.nanmax(panel.observations)) > task.target.maximum + RANGE_TOLERANCE:
            raise BenchError(
                f"In {location}, the maximum of {task.target.column} is {maximum:g}, but the target's range is"
                f" 0 to {task.target.maximum}. Correct the data or `target.labels`."
            )
        return cls.from_panel(task, panel, location, states)

    @classmethod
    def from_panel(cls, task: Task, panel: Panel, location: str = "", states: Sequence[str] = ()) -> Dataset:
        """Select the task's samples in `panel`, restricted to `states` if there are any."""
        states = tuple(sorted({state.strip().upper() for state in states}))
        region_mask = get_state_mask(panel, states)
        samples = {}
        dropped_counts = {}
        for period in PERIODS:
            candidates = make_period_samples(task, panel, period)
            is_selected = region_mask[candidates.region_indexes]
            samples[period] = candidates[is_selected & is_complete(panel, candidates, task.horizon_count)]
            dropped_counts[period] = int(np.count_nonzero(is_selected)) - len(samples[period])
        return cls(task, panel, location, states, samples, dropped_counts)

    @property
    def sample_counts(self) -> dict[str, int]:
        return {period: len(samples) for period, samples in self.samples.items()}

    @property
    def provenance(self) -> str:
        """The flags "simulated" and "custom", joined by a comma. Empty for real data that match `task.expect`."""
        expected = self.task.expect
        lacks_variables = self.task.source.weather and not set(expected.variables or ()) <= set(self.panel.variables)
        has_other_samples = any(self.sample_counts[period] != count for period, count in expected.samples.items())
        has_other_regions = expected.counties not in (None, len(self.panel.region_ids))
        flags = []
        if self.panel.is_simulated:
            flags.append("simulated")
        if self.states or lacks_variables or has_other_samples or has_other_regions:
            flags.append("custom")
        return ", ".join(flags)

    def find_last_target_day(self, sample_sets: Iterable[Samples]) -> int:
        """Return the day of the last target in `sample_sets`. Data after it do not affect those samples."""
        last_days = [
            int(get_last_target_day(self.panel, samples.issue_days.max(), self.task.horizon_count))
            for samples in sample_sets
            if len(samples)
        ]
        return max(last_days, default=self.panel.last_day)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the data up to the task's last target."""
        return compute_digest(self.panel.compute_digests(self.find_last_target_day(self.samples.values())))

    @cached_property
    def identity(self) -> str:
        """A hash of the task's content, the data and the samples."""
        sample_digests = [samples.compute_digest() for samples in self.samples.values()]
        return compute_digest([self.task.get_content(), self.fingerprint, sample_digests])

    def filter_samples(self, samples: Samples) -> Samples:
        """Return those of `samples` that are in `states` and have all their observations."""
        is_selected = get_state_mask(self.panel, self.states)[samples.region_indexes]
        return samples[is_selected & is_complete(self.panel, samples, self.task.horizon_count)]

    def require_samples(self, *, check_variables: bool = True) -> None:
        """Apply `require_coverage` to each period. If `check_variables` is False, variables are not checked."""
        for period, (first_date, last_date) in self.task.periods:
            description = f"the {period} period of {self.task.name} ({first_date} to {last_date})"
            suggestion = f"move the period: --set 'task.periods.{period}=[FIRST, LAST]'"
            self.require_coverage(self.samples[period], description, suggestion, check_variables=check_variables)

    def require_coverage(
        self, samples: Samples, description: str, suggestion: str, *, check_variables: bool = True
    ) -> None:
        """Raise BenchError if `samples` is empty, or if a variable covers under MIN_COVERAGE of them.

        Args:
            samples: The samples to check.
            description: Names their period in the message.
            suggestion: An imperative clause that ends the message.
            check_variables: If False, only the number of samples is checked.
        """
        if not len(samples):
            raise BenchError(
                f"{self.location} has no samples in {description}. Add data for those dates, or {suggestion}."
            )
        if not check_variables:
            return
        panel = self.panel
        subset = samples[np.random.default_rng(0).integers(len(samples), size=COVERAGE_SAMPLE_COUNT)]
        day_indexes = subset.issue_days[:, None] - panel.first_day - np.arange(COVERAGE_WINDOW_DAYS)
        is_in_range = (day_indexes >= 0) & (day_indexes < panel.weather.shape[2])
        for name, layer in zip(panel.variables, panel.weather, strict=True):
            values = layer[subset.region_indexes[:, None], np.where(is_in_range, day_indexes, 0)]
            is_valid = is_in_range & ~np.isnan(values)
            coverage = np.mean(is_valid.mean(axis=1) >= 0.5)
            if coverage < MIN_COVERAGE:
                raise BenchError(
                    f"In {self.location}, {name} reaches {coverage:.0%} of the samples in {description}"
                    f" (minimum coverage {MIN_COVERAGE:.0%})."
                    " Its rows may use other region identifiers, omit most days or cover other years."
                    f" Correct them, exclude the variable with `source.ignore: [{name}]`, or {suggestion}."
                )

    def summarize(self) -> dict[str, Any]:
        """Return the panel's summary, with the task's name, the provenance and the sample counts."""
        summary = {"task": self.task.name, "label": self.provenance, **self.panel.summarize()}
        return summary | {
            "fingerprint": self.fingerprint,
            "samples": self.sample_counts,
            "dropped": self.dropped_counts,
        }
