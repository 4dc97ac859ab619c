"""The frames of `evaluation.diagnostics`, `evaluation.sensitivity` and `evaluation.stability` as tables of text."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from bench.core.labels import get_f1_variant
from bench.evaluation.diagnostics import HorizonDiagnostics
from bench.evaluation.ranking import Ranking
from bench.report.numbers import format_number, format_percent

EVENT_RATES = ("hit_rate", "false_alarm_ratio", "critical_success_index")
REALISM_METRIC_HEADINGS = {
    "correlation": "Correlation",
    "spread_ratio": "SD ratio",
    "kge": "KGE",
    "direction": "Direction",
    "amplitude_error": "Amplitude error",
    "peak_agreement": "Peak week",
    "autocorrelation_error": "ACF error",
    "extremogram_error": "Extremogram error",
    "drought_weeks_error": "Drought weeks error",
}
REALISM_COUNT_HEADINGS = {"counties": "Regions", "constant": "Constant", "peaks": "Peaks", "extremes": "Extremes"}
INDEX_HEADINGS = {
    "weeks": "Weeks in drought",
    "spell": "Longest spell",
    "peak": "Peak",
    "p90": "90th percentile",
    "mean": "Mean",
}
SPLIT_HEADINGS = {
    "fixed_tuning": "fixed: tuning",
    "fixed_test": "fixed: test",
    "random_tuning": "60-40: tuning",
    "random_test": "60-40: test",
}


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells.

    Attributes:
        text_column_count: The number of leading columns with text. The others have numbers, and are right-aligned.
        footer_rows: Rows that stay at the bottom when the table is sorted.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_column_count: int = 1
    footer_rows: Sequence[Sequence[str]] = ()

    def is_text_column(self, index: int) -> bool:
        """Return True if the column at `index`, from 0, contains text."""
        return index < self.text_column_count


def _format_counts(counts: Sequence[int] | pl.Series) -> list[str]:
    return [f"{count:,}" for count in counts]


def format_deterministic_metrics(diagnostics: HorizonDiagnostics, problem_type: str) -> TextTable:
    """Return a row of errors and F1 scores per entry, above the number of observations in each class."""
    rows = [
        [
            row["entry"],
            format_number(row["mae"]),
            format_number(row["rmse"]),
            format_number(row["bias"], "+z.3f"),
            *(format_number(value, ".3f") for value in (row["f1_macro"], row["peirce"], *row["class_f1"])),
        ]
        for row in diagnostics.deterministic_metrics.to_dicts()
    ]
    classes = diagnostics.confusion_matrix
    metric_headings = ["MAE", "RMSE", "Bias", f"Macro-F1 ({get_f1_variant(problem_type)})", "Peirce"]
    columns = ["Model", *metric_headings, *(f"F1 {label}" for label in classes["observed_label"])]
    support = ["Support", *("" for _ in metric_headings), *_format_counts(classes["sample_count"])]
    return TextTable(columns, rows, footer_rows=[support])


def format_confusion_matrix(matrix: pl.DataFrame) -> TextTable:
    """Return a row per observed class and a column per forecast class."""
    rows = [[label, *_format_counts(counts)] for label, counts in matrix["observed_label", "forecast_counts"].rows()]
    return TextTable(["Observed", *(f"Forecast {label}" for label in matrix["observed_label"])], rows)


def format_event_metrics(metrics: pl.DataFrame) -> TextTable:
    """Return a row per entry and a column per event. Each cell lists EVENT_RATES."""
    entry_frames = metrics.partition_by("entry")
    rows = []
    for frame in entry_frames:
        cells = [" / ".join(format_number(rate, ".2f") for rate in rates) for rates in frame.select(EVENT_RATES).rows()]
        rows.append([frame["entry"][0], *cells])
    events = entry_frames[0]
    base_rates = [f"{format_number(rate, '.1%')} ({count:,})" for rate, count in events["base_rate", "events"].rows()]
    columns = ["Model", *(event.capitalize() for event in events["event"])]
    return TextTable(columns, rows, footer_rows=[["Base rate (events)", *base_rates]])


def format_probabilistic_metrics(rankings: Sequence[Ranking], diagnostics: HorizonDiagnostics) -> TextTable:
    """Return a row per entry with probabilities, and a column for the metric of each of `rankings`."""
    roc_areas = diagnostics.probabilities["roc_area"]
    entries = {entry.name: entry for entry in rankings[0].entries}
    rows = []
    for row in roc_areas.to_dicts():
        if row["event"] == "onset":
            cells = [ranking.cells[diagnostics.horizon][entries[row["entry"]]] for ranking in rankings]
            texts = [f"{format_number(cell['score'])} ({format_percent(cell['skill'])})" for cell in cells]
            rows.append([row["entry"], *texts, format_number(row["roc_area"], ".3f")])
    return TextTable(["Model", *(ranking.metric.title for ranking in rankings), "ROC area (onset)"], rows)


def format_stratified_skill(skill: pl.DataFrame) -> list[TextTable]:
    """Return a table for each stratification with more than one stratum."""
    tables = []
    for stratification in skill.partition_by("stratification"):
        entry_frames = stratification.partition_by("entry")
        strata = entry_frames[0]
        if len(strata) > 1:
            columns = [f"By {strata['stratification'][0]}", *strata["stratum"]]
            rows = [[frame["entry"][0], *map(format_percent, frame["skill"])] for frame in entry_frames]
            tables.append(TextTable(columns, rows, footer_rows=[["Samples", *_format_counts(strata["sample_count"])]]))
    return tables


def format_realism_metrics(metrics: pl.DataFrame) -> TextTable:
    """Return a row per entry, with its series metrics and the counts that they are based on."""
    rows = [
        [
            row["entry"],
            *(format_number(row.get(name), ".2f") for name in REALISM_METRIC_HEADINGS),
            *(format_number(row.get(name), ",") for name in REALISM_COUNT_HEADINGS),
        ]
        for row in metrics.to_dicts()
    ]
    return TextTable(["Model", *REALISM_METRIC_HEADINGS.values(), *REALISM_COUNT_HEADINGS.values()], rows)


def format_index_agreement(agreement: pl.DataFrame) -> TextTable:
    """Return a row per entry and a column per yearly drought index."""
    rows = [
        [row["entry"], *(format_number(row.get(name), ".3f") for name in INDEX_HEADINGS)]
        for row in agreement.to_dicts()
    ]
    return TextTable(["Model", *INDEX_HEADINGS.values()], rows)


def format_period_ranks(ranks: pl.DataFrame) -> TextTable:
    """Format the frame of `rank_by_period` with a row per entry and a column per period."""
    rows = [
        [frame["entry"][0], *(f"{format_percent(skill)} (#{rank})" for skill, rank in frame["skill", "rank"].rows())]
        for frame in ranks.partition_by("entry")
    ]
    return TextTable(["Model", *ranks["period"].unique(maintain_order=True)], rows)


def format_split_comparison(comparison: pl.DataFrame) -> TextTable:
    """Format the frame of `compare_splits`."""
    rows = []
    for row in comparison.to_dicts():
        cells = [
            f"{format_number(row[f'{prefix}_mae'])} ({format_percent(row[f'{prefix}_mae_skill'])})"
            for prefix in SPLIT_HEADINGS
        ]
        rows.append([row["entry"], str(row["horizon"]), *cells])
    return TextTable(["Model", "Horizon", *SPLIT_HEADINGS.values()], rows)


def format_problem_type_comparison(comparison: pl.DataFrame) -> TextTable:
    """Format the frame of `compare_problem_types`."""
    rows = [
        [
            row["entry"],
            row["split"],
            ", ".join(map(str, row["horizons"])),
            format_number(row["rounded_f1"], ".3f"),
            format_number(row["direct_f1"], ".3f"),
            format_number(row["difference"], "+z.3f"),
        ]
        for row in comparison.to_dicts()
    ]
    columns = ["Model", "Split", "Horizons", "Macro-F1 (rounded)", "Macro-F1 (direct)", "Difference"]
    return TextTable(columns, rows, text_column_count=3)
