"""Entries, the rows of a board: grouping results into them, and naming them."""

import shlex
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.core.catalog import flatten_config
from bench.core.files import compute_digest
from bench.core.text import format_setting
from bench.storage.result import NAME_FILE, SOURCE_DIRECTORY, Result, format_entry_name, group_compatible

Years = Sequence[int | None]  # [None] outside backtests
MAX_LISTED_DIFFERENCES = 3
DETERMINISTIC_MODELS = ("persistence", "majority", "climatology", "transition", "chronos")


@dataclass(eq=False)
class Entry:
    """A model with its settings, code, inputs and split. Its results differ in year, horizon and seed only.

    Attributes:
        results: From the oldest to the newest.
        revision_label: Names the revision, if the model also has results of other code or data.
        is_hidden: True if a later revision has all of its years and horizons.
    """

    results: list[Result]
    revision_label: str = ""
    is_hidden: bool = False
    name: str = ""

    @property
    def first_result(self) -> Result:
        """The oldest successful result, or the oldest result if all failed."""
        return next((result for result in self.results if result.is_ok), self.results[0])

    @property
    def is_rankable(self) -> bool:
        """True if the entry may be ranked: it is verified, and is no oracle."""
        return self.first_result.verified and not self.first_result.is_oracle

    @property
    def is_deterministic(self) -> bool:
        """True if another seed cannot change the forecasts. A submitted file has no seed."""
        result = self.first_result
        return not result.verified or (result.job.preset.model in DETERMINISTIC_MODELS and result.split != "60-40")

    @property
    def input_summary(self) -> str:
        """The model's inputs, as a comma-separated list."""
        return ", ".join(["window", *self.first_result.fit.saw]) if self.first_result.verified else "unknown"

    @property
    def year_horizon_pairs(self) -> set[tuple[int | None, int]]:
        """The (year, horizon) pairs of the successful results."""
        return {(result.year, result.horizon) for result in self.results if result.is_ok}

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if not result.is_ok]

    def get_results_by_seed(self, horizon: int, years: Years) -> dict[int, list[Result]]:
        """Return the successful results at `horizon` by seed, one per year. Seeds that lack a year are omitted."""
        results = {
            (result.seed, result.year): result for result in self.results if result.is_ok and result.horizon == horizon
        }
        seeds = sorted({seed for seed, _ in results if all((seed, year) in results for year in years)})
        return {seed: [results[seed, year] for year in years] for seed in seeds}

    def get_status(self, horizon: int, years: Years) -> str:
        """Return "ok", "missing" or "failed (STATUS)" for `horizon` over `years`."""
        if self.get_results_by_seed(horizon, years):
            return "ok"
        failures = [result for result in self.failures if result.horizon == horizon and result.year in years]
        return f"failed ({failures[0].status})" if failures else "missing"

    def format_command(self) -> str:
        """Return the command that reproduces the entry. DATA stands for the machine-specific data directory."""
        result = self.first_result
        request = result.job.request

        def join_values(attribute: str) -> str:
            return ",".join(map(str, sorted({getattr(member, attribute) for member in self.results})))

        task = Path(request.task).name
        data = ["--data", "demo" if result.data.location == "demo" else "DATA"]
        if (result.directory / SOURCE_DIRECTORY).is_dir():  # a user's model, whose file the reader does not have
            return shlex.join(["bench", "reproduce", "results", "--entry", self.name, *data])
        if request.file:
            arguments = ["bench", "score", task, request.file, f"--name={result.model}"]
        else:
            model = result.model if ":" in request.model else Path(request.model).name
            fold = ["--years", join_values("year")] if result.year else ["--split", result.split]
            arguments = ["bench", "backtest" if result.year else "run", task, "--model", model, *fold]
            arguments += ["--horizon", join_values("horizon"), "--seed", join_values("seed")]
        if request.budget:
            arguments += ["--budget", f"{request.budget:g}s"]
        arguments += ["--target", result.problem_type, *data]
        if result.data.states:
            arguments += ["--states", ",".join(result.data.states)]
        for key, value in request.set.items():
            arguments += ["--set", f"{key}={format_setting(value)}"]
        if result.custom_name:
            arguments.append(f"--name={result.custom_name}")
        return shlex.join(arguments)


def group_into_entries(results: Iterable[Result], task: str) -> list[Entry]:
    """Return named entries, oldest first. The name of an entry of another task than `task` includes its task."""
    results_by_variant = defaultdict(list)
    for result in sorted(results, key=lambda result: result.finished):
        results_by_variant[result.variant].append(result)
    # Of variants that would share a name, the one that was used last gets it, as that is what the name now runs.
    groups = sorted(
        results_by_variant.values(),
        key=lambda group: max((result.is_ok, result.last_used) for result in group),
        reverse=True,
    )
    entries: list[Entry] = []
    result_by_name: dict[str, Result] = {}
    for group in groups:
        latest = group[-1]
        model, changes = _get_name_parts(group, task)
        name_owner = result_by_name.setdefault(format_entry_name(model, changes), latest)
        if name_owner is not latest:
            changes += _list_differences(latest, name_owner)
        for entry in _split_by_revision(group) if latest.verified else _split_by_file(group):
            entry.name = format_entry_name(model, [*changes, entry.revision_label] if entry.revision_label else changes)
            entries.append(entry)
    return sorted(entries, key=lambda entry: entry.results[0].finished)


def _get_name_parts(results: Sequence[Result], task: str) -> tuple[str, list[str]]:
    """Return the name of a variant's results, and what follows it in brackets. The last --name given applies."""
    if named_results := [result for result in results if result.custom_name]:
        return max(named_results, key=lambda result: (result.directory / NAME_FILE).stat().st_mtime).entry_name, []
    latest = results[-1]
    return latest.model, latest.changes if latest.task == task else [f"task={latest.task}", *latest.changes]


def _split_by_revision(results: list[Result]) -> list[Entry]:
    """The code and data that last finished a result are current. Others are hidden only where they add nothing."""
    groups = group_compatible(results, lambda result: result.revision)
    revisions = [Entry(sorted(group, key=lambda result: result.finished)) for group in groups]
    current = next((entry for entry in revisions if entry.year_horizon_pairs), revisions[0])
    for entry in revisions:
        if entry is not current:
            description = _describe_revision(entry, current)
            entry.revision_label = f"edited, {description}" if entry is revisions[0] else f"earlier {description}"
            entry.is_hidden = entry is not revisions[0] and entry.year_horizon_pairs <= current.year_horizon_pairs
    return revisions


def _describe_revision(entry: Entry, current: Entry) -> str:
    """Return "code" or "data", whichever differs from the current entry's, with a digest of the revision."""
    current_digests = _merge_revisions(current)
    changed = [name for name, value in _merge_revisions(entry).items() if current_digests.get(name, value) != value]
    is_code = any(name == "code" or name.startswith("library:") or name.endswith(".py") for name in changed)
    return f"{'code' if is_code else 'data'} {compute_digest(entry.first_result.revision)[:6]}"


def _merge_revisions(entry: Entry) -> dict[str, str]:
    return dict(ChainMap(*(result.revision for result in entry.results)))


def _split_by_file(results: list[Result]) -> list[Entry]:
    """A submitted file replaces earlier files at the horizons that it contains, and at no others."""
    current = {result.horizon: result for result in sorted(results, key=lambda result: result.last_used)}
    earlier = [result for result in results if result is not current[result.horizon]]
    replaced = [Entry([result], f"earlier file {result.job.code[:6]}", is_hidden=True) for result in earlier]
    return [Entry(list(current.values())), *replaced]


def _list_differences(result: Result, other: Result) -> list[str]:
    """Return the settings of `result` that differ from `other`, or its variant's digest if there are none or many."""
    settings = _flatten_settings(result)
    other_settings = _flatten_settings(other)
    differences = [
        f"{key}={format_setting(settings.get(key))}"
        for key in settings | other_settings
        if settings.get(key) != other_settings.get(key)
    ]
    return differences if 0 < len(differences) <= MAX_LISTED_DIFFERENCES else [f"variant {result.variant[:6]}"]


def _flatten_settings(result: Result) -> dict[str, Any]:
    preset = result.job.preset.get_content()
    model_settings = preset.pop("settings")
    data = {"data": result.data.fingerprint[:8]}
    return flatten_config(model_settings | preset | result.job.task.get_content() | data)
