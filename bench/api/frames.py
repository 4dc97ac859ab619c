"""Tabular results: a list of rows for the CLI, and a pandas DataFrame for Python callers."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Rows = list[dict[str, Any]]


def return_dataframe[**Parameters](function: Callable[Parameters, Rows]) -> Callable[Parameters, "pd.DataFrame"]:
    """Decorate `function` to return its rows as a DataFrame. The CLI unwraps it, because pandas is slow to import."""

    @wraps(function)
    def wrapper(*arguments: Parameters.args, **options: Parameters.kwargs) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(function(*arguments, **options))

    wrapper.__signature__ = inspect.signature(function).replace(return_annotation="pandas.DataFrame")  # type: ignore[attr-defined]
    return wrapper
