"""A stored result: a directory that is read without the data set and without unpickling."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.core.text import format_setting
from bench.metrics.registry import METRICS
from bench.protocol.target import TargetSpec
from bench.storage.migrations import migrate_record
from bench.storage.schema import FORMAT, DataRecord, ResultRecord

if TYPE_CHECKING:
    import polars as pl

LAST_USED_FILE = "revived.txt"  # the time at which a run reused this result, after results of other code
NO_TEST_MARKER = "no-test.txt"  # in a result's directory for as long as its test metrics are hidden
NAME_FILE = "name.txt"  # the entry name given with --name, which is no part of the key
MAX_NAME_LENGTH = 80
CURVES_FILE = "curves.csv"
SOURCE_DIRECTORY = "source"
METRIC_PREFIXES = {"test": "", "validation": "val_", "tuning": "tune_"}  # by partition


class Result(ResultRecord):
    """A stored record with its directory."""

    directory: Path = Field(default=Path(), exclude=True)

    @classmethod
    def open(cls, directory: Path) -> Result:
        """Read and migrate the result.json in `directory`.

        Raises:
            FileNotFoundError: The file does not exist.
            BenchError: The file is invalid, or has a newer format.
        """
        path = directory / "result.json"
        try:
            record = json.loads(path.read_bytes())
            if record["format"] > FORMAT:
                raise BenchError(
                    f"{path} has format {record['format']}, and this droughtbench reads {FORMAT}. Upgrade."
                )
            return cls.model_validate(migrate_record(record) | {"directory": directory})
        except FileNotFoundError:
            raise
        except OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError:
            raise BenchError(f"{path} is damaged. Restore it, or delete its directory and run it again.") from None

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    @property
    def predates_format_3(self) -> bool:
        """True if it was written in format 1 or 2, which list no files. `format` is that after migration."""
        return self.files is None

    @property
    def data(self) -> DataRecord:
        return self.job.data

    @cached_property
    def target_spec(self) -> TargetSpec:
        return TargetSpec.model_validate(self.job.task.target.model_dump())

    @property
    def identity(self) -> dict[str, Any]:
        """The fields that identify a result, under the column names of returned frames."""
        return {
            "task": self.task,
            "label": self.label,
            "model": self.model,
            "entry": self.entry_name,
            "target": self.problem_type,
            "split": self.split,
            "year": self.year,
            "horizon": self.horizon,
            "seed": self.seed,
            "status": self.status,
            "verified": self.verified,
        }

    @property
    def shows_test(self) -> bool:
        """False while the result's test metrics are hidden by --no-test."""
        return not (self.directory / NO_TEST_MARKER).exists()

    @property
    def storage_key(self) -> str:
        """Equal for results that replace each other. Those of one key with other dependencies are all kept."""
        return f"{self.key}-{compute_digest(self.dependencies)}" if self.dependencies and self.is_ok else self.key

    @property
    def is_oracle(self) -> bool:
        """True if the model received the weather observed after each issue date."""
        return self.job.preset.weather == "observed"

    @property
    def has_missing_forecasts(self) -> bool:
        """True if it finished, but forecasts.parquet is missing or truncated."""
        if not self.is_ok:
            return False
        try:
            with (self.directory / "forecasts.parquet").open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 4, 0))
                return file.read() != b"PAR1"  # the magic number that ends a Parquet file
        except FileNotFoundError:
            return True

    @property
    def changes(self) -> list[str]:
        """The differences from the model's and the task's defaults, as text."""
        return [*self._list_setting_changes(), *self.qualifiers]

    def _list_setting_changes(self) -> list[str]:
        request = self.job.request
        changes = [
            f"{key.removeprefix(f'{self.model}.').removeprefix('task.')}={format_setting(value)}"
            for key, value in sorted(request.set.items())
        ]
        if request.variant and changes:
            changes = [request.variant]
        if str(self.job.preset.origin).lower().endswith((".yaml", ".yml")):
            changes.append("local preset")
        if self.split != "fixed":
            changes.append(f"split={self.split}")
        if request.budget:
            changes.append(f"budget={request.budget:g}s")
        return changes

    @property
    def qualifiers(self) -> list[str]:
        """The reasons why it is not ranked, which every name shows."""
        if self.is_oracle:
            return ["oracle: saw the future"]
        return [] if self.verified else ["unverified"]

    @property
    def custom_name(self) -> str | None:
        """The name given with --name."""
        path = self.directory / NAME_FILE
        return path.read_text(encoding="utf-8").strip() if path.is_file() else None

    @property
    def entry_name(self) -> str:
        if name := self.custom_name:
            split = [] if self.split == "fixed" else [f"split={self.split}"]
            return format_entry_name(name, [*split, *self.qualifiers])
        return format_entry_name(self.model, self.changes)

    @property
    def conditions(self) -> dict[str, Any]:
        """What may differ between the entries of a board, besides task, model and split."""
        task = self.job.task
        scaling = {"weather_scaling": task.scaling.weather, "static_scaling": task.scaling.static}
        inputs = {"weather": task.source.weather, "past_score": task.inputs.past_score, "oracle": self.is_oracle}
        return {"variant": self.job.request.variant, **scaling, **inputs}

    @cached_property
    def variant(self) -> str:
        """Equal for results of one model, settings and task, whatever their code, data and year."""
        task = self.job.task.get_content()
        if self.year:  # a backtest has its own periods and sampling
            task |= {"periods": None, "sampling": None}
        source_overrides = {key: value for key, value in self.job.request.set.items() if key.startswith("task.source")}
        data = [task, source_overrides, self.data.states, "simulated" in self.label]
        return compute_digest(
            [*data, bool(self.year), self.problem_type, self.split, self.verified, self.job.preset.get_content()]
        )

    @cached_property
    def revision(self) -> dict[str, str]:
        """Hashes of the code, data and dependencies. Results whose hashes conflict are not ranked as one entry."""
        result_digest = {f"result {self.year} {self.horizon} {self.seed}": self.storage_key} if self.is_ok else {}
        return {"code": self.job.code, **self.data.digests, **self.dependencies, **result_digest}

    @property
    def last_used(self) -> str:
        """The ISO 8601 time at which it finished or was last marked current."""
        path = self.directory / LAST_USED_FILE
        return path.read_text() if path.exists() else self.finished

    def read_forecasts(self, partition: str | None = None, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Return the forecast table.

        Args:
            partition: "tuning", "validation" or "test"; None for all rows. Under `fixed`, tuning is validation.
            columns: The columns to read; None for all.
        """
        import polars as pl

        frame = pl.scan_parquet(self.directory / "forecasts.parquet", glob=False)
        if partition:
            frame = frame.slice(*self.rows[self.tuned_on if partition == "tuning" else partition])
        with self._report_damaged_forecasts():
            frame = self._pad_region_ids(frame)
            return (frame.select(columns) if columns else frame).collect()

    @cached_property
    def forecast_columns(self) -> list[str]:
        """The names of the forecast table's columns."""
        import polars as pl

        with self._report_damaged_forecasts():
            return pl.scan_parquet(self.directory / "forecasts.parquet", glob=False).collect_schema().names()

    @contextmanager
    def _report_damaged_forecasts(self) -> Iterator[None]:
        import polars as pl

        try:
            yield
        except pl.exceptions.PolarsError, FileNotFoundError:
            raise BenchError(
                f"{self.directory / 'forecasts.parquet'} is damaged or missing."
                " Restore it, or delete its directory and run it again."
            ) from None

    def read_regions(self) -> pl.DataFrame:
        """Return the columns region, lat and lon, and area if the data has it."""
        import polars as pl

        return self._pad_region_ids(pl.scan_parquet(self.directory / "regions.parquet", glob=False)).collect()

    def _pad_region_ids(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Formats 1 and 2 stored county codes without their leading zero."""
        import polars as pl

        needs_padding = self.predates_format_3 and self.job.task.source.has_us_counties
        return frame.with_columns(pl.col("region").str.zfill(5)) if needs_padding else frame

    def to_row(self, *, test: bool = True) -> dict[str, Any]:
        """Return the row that `bench run` shows, with test metrics only if `test` is True."""
        columns = ["n", *(metric.column + suffix for suffix in ("", "_skill") for metric in METRICS)]
        partitions = ("test", "validation") if test else ("validation",)
        prefixes = [METRIC_PREFIXES[partition] for partition in partitions]
        metrics = {prefix + column: self.metrics.get(prefix + column) for prefix in prefixes for column in columns}
        fit_columns = {"tuned_on": self.tuned_on, "fit_seconds": self.fit.seconds, "clock_cut": self.fit.clock_cut}
        return (
            self.identity | metrics | self.conditions | fit_columns | {"error": self.error, "path": str(self.directory)}
        )


@dataclass(frozen=True)
class Outcome:
    """A result that is not stored yet, with the content of its files by relative path."""

    result: Result
    files: dict[str, bytes]


def validate_entry_name(name: str) -> None:
    """Raise BenchError unless `name` can be the value of --name."""
    if not name.strip() or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise BenchError(f"--name must have 1 to {MAX_NAME_LENGTH} printable characters.")


def format_entry_name(model: str, changes: Sequence[str]) -> str:
    """Return a name such as "ridge (trials=1)"."""
    return f"{model} ({', '.join(changes)})" if changes else model


def group_compatible(results: Iterable[Result], get_digests: Callable[[Result], dict[str, str]]) -> list[list[Result]]:
    """Group results whose digests agree on all shared names. The most recently used come first, and join first."""
    groups: list[tuple[dict[str, str], list[Result]]] = []
    for result in sorted(results, key=lambda result: result.last_used, reverse=True):
        digests = get_digests(result)
        for merged_digests, members in groups:
            if all(merged_digests.get(name, value) == value for name, value in digests.items()):
                merged_digests.update(digests)
                members.append(result)
                break
        else:
            groups.append((dict(digests), [result]))
    return [members for _, members in groups]


def select_current(results: Iterable[Result], get_group: Callable[[Result], object]) -> set[Result]:
    """Return, of each group, the results of the code and data that were used last."""
    groups = defaultdict(list)
    for result in results:
        groups[get_group(result)].append(result)
    return {result for group in groups.values() for result in group_compatible(group, attrgetter("revision"))[0]}
