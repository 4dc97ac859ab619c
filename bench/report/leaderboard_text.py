"""The leaderboard as sentences and table cells, for the terminal, Markdown, LaTeX and HTML."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from bench.core.labels import get_f1_variant, pluralize
from bench.data.dates import to_date
from bench.evaluation.entries import Entry
from bench.evaluation.losses import MEAN, Column
from bench.evaluation.ranking import Ranking
from bench.evaluation.stability import rank_by_period
from bench.evaluation.strata import read_region_areas
from bench.metrics.registry import Metric
from bench.report.numbers import format_duration, format_number, format_percent
from bench.report.tables import TextTable, format_period_ranks

MARKER_LEGEND = (
    "* marks the leader, † an entry that is statistically tied with it, and ‡ one that is tied only after the"
    " adjustment for the number of entries."
)
SEED_ADVICE = "To compare the models, run each with --seed 0,1,2."
CUT_LEGEND = "(cut) marks a fit that the time limit ended: it may be undertrained, and may differ in a rerun."
LEGEND = (
    f"{MARKER_LEGEND} Intervals describe the scored years only."
    " Fit time and budget are per horizon."
    ' A fit that the budget cut may differ in a rerun. "Saw" lists a model\'s inputs: the 180-day window, longer'
    " history, neighbouring regions, denser training samples than the task's, and scenarios of past years'"
    " weather."
)


def format_metric_name(metric: Metric, problem_type: str) -> str:
    """Return the metric's title. That of F1 says whether the classes are rounded or forecast directly."""
    return f"{metric.title} ({get_f1_variant(problem_type)})" if metric.name == "f1" else metric.title


def format_certainty_legend(metric: Metric) -> str:
    """Return the explanation of the mark on entries that lack what `metric` scores."""
    return f"(certain) marks an entry without {metric.uses}. Its forecast is scored as a certainty."


def format_skill_interval(estimate: dict[str, Any]) -> str:
    """Format the keys skill_low and skill_high of `estimate`, or return "-" if there is no interval."""
    if estimate["skill_low"] is None or math.isnan(estimate["skill_low"]):
        return "-"
    return f"{format_percent(estimate['skill_low'])} to {format_percent(estimate['skill_high'])}"


def _format_metric_value(value: float | None, metric: Metric) -> str:
    return format_number(value, f".{metric.decimals}f")


def _format_horizons(horizons: Sequence[int]) -> str:
    if len(horizons) == 1:
        return f"week {horizons[0]}"
    is_range = len(horizons) == horizons[-1] - horizons[0] + 1
    return f"weeks {horizons[0]} to {horizons[-1]}" if is_range else f"weeks {', '.join(map(str, horizons))}"


def format_subtitle(ranking: Ranking) -> str:
    """Return a sentence on the ranking's metric, samples and data."""
    board = ranking.board
    if not ranking.sums.sample_count:
        return "There is no successful result."
    samples = (
        f"{ranking.sums.sample_count:,} samples"
        if board.is_backtest
        else f"{ranking.sums.sample_count:,} {board.partition} samples"
    )
    issue_dates = (
        f"issued in the weeks of {to_date(ranking.sums.week_starts[0])} to {to_date(ranking.sums.week_starts[-1])}"
    )
    direction = "higher" if board.metric.higher_is_better else "lower"
    fingerprints = ", ".join(sorted({entry.first_result.data.fingerprint for entry in board.entries}))
    metric_name = format_metric_name(board.metric, board.problem_type)
    return (
        f"Ranked by {metric_name}, {direction} is better, on {samples} {issue_dates}."
        f" Skill is against {board.metric.reference}. Data {fingerprints}."
    )


def format_verdict(ranking: Ranking) -> str:
    """Return sentences on which entry leads, its skill against the reference, and whether that is significant."""
    board = ranking.board
    ranked_horizons = _format_horizons(board.ranked_horizons)
    first_ranked = ranking.find_first_ranked()
    challenger = ranking.find_challenger()
    if first_ranked and challenger:
        shared = ranking.list_shared_horizons(first_ranked, challenger)
        return (
            f"There is no overall leader: {challenger.name} lacks some of {ranked_horizons}, and is ahead of the first"
            f" ranked entry at {_format_horizons(shared)}. --horizon {','.join(map(str, shared))} ranks them together."
        )
    leader = ranking.find_leader()
    if leader is None:
        if any(entry.is_rankable for entry in ranking.cells[MEAN]):
            return f"No sample is at risk of the event, so the {board.metric.title} is undefined."
        return f"No verified entry has all of {ranked_horizons}, so there is no overall leader."
    metric_name = format_metric_name(board.metric, board.problem_type)
    metric_value = _format_metric_value(ranking.cells[MEAN][leader]["score"], board.metric)
    sentences = [
        f"{leader.name} leads at {ranked_horizons} with {metric_name} {metric_value}{_describe_skill(ranking, leader)}"
    ]
    if not math.isnan(ranking.cells[MEAN][leader]["score_low"]):
        sentences += _describe_ties(ranking, leader) + _describe_seeds(ranking, leader)
    return " ".join(sentences)


def _describe_skill(ranking: Ranking, leader: Entry) -> str:
    """Return the end of the verdict's first sentence, and the sentence on significance."""
    metric = ranking.metric
    cell = ranking.cells[MEAN][leader]
    if MEAN not in ranking.losses.reference:
        return "."
    if not cell["skill"] > 0:
        return f". No ranked entry beats {metric.reference}."
    reference_value = _format_metric_value(metric.from_loss(ranking.losses.reference[MEAN].value), metric)
    text = f" against {metric.reference}'s {reference_value}, a skill of {format_percent(cell['skill'])}"
    if math.isnan(cell["skill_low"]):
        return f"{text}. There are too few weeks to test whether that is significant."
    text += f" (95% interval {format_skill_interval(cell)})."
    if cell["skill_low"] <= 0:
        return f"{text} That is not significant."
    if ranking.is_skill_significant_after_selection(leader):
        return f"{text} That is significant."
    return f"{text} That is significant by itself, but not after the adjustment for the number of entries."


def _describe_ties(ranking: Ranking, leader: Entry) -> list[str]:
    marks = [_get_mark(cell) for cell in ranking.cells[MEAN].values()]
    sentences = []
    if "†" in marks:
        sentences.append(f"{leader.name} is statistically tied with {pluralize(marks.count('†'), 'other model')}.")
    if "‡" in marks:
        sentences.append(
            f"Its lead over {pluralize(marks.count('‡'), 'model')} is significant pair by pair,"
            " but not after the adjustment for the number of entries."
        )
    return sentences


def _describe_seeds(ranking: Ranking, leader: Entry) -> list[str]:
    """Warn if the leader, or the next ranked entry, may depend on a seed and has only one."""
    ranked_entries = ranking.list_ranked_entries()
    runner_up = [entry for entry in ranking.entries if entry in ranked_entries and entry is not leader][:1]
    cells = ranking.cells[MEAN]
    names = [entry.name for entry in (leader, *runner_up) if not entry.is_deterministic and cells[entry]["seeds"] < 2]
    if not names:
        return []
    return [f"With one seed of {' and '.join(names)}, this verdict concerns these fits only. {SEED_ADVICE}"]


def _get_mark(cell: dict[str, Any]) -> str:
    if cell["leader"]:
        return "*"
    if cell["tied_with_leader"]:
        return "†"
    return "‡" if cell["in_confidence_set"] else ""


def list_notes(ranking: Ranking) -> list[str]:
    """Return a note on each kind of result that the tables omit or do not rank."""
    board = ranking.board
    notes = []
    if unranked_count := sum(ranking.get_status(entry, MEAN) == "incomplete" for entry in board.entries):
        shared = [str(horizon) for horizon in board.horizons if len(ranking.cells[horizon]) == len(board.entries)]
        remedy = f" --horizon {','.join(shared)} ranks all." if shared else ""
        dimensions = "horizons or years" if board.is_backtest else "horizons"
        notes.append(f"Missing {dimensions} leave {pluralize(unranked_count, 'model')} without a rank.{remedy}")
    all_years = {year for entry in board.entries for year, _ in entry.year_horizon_pairs if year}
    if other_years := [str(year) for year in sorted(all_years) if year not in board.years]:
        notes.append(f"Results for {', '.join(other_years)} are not pooled here. --years selects the years.")
    for entry in ranking.entries:
        if failures := entry.failures:
            notes.append(f"{entry.name} has {pluralize(len(failures), 'failed result')}: {failures[-1].error}")
    if any(map(ranking.is_scored_as_certain, board.entries)):
        notes.append(format_certainty_legend(board.metric))
    if ranking.cells[MEAN] and MEAN not in ranking.losses.reference:
        notes.append(
            f"These results were stored without the probabilities of {board.metric.reference}, so they have no skill."
            f" Run the model {board.metric.reference} to add it."
        )
    if board.weighting and ranking.cells[MEAN]:
        areas = read_region_areas(next(iter(ranking.cells[MEAN])).first_result)["area"]
        if areas.null_count():
            notes.append(
                f"The area of {pluralize(areas.null_count(), 'region')} is unknown, and is taken as the median."
            )
    if board.hidden_count:
        notes.append(
            f"Hidden: {pluralize(board.hidden_count, 'result')} of earlier code or data. --superseded shows them."
        )
    if board.withheld_count:
        withheld = pluralize(board.withheld_count, "result")
        notes.append(f"Left out: {withheld} made with --no-test. --no-test ranks them.")
    if board.partition != "test" and any(entry.first_result.tuned_on == board.partition for entry in board.entries):
        notes.append("Entries under the split fixed were tuned on these samples.")
    return notes


def _format_metric_cell(ranking: Ranking, entry: Entry, column: Column) -> str:
    if entry not in ranking.cells[column]:
        return ranking.get_status(entry, column)
    row = ranking.cells[column][entry]
    text = _format_metric_value(row["score"], ranking.metric)
    if column == MEAN and row["seeds"] > 1:
        text += f" ±{_format_metric_value(row['seed_spread'], ranking.metric)} ({row['seeds']} seeds)"
    return _get_mark(row) + text


def get_cut_mark(ranking: Ranking, entry: Entry) -> str:
    """Return the suffix that marks an entry with a fit that the time limit ended, at any horizon shown."""
    return " (cut)" if any(ranking.build_row(entry, column)["clock_cut"] for column in ranking.columns) else ""


def _build_summary_table(ranking: Ranking) -> TextTable:
    rows = []
    for entry in ranking.entries:
        row = ranking.build_row(entry, MEAN)
        cells = [
            _format_metric_cell(ranking, entry, MEAN) + (" (certain)" if row["scored_as_certain"] else ""),
            format_percent(row["skill"]),
            format_skill_interval(row),
            format_duration(row["fit_seconds"]) + get_cut_mark(ranking, entry),
            format_duration(row["budget"]),
        ]
        rows.append([str(row["rank"] or "-"), entry.name, *cells, entry.input_summary])
    heading = _format_mean_heading(ranking)
    return TextTable(
        ["#", "Model", heading, "Skill", "95% interval", "Fit", "Budget", "Saw"], rows, text_column_count=2
    )


def _build_horizon_table(ranking: Ranking) -> TextTable:
    horizons = ranking.board.horizons
    rows = [
        [entry.name, *(_format_metric_cell(ranking, entry, horizon) for horizon in horizons)]
        for entry in ranking.entries
    ]
    return TextTable(["Model", *(f"Week {horizon}" for horizon in horizons)], rows)


def _build_year_table(ranking: Ranking) -> TextTable:
    rows = []
    for entry in ranking.entries:
        skill_by_year = ranking.compute_yearly_skill(entry)
        rows.append([entry.name, *(format_percent(skill_by_year.get(year)) for year in ranking.years)])
    return TextTable(["Skill by year", *map(str, ranking.years)], rows)


def _build_stratum_table(ranking: Ranking) -> TextTable:
    rows = []
    for stratum in ranking.strata:
        for entry in stratum.entries:
            if cell := stratum.cells[MEAN].get(entry):
                cells = [
                    _format_metric_cell(stratum, entry, MEAN),
                    format_percent(cell["skill"]),
                    format_skill_interval(cell),
                ]
                rows.append([stratum.sums.stratum, entry.name, *cells, f"{stratum.sums.sample_count:,}"])
    columns = [
        f"By {ranking.board.stratification}",
        "Model",
        _format_mean_heading(ranking),
        "Skill",
        "95% interval",
        "Samples",
    ]
    return TextTable(columns, rows, text_column_count=2)


def _format_mean_heading(ranking: Ranking) -> str:
    name = format_metric_name(ranking.metric, ranking.board.problem_type)
    return f"Mean {name}" if len(ranking.board.ranked_horizons) > 1 else name[0].upper() + name[1:]


def build_tables(ranking: Ranking) -> list[TextTable]:
    """Return the summary table, followed by those by horizon, year and stratum where they add information."""
    tables = [_build_summary_table(ranking)]
    if len(ranking.board.horizons) > 1 or len(ranking.cells[MEAN]) < len(ranking.entries):
        tables.append(_build_horizon_table(ranking))
    if ranking.board.is_backtest:
        tables.append(_build_year_table(ranking))
    if ranking.strata:
        tables.append(_build_stratum_table(ranking))
    return tables


def describe_stability(ranking: Ranking) -> tuple[str, TextTable] | None:
    """Return whether the leader is first in every period, and each entry's skill and rank by period.

    Return None if there is no leader, or no reference.
    """
    leader = ranking.find_leader()
    if leader is None or MEAN not in ranking.losses.reference:
        return None
    ranks = rank_by_period(ranking)
    if periods := ranks.filter(pl.col("rank") > 1, entry=leader.name)["period"].to_list():
        verdict = f"The lead is not stable: {leader.name} is not first in {', '.join(periods)}."
    else:
        verdict = f"The lead is stable: {leader.name} is first in every period."
    return verdict, format_period_ranks(ranks)
