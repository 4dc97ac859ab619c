"""Terminal and JSON output. Text is never parsed as markup, because much of it comes from the user."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from bench.core.text import to_json_value

PIPE_WIDTH = 200  # in columns, when standard output is not a terminal

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
error_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_json_stream: TextIO | None = None  # the original standard output, once it is reserved


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str = "", text_column_count: int = 1
) -> None:
    """Print `rows` under the headings `columns`. The first `text_column_count` are aligned left, and the rest right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, name in enumerate(columns):
        table.add_column(name, justify="left" if index < text_column_count else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    if title:
        console.print(f"\n{title}", style="bold")
    Console(markup=False, highlight=False, emoji=False, width=None if console.is_terminal else PIPE_WIDTH).print(table)


def reserve_stdout_for_json() -> None:
    """Send all output but that of `print_json` to standard error, until the process exits.

    Redirecting the file descriptor also covers native libraries and child processes.
    """
    global _json_stream
    sys.stdout.flush()
    _json_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def print_json(value: object) -> None:
    """Print `value` as JSON on the original standard output. NaN and infinity become null."""
    print(json.dumps(to_json_value(value), indent=1), file=_json_stream, flush=True)
