"""An outlook as a CSV file and a page of maps."""

import math
from typing import Any

import numpy as np
import polars as pl

from bench.core.labels import add_provenance
from bench.core.text import to_csv_bytes
from bench.data.dates import to_date
from bench.outlook.issue import PRECIPITATION_TERCILES, Outlook
from bench.protocol.target import to_class
from bench.report import charts
from bench.report.atlas import get_state_name
from bench.report.leaderboard_text import format_skill_interval
from bench.report.maps import MapRegions, encode_layer
from bench.report.numbers import format_number, format_percent, format_probability
from bench.report.pages import render_template
from bench.report.palettes import Palette, get_class_colours, has_usdm_labels, make_class_palette
from bench.report.tables import TextTable
from bench.storage.forecast_table import WEATHER_FORECAST_COLUMN

RISK_TABLE_ROW_COUNT = 25
HISTORY_WEEK_COUNT = 53
MIN_BIN_SAMPLE_COUNT = 500
CHANGE_PALETTE = Palette(
    ("no drought", "develops", "worsens", "persists", "improves", "ends"),
    ("#FFFFFF", "#FFDE63", "#B2182B", "#9B634A", "#DED2BC", "#7FB069"),
)
PROBABILITY_THRESHOLDS = (0.05, 0.1, 0.2, 0.35, 0.5)
PROBABILITY_PALETTE = Palette(
    ("under 5%", "5 to 10%", "10 to 20%", "20 to 35%", "35 to 50%", "over 50%"),
    ("#FCFBFD", "#DADAEB", "#BCBDDC", "#9E9AC8", "#6A51A3", "#3F007D"),
)


class OutlookPage:
    """Formats an outlook as the files of `bench forecast`."""

    def __init__(self, outlook: Outlook):
        panel = outlook.fold.panel
        coordinates = panel.get_coordinates()
        self._outlook = outlook
        self._target_spec = outlook.fold.task.target
        self._region_indexes = outlook.fold.scored_samples["outlook"].region_indexes
        self._regions = MapRegions(
            [panel.region_ids[index] for index in self._region_indexes],
            None if coordinates is None else coordinates[self._region_indexes],
            panel.has_us_counties,
        )
        self._horizon_frames = outlook.forecasts.partition_by("horizon")
        self._terciles = [name for name in PRECIPITATION_TERCILES if f"score_if_{name}" in outlook.forecasts.columns]
        self._palettes = {
            "classes": make_class_palette(self._target_spec),
            "change": CHANGE_PALETTE,
            "probability": PROBABILITY_PALETTE,
        }

    def to_table(self) -> pl.DataFrame:
        """Return the rows of outlook.csv: the outlook's forecasts, with each county's name and state."""
        names = pl.Series(self._regions.names, dtype=pl.String)
        states = pl.Series(self._regions.states, dtype=pl.String)
        return pl.concat(frame.with_columns(county=names, state=states) for frame in self._horizon_frames)

    def render_files(self) -> dict[str, bytes]:
        """Return the contents of outlook.csv and index.html by file name."""
        return {"outlook.csv": to_csv_bytes(self.to_table(), float_precision=4), "index.html": self._render_page()}

    def _render_page(self) -> bytes:
        outlook = self._outlook
        dataset = outlook.fold.dataset
        labels = self._target_spec.labels
        titles = self._regions.titles
        stale_rows = [
            [title, note] for title, note in zip(titles, self._horizon_frames[0]["stale"], strict=True) if note
        ]
        tercile_headings = [f"If {name}" for name in self._terciles]
        return render_template(
            "outlook.html",
            outlook=outlook,
            task=add_provenance(dataset.task.name, outlook.provenance),
            states=", ".join(map(get_state_name, dataset.states)),
            periods=dataset.task.periods,
            verdict=format_verdict(outlook.skill[-1]),
            weather_forecast_note=_describe_weather_forecasts(self._horizon_frames[0]),
            calibration_summary=_describe_calibration(outlook),
            region_titles=titles,
            valid_dates={frame["horizon"][0]: frame["valid"][0] for frame in self._horizon_frames},
            geometry=self._regions.build_geometry(),
            palettes=self._palettes,
            labels=labels,
            drought_label=labels[self._target_spec.drought_class],
            has_usdm_labels=has_usdm_labels(self._target_spec),
            class_colours=get_class_colours(self._target_spec),
            terciles=self._terciles,
            region_columns=["Valid date", "Forecast", "Probability worse", *labels, *tercile_headings, "Local skill"],
            skill_table=self._build_skill_table(),
            reliability_table=_build_reliability_table(outlook.reliability),
            risk_table=self._build_risk_table(),
            risk_table_row_count=RISK_TABLE_ROW_COUNT,
            stale_table=TextTable(["Region", "Stale input"], stale_rows, text_column_count=2),
            script_data=self._build_script_data(),
        )

    def _build_script_data(self) -> dict[str, Any]:
        """Return the data that outlook.js reads."""
        outlook = self._outlook
        panel = outlook.fold.panel
        current_classes = to_class(self._horizon_frames[0]["current"].to_numpy())
        week_count = panel.observations.shape[1]
        first_week = max(week_count - HISTORY_WEEK_COUNT, 0)
        reliability_rows = outlook.reliability.with_columns(entry=pl.lit(outlook.model_name)).to_dicts()
        series_rows = [{"entry": "observed"}, {"entry": outlook.model_name}]  # the script supplies the values
        return {
            "model": outlook.model_name,
            "regionIds": self._regions.ids,
            "regionTitles": self._regions.titles,
            "areas": [outlook.areas[index] for index in self._region_indexes],
            "staleNotes": self._horizon_frames[0]["stale"].to_list(),
            "classLabels": self._target_spec.labels,
            "colours": {name: palette.colours for name, palette in self._palettes.items()},
            "terciles": self._terciles,
            "currentLayer": encode_layer(current_classes),
            "historyDates": [
                str(to_date(panel.first_observation_day + 7 * week)) for week in range(first_week, week_count)
            ],
            "history": panel.observations[self._region_indexes, first_week:].astype(float).round(2).tolist(),
            "forecasts": [
                self._build_horizon_data(frame, area_skill, current_classes)
                for frame, area_skill in zip(self._horizon_frames, outlook.area_skill, strict=True)
            ],
            "charts": {
                "reliability": charts.plot_reliability(reliability_rows, outlook.provenance),
                "region": charts.plot_time_series(series_rows, outlook.provenance, self._target_spec),
            },
        }

    def _build_horizon_data(
        self, rows: pl.DataFrame, area_skill: dict[str, float], current_classes: np.ndarray
    ) -> dict[str, Any]:
        classes = rows["class"].to_numpy()
        return {
            "horizon": rows["horizon"][0],
            "validDate": str(rows["valid"][0]),
            "values": rows["score"].cast(pl.Float64).round(2).to_list(),
            "classProbabilities": [
                list(map(format_probability, rows[name])) for name in self._target_spec.probability_columns
            ],
            "worseningProbabilities": list(map(format_probability, rows["chance_worse"])),
            "drivers": rows["drivers"].to_list() if "drivers" in rows.columns else [],
            "areaSkill": {area: format_percent(skill) for area, skill in area_skill.items()},
            "layers": {
                "forecast": encode_layer(classes),
                "change": encode_layer(_classify_change(current_classes, classes, self._target_spec.drought_class)),
                "probability": encode_layer(np.searchsorted(PROBABILITY_THRESHOLDS, rows["chance_worse"].to_numpy())),
                **{name: encode_layer(to_class(rows[f"score_if_{name}"].to_numpy())) for name in self._terciles},
            },
        }

    def _list_horizon_headings(self) -> list[str]:
        return [f"Week {frame['horizon'][0]}" for frame in self._horizon_frames]

    def _build_skill_table(self) -> TextTable:
        rows = [
            [heading, format_number(row["mae"], ".3f"), format_percent(row["skill"]), format_skill_interval(row)]
            for heading, row in zip([*self._list_horizon_headings(), "Mean"], self._outlook.skill, strict=True)
        ]
        return TextTable(["Horizon", "MAE", "Skill", "95% interval"], rows)

    def _build_risk_table(self) -> TextTable:
        """List the regions most likely to be worse at the last horizon, with all that tie for the last row."""
        last_frame = self._horizon_frames[-1]
        labels = self._target_spec.labels
        titles = self._regions.titles
        probabilities = last_frame["chance_worse"].to_numpy()
        order = np.argsort(-probabilities, kind="stable")
        min_probability = probabilities[order[:RISK_TABLE_ROW_COUNT][-1]]
        rows = [
            [
                f"{titles[index]} (stale)" if last_frame["stale"][index] else titles[index],
                format_probability(probabilities[index]),
                labels[round(last_frame["current"][index])],
                *(labels[frame["class"][index]] for frame in self._horizon_frames),
            ]
            for index in order[probabilities[order] >= min_probability].tolist()
        ]
        return TextTable(["Region", "Probability worse", "Current", *self._list_horizon_headings()], rows)


def format_verdict(estimate: dict[str, float]) -> str:
    """Return a sentence that compares a model with persistence, from the keys skill, skill_low and skill_high."""
    if estimate["skill"] == 0:
        return "It was no better than persistence."
    comparison = "better" if estimate["skill"] > 0 else "worse"
    is_significant = estimate["skill_low"] > 0 or estimate["skill_high"] < 0
    caveat = "" if is_significant else ", though not significantly"
    details = f"skill {format_percent(estimate['skill'])}, 95% interval {format_skill_interval(estimate)}"
    return f"It was {comparison} than persistence{caveat} ({details})."


def _classify_change(current_classes: np.ndarray, forecast_classes: np.ndarray, drought_class: int) -> np.ndarray:
    """Return each region's index in CHANGE_PALETTE."""
    is_drought = current_classes >= drought_class
    is_drought_forecast = forecast_classes >= drought_class
    conditions = {  # the first that is true applies
        "no drought": ~is_drought & ~is_drought_forecast,
        "develops": ~is_drought,
        "ends": ~is_drought_forecast,
        "worsens": forecast_classes > current_classes,
        "persists": forecast_classes == current_classes,
        "improves": forecast_classes < current_classes,
    }
    return np.select(list(conditions.values()), [CHANGE_PALETTE.labels.index(label) for label in conditions])


def _describe_weather_forecasts(rows: pl.DataFrame) -> str:
    """Return a sentence on how many of the regions in `rows` use a weather forecast, if the task has an archive."""
    if WEATHER_FORECAST_COLUMN not in rows.columns:
        return ""
    missing_count = rows.height - int(rows[WEATHER_FORECAST_COLUMN].sum())
    if not missing_count:
        return "It uses the latest weather forecast."
    regions = "any region" if missing_count == rows.height else f"{missing_count:,} of {rows.height:,} regions"
    return f"No weather forecast could be used for {regions}, so climatology stands in for it."


def _describe_calibration(outlook: Outlook) -> str:
    max_error = outlook.compute_max_calibration_error(MIN_BIN_SAMPLE_COUNT)
    if max_error is None:
        return f"No bin has {MIN_BIN_SAMPLE_COUNT} samples, which is too few to assess the calibration."
    return (
        f"In bins of {MIN_BIN_SAMPLE_COUNT} samples or more, the forecast probability was within"
        f" {math.ceil(100 * max_error)} percentage points of the observed frequency."
    )


def _build_reliability_table(bins: pl.DataFrame) -> TextTable:
    rows = [
        [str(horizon), f"{probability:.0%}", f"{frequency:.0%}", f"{sample_count:,}"]
        for horizon, probability, frequency, sample_count in bins.rows()
    ]
    return TextTable(["Horizon", "Forecast probability", "Observed frequency", "Samples"], rows)
