"""Commands for MLflow."""

from bench.api import tracking
from bench.cli.options import BoundCall, wrap_api_function
from bench.core.labels import pluralize

TAB_HINT = 'The runs are in the "Model training" tab, at the top left.'


@wrap_api_function(tracking.sync_results)
def sync(call: BoundCall) -> None:
    from bench.cli.output import console

    logged_count, existing_count = call()
    console.print(f"Logged {pluralize(logged_count, 'result')}; MLflow had {existing_count:,} already.")


@wrap_api_function(tracking.prepare_ui)
def ui(call: BoundCall) -> None:
    from bench.cli.output import console

    experiment_urls = call()
    if experiment_urls is None:
        console.print(f"MLFLOW_TRACKING_URI names a server, which has its own UI. Open that address.\n{TAB_HINT}")
        return
    port = call.options["port"]
    console.print(f"The MLflow UI is starting at http://{tracking.UI_HOST}:{port}. Ctrl-C stops it.")
    console.print(f"{TAB_HINT} These links open it:")
    for name, url in experiment_urls.items():
        console.print(f"  {name}: {url}")
    tracking.serve_ui(port)
