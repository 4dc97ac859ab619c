"""Choropleth maps as SVG paths, with layers of colour indexes that the pages' script can switch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.data.regions import STATE_CODES, get_state
from bench.report.atlas import MERGED_COUNTIES, get_county_name, get_county_rings, get_state_rings

MIN_COUNTY_SHARE = 0.9  # of the regions that must be known counties for a map with boundaries
POINT_MAP_SIZE = 9000  # in SVG units, about that of the atlas
LAYER_OFFSET = ord("0")  # as in page.js


def encode_layer(colour_indexes: np.ndarray) -> str:
    """Return one character per region for indexes into a palette, of shape (region,)."""
    return "".join(chr(LAYER_OFFSET + index) for index in colour_indexes.tolist())


def decode_layer(layer: str) -> list[int]:
    """Return the palette indexes that `encode_layer` encoded."""
    return [ord(character) - LAYER_OFFSET for character in layer]


@dataclass(frozen=True)
class MapGeometry:
    """The SVG geometry of a map.

    Attributes:
        view_box: x, y, width and height.
        region_paths: The path data of each region. It is empty for a region without a location.
        border_path: The path data of the state borders, if any.
    """

    view_box: tuple[float, ...]
    region_paths: list[str]
    border_path: str

    @property
    def unlocated_count(self) -> int:
        return self.region_paths.count("")


class MapRegions:
    """The regions of a map, with their names and states where they are US counties.

    Args:
        ids: The regions' identifiers.
        coordinates: Latitude and longitude in degrees, of shape (region, 2).
        are_us_counties: True if `ids` are county FIPS codes.
    """

    def __init__(self, ids: Sequence[str], coordinates: np.ndarray | None, are_us_counties: bool):
        self.ids = list(ids)
        self.coordinates = coordinates
        self.states = [get_state(region_id) if are_us_counties else None for region_id in ids]
        self.names = [get_county_name(region_id) if are_us_counties else None for region_id in ids]

    @property
    def titles(self) -> list[str]:
        """The display names, such as "Lane, OR"."""
        regions = zip(self.ids, self.names, self.states, strict=True)
        return [f"{name or region_id}, {state}" if state else region_id for region_id, name, state in regions]

    def build_geometry(self) -> MapGeometry | None:
        """Return county boundaries, else a circle per region, or None if the regions have no coordinates."""
        if np.mean([name is not None for name in self.names]) >= MIN_COUNTY_SHARE:
            return self._build_county_geometry()
        if self.coordinates is None or np.isnan(self.coordinates).any(axis=1).all():
            return None
        return _build_point_geometry(self.coordinates)

    def _build_county_geometry(self) -> MapGeometry:
        states = sorted({state for state in self.states if state}, key=lambda state: STATE_CODES[state])
        borders = [ring for state in states for ring in get_state_rings(state)]
        view_box = _compute_view_box(np.concatenate(borders), margin=20)
        return MapGeometry(view_box, list(map(_format_county_path, self.ids)), _format_path(borders))


def _format_county_path(region_id: str) -> str:
    if region_id in MERGED_COUNTIES:
        _, enclosing_id = MERGED_COUNTIES[region_id]
        return _format_circle(get_county_rings(enclosing_id)[0].mean(axis=0), radius=10)
    return _format_path(get_county_rings(region_id))


def _format_path(rings: Sequence[np.ndarray]) -> str:
    subpaths = []
    for ring in rings:
        offsets = " ".join(f"{x} {y}" for x, y in np.diff(ring, axis=0).tolist() if x or y)
        subpaths.append(f"M{ring[0, 0]} {ring[0, 1]}l{offsets or '0 0'}z")
    return "".join(subpaths).replace(" -", "-")


def _format_circle(centre: np.ndarray, radius: int) -> str:
    arcs = "".join(f"a{radius} {radius} 0 1 0 {direction * 2 * radius} 0" for direction in (1, -1))
    return f"M{centre[0] - radius:.0f} {centre[1]:.0f}{arcs}"


def _compute_view_box(points: np.ndarray, margin: int) -> tuple[float, ...]:
    origin = np.nanmin(points, axis=0) - margin
    size = np.nanmax(points, axis=0) + margin - origin
    return tuple(np.round([*origin, *size]).tolist())


def _build_point_geometry(coordinates: np.ndarray) -> MapGeometry:
    """Use an equirectangular projection, centred on the mean latitude."""
    latitude, longitude = coordinates.astype(float).T
    points = np.column_stack([longitude * np.cos(np.radians(np.nanmean(latitude))), -latitude])
    points -= np.nanmin(points, axis=0)
    points *= POINT_MAP_SIZE / max(np.nanmax(points), 1e-6)
    radius = int(np.clip(1500 / np.sqrt(len(points)), 30, 200))
    paths = ["" if np.isnan(point).any() else _format_circle(point, radius) for point in points]
    return MapGeometry(_compute_view_box(points, margin=2 * radius), paths, "")
