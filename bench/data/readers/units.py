"""Converting precipitation to mm per day and temperature to °C, and detecting unit mismatches."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from bench.core.errors import BenchError
from bench.data.errors import ErrorCollector, format_options
from bench.data.readers.missing_values import find_sentinel_values
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.data.source import Source, normalize_name
from bench.data.variables import infer_role, parse_unit


class Conversion(NamedTuple):
    """The affine map `slope * value + offset`."""

    slope: float
    offset: float = 0


IDENTITY = Conversion(1)
# Just beyond the world records. Regridded precipitation can be slightly negative.
PRECIPITATION_RANGE = (-0.5, 1900)
TEMPERATURE_RANGE = (-90, 60)
MIN_PRECIPITATION_SENTINEL = 750
SMALL_SENTINELS = (-9, -9.9, -9.99)
# In °C. At most MAX_OUTLIER_FRACTION of the values may exceed it.
TEMPERATURE_LIMIT_BY_ROLE = {"temperature": 47, "max-temperature": 57, "min-temperature": 42}
MAX_OUTLIER_FRACTION = 0.05
MIN_ANNUAL_MAXIMUM_TEMPERATURE = 8
MEAN_PRECIPITATION_RANGE = (0.4, 15)  # mm, over all days
MAX_WET_DAY_MEAN = 25  # mm
MIN_INTENSITY = 3  # mm: the amount-weighted mean of daily totals. Deserts exceed it, and totals in inches do not
DAYS_PER_YEAR = 365
SAMPLE_SIZE = 5000  # of each batch, for the plausibility check
DEGREES_PATTERN = r"(?i)(?:[°º]|deg(?:ree)?s?)?\s*(c|f|k)(?:elsius|ahrenheit|elvin)?"
# Common units, in the order in which they are suggested.
PRECIPITATION_UNITS = {
    "mm": IDENTITY,
    "inch": Conversion(25.4),
    "0.1 mm": Conversion(0.1),
    "m": Conversion(1000),
    "kg m-2 s-1": Conversion(86400),
}
TEMPERATURE_UNITS = {
    "degC": IDENTITY,
    "degF": Conversion(5 / 9, -160 / 9),
    "degK": Conversion(1, -273.15),
    "0.1 degC": Conversion(0.1),
}


def list_unit_keys(table: Table, name: str) -> list[str]:
    """Return the keys of `source.units` that apply to the column `name`, most specific first.

    PRECTOT stands for all precipitation columns, and T2M for all air temperatures.
    """
    keys = [normalize_name(table.get_header(name) or name), name]
    if role := infer_role(name):
        keys.append("prectot" if role == "precipitation" else "t2m")
    return keys


def get_unit(table: Table, name: str, source: Source) -> str | None:
    """Return the unit from `source.units`, `source.roles` or the column's header, in that order, or the default."""
    units = {normalize_name(key): unit for key, unit in source.units.items()}
    explicit_unit = next((units[key] for key in list_unit_keys(table, name) if key in units), table.get_rule(name).unit)
    role = infer_role(name)
    if explicit_unit or not role:
        return explicit_unit
    return parse_unit(table.get_header(name) or name) or ("mm" if role == "precipitation" else "degC")


def is_temperature(role: str | None, unit: str) -> bool:
    """Return True for a temperature. For a variable without a `role`, such as the dew point, `unit` decides."""
    return role != "precipitation" if role else bool(re.search(rf"{DEGREES_PATTERN}$", unit))


def parse_conversion(role: str | None, unit: str) -> Conversion:
    """Return the conversion from `unit` to mm per day or °C. Raises ValueError if `unit` does not apply to `role`."""
    scale, symbol = re.findall(r"(?si)^\s*(tenths?(?: of)?|\d*\.?\d+|)\s*(.*)", unit.replace("_", " ").strip())[0]
    factor = 0.1 if scale.lower().startswith("t") else float(scale or 1)
    base_unit = "degC" if is_temperature(role, unit) else "mm"
    degrees = re.fullmatch(DEGREES_PATTERN, symbol)
    symbol = f"deg{degrees[1].upper()}" if degrees else symbol.lower() or base_unit
    common_units = TEMPERATURE_UNITS if base_unit == "degC" else PRECIPITATION_UNITS
    if symbol in common_units:  # the registry takes seconds to import
        return Conversion(factor * common_units[symbol].slope, common_units[symbol].offset)
    from cf_xarray.units import units as registry

    try:
        quantity = registry.Quantity(np.array([0, factor]), re.sub(r"\.(?=[a-z])", " ", symbol))
        if "[mass]" in quantity.dimensionality:
            quantity = quantity / registry("1000 kg/m^3")
        if "[time]" in quantity.dimensionality:
            quantity = quantity * registry("day")
        converted_zero, converted_one = quantity.m_as(base_unit)
    except Exception as error:  # pint's parser raises many exception types
        raise ValueError(unit) from error
    return Conversion(float(converted_one - converted_zero), float(converted_zero))


class UnitConverter:
    """Converts the weather column `name` of `table` batch by batch, and samples it for `check_plausibility`.

    Attributes:
        unit: The unit in the file, or None if the column is not converted.
        samples: A subsample of each batch, before conversion.
        range_error: The error for the first physically impossible value. It is deferred, because a unit mismatch
            would be the better explanation.
    """

    def __init__(self, table: Table, name: str, source: Source):
        self.table = table
        self.name = name
        self.role = infer_role(name)
        self.header = table.get_header(name) or name
        self.unit = get_unit(table, name, source)
        self.is_accepted = not {name, normalize_name(self.header)}.isdisjoint(map(normalize_name, source.accept))
        self.common_units = PRECIPITATION_UNITS if self.role == "precipitation" else TEMPERATURE_UNITS
        try:
            self.conversion = parse_conversion(self.role, self.unit) if self.unit else IDENTITY
        except ValueError:
            raise table.make_error(
                None,
                f"'{self.unit}' is not a valid unit for {self.header}. Only precipitation and temperatures are"
                f" converted. State a unit such as {', '.join(self.common_units)}, with --unit or in the task file.",
            ) from None
        self.value_count = 0
        self.samples: list[np.ndarray] = []
        self.range_error: BenchError | None = None

    def convert_batch(self, batch: pl.DataFrame) -> pl.Series:
        """Return the column in mm per day or °C, with null for sentinel values."""
        raw_values = batch[self.name]
        values = raw_values
        if self.conversion != IDENTITY:
            slope, offset = self.conversion
            values = (raw_values.cast(pl.Float64) * slope + offset).round(4).cast(pl.Float32)
        if not self.role or not values.count():
            return values
        minimum, maximum = PRECIPITATION_RANGE if self.role == "precipitation" else TEMPERATURE_RANGE
        is_suspect = ~values.is_between(minimum, min(maximum, MIN_PRECIPITATION_SENTINEL))
        if is_suspect.any():
            candidates = [*find_sentinel_values(raw_values.filter(is_suspect)), *SMALL_SENTINELS]
            sentinels = pl.Series(candidates, dtype=raw_values.dtype, strict=False)
            values = values.set((is_suspect & raw_values.is_in(sentinels.implode())).fill_null(False), None)
            invalid_indexes = (~values.is_between(minimum, maximum)).arg_true()
            if len(invalid_indexes) and not self.range_error:
                index = invalid_indexes[0]
                self.range_error = self.table.make_error(
                    batch[ROW_NUMBER][index],
                    f"{self.name.upper()} is {raw_values[index]:g}, which is physically impossible in {self.unit}."
                    " Correct it, or leave it empty.",
                )
        step = values.count() // SAMPLE_SIZE | 1
        self.samples.append(raw_values.gather_every(step).filter(values.gather_every(step).is_not_null()).to_numpy())
        self.value_count += values.count()
        return values.clip(0, maximum) if self.role == "precipitation" else values


def check_plausibility(converters: Sequence[UnitConverter]) -> None:
    """Raise a DataError for unit mismatches and impossible values among the converted batches.

    A column with at least a year of values is checked alone. Shorter ones are pooled by name and conversion.
    """
    groups: dict[object, list[UnitConverter]] = {}
    for converter in converters:
        if converter.value_count:
            key = converter if converter.value_count >= DAYS_PER_YEAR else (converter.name, converter.conversion)
            groups.setdefault(key, []).append(converter)
    errors = ErrorCollector()
    suggested_units = {}
    for group in groups.values():
        first = group[0]
        role = str(first.role)
        raw_values = np.concatenate([sample for converter in group for sample in converter.samples]).astype(float)
        mismatch = None if first.is_accepted else _detect_unit_mismatch(role, raw_values, first.conversion)
        if not mismatch:
            for converter in group:
                if converter.range_error:
                    errors.add(converter.range_error)
            continue
        plausible_units = [
            unit
            for unit, conversion in first.common_units.items()
            if not _detect_unit_mismatch(role, raw_values, conversion)
        ]
        advice = "No common unit fits."
        if plausible_units:
            advice = f"The unit '{plausible_units[0]}' fits."
            suggested_units[first.header] = plausible_units[0]
        advice += f" If {first.unit} is correct, use {format_options('--accept', [first.header])} or `source.accept`."
        errors.add(first.table.make_error(None, f"read as {first.unit}, {first.header} {mismatch}. {advice}"))
    if suggested_units:
        options = format_options("--unit", [f"{header}={unit}" for header, unit in suggested_units.items()])
        errors.messages[-1] += f"\nState the units in `source.roles` or `source.units`, or with: {options}"
    errors.raise_if_any()


def _detect_unit_mismatch(role: str, raw_values: np.ndarray, conversion: Conversion) -> str | None:
    """Return why `raw_values` are implausible after `conversion`, or None."""
    values = raw_values * conversion.slope + conversion.offset
    spans_year = len(values) >= DAYS_PER_YEAR
    if role != "precipitation":
        max_outlier_count = MAX_OUTLIER_FRACTION * len(values)
        if (values > TEMPERATURE_LIMIT_BY_ROLE[role]).sum() > max_outlier_count:
            return "is too high for an air temperature"
        has_low_maximum = conversion != IDENTITY and spans_year and values.max() <= MIN_ANNUAL_MAXIMUM_TEMPERATURE
        is_too_low = has_low_maximum or (values < TEMPERATURE_RANGE[0]).sum() > max_outlier_count
        return "is too low for an air temperature" if is_too_low else None
    if not spans_year:
        return None
    values = values.clip(0, PRECIPITATION_RANGE[1])
    mean = values.mean()
    wet_day_mean = values.sum() / max(np.count_nonzero(values), 1)
    is_too_low = mean < MEAN_PRECIPITATION_RANGE[0] and values @ values <= MIN_INTENSITY * values.sum()
    if is_too_low or mean > MEAN_PRECIPITATION_RANGE[1] or wet_day_mean > MAX_WET_DAY_MEAN:
        return f"averages {mean:.3g} mm a day and {wet_day_mean:.3g} mm on wet days, which is implausible"
    return None
