"""Escaping and serialisation of values for CSV, Markdown and JSON."""

import json
import math
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

FORMULA_PREFIX_PATTERN = r"[=+\-@\t\r]"


def to_csv_bytes(frame: pl.DataFrame, **options: int) -> bytes:
    """Return `frame` as CSV. `options` go to Polars' `write_csv`.

    Text that a spreadsheet would evaluate as a formula gets a leading apostrophe.
    """
    import polars as pl

    escaped = frame.with_columns(pl.col(pl.String).str.replace(f"^({FORMULA_PREFIX_PATTERN})", "'$1"))
    return escaped.write_csv(**options).encode()  # type: ignore[call-overload]


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `to_csv_bytes` adds."""
    return re.sub(f"^'({FORMULA_PREFIX_PATTERN})", r"\1", text)


def format_setting(value: object) -> str:
    """Return `value` in the syntax of --set."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown and HTML syntax escaped."""
    escaped = re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_json_value(value: Any, *, decimals: int | None = None, format_text: Callable[[Any], str] = str) -> Any:
    """Return nested data as JSON can hold it.

    Args:
        value: Mappings, sequences, NumPy values or anything else. NaN and infinity become None.
        decimals: The number of decimals to round floats to, if any.
        format_text: Converts strings, and whatever JSON has no type for.
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    convert = partial(to_json_value, decimals=decimals, format_text=format_text)
    if isinstance(value, dict):
        return {str(key): convert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(convert, value))
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return value if decimals is None else round(value, decimals)
    return value if isinstance(value, int | None) else format_text(value)
