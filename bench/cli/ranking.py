"""Commands that rank and publish results."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bench.api import ranking
from bench.cli.options import BoundCall, JsonOption, wrap_api_function
from bench.core.errors import require_choice
from bench.report.numbers import format_number

if TYPE_CHECKING:
    from bench.evaluation.boards import Board


@wrap_api_function(ranking.leaderboard)
def leaderboard(
    call: BoundCall,
    output_format: Annotated[
        str | None, Option("--format", metavar="NAME", description="latex, csv or markdown.")
    ] = None,
    json: JsonOption = False,
) -> None:
    from bench.cli.output import print_json
    from bench.evaluation.ranking import rank_board

    if json:
        print_json(call())
    elif output_format:
        from bench.report.formats import to_csv, to_latex, to_markdown

        formatters = {"latex": to_latex, "markdown": to_markdown, "csv": lambda rankings: to_csv(rankings).decode()}
        format_rankings = formatters[require_choice("format", output_format, formatters)]
        print(format_rankings(list(map(rank_board, ranking.select_boards(**call.options)))), end="")
    else:
        print_boards(ranking.select_boards(**call.options))


def print_boards(boards: Sequence[Board]) -> None:
    """Print the leaderboard of each of `boards`, and then the legend."""
    from bench.cli.output import console, print_table
    from bench.evaluation.ranking import rank_board
    from bench.report import leaderboard_text

    for board_ranking in map(rank_board, boards):
        console.print(board_ranking.board.title, style="bold")
        console.print(
            f"{leaderboard_text.format_verdict(board_ranking)}\n{leaderboard_text.format_subtitle(board_ranking)}\n"
        )
        for table in leaderboard_text.build_tables(board_ranking):
            print_table(table.columns, table.rows, text_column_count=table.text_column_count)
            console.print()
        for note in leaderboard_text.list_notes(board_ranking):
            console.print(f"{note}\n")
    console.print(leaderboard_text.LEGEND)


@wrap_api_function(ranking.compare)
def compare(call: BoundCall, json: JsonOption = False) -> None:
    from bench.cli.output import console, print_json, print_table
    from bench.metrics.registry import get_metric
    from bench.report.leaderboard_text import SEED_ADVICE, format_metric_name

    if json:
        print_json(call())
        return
    all_rows = call()
    for (title, stratum), group in groupby(all_rows, lambda row: (row["board"], row.get("stratum"))):
        rows = list(group)
        first_row = rows[0]
        if len(rows) <= 2:  # the mean of one horizon repeats it
            rows = [first_row]
        columns = ["Horizon", first_row["a"], first_row["b"], "Difference", "95% interval", "Better"]
        metric_name = format_metric_name(get_metric(first_row["metric"]), first_row["target"])
        suffix = f", {first_row['by']}: {stratum}" if stratum else ""
        print_table(columns, map(_format_comparison, rows), title=f"{title}, by {metric_name}{suffix}")
    if not all(row["covers_seeds"] for row in all_rows):
        console.print(f"With one seed, this verdict concerns these two fits only. {SEED_ADVICE}")


def _format_comparison(row: dict[str, Any]) -> list[str]:
    difference, low, high = (format_number(row[key], "+z.4f") for key in ("difference", "low", "high"))
    cells = [row["horizon"], format_number(row["a_score"]), format_number(row["b_score"]), difference]
    if low == "-":
        return [*cells, "-", "too few weeks"]
    return [*cells, f"{low} to {high}", row["better"] or "cannot tell"]


@wrap_api_function(ranking.write_report)
def report(call: BoundCall) -> None:
    from bench.cli.output import console

    console.print(f"Wrote {call()}, with leaderboard.md, leaderboard.csv and figures/ beside it.")
