"""Each chart as a Vega-Lite specification, which the pages render in the browser and `figures/` contains as SVG.

The Vega-Lite parameters `horizon` and `selectedEntries` filter a chart's rows. `provenance` is "simulated", "custom",
both or empty. It is drawn in the image, because the image may be copied out of the page.
"""

import json
from collections.abc import Sequence
from typing import Any

from bench.protocol.target import TargetSpec
from bench.report.palettes import GREY, get_entry_colour, make_class_palette

Rows = list[dict[str, Any]]
ChartSpec = dict[str, Any]
CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "gridOpacity": 0.5},
    "legend": {"orient": "bottom", "direction": "vertical", "title": None, "labelLimit": 290, "labelFontSize": 11},
    "title": {"anchor": "end", "fontSize": 11, "color": "#c2571a"},
}
PERCENT_AXIS = {"format": "+.0%"}
HORIZON_FILTER = {"filter": "datum.horizon == horizon"}
ENTRY_FILTER = {"filter": "indexof(selectedEntries, datum.entry) >= 0"}
ALL_FILTERS = (HORIZON_FILTER, ENTRY_FILTER)
COLOUR_BY_ENTRY = {"field": "entry", "type": "nominal"}


def _build_chart(
    rows: Rows, provenance: str, *layers: ChartSpec, filters: Sequence[ChartSpec] = (), height: Any = 230
) -> ChartSpec:
    names = sorted({row["entry"] for row in rows})
    scale = {"domain": names, "range": list(map(get_entry_colour, names))}
    legend = {"values": {"expr": "selectedEntries"}}
    for layer in layers:
        if layer.get("encoding", {}).get("color") is COLOUR_BY_ENTRY:
            layer["encoding"]["color"] = COLOUR_BY_ENTRY | {"scale": scale, "legend": legend}
    spec = {
        "data": {"values": rows},
        "transform": list(filters),
        "layer": list(layers),
        "width": 460,
        "height": height,
        "autosize": {"type": "fit-x", "contains": "padding"},
        "config": CONFIG,
    }
    return spec | {"title": f"{provenance} data"} if provenance else spec


def _encode_quantity(field: str, title: str | None, **properties: Any) -> ChartSpec:
    return {"field": field, "type": "quantitative", "title": title, **properties}


def _build_layer(mark: str, encoding: ChartSpec, **style: Any) -> ChartSpec:
    return {"mark": {"type": mark, **style}, "encoding": encoding}


def _build_reference_line(channel: str, reference: str) -> ChartSpec:
    """Return a labelled rule at zero skill on the channel "x" or "y"."""
    zero = {channel: {"datum": 0}}
    style = {"text": reference, "color": GREY}
    if channel == "y":
        label = _build_layer("text", zero | {"x": {"value": "width"}}, **style, align="right", dy=8)
    else:
        label = _build_layer("text", zero | {"y": {"value": 0}}, **style, dy=-7)
    return {"data": {"values": [{}]}, "layer": [_build_layer("rule", zero, color=GREY, opacity=0.6), label]}


def _build_diagonal(end: float) -> ChartSpec:
    position = {"field": "position", "type": "quantitative"}
    line = _build_layer("line", {"x": position, "y": position}, color=GREY, strokeDash=[3, 3], strokeWidth=1)
    return {"data": {"values": [{"position": 0}, {"position": end}]}, **line}


def plot_skill_intervals(rows: Rows, provenance: str, reference: str, domain: tuple[float, float]) -> ChartSpec:
    """Plot rows of entry, label, skill, low and high. Labels are above their bars, to fit narrow screens."""
    scale = {"domain": list(domain), "clamp": True, "nice": False}
    x = _encode_quantity("skill", f"Skill against {reference}", scale=scale, axis=PERCENT_AXIS | {"tickCount": 6})
    y = {"field": "entry", "type": "nominal", "sort": None, "axis": None}
    shared = {"y": y, "color": {"field": "colour", "type": "nominal", "scale": None}}
    interval = shared | {"x": x | {"field": "low"}, "x2": {"field": "high"}}
    labels = {"y": y, "x": {"value": 0}, "text": {"field": "label"}}
    return _build_chart(
        [row | {"colour": get_entry_colour(row["entry"])} for row in rows],
        provenance,
        _build_reference_line("x", reference),
        _build_layer("rule", interval, strokeWidth=3, yOffset=7),
        _build_layer("circle", shared | {"x": x}, size=90, opacity=1, yOffset=7),
        _build_layer("text", labels, align="left", dy=-7, fontSize=12, limit={"expr": "width"}),
        height={"step": 34},
    )


def plot_skill_by_horizon(rows: Rows, provenance: str, reference: str, min_skill: float) -> ChartSpec:
    """Plot rows of entry, horizon, skill, low and high."""
    x = {
        "field": "horizon",
        "type": "ordinal",
        "title": "Horizon (weeks)",
        "axis": {"labelAngle": 0},
        "scale": {"padding": 0.5},
    }
    y = _encode_quantity("skill", "Skill", axis=PERCENT_AXIS, scale={"domainMin": min_skill, "clamp": True})
    shared = {"x": x, "color": COLOUR_BY_ENTRY, "xOffset": {"field": "entry"}}
    return _build_chart(
        rows,
        provenance,
        _build_reference_line("y", reference),
        _build_layer("rule", shared | {"y": y | {"field": "low"}, "y2": {"field": "high"}}, opacity=0.6),
        _build_layer("line", shared | {"y": y}, point=True),
        filters=[ENTRY_FILTER],
    )


def plot_skill_by_fit_time(rows: Rows, provenance: str, reference: str, min_skill: float) -> ChartSpec:
    """Plot rows of entry, horizon, skill and seconds."""
    x = _encode_quantity("seconds", "Fit time (s)", scale={"type": "log"}, axis={"format": "~g", "tickCount": 4})
    y = _encode_quantity("skill", "Skill", axis=PERCENT_AXIS, scale={"domainMin": min_skill, "clamp": True})
    points = _build_layer("circle", {"x": x, "y": y, "color": COLOUR_BY_ENTRY}, size=90, opacity=1)
    return _build_chart(rows, provenance, _build_reference_line("y", reference), points, filters=ALL_FILTERS)


def plot_reliability(rows: Rows, provenance: str) -> ChartSpec:
    """Plot rows of entry, horizon, forecast_probability, observed_frequency and sample_count."""
    unit_interval = {"scale": {"domain": [0, 1]}, "axis": {"format": ".0%", "tickCount": 5}}
    axes = {
        "x": _encode_quantity("forecast_probability", "Forecast probability", **unit_interval),
        "y": _encode_quantity("observed_frequency", "Observed frequency", **unit_interval),
    }
    size = _encode_quantity("sample_count", None, scale={"type": "log", "range": [10, 120]}, legend=None)
    return _build_chart(
        rows,
        provenance,
        _build_diagonal(1),
        _build_layer("line", axes | {"color": COLOUR_BY_ENTRY}),
        _build_layer("circle", axes | {"color": COLOUR_BY_ENTRY, "size": size}, opacity=1),
        filters=ALL_FILTERS,
    )


def plot_economic_value(rows: Rows, provenance: str) -> ChartSpec:
    """Plot rows of entry, horizon, cost_loss_ratio and value. Negative values are clipped to the axis."""
    x = _encode_quantity(
        "cost_loss_ratio",
        "Cost-loss ratio",
        scale={"type": "log", "domain": [0.01, 1]},
        axis={"values": [0.01, 0.03, 0.1, 0.3, 1], "format": "~g"},
    )
    y = _encode_quantity(
        "value", "Relative economic value", axis={"format": ".0%"}, scale={"domainMin": 0, "clamp": True}
    )
    line = _build_layer("line", {"x": x, "y": y, "color": COLOUR_BY_ENTRY})
    return _build_chart(rows, provenance, line, filters=ALL_FILTERS)


def plot_xy(
    rows: Rows, provenance: str, x_title: str, y_title: str, *, mark: str = "line", diagonal_end: float = 0
) -> ChartSpec:
    """Plot rows of entry, horizon, x and y with the mark "line" or "circle", and y = x from 0 to `diagonal_end`."""
    encoding = {
        "x": _encode_quantity("x", x_title, scale={"zero": False}),
        "y": _encode_quantity("y", y_title, scale={"zero": False}),
        "color": COLOUR_BY_ENTRY,
    }
    layers = [_build_diagonal(diagonal_end)] if diagonal_end else []
    layers.append(_build_layer(mark, encoding, size=90 if mark == "circle" else 2))
    return _build_chart(rows, provenance, *layers, filters=ALL_FILTERS)


def plot_feature_importance(rows: Rows, provenance: str) -> ChartSpec:
    """Plot rows of entry, horizon, feature and share."""
    x = _encode_quantity("share", "Share of importance", axis={"format": ".0%"})
    y = {"field": "feature", "type": "nominal", "sort": "-x", "title": None}
    points = _build_layer("circle", {"x": x, "y": y, "color": COLOUR_BY_ENTRY}, size=60, opacity=0.9)
    return _build_chart(rows, provenance, points, filters=ALL_FILTERS, height={"step": 15})


def plot_time_series(
    rows: Rows, provenance: str, target_spec: TargetSpec, filters: Sequence[ChartSpec] = ()
) -> ChartSpec:
    """Plot rows of entry, date and value, over a coloured band for each of the target's classes."""
    class_axis = {
        "values": list(range(target_spec.class_count)),
        "labelExpr": f"{json.dumps(target_spec.labels)}[datum.value]",
        "grid": False,
    }
    scale = {"domain": [-0.1, target_spec.maximum + 0.1], "nice": False, "clamp": True}
    y = _encode_quantity("value", None, scale=scale, axis=class_axis)
    x = {
        "field": "date",
        "type": "temporal",
        "title": None,
        "scale": {"type": "utc"},
        "axis": {"format": "%b %Y", "tickCount": 4},
    }
    colours = make_class_palette(target_spec).colours
    bands = [{"value": index - 0.5, "top": index + 0.5, "fill": colour} for index, colour in enumerate(colours)]
    band_encoding = {"y": y, "y2": {"field": "top"}, "fill": {"field": "fill", "type": "nominal", "scale": None}}
    return _build_chart(
        rows,
        provenance,
        {"data": {"values": bands[1:]}, **_build_layer("rect", band_encoding, opacity=0.2)},
        _build_layer("line", {"x": x, "y": y, "color": COLOUR_BY_ENTRY}),
        filters=filters,
        height=170,
    )


def bind_parameters(spec: ChartSpec, horizon: int, selected_entries: Sequence[str]) -> ChartSpec:
    """Return `spec` with values for its parameters, as `renderChart` in page.js sets them."""
    plotted_entries = {row["entry"] for row in spec["data"]["values"]}
    visible_entries = [name for name in (*selected_entries, "observed") if name in plotted_entries]
    parameters = [{"name": "horizon", "value": horizon}, {"name": "selectedEntries", "value": visible_entries}]
    return spec | {"params": parameters}
