"""The cache directory, content hashes and atomic writes."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from bench.core.locks import lock_path

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

PACKAGE_DIRECTORY = Path(__file__).parents[1]
ENTRY_DIGEST_FILE = ".contents"  # in a cache entry: a digest of its files as they were built
ENTRY_HASHED_BYTES = 1 << 18  # per file
ZERO_CHUNK_BYTES = 1 << 24


def get_cache_directory() -> Path:
    """Return the cache directory, which this package owns. It is a subdirectory of BENCH_CACHE, which may be shared."""
    if parent := os.environ.get("BENCH_CACHE"):
        directory = Path(parent, "droughtbench-cache")
    else:
        directory = Path(platformdirs.user_cache_dir("droughtbench"))
    return directory.expanduser().resolve()


@contextmanager
def lock_cache(*, shared: bool = True, blocking: bool = True) -> Iterator[None]:
    """Lock the whole cache. See `lock_path` for the parameters.

    A shared lock blocks `bench clean` while entries are built and opened. Memory-mapped arrays outlive their files.
    """
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with lock_path(get_cache_directory() / "lock", shared=shared, blocking=blocking):
        yield


def list_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, recursively and sorted."""
    return sorted(path for path in directory.rglob("*") if path.is_file())


def compute_file_signature(path: Path, max_hashed_bytes: int) -> str:
    """Return a file's size and hash. Of a file larger than `max_hashed_bytes`, 64 evenly spaced blocks are hashed."""
    size = path.stat().st_size
    block_size = max_hashed_bytes // 64
    offsets = [*range(0, size - block_size, max(block_size, size // 64)), max(size - block_size, 0)]
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            hasher.update(file.read(block_size))
    return f"{size}-{hasher.hexdigest()[:16]}"


def compute_digest(value: object) -> str:
    """Return a 16-digit hash of `value` as JSON. Types that JSON lacks are hashed as strings."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def compute_source_digest(paths: Iterable[Path]) -> str:
    """Return a hash of the text of the files, independent of their names and order."""
    return compute_digest(sorted(path.read_text(encoding="utf-8") for path in paths))


def list_source_files(*subpackages: str) -> list[Path]:
    """Return the Python files of these subpackages of `bench`."""
    return [path for name in subpackages for path in (PACKAGE_DIRECTORY / name).rglob("*.py")]


def get_or_build_cache_entry(directory: Path, build: Callable[[Path], None]) -> Path:
    """Return `directory`, after building it if it is missing or corrupt. Call this within `lock_cache`.

    Args:
        directory: The cache entry.
        build: Writes the entry's files into the empty directory that it receives.
    """
    if _is_entry_intact(directory):
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    with lock_path(f"{directory}.lock"):
        if not _is_entry_intact(directory):
            staging_directory = Path(f"{directory}.partial")
            for stale_directory in (directory, staging_directory):
                shutil.rmtree(stale_directory, ignore_errors=True)
            staging_directory.mkdir()
            try:
                build(staging_directory)
                (staging_directory / ENTRY_DIGEST_FILE).write_bytes(_compute_entry_digest(staging_directory))
                staging_directory.rename(directory)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
    return directory


def _compute_entry_digest(directory: Path) -> bytes:
    """Modification times are included, because they reveal writes to the unhashed parts of a large file."""
    signatures = [
        (path.relative_to(directory), path.stat().st_mtime_ns, compute_file_signature(path, ENTRY_HASHED_BYTES))
        for path in list_files(directory)
        if path.name != ENTRY_DIGEST_FILE
    ]
    return compute_digest(signatures).encode()


def _is_entry_intact(directory: Path) -> bool:
    try:
        return (directory / ENTRY_DIGEST_FILE).read_bytes() == _compute_entry_digest(directory)
    except OSError:
        return False


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to a temporary file and rename it to `path`. Parent directories are created."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def create_mapped_array(path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> np.memmap:
    """Create a .npy file of zeros, and return it memory-mapped for writing.

    Its disk space is allocated, because writing to a sparse mapped file on a full disk is a bus error.
    """
    import numpy as np

    element_type = np.dtype(dtype)
    shape = tuple(map(int, shape))
    header = {"descr": element_type.str, "fortran_order": False, "shape": shape}
    byte_count = math.prod(shape) * element_type.itemsize
    try:
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.flush()
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, file.tell() + byte_count)
            else:
                for offset in range(0, byte_count, ZERO_CHUNK_BYTES):
                    file.write(bytes(min(ZERO_CHUNK_BYTES, byte_count - offset)))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    return np.lib.format.open_memmap(path, "r+")
