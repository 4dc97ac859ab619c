"""The report: one page, the leaderboard as Markdown and CSV, and each figure as an SVG file."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import vl_convert

from bench.core.files import compute_digest
from bench.core.text import to_json_value
from bench.evaluation.boards import Board
from bench.evaluation.diagnostics import HorizonDiagnostics, diagnose_horizon
from bench.evaluation.ranking import Ranking, rank_board
from bench.evaluation.sensitivity import compare_problem_types, compare_splits
from bench.metrics.registry import METRICS
from bench.report import charts, leaderboard_text, tables
from bench.report.figures import build_figures
from bench.report.formats import to_csv, to_markdown
from bench.report.maps import MapRegions, decode_layer, encode_layer
from bench.report.pages import JSON_DECIMALS, render_template
from bench.report.palettes import Palette, get_class_colours, get_entry_colour, has_usdm_labels

REPORT_FILE_NAMES = ("index.html", "leaderboard.md", "leaderboard.csv")
PREFERRED_HORIZON = 3  # the page initially shows the board's nearest horizon
INITIAL_ENTRY_COUNT = 5
MAE_REDUCTION_THRESHOLDS = (-0.1, -0.03, -0.005, 0.005, 0.03, 0.1)
MAE_REDUCTION_PALETTE = Palette(
    ("worse by over 0.1", "by 0.03", "by 0.005", "the same", "better by 0.005", "by 0.03", "by over 0.1"),
    ("#b2182b", "#ef8a62", "#fddbc7", "#f7f7f7", "#d1e5f0", "#67a9cf", "#2166ac"),
)


def write_report_files(boards: Sequence[Board], output_directory: Path) -> None:
    """Write REPORT_FILE_NAMES and `figures/` for `boards` into the existing, empty `output_directory`."""
    rankings = list(map(rank_board, boards))
    sections = [_build_section(ranking, boards) for ranking in rankings]
    page = render_template(
        "report.html",
        sections=sections,
        geometries={section["geometry_id"]: section["geometry"] for section in sections if section["geometry"]},
        script_data={section["id"]: section["script_data"] for section in sections},
        legend=leaderboard_text.LEGEND,
        map_palette=MAE_REDUCTION_PALETTE,
    )
    (output_directory / "index.html").write_bytes(page)
    (output_directory / "leaderboard.md").write_bytes(to_markdown(rankings).encode())
    (output_directory / "leaderboard.csv").write_bytes(to_csv(rankings))
    figure_directory = output_directory / "figures"
    figure_directory.mkdir()
    for section in sections:
        for name, content in _render_figures(section).items():
            (figure_directory / f"{section['id']}-{name}.svg").write_bytes(content)


def _render_figures(section: dict[str, Any]) -> dict[str, bytes]:
    """Return each figure of a section as SVG, with the page's initial selection."""
    horizon = section["initial_horizon"]
    entry_names = section["initial_entries"]
    files = {}
    for name, figure in section["figures"].items():
        spec = to_json_value(charts.bind_parameters(figure.spec, horizon, entry_names), decimals=JSON_DECIMALS)
        files[name] = vl_convert.vegalite_to_svg(spec).encode()
    layers = section["script_data"]["layers"].get(horizon, {})
    entry_name = next((name for name in entry_names if name in layers), None)
    if section["geometry"] and entry_name:
        files["map"] = render_template(
            "map.svg",
            geometry=section["geometry"],
            fills=[MAE_REDUCTION_PALETTE.colours[index] for index in decode_layer(layers[entry_name])],
            palette=MAE_REDUCTION_PALETTE,
            title=f"{section['title']}: MAE of {entry_name} against persistence at week {horizon}",
        )
    return files


def _build_section(ranking: Ranking, boards: Sequence[Board]) -> dict[str, Any]:
    """Return the variables of one board's section in report.html."""
    board = ranking.board
    result = board.latest_result
    related_boards = [other for other in boards if other.latest_result.data.identity == result.data.identity]
    horizons = [horizon for horizon in board.horizons if ranking.cells[horizon]]
    with ThreadPoolExecutor(2) as pool:
        diagnostics = list(pool.map(lambda horizon: diagnose_horizon(board, ranking.entries, horizon), horizons))
    regions = _make_map_regions(board, diagnostics[0].regions) if diagnostics else None
    probabilistic_rankings = [
        rank_board(replace(board, requested_metric=metric, stratification=None))
        for metric in METRICS
        if metric.uses != "values"
    ]
    figures = build_figures(ranking, diagnostics)
    models = [
        entry
        for entry in ranking.entries
        if entry.year_horizon_pairs and entry.first_result.model != board.metric.reference
    ]
    data_digest = compute_digest([result.data.identity, result.split == "spatial" and result.seed])[:6]
    return {
        "id": re.sub(r"[^A-Za-z0-9]+", "-", f"{result.task}-{board.problem_type}-{data_digest}"),
        "title": board.title,
        "provenance": result.label,
        "subtitle": leaderboard_text.format_subtitle(ranking),
        "verdict": leaderboard_text.format_verdict(ranking),
        "tables": leaderboard_text.build_tables(ranking),
        "notes": leaderboard_text.list_notes(ranking),
        "stability": leaderboard_text.describe_stability(ranking),
        "entries": [
            {"name": entry.name, "colour": get_entry_colour(entry.name), "command": entry.format_command()}
            for entry in ranking.entries
        ],
        "initial_entries": [entry.name for entry in models[:INITIAL_ENTRY_COUNT] or ranking.entries[:1]],
        "initial_horizon": _select_initial_horizon(board, horizons),
        "horizons": [_format_horizon_tables(probabilistic_rankings, item) for item in diagnostics],
        "figures": figures,
        "geometry": regions and regions.build_geometry(),
        "geometry_id": regions and compute_digest([regions.ids, result.data.fingerprint]),
        "protocol": _describe_protocol(ranking),
        "split_comparison": tables.format_split_comparison(compare_splits(board)),
        "problem_type_comparison": tables.format_problem_type_comparison(compare_problem_types(related_boards)),
        "script_data": {
            "figures": {
                name: {"spec": figure.spec, "missingReason": figure.missing_reason} for name, figure in figures.items()
            },
            "regionTitles": regions.titles if regions else [],
            "colours": MAE_REDUCTION_PALETTE.colours,
            "layers": {item.horizon: _encode_layers(item.regional_mae_reduction) for item in diagnostics},
        },
    }


def _select_initial_horizon(board: Board, horizons: Sequence[int]) -> int:
    ranked_horizons = [horizon for horizon in horizons if horizon in board.ranked_horizons]
    candidates = ranked_horizons or horizons
    return min(candidates, key=lambda horizon: abs(horizon - PREFERRED_HORIZON), default=PREFERRED_HORIZON)


def _make_map_regions(board: Board, regions: pl.DataFrame) -> MapRegions:
    are_us_counties = board.latest_result.job.task.source.has_us_counties
    return MapRegions(regions["region"].to_list(), regions["lat", "lon"].to_numpy(), are_us_counties)


def _encode_layers(mae_reduction: pl.DataFrame) -> dict[str, str]:
    return {
        frame["entry"][0]: encode_layer(np.searchsorted(MAE_REDUCTION_THRESHOLDS, frame["mae_reduction"].to_numpy()))
        for frame in mae_reduction.partition_by("entry")
    }


def _describe_protocol(ranking: Ranking) -> dict[str, Any]:
    board = ranking.board
    task = board.latest_result.job.task
    data = board.latest_result.data
    target_spec = board.target_spec
    return {
        "problem_type": board.problem_type,
        "metric_name": board.metric.title,
        "reference": board.metric.reference,
        "is_weighted": bool(board.weighting),
        "has_usdm_labels": has_usdm_labels(target_spec),
        "labels": target_spec.labels,
        "drought_label": target_spec.labels[target_spec.drought_class],
        "class_colours": get_class_colours(target_spec),
        "is_backtest": board.is_backtest,
        "sampling": task.sampling,
        "periods": [
            {"name": name, "dates": dates, "sample_count": data.samples[name], "dropped_count": data.dropped[name]}
            for name, dates in task.periods.items()
        ],
        "block_length": ranking.losses.bootstrap.block_length,
        "fetch_command": board.fetch_command,
    }


def _format_horizon_tables(
    probabilistic_rankings: Sequence[Ranking], diagnostics: HorizonDiagnostics
) -> dict[str, Any]:
    board = probabilistic_rankings[0].board
    series = diagnostics.series
    return {
        "horizon": diagnostics.horizon,
        "deterministic_metrics": tables.format_deterministic_metrics(diagnostics, board.problem_type),
        "event_metrics": tables.format_event_metrics(diagnostics.event_metrics),
        "probabilistic_metrics": tables.format_probabilistic_metrics(probabilistic_rankings, diagnostics),
        "has_reference": all(diagnostics.horizon in ranking.losses.reference for ranking in probabilistic_rankings),
        "stratified_skill": tables.format_stratified_skill(diagnostics.stratified_skill),
        "confusion_entry": diagnostics.confusion_matrix["entry"][0],
        "confusion_matrix": tables.format_confusion_matrix(diagnostics.confusion_matrix),
        "realism_metrics": series and tables.format_realism_metrics(series.realism_metrics),
        "index_agreement": series and tables.format_index_agreement(series.index_agreement),
        "incomplete_region_count": series.incomplete_region_count if series else 0,
    }
