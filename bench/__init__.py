"""droughtbench: one exact protocol for benchmarking drought forecasts."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command line starts quickly.
_MODULE_BY_NAME = {
    "BenchError": "core.errors",
    "Forecast": "metrics.forecast",
    **dict.fromkeys(("Model", "Search"), "models.base"),
    **dict.fromkeys(("tune", "explain"), "api.tuning"),
    **dict.fromkeys(("run", "sweep", "backtest"), "api.running"),
    **dict.fromkeys(("fit", "check", "reproduce", "forecast"), "api.models"),
    "prepare": "api.data",
    **dict.fromkeys(("export", "score"), "api.exchange"),
    **dict.fromkeys(("leaderboard", "compare", "forecasts", "compute_diagnostics", "write_report"), "api.ranking"),
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module(f"bench.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
