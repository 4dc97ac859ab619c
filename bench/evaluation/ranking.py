"""Metric values, intervals and ranks on one board."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bench.data.dates import get_year
from bench.evaluation.boards import Board
from bench.evaluation.entries import Entry
from bench.evaluation.losses import MEAN, Column, Losses
from bench.evaluation.weekly_sums import WeeklySums, read_weekly_sums
from bench.metrics.bootstrap import SIGNIFICANCE_LEVEL, PairedTest, find_confidence_set
from bench.storage.forecast_table import has_forecast_columns

UNKNOWN_SKILL = dict.fromkeys(("skill", "skill_low", "skill_high"), math.nan)
EMPTY_CELL = dict.fromkeys(("rank", "score", "score_low", "score_high", *UNKNOWN_SKILL)) | {
    "leader": False,
    "tied_with_leader": False,
    "in_confidence_set": False,
    "seeds": 0,
    "seed_spread": None,
}


def rank_board(board: Board) -> Ranking:
    """Return the ranking on all samples, with those of the board's strata."""
    overall_sums, *stratum_sums = read_weekly_sums(board, board.entries)
    return Ranking(board, overall_sums, [Ranking(board, sums, []) for sums in stratum_sums])


class Ranking:
    """The ranking of a board's entries on the samples of `sums`.

    Attributes:
        strata: The rankings within each stratum, if the board has a stratification.
        cells: By column and entry, the values of the keys of EMPTY_CELL.
        entries: In the order of their ranks.
    """

    def __init__(self, board: Board, sums: WeeklySums, strata: list[Ranking]):
        self.board = board
        self.metric = board.metric
        self.sums = sums
        self.strata = strata
        self.columns: list[Column] = [*board.horizons, MEAN]
        self.losses = Losses(board.metric, sums, board.horizons, board.ranked_horizons)
        self.cells = {column: self._compute_cells(column) for column in self.columns}
        self.entries = sorted(board.entries, key=self._get_sort_key)

    @cached_property
    def years(self) -> list[int]:
        """The years in which the scored weeks start."""
        return list(map(int, np.unique(get_year(self.sums.week_starts))))

    def list_ranked_entries(self, column: Column = MEAN) -> list[Entry]:
        """Return the entries that have a rank in `column`."""
        estimates = self.losses.by_entry[column]
        return [entry for entry, estimate in estimates.items() if entry.is_rankable and not math.isnan(estimate.value)]

    def _get_loss(self, entry: Entry, column: Column) -> float:
        return self.losses.by_entry[column][entry].value

    def _get_sort_key(self, entry: Entry) -> tuple[float, str]:
        """Entries without a rank come last and by name, because any other order would imply a rank."""
        return self.cells[MEAN].get(entry, EMPTY_CELL)["rank"] or math.inf, entry.name

    def find_first_ranked(self, column: Column = MEAN) -> Entry | None:
        """Return the ranked entry with the lowest loss. The metric's reference wins an exact tie."""
        return min(
            self.list_ranked_entries(column),
            key=lambda entry: (self._get_loss(entry, column), entry.first_result.model != self.metric.reference),
            default=None,
        )

    def list_shared_horizons(self, first: Entry, second: Entry) -> list[int]:
        """Return the horizons at which both entries have a result."""
        return [horizon for horizon in self.board.horizons if {first, second} <= self.losses.by_entry[horizon].keys()]

    def find_challenger(self) -> Entry | None:
        """Return an entry that lacks some ranked horizons, and beats the first ranked one at all that they share."""
        first = self.find_first_ranked()
        if first is None:
            return None
        for entry in sorted(self.board.entries, key=lambda entry: entry.name):
            shared = self.list_shared_horizons(entry, first) if entry.is_rankable else []
            if shared and all(self._get_loss(entry, horizon) < self._get_loss(first, horizon) for horizon in shared):
                return entry
        return None

    def find_leader(self, column: Column = MEAN) -> Entry | None:
        """Return the first ranked entry, unless a challenger leaves the overall lead undecided."""
        return None if column == MEAN and self.find_challenger() else self.find_first_ranked(column)

    def _test_pair(self, first: Entry, second: Entry, column: Column) -> PairedTest:
        estimates = self.losses.by_entry[column]
        return self.losses.bootstrap.compare(estimates[first], estimates[second])

    def _find_confidence_set(self, column: Column) -> set[Entry]:
        entries = self.list_ranked_entries(column)
        estimates = [self.losses.by_entry[column][entry] for entry in entries]
        p_values = self.losses.bootstrap.compute_p_values(estimates)
        is_member = find_confidence_set(np.array([estimate.value for estimate in estimates]), p_values)
        return {entries[index] for index in np.flatnonzero(is_member)}

    def _compute_cells(self, column: Column) -> dict[Entry, dict[str, Any]]:
        bootstrap = self.losses.bootstrap
        leader = self.find_leader(column)
        ranked_losses = {entry: self._get_loss(entry, column) for entry in self.list_ranked_entries(column)}
        confidence_set = self._find_confidence_set(column) if leader else set()
        reference = self.losses.reference.get(column)
        cells = {}
        for entry, estimate in self.losses.by_entry[column].items():
            is_ranked = entry in ranked_losses
            is_tied = False
            if leader and is_ranked and entry is not leader:
                is_tied = not self._test_pair(entry, leader, column).is_significant
            loss_bounds = estimate.value * np.exp(bootstrap.compare(estimate, None).margin * np.array([-1, 1]))
            low, high = sorted(map(self.metric.from_loss, loss_bounds))
            cells[entry] = {
                "rank": 1 + sum(loss < estimate.value for loss in ranked_losses.values()) if is_ranked else None,
                "score": self.metric.from_loss(estimate.value),
                "score_low": low,
                "score_high": high,
                **(bootstrap.compare(estimate, reference).skill if reference else UNKNOWN_SKILL),
                "leader": entry is leader,
                "tied_with_leader": is_tied,
                "in_confidence_set": entry in confidence_set,
                "seeds": len(estimate.by_seed),
                "seed_spread": estimate.seed_standard_deviation,
            }
        return cells

    def is_skill_significant_after_selection(self, leader: Entry) -> bool:
        """Return True if the leader differs from the reference after Bonferroni's correction for all ranked models."""
        candidates = [
            entry for entry in self.list_ranked_entries() if entry.first_result.model != self.metric.reference
        ]
        test = self.losses.bootstrap.compare(self.losses.by_entry[MEAN][leader], self.losses.reference[MEAN])
        return test.p_value * len(candidates) < SIGNIFICANCE_LEVEL

    def compute_yearly_skill(self, entry: Entry, column: Column = MEAN) -> dict[int, float]:
        """Return an entry's skill in each year. The result is empty if the entry or the reference lacks `column`."""
        if entry not in self.cells[column] or column not in self.losses.reference:
            return {}
        is_in_year = get_year(self.sums.week_starts) == np.array(self.years)[:, None]

        def compute_values(weekly_sums: list[np.ndarray]) -> np.ndarray:
            yearly_sums = np.tensordot(is_in_year, np.stack(weekly_sums, axis=1), 1)
            return np.asarray(self.metric.compute_from_sums(yearly_sums).mean(axis=1))

        horizons = self._get_horizons(column)
        values = np.mean([compute_values([*self.sums.by_entry[horizon][entry].values()]) for horizon in horizons], 0)
        reference_values = compute_values([self.sums.reference[horizon] for horizon in horizons])
        return dict(zip(self.years, self.metric.compute_skill(values, reference_values).tolist(), strict=True))

    def _get_horizons(self, column: Column) -> list[int]:
        return [column] if isinstance(column, int) else list(self.board.ranked_horizons)

    def get_status(self, entry: Entry, column: Column) -> str:
        """Return "ok", "failed (STATUS)", "missing" for a horizon, or "incomplete" for the mean."""
        statuses = [entry.get_status(horizon, self.board.years) for horizon in self._get_horizons(column)]
        if failures := [status for status in statuses if status.startswith("failed")]:
            return failures[0]
        return "incomplete" if column == MEAN and "missing" in statuses else statuses[0]

    def is_scored_as_certain(self, entry: Entry) -> bool:
        """Return True if the metric scores probabilities or quantiles, and the entry has none."""
        uses = self.metric.uses
        return uses != "values" and entry.first_result.is_ok and not has_forecast_columns(entry.first_result, uses)

    def build_row(self, entry: Entry, column: Column) -> dict[str, Any]:
        """Return a row of `bench.leaderboard`, without its command."""
        board = self.board
        first_result = entry.first_result
        horizons = self._get_horizons(column)
        results = [result for result in entry.results if result.horizon in horizons and result.year in board.years]
        seconds = [result.fit.seconds for result in results if result.fit.seconds is not None]
        yearly_skill = self.compute_yearly_skill(entry, column) if board.is_backtest else {}
        return {
            "board": board.title,
            **{name: first_result.identity[name] for name in ("task", "label", "target", "split", "model")},
            "entry": entry.name,
            **board.get_stratum_columns(self.sums.stratum),
            "horizon": column,
            "status": self.get_status(entry, column),
            "metric": self.metric.column,
            "reference": self.metric.reference,
            **self.cells[column].get(entry, EMPTY_CELL),
            **{f"skill_{year}": skill for year, skill in yearly_skill.items()},
            "scored_as_certain": self.is_scored_as_certain(entry),
            **first_result.conditions,
            "fit_seconds": float(np.mean(seconds)) if seconds else None,
            "clock_cut": any(result.fit.clock_cut for result in results),
            "budget": first_result.job.preset.budget,
            "saw": entry.input_summary,
            "verified": first_result.verified,
            "superseded": entry.revision_label.startswith("earlier"),
            "failed": sum(not result.is_ok for result in results),
            "hidden": board.hidden_count,
            "scored_on": board.partition,
            "n": self.sums.sample_count,
            "fingerprint": first_result.data.fingerprint,
        }

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row per entry and column, followed by those of each stratum."""
        commands = {entry: entry.format_command() for entry in self.entries}
        return [
            ranking.build_row(entry, column) | {"command": commands[entry]}
            for ranking in (self, *self.strata)
            for entry in ranking.entries
            for column in self.columns
        ]
