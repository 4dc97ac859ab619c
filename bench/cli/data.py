"""Commands that prepare and download data."""

from typing import Any

from bench.api import data
from bench.cli.options import BoundCall, JsonOption, wrap_api_function
from bench.core.labels import add_provenance, pluralize


@wrap_api_function(data.fetch_dataset)
def fetch(call: BoundCall) -> None:
    import shlex

    from bench.cli.output import console

    directory = call()
    task_name = data.TASK_BY_SOURCE.get(call.options["source"])
    next_command = f"bench run {task_name}" if task_name else "bench tasks new NAME"
    if "out" in call.options:
        next_command += f" --data {shlex.quote(str(directory))}"
    console.print(f"Wrote {directory}. Next: {next_command}")


@wrap_api_function(data.prepare)
def prepare(call: BoundCall, json: JsonOption = False) -> None:
    from bench.cli.output import print_json, print_table

    summary = call()
    if json:
        print_json(summary)
    else:
        columns = ["Task", add_provenance(summary["task"], summary["label"])]
        print_table(columns, _format_summary(summary), text_column_count=2)


def _format_summary(summary: dict[str, Any]) -> list[list[str]]:
    missing_fractions = ", ".join(f"{name} {fraction:.1%}" for name, fraction in summary["gaps"].items() if fraction)
    rows = [
        ["Regions", f"{summary['counties']:,}, in {summary['rows']:,} rows"],
        ["Dates", f"{summary['first_date']} to {summary['last_date']}"],
        ["Variables", ", ".join(summary["variables"]) or "none"],
        ["Static", f"{summary['static_columns']} columns"],
        ["Missing", missing_fractions or "none"],
    ]
    if summary["covariates"]:
        rows.append(["Covariates", ", ".join(summary["covariates"])])
    if summary["forecast_runs"]:
        rows.append(["Forecasts", f"{pluralize(summary['forecast_runs'], 'run')} of the weather"])
    if stations := summary["stations"]:
        rows.append(["Stations", ", ".join(f"{year}: {count:,}" for year, count in stations["per_year"].items())])
        rows.append(["", f"a median of {stations['median_km'] or 0:.0f} km from a region to its nearest"])
    for period, sample_count in summary["samples"].items():
        text = f"{sample_count:,} samples"
        if dropped_count := summary["dropped"][period]:
            text += f" ({dropped_count:,} dropped for a missing map)"
        rows.append([period.capitalize(), text if sample_count else "EMPTY, so runs are refused"])
    rows.append(["Fingerprint", summary["fingerprint"]])
    return rows
