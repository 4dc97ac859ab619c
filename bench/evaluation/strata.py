"""Dividing a board's samples into strata, and weighting them by area."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from bench.core.errors import BenchError
from bench.data.dates import get_season, get_year
from bench.data.regions import get_state
from bench.protocol.target import to_class
from bench.storage.result import Result

STRATIFICATIONS = ("season", "region", "year", "class")
WEIGHTINGS = ("area",)
SEASONS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
CLIMATE_REGIONS = {  # NOAA's nine
    "Northwest": "ID OR WA",
    "West": "CA NV",
    "Southwest": "AZ CO NM UT",
    "N. Rockies, Plains": "MT NE ND SD WY",
    "South": "AR KS LA MS OK TX",
    "Upper Midwest": "IA MI MN WI",
    "Ohio Valley": "IL IN KY MO OH TN WV",
    "Southeast": "AL FL GA NC SC VA",
    "Northeast": "CT DC DE ME MD MA NH NJ NY PA RI VT",
}
MAX_REGION_STRATA = 200
COUNTY_AREAS_PATH = Path(__file__).parents[1] / "data/county_areas.csv"  # of the boundaries in the bundled atlas


@dataclass(frozen=True)
class Strata:
    """The names of the strata, and each sample's index among them."""

    names: list[str]
    indexes: np.ndarray


def stratify_samples(stratification: str, samples: pl.DataFrame, result: Result) -> Strata:
    """Return the strata of `samples`, which have the columns region, issued and current.

    Args:
        stratification: One of STRATIFICATIONS. Season and year are those of the issue date, and class is the current
            one. US counties are grouped by climate region, and any other region is a stratum by itself.
        samples: Rows of a result's forecasts.
        result: Supplies the task.
    """
    issue_days = samples["issued"].to_physical().to_numpy()
    if stratification == "season":
        return Strata(list(SEASONS), get_season(issue_days))
    if stratification == "year":
        years, indexes = np.unique(get_year(issue_days), return_inverse=True)
        return Strata(list(map(str, years)), indexes)
    if stratification == "class":
        return Strata(list(result.target_spec.labels), to_class(samples["current"].to_numpy()))
    region_ids = samples["region"].unique().sort().to_list()
    region_indexes = samples["region"].cast(pl.Enum(region_ids)).to_physical().to_numpy().astype(np.intp)
    if result.job.task.source.has_us_counties:
        index_by_state = {
            state: index for index, states in enumerate(CLIMATE_REGIONS.values()) for state in states.split()
        }
        indexes = np.array([index_by_state.get(get_state(county) or "", len(CLIMATE_REGIONS)) for county in region_ids])
        return Strata([*CLIMATE_REGIONS, "Elsewhere"], indexes[region_indexes])
    if len(region_ids) > MAX_REGION_STRATA:
        raise BenchError(
            f"--by region takes US counties or at most {MAX_REGION_STRATA} regions, and {result.task} has"
            f" {len(region_ids):,}. Group the rows of bench.forecasts() instead."
        )
    return Strata(region_ids, region_indexes)


def read_region_areas(result: Result) -> pl.DataFrame:
    """Return the columns region and area, which is null where it is unknown. The data's own `area` has precedence."""
    regions = result.read_regions()
    if "area" not in regions.columns and result.job.task.source.has_us_counties:
        county_areas = pl.read_csv(COUNTY_AREAS_PATH, infer_schema=False, glob=False)
        county_areas = county_areas.select(region="fips", area="area_km2")
        regions = regions.join(county_areas, on="region", how="left")
    if "area" in regions.columns:
        area = pl.col("area").cast(pl.Float64)
        regions = regions.select("region", pl.when(area.is_finite() & (area > 0)).then(area))
        if regions["area"].is_not_null().any():
            return regions
    raise BenchError(
        f"--weight area needs the regions' areas, and {result.task} has none."
        " Add a column named area to the static data, and run the models again."
    )


def get_area_weights(samples: pl.DataFrame, result: Result) -> np.ndarray:
    """Return the area of each sample's region. A region of unknown area gets the median."""
    areas = read_region_areas(result).with_columns(pl.col("area").fill_null(pl.col("area").median()))
    return samples["region"].replace_strict(areas["region"], areas["area"]).to_numpy()
