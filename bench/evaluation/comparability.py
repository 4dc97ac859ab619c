"""Grouping results by their scored samples and observed values."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

import polars as pl

from bench.storage.result import Result, group_compatible


@dataclass
class _ResultGroup:
    """Results with digests of their samples, by year, and of their observed values, by year and horizon."""

    results: list[Result]
    sample_digests: dict[int | None, str] = field(default_factory=dict)
    observed_digests: dict[tuple[int | None, int], str] = field(default_factory=dict)

    @classmethod
    def from_results(cls, results: list[Result], partition: str) -> _ResultGroup:
        group = cls(results)
        for result in results:
            if not result.is_ok:
                continue
            if result.year not in group.sample_digests:
                rows = result.read_forecasts(partition, ["region", "issued", "current"])
                group.sample_digests[result.year] = _hash_columns(
                    rows["issued"].to_physical(), rows["current"], _encode_region_ids(rows["region"])
                )
            if (result.year, result.horizon) not in group.observed_digests:
                observed = result.read_forecasts(partition, ["target"]).to_series()
                group.observed_digests[result.year, result.horizon] = _hash_columns(observed)
        return group

    @property
    def is_simulated(self) -> bool:
        return "simulated" in self.results[0].label

    def is_comparable_with(self, other: _ResultGroup) -> bool:
        shared_years = self.sample_digests.keys() & other.sample_digests.keys()
        shared_keys = self.observed_digests.keys() & other.observed_digests.keys()
        return (
            bool(shared_years)
            and self.is_simulated == other.is_simulated
            and all(self.sample_digests[year] == other.sample_digests[year] for year in shared_years)
            and all(self.observed_digests[key] == other.observed_digests[key] for key in shared_keys)
        )

    def merge(self, other: _ResultGroup) -> None:
        self.results += other.results
        self.sample_digests |= other.sample_digests
        self.observed_digests |= other.observed_digests


def group_comparable(results: Iterable[Result], partition: str) -> list[list[Result]]:
    """Group the results whose `partition` has the same samples and observed values, wherever they overlap."""
    results_by_protocol = defaultdict(list)
    for result in sorted(results, key=attrgetter("finished")):
        holdout_seed = result.seed if result.split == "spatial" else None
        results_by_protocol[bool(result.year), holdout_seed].append(result)
    merged_groups: list[_ResultGroup] = []
    for protocol_results in results_by_protocol.values():
        for revision_results in group_compatible(protocol_results, lambda result: result.data.digests):
            group = _ResultGroup.from_results(revision_results, partition)
            comparable_group = next((other for other in merged_groups if other.is_comparable_with(group)), None)
            if comparable_group:
                comparable_group.merge(group)
            else:
                merged_groups.append(group)
    return [group.results for group in merged_groups]


def _encode_region_ids(region_ids: pl.Series) -> bytes:
    """Leading zeros are ignored, because formats 1 and 2 did not store them."""
    runs = region_ids.rle().struct.unnest()
    return runs.with_columns(pl.col("value").str.strip_chars_start("0")).write_csv().encode()


def _hash_columns(*columns: pl.Series | bytes) -> str:
    content = b"".join(column if isinstance(column, bytes) else column.to_numpy().tobytes() for column in columns)
    return hashlib.sha256(content).hexdigest()
