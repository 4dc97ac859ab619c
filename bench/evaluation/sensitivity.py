"""How a model's metrics depend on the protocol: on the split, and on the problem type."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from bench.evaluation.boards import Board
from bench.storage.result import METRIC_PREFIXES, Result


def compare_splits(board: Board) -> pl.DataFrame:
    """Return the MAE of the regression results that exist under both the splits fixed and 60-40.

    The columns are entry and horizon, and PREFIX_mae and PREFIX_mae_skill for the prefixes fixed_tuning, fixed_test,
    random_tuning and random_test. Without such results, the frame has no columns.
    """
    rows = []
    for name, fixed, random in _pair_results([board], "split", "fixed", "60-40"):
        if fixed.problem_type != "regression":
            continue
        sources = {
            "fixed_tuning": (fixed, "validation"),
            "fixed_test": (fixed, "test"),
            "random_tuning": (random, "tuning"),
            "random_test": (random, "test"),
        }
        metrics = {
            f"{prefix}_{metric}": result.metrics[METRIC_PREFIXES[partition] + metric]
            for prefix, (result, partition) in sources.items()
            for metric in ("mae", "mae_skill")
        }
        rows.append({"entry": name, "horizon": fixed.horizon, **metrics})
    return pl.DataFrame(rows, infer_schema_length=None)


def compare_problem_types(boards: Sequence[Board]) -> pl.DataFrame:
    """Return the macro-F1 of rounded regression forecasts and of direct classification, averaged over horizons.

    The columns are entry, split, horizons (a list), rounded_f1, direct_f1 and difference (direct minus rounded).
    """
    rows = [
        (name, rounded.split, rounded.horizon, rounded.metrics["f1_macro"], direct.metrics["f1_macro"])
        for name, rounded, direct in _pair_results(boards, "target", "regression", "classification")
    ]
    schema = {"entry": str, "split": str, "horizons": int, "rounded_f1": float, "direct_f1": float}
    return (
        pl.DataFrame(rows, schema, orient="row")
        .group_by("entry", "split", maintain_order=True)
        .agg("horizons", pl.col("rounded_f1", "direct_f1").mean())
        .with_columns(difference=pl.col("direct_f1") - pl.col("rounded_f1"))
    )


def _pair_results(
    boards: Sequence[Board], column: str, first_value: str, second_value: str
) -> Iterator[tuple[str, Result, Result]]:
    """Yield the results that differ only in the identity column `column`, after the first one's entry name."""
    shared_columns = [name for name in ("model", "target", "split", "horizon", "seed") if name != column]
    test_boards = [board for board in boards if not board.is_backtest and board.partition == "test"]
    rankable_entries = [entry for board in test_boards for entry in board.entries if entry.is_rankable]
    groups: dict[tuple[Any, ...], dict[str, tuple[str, Result]]] = defaultdict(dict)
    for entry in rankable_entries:
        for result in entry.results:
            if result.is_ok:
                identity = [result.identity[name] for name in shared_columns]
                key = (*identity, result.data.identity, str(result.job.preset.get_content()), result.job.code)
                groups[key][result.identity[column]] = entry.name, result
    for key in sorted(groups):
        if first_value in groups[key] and second_value in groups[key]:
            name, first = groups[key][first_value]
            _, second = groups[key][second_value]
            yield f"{name}, seed {first.seed}" if first.seed else name, first, second
