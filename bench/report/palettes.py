"""The colours of a target's classes and of entries."""

import colorsys
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.protocol.target import TargetSpec

GREY = "#999999"
ENTRY_COLOURS = {
    "persistence": GREY,
    "observed": "#64748b",
    "scenario": "#D55E00",
    "lightgbm": "#1b84c9",
    "autogluon": "#009E73",
    "ridge": "#CC79A7",
    "transition": "#c2a500",
    "climatology": "#8d6bd6",
    "lstm": "#39b7d4",
}


@dataclass(frozen=True)
class Palette:
    """The legend labels and the hexadecimal colours of a set of categories, in the same order."""

    labels: Sequence[str]
    colours: Sequence[str]


USDM_PALETTE = Palette(
    ("None", "D0 abnormally dry", "D1 moderate drought", "D2 severe", "D3 extreme", "D4 exceptional"),
    ("#FFFFFF", "#FFFF00", "#FCD37F", "#FFAA00", "#E60000", "#730000"),
)


def has_usdm_labels(target_spec: TargetSpec) -> bool:
    """Return True if the target's classes are those of the US Drought Monitor."""
    return target_spec.labels == TargetSpec().labels


def make_class_palette(target_spec: TargetSpec) -> Palette:
    """Return the USDM palette for its own labels. For other labels, interpolate its colours from wet to dry."""
    if has_usdm_labels(target_spec):
        return USDM_PALETTE
    anchors = np.array([list(bytes.fromhex(colour[1:])) for colour in USDM_PALETTE.colours])
    positions = np.linspace(0, len(anchors) - 1, target_spec.class_count)
    channels = [np.interp(positions, np.arange(len(anchors)), channel) for channel in anchors.T]
    return Palette(target_spec.labels, [_format_colour(rgb) for rgb in np.column_stack(channels).tolist()])


def get_class_colours(target_spec: TargetSpec) -> dict[str, str]:
    """Return the colour of each class by its label."""
    return dict(zip(target_spec.labels, make_class_palette(target_spec).colours, strict=True))


def get_entry_colour(name: str) -> str:
    """Return a colour that depends on the entry's name alone, so that it is the same on every board."""
    if name in ENTRY_COLOURS:
        return ENTRY_COLOURS[name]
    digest = hashlib.sha256(name.encode()).digest()
    hue = digest[0] / 255
    lightness = 0.38 + 0.2 * (digest[1] / 255)
    return _format_colour([255 * channel for channel in colorsys.hls_to_rgb(hue, lightness, 0.6)])


def _format_colour(rgb: Sequence[float]) -> str:
    return "#" + bytes(map(round, rgb)).hex()
