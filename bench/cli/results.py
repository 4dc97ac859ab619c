"""Printing the results of a run."""

from collections import defaultdict
from typing import Any

from bench.api.frames import Rows
from bench.cli.output import console, error_console, print_table
from bench.core.labels import add_provenance, get_f1_variant
from bench.report.numbers import format_duration, format_number, format_percent


def print_results(rows: Rows, results_directory: str) -> None:
    """Print a table of the result `rows` for each task, problem type and split."""
    groups: dict[tuple[str, str], Rows] = defaultdict(list)
    for row in rows:
        groups[_format_title(row), row["target"]].append(row)
    optional_keys = [key for key in ("year", "seed") if any(row[key] for row in rows)]
    for (title, problem_type), group in groups.items():
        f1_heading = f"Macro-F1 ({get_f1_variant(problem_type)})"
        columns = ["Model", *map(str.capitalize, optional_keys), "Horizon", "MAE", f1_heading, "MAE skill", "Time"]
        cells = [
            [row["entry"], *(row[key] or 0 for key in optional_keys), row["horizon"], *_format_metrics(row)]
            for row in group
        ]
        print_table(columns, cells, title=title)
    console.print(
        f"\nSkill is against persistence. Results are in {results_directory}: see `bench leaderboard` and `bench ui`."
    )
    if any(row["clock_cut"] for row in rows):
        console.print("* The budget cut the fit short, so a rerun may differ.")


def _format_title(row: dict[str, Any]) -> str:
    prefix = f"{add_provenance(row['task'], row['label'])}: {row['target']}"
    if row["year"]:
        return f"{prefix}, backtest, scored on the tuning years"
    if "mae" in row:
        partition = "test"
    elif row["tuned_on"] == "validation":
        partition = "validation (tuned on)"
    else:
        partition = "validation"
    return f"{prefix}, split {row['split']}, scored on {partition}"


def _format_metrics(row: dict[str, Any]) -> list[str]:
    if row["status"] != "ok":
        return [row["status"], "-", "-", "-"]
    prefix = "" if "mae" in row else "val_"
    return [
        format_number(row[f"{prefix}mae"]),
        format_number(row[f"{prefix}f1_macro"], ".3f"),
        format_percent(row[f"{prefix}mae_skill"]),
        format_duration(row["fit_seconds"]) + ("*" if row["clock_cut"] else ""),
    ]


def exit_on_failures(rows: Rows) -> None:
    """Print each distinct error in the result `rows`, and exit with status 1 if there is any."""
    failed_rows = {(row["model"], row["error"]): row for row in rows if row.get("error")}
    for row in failed_rows.values():
        error_console.print(f"{row['model']} failed: {row['error']}\n  Log: {row['path']}/log.txt", style="red")
    if failed_rows:
        raise SystemExit(1)
