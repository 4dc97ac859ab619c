"""Output directories. A file is replaced or removed only if the same command wrote it and it is unmodified."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.core.errors import BenchError
from bench.core.files import compute_file_signature, get_cache_directory, list_files, write_atomically
from bench.core.locks import lock_path

MANIFEST_FILE = ".droughtbench.json"
STAGING_DIRECTORY = ".droughtbench-staging"
MAX_HASHED_BYTES = 64 << 20  # per file
Signatures = dict[str, list[str]]  # by relative path, the signatures that a file may have
Manifest = dict[str, Signatures]  # by command


@contextmanager
def stage_output_directory(output_directory: str | Path, command: str, patterns: Iterable[str]) -> Iterator[Path]:
    """Yield an empty staging directory, whose files move into `output_directory` if the block succeeds.

    Args:
        output_directory: The destination. If this call creates it, a failure removes it.
        command: The command that owns the files, without the options that may differ between its runs.
        patterns: The names or globs of the files that the command writes.

    Raises:
        BenchError: A file to be replaced was modified, or was not written by `command`.
    """
    directory = Path(output_directory)
    created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with lock_path(directory):
            names = [_get_relative_name(path, directory) for pattern in patterns for path in directory.glob(pattern)]
            _require_replaceable(directory, command, names)
            staging_directory = directory / STAGING_DIRECTORY
            shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed process
            try:
                staging_directory.mkdir(parents=True)
                yield staging_directory
                _commit_staged_files(staging_directory, directory, command)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
    except BaseException:
        for path in created_directories:
            with suppress(OSError):
                path.rmdir()
        raise


def append_states(command: str, states: Iterable[str]) -> str:
    """Return `command` with a normalised --states option, if there are any `states`."""
    state_list = ",".join(sorted({state.strip().upper() for state in states}))
    return f"{command} --states {state_list}" if state_list else command


def matches_manifest(directory: Path) -> bool:
    """Return True if `directory` has a manifest and every file that it lists is unmodified."""
    entries = [entry for files in _read_manifest(directory).values() for entry in files.items()]
    return bool(entries) and all(_matches_signature(directory / name, signatures) for name, signatures in entries)


def _get_relative_name(path: Path, directory: Path) -> str:
    return path.relative_to(directory).as_posix()


def _matches_signature(path: Path, signatures: list[str]) -> bool:
    return bool(signatures) and path.is_file() and compute_file_signature(path, MAX_HASHED_BYTES) in signatures


def _read_manifest(directory: Path) -> Manifest:
    try:
        content = json.loads((directory / MANIFEST_FILE).read_bytes())
        return {
            command: {name: list(signatures) for name, signatures in files.items()}
            for command, files in content.items()
        }
    except FileNotFoundError, ValueError, AttributeError, TypeError:
        return {}


def _require_replaceable(directory: Path, command: str, names: Iterable[str]) -> None:
    if directory.resolve().parent == get_cache_directory() / "downloads":  # in the cache, a modified file is corrupt
        return
    manifest = _read_manifest(directory)
    owned_files = manifest.get(command, {})
    for name in sorted({*names, *owned_files}):
        path = directory / name
        if not os.path.lexists(path) or _matches_signature(path, owned_files.get(name, [])):
            continue
        if name in owned_files:
            cause = "was changed after it was written"
        elif owner := next((other for other, files in manifest.items() if name in files), None):
            cause = f"was written by `bench {owner}`"
        else:
            cause = f"is not listed in {MANIFEST_FILE}"
        raise BenchError(f"{path} {cause}, so `bench {command}` will not replace it. Move it, or choose another --out.")


def _commit_staged_files(staging_directory: Path, directory: Path, command: str) -> None:
    new_files = {
        _get_relative_name(path, staging_directory): [compute_file_signature(path, MAX_HASHED_BYTES)]
        for path in list_files(staging_directory)
    }
    _require_replaceable(directory, command, new_files)  # again, because the command may have run for hours
    manifest = _read_manifest(directory)
    old_files = manifest.get(command, {})

    def write_manifest(owned_files: Signatures) -> None:
        updated = {
            owner: {name: files[name] for name in files.keys() - owned_files.keys()}
            for owner, files in manifest.items()
        }
        updated[command] = owned_files
        content = {owner: files for owner, files in updated.items() if files}
        write_atomically(staging_directory / MANIFEST_FILE, json.dumps(content, indent=1, sort_keys=True).encode())
        (staging_directory / MANIFEST_FILE).replace(directory / MANIFEST_FILE)

    # Old and new signatures are both valid during the move, so that a kill in it blocks no later run.
    write_manifest({name: old_files.get(name, []) + new_files.get(name, []) for name in old_files | new_files})
    for name in old_files:  # all are removed first, so that a kill never leaves a mix of old and new files
        (directory / name).unlink(missing_ok=True)
    for name in new_files:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staging_directory / name).replace(directory / name)
    write_manifest(new_files)
