"""Commands that tune and explain one model."""

import sys
from contextlib import redirect_stdout
from typing import Any

from bench.api import tuning
from bench.cli.options import BoundCall, JsonOption, wrap_api_function
from bench.core.labels import add_provenance
from bench.report.numbers import format_number, format_percent


@wrap_api_function(tuning.tune)
def tune(call: BoundCall, json: JsonOption = False) -> None:
    from bench.cli.output import console, error_console, print_json

    try:
        rows = call(on_trial=lambda row: error_console.print(_describe_trial(row)))
    except KeyboardInterrupt:
        error_console.print("Stopped. Finished trials are kept, and the same command resumes.")
        raise
    if json:
        print_json(rows)
        return
    best = next(row for row in rows if row["best"])
    console.print(f"Best: {_describe_trial(best)}")
    if best["settings"]:
        for row in rows:
            if not row["settings"]:
                console.print(f"Against: {_describe_trial(row)}")
    console.print(f"Wrote {best['preset']}. Its score is optimistic, as it was chosen on these samples.")


def _describe_trial(row: dict[str, Any]) -> str:
    outcome = f"{row['metric']} {format_number(row['score'], '.5f')}" if row["status"] == "ok" else row["status"]
    values = (
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in row["settings"].items()
    )
    description = f"trial {row['trial']}, {outcome}, with {', '.join(values) or "the model's own settings"}"
    return f"{description}: {row['error']}" if row["error"] else description


@wrap_api_function(tuning.explain)
def explain(call: BoundCall, json: JsonOption = False) -> None:
    from bench.cli.output import console, print_json, print_table
    from bench.metrics.registry import get_metric

    with redirect_stdout(sys.stderr):  # the fit's own output
        rows = call()
    if json:
        print_json(rows)
        return
    first_row = rows[0]
    metric = get_metric(first_row["metric"])
    task = add_provenance(first_row["task"], first_row["label"])
    print_table(
        ["Shuffled inputs", metric.title, "Increase in error", "95% interval"],
        [
            [
                row["group"],
                format_number(row["shuffled_score"]),
                format_percent(row["importance"]),
                f"{format_percent(row['low'])} to {format_percent(row['high'])}",
            ]
            for row in rows
        ],
        title=f"{task}: {call.options['model']} at week {first_row['horizon']}",
    )
    console.print(
        f"\nWith nothing shuffled, {metric.title} is {format_number(first_row['score'])} on the validation samples."
        " Groups that carry the same information hide each other's importance."
    )
