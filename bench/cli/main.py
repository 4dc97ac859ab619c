"""The `bench` command."""

import errno
import logging
import signal
import sys
from typing import Annotated, Any

import typer

from bench.cli import data, exchange, listing, maintenance, models, ranking, running, tracking, tuning
from bench.core.errors import BenchError

# Plain help text, because Rich takes longer to import than all other modules together.
TYPER_SETTINGS: dict[str, Any] = {
    "no_args_is_help": True,
    "rich_markup_mode": None,
    "add_completion": False,
    "pretty_exceptions_enable": False,
}
app = typer.Typer(
    description="Benchmark drought forecasts.\n\nStart with: bench run droughted --data demo --horizon 3",
    context_settings={"max_content_width": 120},
    **TYPER_SETTINGS,
)
data_app = typer.Typer(description="Prepare and download data.", **TYPER_SETTINGS)

for command in (
    running.run, running.sweep, running.backtest, tuning.tune, tuning.explain,
    ranking.leaderboard, ranking.compare, ranking.report, models.forecast, exchange.export, exchange.score,
    listing.tasks, listing.models, models.check, models.reproduce,
    tracking.ui, tracking.sync, maintenance.status, maintenance.clean,
):  # fmt: skip
    app.command()(command)
data_app.command()(data.prepare)
data_app.command()(data.fetch)
app.add_typer(data_app, name="data")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"droughtbench {version('droughtbench')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, description="Show the version.")
    ] = False,
) -> None: ...


class _StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time, because a progress bar replaces it


def _describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    if error.filename:
        cause += f" ({error.filename})"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"{cause}. Free some space (see `bench clean` and BENCH_CACHE) and run the command again:"
            " finished results are kept."
        )
    return f"{cause}. Check the path and its permissions."


def main() -> None:
    """Run the command line. A BenchError or an OSError prints one line and exits with status 1."""
    log = logging.getLogger("bench")
    log.handlers = [_StandardErrorHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        app(prog_name="bench")
    except BenchError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {_describe_os_error(error)}")
