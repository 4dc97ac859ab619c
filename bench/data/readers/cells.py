"""Polars expressions that parse the text cells of the column `name`."""

from collections.abc import Mapping

import polars as pl

MISSING_TOKENS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "m"]
USDM_CATEGORY_TOKENS = {"none": 0, "no drought": 0, "d0": 1, "d1": 2, "d2": 3, "d3": 4, "d4": 5}
TRACE_TOKENS = {"t": 0, "trace": 0}
# {0} is the separator under test, and {1} the other of the point and the comma.
DECIMAL_PATTERN = r"^[+-]?(0?\{0}\d+|\d+\{0}(\d{{1,2}}|\d{{4,}})|\d{{4,}}\{0}\d+|[\d.,]+\{1}\d{{3}}\{0}\d+)$"
THOUSANDS_PATTERN = r"^[+-]?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d*)?$"


def strip_text(name: str) -> pl.Expr:
    """Return the cells as stripped strings, and null where blank."""
    return pl.selectors.by_name(name).as_expr().cast(pl.String).str.strip_chars().replace("", None)


def strip_zero_fraction(name: str) -> pl.Expr:
    """Return the cells as strings, with 2017.0 as 2017."""
    return strip_text(name).str.replace(r"[.,]0+$", "")


def is_missing(name: str) -> pl.Expr:
    """Return True for null cells and MISSING_TOKENS."""
    # In the target column, None may be the USDM label of class 0, so it is not a missing value.
    tokens = [token for token in MISSING_TOKENS if (name, token) != ("score", "none")]
    return strip_text(name).fill_null("").str.to_lowercase().is_in(tokens)


def is_numeric_text(name: str) -> pl.Expr:
    """Return True for numbers, also with a unit, so that such a column raises an error and is not skipped as text."""
    return strip_text(name).str.contains(r"^[^\p{L}\d,]{0,2},?\d+([.,\s]\d+)*[.,\s]*([eE][+-]?\d+|[^\d]{0,8})$")


def has_decimal_mark(name: str, mark: str) -> pl.Expr:
    """Return True where `mark` can only be a decimal mark, as in 1.5 and 0,123 but not in 1,234."""
    return strip_text(name).str.contains(DECIMAL_PATTERN.format(mark, _get_thousands_mark(mark)))


def has_ambiguous_comma(name: str) -> pl.Expr:
    """Return True where a comma may be a decimal mark or a thousands separator."""
    return strip_text(name).str.contains(r"^[+-]?\d+,\d{3}$")


def parse_number(name: str, decimal_mark: str, tokens: Mapping[str, float]) -> pl.Expr:
    """Return Float64 values, and null where a cell is neither a number nor a key of `tokens` in lower case."""
    thousands_mark = _get_thousands_mark(decimal_mark)
    cell = strip_text(name).str.replace("\N{MINUS SIGN}", "-").str.replace_all(r"(\d)\s(\d{3})", "$1$2")
    ungrouped = (
        pl.when(cell.str.contains(THOUSANDS_PATTERN.format(thousands_mark, decimal_mark)))
        .then(cell.str.replace_all(thousands_mark, "", literal=True))
        .when(~cell.str.contains(thousands_mark, literal=True))
        .then(cell)
    )
    values = ungrouped.str.replace(decimal_mark, ".", literal=True).cast(pl.Float64, strict=False)
    if tokens:
        values = strip_text(name).str.to_lowercase().replace_strict(tokens, default=values, return_dtype=pl.Float64)
    return values.alias(name)


def _get_thousands_mark(decimal_mark: str) -> str:
    return "," if decimal_mark == "." else "."
