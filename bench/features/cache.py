"""A disk cache of arrays that are derived from a panel."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.core.files import (
    compute_digest,
    compute_source_digest,
    get_or_build_cache_entry,
    list_source_files,
    lock_cache,
)
from bench.data.panel import Panel


def get_or_build_arrays(panel: Panel, key: object, build: Callable[[Path], None]) -> dict[str, np.ndarray]:
    """Return the arrays that `build` writes, by file stem. Cached arrays are read-only memory maps.

    Args:
        panel: Supplies the cache directory. If it has none, the arrays are built on every call.
        key: All that the arrays depend on, besides the panel and the source code.
        build: Writes .npy files to the directory that it is passed.
    """
    if panel.cache_directory is None:
        with tempfile.TemporaryDirectory() as temporary_directory:
            build(Path(temporary_directory))
            return {path.stem: np.load(path) for path in Path(temporary_directory).glob("*.npy")}
    entry_name = compute_digest([key, compute_source_digest(list_source_files("features", "protocol"))])
    with lock_cache():
        directory = get_or_build_cache_entry(panel.cache_directory / entry_name, build)
        return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in directory.glob("*.npy")}
