"""Finding a data set's files in a directory or zip archive."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import BenchError
from bench.data.source import ColumnRule, Covariate, Source, matches_pattern

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".json")
DEFAULT_DEPTH = 3
HIDDEN_PREFIXES = (".", "~$", "__MACOSX")
BACKUP_DIRECTORY_PATTERN = r"(?i)_*(back.?ups?|bak)([\W_\d].*)?"
COPY_PATTERN = (
    r"(?i)(^|[\W_]+)(back.?ups?|bak|old|archived?|copy( of)?|orig|originals?|previous|\(\d+\))(?![a-z])[\W_\d]*"
)


@dataclass(frozen=True)
class SourceFiles:
    """The files that a Source's patterns match."""

    origin: Path  # the directory or zip archive that the user specified
    root: Path  # the directory that contains the files, which is temporary for an archive
    tables: list[Path]
    static: Path | None
    stations: Path | None
    forecasts: Path | None
    covariates: dict[Path, Covariate]
    is_simulated: bool

    def get_display_name(self, path: Path) -> str:
        """Return `path` as error messages show it: under `origin` instead of `root`."""
        return str(self.origin / path.relative_to(self.root))

    def get_rules(self, path: Path, source: Source) -> dict[str, ColumnRule]:
        """Return the column rules of `source` for the file at `path`."""
        return source.get_column_rules(path.relative_to(self.root).as_posix())


def list_files(root: Path, depth: int = DEFAULT_DEPTH) -> list[Path]:
    """Return the files up to `depth` levels below `root`, sorted, without hidden files of editors and archivers."""
    paths = [path for level in range(depth) for path in root.glob("*/" * level + "*") if path.is_file()]
    return sorted(
        path for path in paths if not any(name.startswith(HIDDEN_PREFIXES) for name in path.relative_to(root).parts)
    )


def find_backup_copies(paths: Sequence[Path], root: Path) -> list[Path]:
    """Return the `paths` in a backup directory, and those named like another except for "old", "copy" or similar."""
    components = {path: path.relative_to(root).with_suffix("").parts for path in paths}
    candidates = {path for path, names in components.items() if any(re.search(COPY_PATTERN, name) for name in names)}
    original_stems = {names[-1] for path, names in components.items() if path not in candidates}
    return [
        path
        for path in sorted(candidates)
        if re.sub(COPY_PATTERN, "", components[path][-1]) in original_stems
        or (original_stems and any(re.fullmatch(BACKUP_DIRECTORY_PATTERN, name) for name in components[path][:-1]))
    ]


def is_table_file(path: Path) -> bool:
    """Return True if `path` is a file with one of TABLE_SUFFIXES."""
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file()


def find_files(root: Path, source: Source, origin: Path) -> SourceFiles:
    """Match the patterns of `source` against a data set's files.

    Args:
        root: The directory that holds the unpacked contents of `origin`.
        source: The file name patterns.
        origin: A directory, a zip archive or a single table. A table is read with the static table beside it.
    """
    is_single_table = is_table_file(origin)
    if is_single_table:
        paths = sorted(root.iterdir())
        tables = [origin]
    else:
        patterns = filter(None, [*source.tables, *source.covariates, source.static, source.stations, source.forecasts])
        paths = list_files(root, max([DEFAULT_DEPTH, *(pattern.count("/") + 1 for pattern in patterns)]))
        tables = _filter_tables(paths, source.tables, root)
        for pattern in source.tables:
            if not any(_matches_path(path, pattern, root) for path in tables):
                raise BenchError(
                    f"{origin} has no table named like {pattern}. Specify the data directory, or see `bench tasks new`."
                )

    def find_unique_table(pattern: str, key: str, *, is_required: bool = True) -> Path | None:
        matches = _filter_tables(paths, [pattern], root)
        if len(matches) > 1 or (is_required and not matches):
            remedy = "Specify the directory of one data set" if matches else f"Add it, or correct `source.{key}`"
            raise BenchError(f"{origin} has {len(matches)} tables named like {pattern}, and needs one. {remedy}.")
        return matches[0] if matches else None

    static = find_unique_table(source.static or "soil_data.*", "static", is_required=bool(source.static))
    stations = find_unique_table(source.stations, "stations") if source.stations else None
    forecasts = find_unique_table(source.forecasts, "forecasts") if source.forecasts else None
    covariates = {
        path: rule for pattern, rule in source.covariates.items() if (path := find_unique_table(pattern, "covariates"))
    }
    return SourceFiles(
        origin=root if is_single_table else origin,
        root=root,
        tables=[path for path in tables if path not in (static, stations, forecasts)],
        static=static,
        stations=stations,
        forecasts=forecasts,
        covariates=covariates,
        is_simulated=any(path.name == "SIMULATED" for path in paths),
    )


def _filter_tables(paths: list[Path], patterns: Sequence[str], root: Path) -> list[Path]:
    """Return the tables that match any of `patterns`. Only a pattern with a slash can match a backup copy."""
    tables = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
    copies = set(find_backup_copies(tables, root))
    return [
        path
        for path in tables
        if any(_matches_path(path, pattern, root) and ("/" in pattern or path not in copies) for pattern in patterns)
    ]


def _matches_path(path: Path, pattern: str, root: Path) -> bool:
    return matches_pattern(path.relative_to(root).as_posix(), pattern)


def compute_data_signature(location: Path, source: Source) -> list[object]:
    """Return the paths, sizes and timestamps of the files that `source` reads at `location`, for a cache key."""
    paths = [location]
    is_simulated = False
    if not _is_zip(location):
        with open_data_directory(location) as root:
            files = find_files(root, source, location)
        paths = list(filter(None, [*files.tables, files.static, files.stations, files.forecasts, *files.covariates]))
        is_simulated = files.is_simulated
    stats = [(str(path), path.stat()) for path in paths]
    return [is_simulated, *((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats)]


def _is_zip(location: Path) -> bool:
    return location.is_file() and location.suffix.lower() == ".zip"


@contextmanager
def open_data_directory(location: Path, temporary_root: Path | None = None) -> Iterator[Path]:
    """Yield the directory with the files of `location`. A zip archive is extracted under `temporary_root`."""
    if not location.exists():
        raise BenchError(f"There is nothing at {location}. Check the path.")
    if not _is_zip(location):
        if location.is_file() and not is_table_file(location):
            suffixes = ", ".join(TABLE_SUFFIXES)
            raise BenchError(f"{location} is not a directory, a zip archive or a table ({suffixes}). Save it as one.")
        yield location if location.is_dir() else location.parent
        return
    with tempfile.TemporaryDirectory(dir=temporary_root) as directory:
        try:
            with zipfile.ZipFile(location) as archive:
                if sum(member.file_size for member in archive.infolist()) > shutil.disk_usage(directory).free:
                    raise BenchError(
                        f"{location} unpacks to more than the free space in {directory}. Free some, or set BENCH_CACHE."
                    )
                archive.extractall(directory)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BenchError(f"{location} is corrupt or truncated ({error}). Download it again.") from None
        yield Path(directory)
