"""The dependencies of a fit, as a mapping from "type:name" to a hash of the dependency's state."""

import glob
import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from bench.core.files import compute_digest
from bench.models.registry import get_version
from bench.models.source_hash import summarize_source

JOURNAL_FILE = "dependencies.jsonl"
UNKNOWN = "unknown"  # the type of a dependency whose state cannot be determined
HARNESS_OUTPUTS = r"\..*|__pycache__|mlruns|mlflow\.db.*"


def are_unchanged(dependencies: Mapping[str, str]) -> bool:
    """Return True if a result with these recorded dependencies can be reused."""
    return all(not name.startswith(UNKNOWN) and compute_state(name) == state for name, state in dependencies.items())


def compute_state(dependency: str) -> str:
    """Return a hash of the current state of a dependency such as "file:helper.py"."""
    dependency_type, _, name = dependency.partition(":")
    try:
        match dependency_type:
            case "file":
                file_stat = os.stat(name)
                return _hash_file(
                    os.path.abspath(name), file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns
                )
            case "directory":
                return compute_digest(
                    sorted(entry for entry in os.listdir(name) if not re.fullmatch(HARNESS_OUTPUTS, entry))
                )
            case "glob":
                paths = sorted(filter(os.path.isfile, glob.glob(name, recursive=True)))
                return compute_digest([(path, os.path.getsize(path), os.path.getmtime(path)) for path in paths])
            case "environment":
                return compute_digest([name, os.environ.get(name)])
            case "library":
                return str(get_version(name))
    except OSError:
        return "missing"
    return UNKNOWN


@cache
def _hash_file(path: str, *cache_key: int) -> str:
    if path.endswith(".py"):
        with suppress(SyntaxError, ValueError):
            return summarize_source(Path(path).read_bytes()).digest
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_journal(directory: Path) -> list[tuple[str, str, str]]:
    """Return the (access, dependency, state) events that all processes of a fit recorded, in order."""
    path = directory / JOURNAL_FILE
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [tuple(json.loads(line)) for line in lines if line.endswith("\n")]


def collect_dependencies(directory: Path) -> dict[str, str]:
    """Reduce the journal in a fit's working directory to the dependencies of its result."""
    first_access: dict[str, tuple[str, str]] = {}
    for access, dependency, state in read_journal(directory):
        if dependency not in first_access or first_access[dependency][0] == "named":
            first_access[dependency] = (access, state)
    dependencies = {}
    for dependency, (access, state) in sorted(first_access.items()):
        if access == "written":
            continue
        current_state = compute_state(dependency)
        if dependency.startswith("environment:"):  # the harness sets some variables for the child alone
            dependencies[dependency] = current_state
        elif access == "imported" or state == current_state:
            dependencies[dependency] = state
        else:
            dependencies[f"{UNKNOWN}:{dependency} changed during the fit"] = UNKNOWN
    return dependencies
