"""A board's metric as sums by issue week, from which every value and interval follows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from bench.evaluation.boards import Board
from bench.evaluation.entries import Entry
from bench.evaluation.strata import get_area_weights, stratify_samples
from bench.metrics.forecast import Observations
from bench.metrics.reference import make_references
from bench.storage.forecast_table import read_forecast, to_observations
from bench.storage.metric_sums import read_issue_days, read_metric_sums, read_transition_table
from bench.storage.result import Result

ALL_SAMPLES = "all"


@dataclass(frozen=True)
class WeeklySums:
    """The sums of one stratum, each of shape (week, 2, cell), for the weeks in which it has samples.

    Attributes:
        stratum: Its name, or ALL_SAMPLES.
        week_starts: The first day of each week, in days since 1970-01-01.
        by_entry: By horizon, entry and seed.
        reference: By horizon, where the metric's reference forecast is known.
    """

    stratum: str
    week_starts: np.ndarray
    sample_count: int
    by_entry: dict[int, dict[Entry, dict[int, np.ndarray]]]
    reference: dict[int, np.ndarray]


def read_weekly_sums(board: Board, entries: Sequence[Entry]) -> list[WeeklySums]:
    """Return the sums of all samples, followed by those of each stratum if the board has a stratification."""
    results_by_key = {
        (horizon, entry, seed): results
        for horizon in board.horizons
        for entry in entries
        for seed, results in board.get_results_by_seed(entry, horizon).items()
    }
    if not results_by_key:
        return [WeeklySums(ALL_SAMPLES, np.empty(0, int), 0, {}, {})]
    reader = _SumReader(board, next(iter(results_by_key.values())))
    with ThreadPoolExecutor(2) as pool:
        sums_by_key = dict(zip(results_by_key, pool.map(reader.read_sums, results_by_key.values()), strict=True))
    references = {horizon: reader.read_reference_sums(horizon) for horizon in board.horizons}

    def select_strata(name: str, strata: slice) -> WeeklySums:
        sample_counts = reader.sample_counts[strata].sum(axis=0)
        weeks = np.flatnonzero(sample_counts)
        by_entry: dict[int, dict[Entry, dict[int, np.ndarray]]] = {}
        for (horizon, entry, seed), sums in sums_by_key.items():
            by_entry.setdefault(horizon, {}).setdefault(entry, {})[seed] = sums[strata].sum(axis=0)[weeks]
        reference = {
            horizon: sums[strata].sum(axis=0)[weeks] for horizon, sums in references.items() if sums is not None
        }
        return WeeklySums(name, reader.first_day + 7 * weeks, int(sample_counts.sum()), by_entry, reference)

    selections = [select_strata(ALL_SAMPLES, slice(None))]
    selections += [select_strata(name, slice(index, index + 1)) for index, name in enumerate(reader.stratum_names)]
    return [selection for selection in selections if selection.sample_count]


class _SumReader:
    """Returns sums of shape (stratum, week, 2, cell): the stored ones where they serve, or else from the forecasts.

    Args:
        results: Any entry's results of one horizon, one per pooled year. All results of a year have the same samples.
    """

    def __init__(self, board: Board, results: Sequence[Result]):
        self._board = board
        self._metric = board.metric
        self._uses_stored_sums = not (board.stratification or board.weighting or board.needs_weather_forecast)
        self._days = {result.year: read_issue_days(result, board.partition) for result in results}
        days, counts = map(np.concatenate, zip(*self._days.values(), strict=True))
        self.first_day = int(days.min())
        self._week_count = int(self._to_weeks(days).max()) + 1
        self.sample_counts = np.bincount(self._to_weeks(days), counts)[None]
        self.stratum_names: list[str] = []
        self._stratum_indexes: dict[int | None, np.ndarray] = {}
        self._weights: dict[int | None, np.ndarray] = {}
        if not self._uses_stored_sums:
            self._assign_samples(results)
        self._read_observations = lru_cache(len(results))(self._read_observations_uncached)

    def _to_weeks(self, days: np.ndarray) -> np.ndarray:
        return np.asarray((days - self.first_day) // 7, np.intp)

    def _assign_samples(self, results: Sequence[Result]) -> None:
        board = self._board
        samples = board.read_columns(results, ["region", "issued", "current"])
        year_ends = np.cumsum([counts.sum() for _, counts in self._days.values()])[:-1]
        is_scored = board.read_weather_forecast_mask() if board.needs_weather_forecast else np.ones(len(samples), bool)
        weights = is_scored * (get_area_weights(samples, results[0]) if board.weighting else 1.0)
        stratum_indexes = np.zeros(len(samples), np.intp)
        if board.stratification:
            strata = stratify_samples(board.stratification, samples, results[0])
            self.stratum_names = strata.names
            stratum_indexes = strata.indexes
        self._weights = dict(zip(self._days, np.split(weights, year_ends), strict=True))
        self._stratum_indexes = dict(zip(self._days, np.split(stratum_indexes, year_ends), strict=True))
        self.sample_counts = np.zeros((max(len(self.stratum_names), 1), self._week_count))
        np.add.at(self.sample_counts, (stratum_indexes, self._to_weeks(_get_issue_days(samples))), is_scored)

    def _read_observations_uncached(self, year: int | None, horizon: int) -> tuple[np.ndarray, Observations]:
        results = next(iter(self._board.get_results_by_entry(horizon).values()))
        (result,) = (result for result in results if result.year == year)
        rows = result.read_forecasts(self._board.partition, ["issued", "current", "target"])
        return _get_issue_days(rows), to_observations(rows, result.target_spec)

    def read_sums(self, results: Sequence[Result]) -> np.ndarray:
        """Return the sums of the forecasts in `results`, which are those of one horizon and seed."""
        return np.asarray(sum(self._read_result_sums(result, reference=False) for result in results))

    def read_reference_sums(self, horizon: int) -> np.ndarray | None:
        """Return the sums of the metric's reference forecast, or None if no result on the board has it."""
        board = self._board
        results_by_entry = board.get_results_by_entry(horizon)
        # A transition table depends on the fitting samples, so those of the board's own task and split have precedence.
        candidates = sorted(
            results_by_entry.values(),
            key=lambda results: (results[0].task != board.latest_result.task, results[0].split != "fixed"),
        )
        for results in candidates:
            if self._metric.reference == "persistence" or all(
                read_transition_table(result) is not None for result in results
            ):
                return np.asarray(sum(self._read_result_sums(result, reference=True) for result in results))
        reference_results = (results for results in candidates if results[0].job.preset.model == self._metric.reference)
        return next(map(self.read_sums, reference_results), None)

    def _read_result_sums(self, result: Result, *, reference: bool) -> np.ndarray:
        board = self._board
        if self._uses_stored_sums:
            daily_sums = read_metric_sums(result, board.partition, self._metric, reference=reference)
            if daily_sums is not None:
                sums = np.zeros((1, self._week_count, *daily_sums.shape[1:]))
                np.add.at(sums[0], self._to_weeks(self._days[result.year][0]), daily_sums)
                return sums
        issue_days, observations = self._read_observations(result.year, result.horizon)
        if reference:
            references = make_references(observations, issue_days, board.problem_type, read_transition_table(result))
            forecast = references[self._metric.reference]
        else:
            forecast = read_forecast(result, board.partition, self._metric.uses)
        groups = self._stratum_indexes.get(result.year, 0) * self._week_count + self._to_weeks(issue_days)
        statistics = self._metric.compute_statistics(forecast, observations)
        sums = statistics.sum_by_group(groups, self.sample_counts.size, self._weights.get(result.year))
        return sums.reshape(*self.sample_counts.shape, *sums.shape[1:])


def _get_issue_days(rows: pl.DataFrame) -> np.ndarray:
    return rows["issued"].to_physical().to_numpy()
