"""Region geography: the US state of a county FIPS code, and coordinates."""

from collections.abc import Sequence

import numpy as np

from bench.core.errors import BenchError, require_choice
from bench.data.panel import Panel

# fmt: off
STATE_CODES = {
    "AL": 1, "AK": 2, "AZ": 4, "AR": 5, "CA": 6, "CO": 8, "CT": 9, "DE": 10, "DC": 11, "FL": 12, "GA": 13, "HI": 15,
    "ID": 16, "IL": 17, "IN": 18, "IA": 19, "KS": 20, "KY": 21, "LA": 22, "ME": 23, "MD": 24, "MA": 25, "MI": 26,
    "MN": 27, "MS": 28, "MO": 29, "MT": 30, "NE": 31, "NV": 32, "NH": 33, "NJ": 34, "NM": 35, "NY": 36, "NC": 37,
    "ND": 38, "OH": 39, "OK": 40, "OR": 41, "PA": 42, "RI": 44, "SC": 45, "SD": 46, "TN": 47, "TX": 48, "UT": 49,
    "VT": 50, "VA": 51, "WA": 53, "WV": 54, "WI": 55, "WY": 56, "PR": 72,
}
# fmt: on
_STATE_BY_CODE = {code: state for state, code in STATE_CODES.items()}


def get_state(region_id: str) -> str | None:
    """Return the state's abbreviation for a county FIPS code, or None if `region_id` is not one."""
    return _STATE_BY_CODE.get(int(region_id) // 1000) if region_id.isdecimal() else None


def could_be_us_counties(region_ids: Sequence[str], coordinates: np.ndarray | None) -> bool:
    """Return True if every identifier starts with a state's code and any coordinates lie in the US."""
    if not all(map(get_state, region_ids)):
        return False
    if coordinates is None:
        return True
    latitude = coordinates[:, 0]
    longitude = coordinates[:, 1] % 360  # degrees east, because the Aleutians cross the antimeridian
    return not ((latitude < 17) | (latitude > 72) | (longitude < 172) | (longitude > 296)).any()


def get_state_mask(panel: Panel, states: Sequence[str]) -> np.ndarray:
    """Return a mask of shape (region,) of the regions in `states`. If `states` is empty, all are selected."""
    if states and not panel.has_us_counties:
        raise BenchError(
            "--states needs US counties. If the regions are county FIPS codes, add `region_scheme: us-counties`"
            " under `source` in the task file."
        )
    region_states = [get_state(region_id) for region_id in panel.region_ids]
    for state in states:
        if require_choice("state", state, STATE_CODES) not in region_states:
            raise BenchError(f"The data has no county in {state}. Remove it from --states.")
    return np.array([not states or state in states for state in region_states])


def to_cartesian(coordinates: np.ndarray) -> np.ndarray:
    """Return unit vectors of shape (n, 3) for latitudes and longitudes in degrees, of shape (n, 2)."""
    lat, lon = np.radians(coordinates.astype(float)).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
