"""The tracking URI and the environment variables that configure MLflow. This module does not import MLflow."""

import os
from pathlib import Path
from urllib.parse import quote

DATABASE = "mlflow.db"
LOCK_TIMEOUT_SECONDS = 30


def uses_default_store() -> bool:
    """Return True if runs go to mlflow.db and mlruns/ in the working directory."""
    return not os.environ.get("MLFLOW_TRACKING_URI")


def get_tracking_uri() -> str:
    """Return MLFLOW_TRACKING_URI, or else the URI of the default store."""
    return os.environ.get("MLFLOW_TRACKING_URI") or to_sqlite_uri(Path(DATABASE))


def get_configured_experiment() -> str:
    """Return MLFLOW_EXPERIMENT_NAME, or an empty string."""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME", "")


def to_sqlite_uri(path: Path) -> str:
    """Return the URI of a database file, with ?, # and % escaped.

    MLflow caches one engine per URI. The query keeps ours apart from a pooled one that the caller may have opened.
    """
    from sqlalchemy import URL

    query = {"timeout": str(LOCK_TIMEOUT_SECONDS)}
    return URL.create("sqlite", database=str(path.resolve()), query=query).render_as_string()


def get_mlflow_variables() -> dict[str, str]:
    """Return the environment variables to set for MLflow. Those that the user has set keep their values."""
    defaults = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # nine idle worker processes otherwise
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # by default it waits minutes for a server that is down
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
    }
    if uses_default_store():  # a pooled connection would keep a deleted or replaced database file open
        defaults["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def get_model_variables(working_directory: Path) -> dict[str, str]:
    """Return variables that redirect a model's own MLflow calls to a temporary store in `working_directory`."""
    path = working_directory.resolve() / DATABASE
    return get_mlflow_variables() | {"MLFLOW_TRACKING_URI": f"sqlite:///{quote(str(path))}"}
