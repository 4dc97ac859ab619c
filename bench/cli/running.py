"""Commands that fit and score models."""

from pathlib import Path

from bench.api import running
from bench.api.frames import Rows
from bench.cli.options import BoundCall, JsonOption, wrap_api_function


@wrap_api_function(running.run)
def run(call: BoundCall, json: JsonOption = False) -> None:
    _execute_and_print(call, json)


@wrap_api_function(running.sweep)
def sweep(call: BoundCall, json: JsonOption = False) -> None:
    _execute_and_print(call, json)


@wrap_api_function(running.backtest)
def backtest(call: BoundCall, json: JsonOption = False) -> None:
    _execute_and_print(call, json)


def _execute_and_print(call: BoundCall, json: bool) -> None:
    from bench.cli.output import console, error_console, print_json
    from bench.cli.progress import ConsoleProgress
    from bench.cli.results import exit_on_failures, print_results

    progress = ConsoleProgress()
    try:
        with progress.display:
            rows: Rows = call(progress=progress)
    except KeyboardInterrupt:
        error_console.print("Stopped. Finished results are kept, and the same command resumes.")
        raise
    if json:
        print_json(rows)
    elif call.options.get("dry_run"):
        for row in rows:
            console.print(row["title"])
    else:
        is_pooled = call.options.get("test", True)
        if listed_rows := [row for row in rows if not (row["year"] and is_pooled)]:
            print_results(listed_rows, call.options["results"])
        if is_pooled:
            _print_backtest_boards([row for row in rows if row["year"]])
    exit_on_failures(rows)


def _print_backtest_boards(rows: Rows) -> None:
    """Print the leaderboards of backtest results, pooled over their years."""
    if not rows:
        return
    from bench.cli.ranking import print_boards
    from bench.evaluation.boards import group_into_boards
    from bench.storage.result import Result

    print_boards(group_into_boards(Result.open(Path(row["path"])) for row in rows))
