"""Logging results to MLflow, and serving its UI."""

import os
from typing import Annotated

from bench.api.option_spec import OptionSpec, document_parameters
from bench.api.options import ResultsDirectoryOption
from bench.core.errors import BenchError

UI_HOST = "127.0.0.1"

PortOption = Annotated[int, OptionSpec("N", "The port to serve on.", value_type=int, minimum=1, maximum=65535)]


@document_parameters
def sync_results(*, results: ResultsDirectoryOption = "results") -> tuple[int, int]:
    """Log to MLflow whichever results it lacks.

    Returns the number of results that were logged, and the number that MLflow already had.
    """
    from bench.storage.mlflow_sync import Tracker
    from bench.storage.store import Store

    store = Store(results)
    successful_results = [result for result in store.load_results().values() if result.is_ok]
    logged_count = Tracker(store).sync(successful_results)
    return logged_count, len(successful_results) - logged_count


@document_parameters
def prepare_ui(*, port: PortOption = 5000, results: ResultsDirectoryOption = "results") -> dict[str, str] | None:
    """Compare runs in the MLflow UI. It is served to this machine only.

    This logs the missing results and checks the port; `serve_ui` then starts the server. Returns the URL of each
    experiment by name, or None if MLFLOW_TRACKING_URI names a server, which has its own UI.
    """
    import socket

    from bench.storage.mlflow_sync import Tracker, get_mlflow_variables, get_tracking_uri
    from bench.storage.store import Store

    store = Store(results)
    successful_results = [result for result in store.load_results().values() if result.is_ok]
    if not successful_results:
        raise BenchError(f"There are no results in {store.root}/ to show. Create some with `bench run`.")
    if get_tracking_uri().startswith(("http:", "https:", "databricks")):
        Tracker(store).sync_or_warn(successful_results)
        return None
    Tracker(store).sync(successful_results)
    try:
        socket.create_server((UI_HOST, port)).close()
    except OSError:
        raise BenchError(f"Port {port} is taken. Choose another with --port.") from None
    os.environ.update(get_mlflow_variables())  # MLflow reads them on import
    from bench.storage.mlflow_runs import list_experiments

    # Without workflowType the UI opens on its pages for language models, which show no runs.
    return {
        name: f"http://{UI_HOST}:{port}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
        for experiment_id, name in list_experiments(get_tracking_uri()).items()
    }


def serve_ui(port: int) -> None:
    """Run the MLflow server on `port` of the loopback interface until it is interrupted. Call `prepare_ui` first."""
    from mlflow.cli import server

    from bench.storage.mlflow_sync import get_tracking_uri

    options = {
        "backend-store-uri": get_tracking_uri(),
        "host": UI_HOST,
        "port": port,
        "workers": 1,
        "uvicorn-opts": "--log-level warning",
    }
    server([f"--{name}={value}" for name, value in options.items()])
