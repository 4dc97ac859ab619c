"""Stored forecasts as one long-format table."""

from collections.abc import Sequence

import polars as pl

from bench.core.errors import BenchError, require_choice
from bench.evaluation.boards import Board
from bench.storage.result import Result


def build_forecast_table(boards: Sequence[Board], names: Sequence[str]) -> pl.DataFrame:
    """Return a row per result and scored sample, for the entries or models in `names`, or for all if it is empty."""
    entries = [(board, entry) for board in boards for entry in board.entries]
    valid_names = {name for _, entry in entries for name in (entry.name, entry.first_result.model)}
    for name in names:
        require_choice("entry", name, valid_names)
    frames = []
    for board, entry in entries:
        if not names or entry.name in names or entry.first_result.model in names:
            results = sorted(entry.results, key=lambda result: (result.horizon, result.seed))
            frames += [_read_rows(result, entry.name, board.partition) for result in results if result.is_ok]
    if not frames:
        raise BenchError("All matching results failed. `bench status` shows their errors.")
    return pl.concat(frames, how="diagonal")


def _read_rows(result: Result, entry_name: str, partition: str) -> pl.DataFrame:
    identity = result.identity | {"entry": entry_name}
    text_columns = ("entry", "task", "label", "model", "target", "split")
    return (
        result.read_forecasts(partition)
        .rename({"target": "observed"})
        .select(
            *(pl.lit(identity[name], pl.Categorical).alias(name) for name in text_columns),
            *(pl.lit(identity[name], pl.Int32).alias(name) for name in ("year", "horizon", "seed")),
            pl.all(),
        )
    )
