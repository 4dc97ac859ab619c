"""Direct access to MLflow's SQLite database, for the operations that MLflow has no call for."""

import secrets
import sqlite3
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

from bench.storage.mlflow_environment import DATABASE, LOCK_TIMEOUT_SECONDS, to_sqlite_uri


def create_database() -> None:
    """Create the default database atomically, because MLflow cannot open one whose schema is incomplete."""
    from mlflow import MlflowClient

    for stale_path in Path().glob(f".{DATABASE}.*.partial*"):
        stale_path.unlink()
    partial_path = Path(f".{DATABASE}.{secrets.token_hex(4)}.partial").resolve()
    complete_path = Path(f"{partial_path}-complete")
    MlflowClient(to_sqlite_uri(partial_path)).search_experiments(max_results=1)
    with closing(sqlite3.connect(partial_path)) as connection:
        connection.execute("VACUUM INTO ?", [str(complete_path)])
    complete_path.rename(DATABASE)
    for stale_path in Path().glob(f"{partial_path.name}*"):
        stale_path.unlink()


def is_database_corrupt() -> bool:
    """Return True if the default database fails SQLite's integrity check, is truncated or lacks MLflow's schema."""
    try:
        with closing(sqlite3.connect(DATABASE, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
            (check_result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            (page_size,) = connection.execute("PRAGMA page_size").fetchone()
            has_schema = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone()
    except sqlite3.OperationalError:  # locked or unreadable, which is not corruption
        raise
    except sqlite3.DatabaseError:
        return True
    return check_result != "ok" or not has_schema or Path(DATABASE).stat().st_size % page_size > 0


def rename_corrupt_database() -> str:
    """Rename the default database and its journals to an unused name, and return that name."""
    candidates = (f"{DATABASE}.damaged-{number}" for number in count(1))
    backup_name = next(name for name in candidates if not Path(name).exists())
    for suffix in ("-journal", "-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(DATABASE + suffix).rename(backup_name + suffix)
    return backup_name


def relocate_artifact_uris(extra_experiment_id: str | None = None) -> None:
    """Point MLflow's absolute artifact paths at mlruns/ in the working directory.

    This covers the experiments that hold results, and `extra_experiment_id`, which may hold none yet.
    """
    root = Path("mlruns").resolve()
    root_uri = str(root) if quote(str(root)) == str(root) else root.as_uri()  # MLflow parses a plain path as a URI
    select_experiments = (
        "SELECT experiment_id, artifact_location FROM experiments WHERE experiment_id = ? OR experiment_id IN"
        " (SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = 'bench_key')"
    )
    update_experiment = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?"
    update_runs = "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?"
    with closing(sqlite3.connect(DATABASE, timeout=LOCK_TIMEOUT_SECONDS)) as connection, connection:
        for experiment_id, old_uri in connection.execute(select_experiments, [extra_experiment_id]).fetchall():
            new_uri = f"{root_uri}/{experiment_id}"
            is_managed = old_uri.endswith(f"/mlruns/{experiment_id}") or str(experiment_id) == extra_experiment_id
            if is_managed and old_uri != new_uri:
                connection.execute(update_experiment, [new_uri, experiment_id])
                connection.execute(update_runs, [new_uri, experiment_id])


def read_model_logs(working_directory: Path) -> tuple[dict[str, str], list[tuple[str, int, float]]]:
    """Return the parameters and the (name, step, value) points that a model logged with MLflow's own calls."""
    path = working_directory / DATABASE
    if not path.exists():
        return {}, []
    with closing(sqlite3.connect(path)) as connection:
        points = connection.execute("SELECT key, step, value FROM metrics WHERE NOT is_nan ORDER BY step, timestamp")
        return dict(connection.execute("SELECT key, value FROM params")), points.fetchall()
