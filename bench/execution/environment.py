"""The software and hardware that a result was made with."""

import math
import os
import platform
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from bench.core.files import PACKAGE_DIRECTORY
from bench.models.registry import get_version

PACKAGES = (
    "droughtbench",
    "numpy",
    "scipy",
    "pandas",
    "polars",
    "scikit-learn",
    "lightgbm",
    "optuna",
    "autogluon.tabular",
    "xgboost",
    "catboost",
    "torch",
)
CGROUP_ROOT = Path("/sys/fs/cgroup")
# The files that hold the CPU quota and its period, for cgroup v2 and v1.
CPU_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def get_core_count() -> int:
    """Return the CPU count, limited by affinity and the cgroup quota. `joblib.cpu_count` is too slow to import."""
    cpu_count = os.process_cpu_count() or 1
    for names in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # without a quota, v2 holds "max" and v1 holds -1
            quota, period = (int(field) for name in names for field in (CGROUP_ROOT / name).read_text().split())
            if quota > 0 and period > 0:
                cpu_count = min(cpu_count, math.ceil(quota / period))
    return cpu_count


def get_memory_limit() -> float:
    """Return 90% of the memory of the machine or its container, in bytes."""
    total_bytes = psutil.virtual_memory().total
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroup v2 and v1
        with suppress(OSError, ValueError):
            total_bytes = min(total_bytes, int((CGROUP_ROOT / name).read_text()))
    return 0.9 * total_bytes


@cache
def describe_environment() -> dict[str, Any]:
    """Return the library versions, Git commits and hardware that a result records."""
    checkout = PACKAGE_DIRECTORY.parent
    return {
        "python": platform.python_version(),
        **{name: get_version(name) for name in PACKAGES},
        "git_commit": _get_git_commit(Path.cwd()),
        "droughtbench_commit": _get_git_commit(checkout) if (checkout / ".git").exists() else None,
        "system": f"{platform.system()} {platform.machine()}",
        "cores": get_core_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
    }


def _get_git_commit(directory: Path) -> str | None:
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True).stdout.strip() or None
