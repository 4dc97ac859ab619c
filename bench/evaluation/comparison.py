"""The paired difference between two entries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bench.core.errors import BenchError, make_unknown_name_error
from bench.evaluation.boards import Board
from bench.evaluation.entries import Entry
from bench.evaluation.losses import Losses
from bench.evaluation.weekly_sums import read_weekly_sums


def compare_entries(boards: Sequence[Board], a: str, b: str) -> list[dict[str, Any]]:
    """Return the differences of the entries named `a` and `b`, on each board that has both."""
    for name in (a, b):
        if not any(board.find_entry(name) for board in boards):
            raise make_unknown_name_error("entry", name, {entry.name for board in boards for entry in board.entries})
    rows = []
    for board in boards:
        first = board.find_entry(a)
        second = board.find_entry(b)
        if first and second:
            rows += _compare_pair(board, first, second)
    if not rows:
        raise BenchError(f"{a} and {b} have no horizon in common on the same samples and target. Run them alike.")
    return rows


def _list_shared_horizons(board: Board, entries: Sequence[Entry], years: Sequence[int | None]) -> list[int]:
    return [
        horizon for horizon in board.horizons if all(entry.get_results_by_seed(horizon, years) for entry in entries)
    ]


def _compare_pair(board: Board, first: Entry, second: Entry) -> list[dict[str, Any]]:
    """Use the board's years and horizons if both entries have them, so that the verdict is the leaderboard's."""
    entries = [first, second]
    years = [year for year in board.years if year]
    mean_horizons = board.ranked_horizons
    horizons = _list_shared_horizons(board, entries, board.years)
    if not set(mean_horizons) <= set(horizons):
        years = sorted({year for year, _ in first.year_horizon_pairs & second.year_horizon_pairs if year})
        horizons = mean_horizons = _list_shared_horizons(board, entries, years or [None])
    if not horizons:
        return []
    board = replace(board, requested_horizons=horizons, requested_years=years)
    metric = board.metric
    rows = []
    for sums in read_weekly_sums(board, entries):
        losses = Losses(metric, sums, horizons, mean_horizons)
        for column, estimates in losses.by_entry.items():
            test = losses.bootstrap.compare(estimates[first], estimates[second])
            first_value = metric.from_loss(test.loss)
            second_value = metric.from_loss(test.other_loss)
            difference = first_value - second_value
            better = first if test.loss < test.other_loss else second
            rows.append(
                {
                    "board": board.title,
                    **{name: first.first_result.identity[name] for name in ("task", "label", "target", "split")},
                    **board.get_stratum_columns(sums.stratum),
                    "horizon": column,
                    "metric": metric.column,
                    "a": first.name,
                    "b": second.name,
                    "a_score": first_value,
                    "b_score": second_value,
                    "difference": difference,
                    "low": difference - test.difference_margin,
                    "high": difference + test.difference_margin,
                    "better": better.name if test.is_significant else None,
                    "p_value": test.p_value,
                    "covers_seeds": all(
                        entry.is_deterministic or len(estimates[entry].by_seed) > 1 for entry in entries
                    ),
                }
            )
    return rows
