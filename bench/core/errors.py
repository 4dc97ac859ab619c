"""The user-facing exception, and suggestions for mistyped names."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches

MISSING_OPENMP_MESSAGE = (
    "LightGBM needs the OpenMP library, which is not installed."
    " On macOS run `brew install libomp`, and on Debian or Ubuntu `apt-get install libgomp1`."
)
MAX_DESCRIPTION_LENGTH = 400


class BenchError(Exception):
    """An error that the user can correct. The message names the cause, the location and the remedy."""


def describe_error(error: Exception, redact: Callable[[str], str] = str) -> str:
    """Return a one-line description of `error`. `redact` removes secrets before the text is truncated."""
    if not isinstance(error, BenchError) and re.search(r"libg?omp[.\w]*(dylib|so)", str(error)):
        return MISSING_OPENMP_MESSAGE
    text = str(error) if isinstance(error, BenchError) else f"{type(error).__name__}: {error}"
    return redact(text).strip().partition("\n")[0][:MAX_DESCRIPTION_LENGTH]


def make_unknown_name_error(category: str, name: str, choices: Iterable[str]) -> BenchError:
    """Return an error that suggests the nearest of `choices`, or lists them. `category` is a noun such as "model"."""
    choices = sorted(choices)
    matches = get_close_matches(name.lower(), choices, n=1) or get_close_matches(name.upper(), choices, n=1)
    hint = f"Did you mean '{matches[0]}'?" if matches else f"Choose from: {', '.join(choices) or '(none)'}."
    return BenchError(f"Unknown {category} '{name}'. {hint}")


def require_choice(category: str, name: str, choices: Iterable[str]) -> str:
    """Return `name` if it is one of `choices`. Otherwise raise the error of `make_unknown_name_error`."""
    choices = list(choices)
    if name not in choices:
        raise make_unknown_name_error(category, name, choices)
    return name
