"""Commands that show the status of results and free caches."""

import sys
from typing import Annotated

from typer import Option, confirm

from bench.api import maintenance
from bench.cli.options import BoundCall, JsonOption, wrap_api_function
from bench.core.labels import add_provenance


@wrap_api_function(maintenance.get_status)
def status(call: BoundCall, json: JsonOption = False) -> None:
    from bench.cli.output import console, print_json, print_table

    store_status = call()
    if json:
        print_json(store_status.to_dict())
        return
    if task_names := sorted({*store_status.done_counts, *store_status.failed_counts}):
        rows = [[name, store_status.done_counts[name], store_status.failed_counts[name]] for name in task_names]
        print_table(["Task", "Done", "Failed"], rows)
        console.print(f"Each result's log is log.txt in its directory under {store_status.directory}/.")
    else:
        console.print("There are no results yet.")
    for row in store_status.failed_rows:
        task_name = add_provenance(row["task"], row["label"])
        title = f"{task_name}: {row['model']}, {row['target']}, {row['split']}, horizon {row['horizon']}"
        console.print(f"{row['status']}: {title}\n  {row['error']}\n  {row['log']}")
    for job in store_status.unfinished_jobs:
        console.print(f"{job['status']}: {job['job']}\n  {job['log']}")


@wrap_api_function(maintenance.plan_cleanup)
def clean(
    call: BoundCall,
    yes: Annotated[bool, Option("--yes", "-y", description="Free the space without confirmation.")] = False,
) -> None:
    from bench.cli.output import console, print_table

    plan = call()
    rows = [[description, _format_size(byte_count)] for description, byte_count in plan.byte_counts.items()]
    print_table(["Cache", "Size"], rows, title=str(plan.cache_directory))
    if plan.retains_downloads:
        console.print("Downloads are kept unless you add --downloads.")
    if plan.is_empty:
        console.print("There is nothing to free.")
    elif yes or (sys.stdin.isatty() and confirm("Free this space? Caches are rebuilt when needed")):
        freed_bytes = maintenance.apply_cleanup(
            plan, on_wait=lambda: console.print("Waiting for another command to finish writing to the cache.")
        )
        console.print(f"Freed {_format_size(freed_bytes)}.")
    else:
        command = "bench clean --yes --downloads" if call.options["downloads"] else "bench clean --yes"
        console.print(f"Nothing was removed. `{command}` frees it.")


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.1f} MB"
