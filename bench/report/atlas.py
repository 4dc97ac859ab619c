"""The names and boundaries of US counties and states, from the bundled TopoJSON atlas.

The boundaries are decoded here and not by Vega, so that a page embeds only its own regions, as compact integer paths.
Coordinates are in tenths of a pixel of an Albers projection that is 975 pixels wide.
"""

import gzip
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.regions import STATE_CODES

ATLAS_PATH = Path(__file__).parent / "assets/counties.json.gz"
UNITS_PER_PIXEL = 10
# The name and the enclosing county of each former county that the atlas has no boundary for.
MERGED_COUNTIES = {"51515": ("Bedford city", "51019")}


def get_county_name(region_id: str) -> str | None:
    """Return the name of the county with this five-digit FIPS code, or None if it is unknown."""
    if region_id in MERGED_COUNTIES:
        return MERGED_COUNTIES[region_id][0]
    geometry = _index_geometries("counties").get(region_id)
    return geometry["properties"]["name"] if geometry else None


def get_state_name(state: str) -> str:
    """Return the name of the state with this two-letter code, or the code if the atlas lacks the state."""
    geometry = _find_state(state)
    return geometry["properties"]["name"] if geometry else state


def get_county_rings(region_id: str) -> list[np.ndarray]:
    """Return a county's boundary as rings of shape (point, 2). The list is empty if the atlas lacks the county."""
    return _decode_rings(_index_geometries("counties").get(region_id))


def get_state_rings(state: str) -> list[np.ndarray]:
    """Return a state's boundary as rings of shape (point, 2). The list is empty if the atlas lacks the state."""
    return _decode_rings(_find_state(state))


@cache
def _load_topology() -> dict[str, Any]:
    topology: dict[str, Any] = json.loads(gzip.decompress(ATLAS_PATH.read_bytes()))
    return topology


@cache
def _index_geometries(collection: str) -> dict[str, dict[str, Any]]:
    """Return the geometries of "counties" or "states" by FIPS code."""
    return {geometry["id"]: geometry for geometry in _load_topology()["objects"][collection]["geometries"]}


def _find_state(state: str) -> dict[str, Any] | None:
    return _index_geometries("states").get(f"{STATE_CODES[state]:02}")


@cache
def _decode_arc(index: int) -> np.ndarray:
    """TopoJSON arcs are delta-encoded, and the index ~n means arc n reversed."""
    if index < 0:
        return _decode_arc(~index)[::-1]
    topology = _load_topology()
    pixels = np.cumsum(topology["arcs"][index], axis=0) * topology["transform"]["scale"]
    return np.asarray(np.round(pixels * UNITS_PER_PIXEL), int)


def _decode_rings(geometry: dict[str, Any] | None) -> list[np.ndarray]:
    if not geometry or not geometry.get("arcs"):
        return []
    polygons = [geometry["arcs"]] if geometry["type"] == "Polygon" else geometry["arcs"]
    return [np.concatenate([_decode_arc(index) for index in ring]) for polygon in polygons for ring in polygon]
