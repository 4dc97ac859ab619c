"""Formatting numbers for display. A missing or undefined value is shown as "-"."""

import math


def format_number(value: float | None, format_spec: str = ".4f") -> str:
    """Format `value` with a specification of the built-in `format`."""
    return "-" if value is None or math.isnan(value) else format(value, format_spec)


def format_percent(value: float | None) -> str:
    """Format a fraction as a signed percentage, such as "+7.4%"."""
    return format_number(value, "+z.1%")


def format_probability(value: float) -> str:
    """Format a probability as a percentage that is never rounded to 0% or 100%."""
    if 0 < value < 0.005:
        return "<1%"
    if 0.995 <= value < 1:
        return ">99%"
    return f"{value:.0%}"


def format_duration(seconds: float | None) -> str:
    """Format a duration in seconds, minutes or hours."""
    if seconds is None:
        return "-"
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
