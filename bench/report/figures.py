"""A board's figures: their names, rows and captions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bench.evaluation.diagnostics import HorizonDiagnostics
from bench.evaluation.entries import Entry
from bench.evaluation.losses import MEAN
from bench.evaluation.ranking import Ranking
from bench.protocol.target import TargetSpec
from bench.report import charts
from bench.report.charts import ChartSpec, Rows
from bench.report.numbers import format_percent

MIN_PLOTTED_SKILL = -0.3  # lower skill would flatten a chart
SKILL_AXIS_MARGIN = 0.02
MIN_PLOTTED_SECONDS = 0.01  # the axis is logarithmic
MIN_BIN_SAMPLE_COUNT = 20


@dataclass(frozen=True)
class Figure:
    """A chart with its caption.

    Attributes:
        name: The suffix of its file in `figures/`.
        missing_reason: Why a selected entry may have no rows in it.
    """

    name: str
    spec: ChartSpec
    caption: str
    missing_reason: str = "no result at this horizon"


def build_figures(ranking: Ranking, diagnostics: Sequence[HorizonDiagnostics]) -> dict[str, Figure]:
    """Return by name the board's figures that have rows. `diagnostics` has one item per horizon."""
    provenance = ranking.board.latest_result.label
    target_spec = ranking.board.target_spec
    figures = [
        *_build_skill_figures(ranking, provenance),
        *_build_probability_figures(diagnostics, provenance, target_spec),
        *_build_distribution_figures(diagnostics, provenance, target_spec),
        *_build_series_figures(diagnostics, provenance, target_spec),
    ]
    return {figure.name: figure for figure in figures if figure.spec["data"]["values"]}


def _get_skill_row(ranking: Ranking, entry: Entry, column: int | str) -> dict[str, Any]:
    cell = ranking.cells[column][entry]
    return {"entry": entry.name, "skill": cell["skill"], "low": cell["skill_low"], "high": cell["skill_high"]}


def _get_skill_domain(rows: Rows) -> tuple[float, float]:
    rows_in_range = [row for row in rows if row["skill"] > MIN_PLOTTED_SKILL]
    values = np.nan_to_num([0, *(row[key] for row in rows_in_range for key in ("skill", "low", "high"))])
    return max(float(values.min()), MIN_PLOTTED_SKILL) - SKILL_AXIS_MARGIN, float(values.max()) + SKILL_AXIS_MARGIN


def _build_skill_figures(ranking: Ranking, provenance: str) -> Iterator[Figure]:
    if not ranking.losses.reference:
        return
    reference = ranking.metric.reference
    mean_rows = [_get_skill_row(ranking, entry, MEAN) for entry in ranking.entries if entry in ranking.cells[MEAN]]
    for row in mean_rows:
        row["label"] = f"{format_percent(row['skill'])}  {row['entry']}"
    clipping_note = "Skill far below zero is clipped to the axis."
    caption = f"Skill with 95% intervals. {clipping_note}"
    if len(mean_rows) < len(ranking.entries):
        caption += " Entries that lack a ranked horizon are in the tables only."
    yield Figure(
        "skill", charts.plot_skill_intervals(mean_rows, provenance, reference, _get_skill_domain(mean_rows)), caption
    )

    horizon_rows = []
    fit_time_rows = []
    for horizon in ranking.board.horizons:
        for entry in ranking.cells[horizon]:
            row = _get_skill_row(ranking, entry, horizon) | {"horizon": horizon}
            horizon_rows.append(row)
            if (seconds := ranking.build_row(entry, horizon)["fit_seconds"]) is not None:
                fit_time_rows.append(row | {"seconds": max(seconds, MIN_PLOTTED_SECONDS)})
    min_skill, _ = _get_skill_domain(horizon_rows)
    spec = charts.plot_skill_by_horizon(horizon_rows, provenance, reference, min_skill)
    yield Figure("by-week", spec, f"Skill by horizon, with 95% intervals. {clipping_note}")
    spec = charts.plot_skill_by_fit_time(fit_time_rows, provenance, reference, min_skill)
    yield Figure("by-time", spec, "Skill against fit time.", "no fit time")


def _to_rows(frames: Iterable[tuple[int, pl.DataFrame]], *predicates: pl.Expr, **columns: str | pl.Expr) -> Rows:
    """Return the rows of (horizon, frame) pairs that match `predicates`, with entry, horizon and `columns`."""
    rows: Rows = []
    for horizon, frame in frames:
        if not frame.is_empty():
            rows += frame.filter(True, *predicates).select("entry", **columns).with_columns(horizon=horizon).to_dicts()
    return rows


def _build_probability_figures(
    diagnostics: Sequence[HorizonDiagnostics], provenance: str, target_spec: TargetSpec
) -> Iterator[Figure]:
    drought_label = target_spec.labels[target_spec.drought_class]
    figures_by_event = {
        "worsening": ("reliability-worse", "a worse class than the current one"),
        "drought": ("reliability-drought", f"{drought_label} or worse"),
        "onset": ("reliability-onset", f"onset, which is reaching {drought_label} or worse"),
    }
    for event, (name, description) in figures_by_event.items():
        rows = _to_rows(
            ((item.horizon, item.probabilities["reliability"]) for item in diagnostics),
            pl.col("event") == event,
            pl.col("sample_count") >= MIN_BIN_SAMPLE_COUNT,
            forecast_probability="forecast_probability",
            observed_frequency="observed_frequency",
            sample_count="sample_count",
        )
        caption = (
            f"Reliability for {description}. Calibrated probabilities lie on the diagonal."
            f" Bins with fewer than {MIN_BIN_SAMPLE_COUNT} samples are omitted."
        )
        yield Figure(name, charts.plot_reliability(rows, provenance), caption, "no probabilities")

    is_onset = pl.col("event") == "onset"
    curves = ((item.horizon, item.probabilities["roc"]) for item in diagnostics)
    rows = _to_rows(curves, is_onset, x="false_alarm_rate", y="hit_rate")
    spec = charts.plot_xy(rows, provenance, "False-alarm rate", "Hit rate", diagonal_end=1)
    caption = "ROC curve for onset, over all probability thresholds. Upper left is best, and the diagonal is no skill."
    yield Figure("roc-onset", spec, caption, "no probabilities")

    curves = ((item.horizon, item.probabilities["economic_value"]) for item in diagnostics)
    rows = _to_rows(curves, is_onset, cost_loss_ratio="cost_loss_ratio", value="value")
    caption = (
        "Relative economic value for onset. A user protects where the probability reaches the ratio of cost to loss."
        " 0% is the better of always and never protecting, and 100% is a perfect forecast."
    )
    yield Figure("value-onset", charts.plot_economic_value(rows, provenance), caption, "no probabilities")


def _build_distribution_figures(
    diagnostics: Sequence[HorizonDiagnostics], provenance: str, target_spec: TargetSpec
) -> Iterator[Figure]:
    rows = _to_rows(((item.horizon, item.quantiles) for item in diagnostics), x="observed", y="forecast")
    spec = charts.plot_xy(rows, provenance, "Observed quantile", "Forecast quantile", diagonal_end=target_spec.maximum)
    yield Figure(
        "quantiles", spec, "Quantile-quantile plot. A curve below the diagonal means too few severe forecasts."
    )

    rows = _to_rows(((item.horizon, item.feature_importance) for item in diagnostics), feature="feature", share="share")
    spec = charts.plot_feature_importance(rows, provenance)
    yield Figure("importance", spec, "The most important features of each entry.", "no importances")


def _build_series_figures(
    diagnostics: Sequence[HorizonDiagnostics], provenance: str, target_spec: TargetSpec
) -> Iterator[Figure]:
    series_by_horizon = {item.horizon: item.series for item in diagnostics if item.series}
    for name, y_title, caption in (
        ("autocorrelation", "Autocorrelation", "Autocorrelation function, averaged over regions."),
        ("extremogram", "Conditional probability", "The probability of an extreme week (top 3%) after another."),
    ):
        rows = _to_rows(
            ((horizon, series.lag_curves) for horizon, series in series_by_horizon.items()), x="lag", y=name
        )
        yield Figure(name, charts.plot_xy(rows, provenance, "Lag (weeks)", y_title), caption, "constant forecasts")

    agreement_frames = [
        (item.horizon, item.deterministic_metrics.join(item.series.index_agreement, on="entry", maintain_order="left"))
        for item in diagnostics
        if item.series and "mean" in item.series.index_agreement.columns
    ]
    rows = _to_rows(agreement_frames, x="mae", y="mean")
    spec = charts.plot_xy(rows, provenance, "MAE", "Mean refined index of agreement", mark="circle")
    yield Figure("indices", spec, "Agreement on yearly drought indices against weekly MAE. Upper left is best.")

    rows = _to_rows(
        ((horizon, series.example_series) for horizon, series in series_by_horizon.items()),
        date=pl.col("date").cast(pl.String),
        value="value",
    )
    spec = charts.plot_time_series(rows, provenance, target_spec, charts.ALL_FILTERS)
    yield Figure("county", spec, "The region whose observations have the largest variance.")
