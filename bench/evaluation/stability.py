"""The stability of a board's ranking across periods."""

from dataclasses import replace
from typing import Any

import polars as pl

from bench.evaluation.entries import Entry
from bench.evaluation.losses import MEAN
from bench.evaluation.ranking import Ranking, rank_board


def rank_by_period(ranking: Ranking) -> pl.DataFrame:
    """Return period, entry, skill and rank, with a row per period and ranked entry.

    The periods are validation, if that is not the scored partition, and each scored year.
    """
    board = ranking.board
    ranked_entries = ranking.list_ranked_entries()
    entries = [entry for entry in ranking.entries if entry in ranked_entries]
    skills_by_period = {}
    if board.partition == "test" and not (board.is_backtest or board.needs_weather_forecast):
        is_tuning_period = any(entry.first_result.tuned_on == "validation" for entry in entries)
        period = "Validation (tuned on)" if is_tuning_period else "Validation"
        skills_by_period[period] = _compute_validation_skills(ranking, entries)
    yearly_skills = {entry: ranking.compute_yearly_skill(entry) for entry in entries}
    for year in ranking.years:
        skills_by_period[str(year)] = {entry: yearly_skills[entry][year] for entry in entries}
    rows = [
        (period, entry.name, skill, 1 + sum(other > skill for other in skills.values()))
        for period, skills in skills_by_period.items()
        for entry, skill in skills.items()
    ]
    return pl.DataFrame(rows, {"period": str, "entry": str, "skill": float, "rank": int}, orient="row")


def _compute_validation_skills(ranking: Ranking, entries: list[Entry]) -> dict[Entry, float]:
    """Entries of other tasks may have other validation samples, so those of each data set are scored separately."""
    board = replace(
        ranking.board, partition="validation", requested_horizons=ranking.board.ranked_horizons, stratification=None
    )
    cells: dict[Entry, dict[str, Any]] = {}
    for identity in {entry.first_result.data.identity for entry in entries}:
        group = [entry for entry in entries if entry.first_result.data.identity == identity]
        cells |= rank_board(replace(board, entries=group)).cells[MEAN]
    return {entry: cells[entry]["skill"] for entry in entries}
