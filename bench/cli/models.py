"""Commands about one model: checks, reproductions and outlooks."""

from typing import Any

from bench.api import models
from bench.cli.options import BoundCall, JsonOption, wrap_api_function
from bench.core.labels import add_provenance, pluralize
from bench.report.numbers import format_number


@wrap_api_function(models.reproduce)
def reproduce(call: BoundCall, json: JsonOption = False) -> None:
    from bench.cli.output import console, print_json

    comparison = call() if json else call(on_comparison=_print_comparison_line)
    if json:
        print_json(comparison)
    elif "results" in comparison:
        identical_count = sum(row["identical"] for row in comparison["results"])
        console.print(f"Identical: {identical_count} of {pluralize(len(comparison['results']), 'result')}.")
    else:
        _print_reproduction(comparison)
    raise SystemExit(0 if comparison["identical"] else 1)


def _print_comparison_line(comparison: dict[str, Any]) -> None:
    from bench.cli.output import console

    if comparison["identical"]:
        verdict = "identical"
    elif comparison["error"]:
        verdict = f"failed: {comparison['error']}"
    else:
        causes = list(comparison["differences"])
        if comparison["clock_cut"]:
            causes.append("a fit cut by the budget")
        verdict = f"differs by up to {format_number(comparison['largest_difference'])}"
        verdict += f". Possible causes: {', '.join(causes)}" if causes else ""
    console.print(f"{add_provenance(comparison['path'], comparison['label'])}: {verdict}")


def _print_reproduction(comparison: dict[str, Any]) -> None:
    from bench.cli.output import console, print_table

    subject = f"The forecasts of {comparison['model']} on {add_provenance(comparison['task'], comparison['label'])}"
    if comparison["identical"]:
        console.print(f"{subject} are identical.")
    else:
        stored_mae, new_mae = map(format_number, comparison["mae"])
        console.print(
            f"{subject} differ, by up to {format_number(comparison['largest_difference'])}."
            f" MAE on {comparison['scored_on']} was {stored_mae} and is {new_mae}."
        )
        if comparison["clock_cut"]:
            console.print("The budget cut a fit short, so it depends on the machine's speed.")
    if comparison["differences"]:
        rows = [[key, *values] for key, values in comparison["differences"].items()]
        print_table(["Changed", "Then", "Now"], rows, text_column_count=3)
    else:
        inputs = "Its stored members" if comparison["blend"] else "Data, code"
        console.print(f"{inputs} and the environment are unchanged.")


@wrap_api_function(models.check)
def check(call: BoundCall, json: JsonOption = False) -> None:
    from bench.cli.output import console, print_json

    rows = call()
    if json:
        print_json(rows)
    else:
        console.print(f"{call.options['model']}, on simulated data", style="bold")
        for row in rows:
            console.print(
                f"{'ok  ' if row['ok'] else 'FAIL'} {row['target']}: {row['check']}", style="" if row["ok"] else "red"
            )
            if row["message"]:
                console.print(f"     {row['message']}")
    raise SystemExit(0 if all(row["ok"] for row in rows) else 1)


@wrap_api_function(models.forecast)
def forecast(call: BoundCall) -> None:
    from bench.cli.output import console

    rows = call()
    first_row = rows[0]
    region_rows = [row for row in rows if row["horizon"] == first_row["horizon"]]
    name = add_provenance(call.options["task"], first_row["data"].replace("real", ""))
    stale_count = sum(bool(row["stale"]) for row in region_rows)
    note = f", {stale_count:,} of them with stale inputs" if stale_count else ""
    console.print(
        f"Outlook for {name}, issued {first_row['issued']:%Y-%m-%d}: {pluralize(len(region_rows), 'region')}{note}."
    )
    output_directory = call.options["out"]
    console.print(f"Wrote {output_directory}/index.html and {output_directory}/outlook.csv.")
