"""Boards: the results with the same scored samples, observed values and problem type."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bench.core.errors import BenchError, require_choice
from bench.core.labels import add_provenance
from bench.evaluation.comparability import group_comparable
from bench.evaluation.entries import Entry, group_into_entries
from bench.evaluation.strata import STRATIFICATIONS, WEIGHTINGS
from bench.metrics.forecast import Forecast, Observations, concatenate_forecasts
from bench.metrics.registry import Metric, get_default_metric, get_metric
from bench.protocol.target import TargetSpec
from bench.storage.forecast_table import WEATHER_FORECAST_COLUMN, read_forecast, to_observations
from bench.storage.result import Result, select_current
from bench.storage.store import Store


def read_observations(results: Sequence[Result], partition: str) -> tuple[np.ndarray, Observations]:
    """Return the issue days and the observations of a partition, over results of one horizon in different years."""
    rows = pl.concat(result.read_forecasts(partition, ["issued", "current", "target"]) for result in results)
    return rows["issued"].to_physical().to_numpy(), to_observations(rows, results[0].target_spec)


@dataclass(eq=False)
class Board:
    """Entries that can be ranked together.

    Attributes:
        latest_result: The newest result of the task that names the board, which is its oldest task.
        partition: The scored partition: "test" or "validation".
        hidden_count: The number of results of earlier code or data that are not among the entries.
        requested_horizons: The horizons to rank, in weeks. Empty means the default of `ranked_horizons`.
        requested_years: The backtest years to pool. Empty means those that most entries have.
        withheld_count: The number of results that are excluded because they were made with --no-test.
        requested_metric: The ranking metric. None means the problem type's default.
        stratification: One of `strata.STRATIFICATIONS`, to rank within each stratum too.
        weighting: One of `strata.WEIGHTINGS`. None weights all samples equally.
        needs_weather_forecast: True to score only the samples that have a weather forecast.
    """

    entries: list[Entry]
    latest_result: Result
    partition: str = "test"
    hidden_count: int = 0
    requested_horizons: Sequence[int] = ()
    requested_years: Sequence[int] = ()
    withheld_count: int = 0
    requested_metric: Metric | None = None
    stratification: str | None = None
    weighting: str | None = None
    needs_weather_forecast: bool = False

    @property
    def problem_type(self) -> str:
        return self.latest_result.problem_type

    @property
    def target_spec(self) -> TargetSpec:
        return self.latest_result.target_spec

    @property
    def is_backtest(self) -> bool:
        return bool(self.latest_result.year)

    @property
    def metric(self) -> Metric:
        """The metric that ranks the entries."""
        return self.requested_metric or get_default_metric(self.problem_type)

    @cached_property
    def years(self) -> Sequence[int | None]:
        """The pooled years of a backtest, or [None]."""
        if self.requested_years:
            return self.requested_years
        year_sets = self._collect_sets(lambda entry: {year for year, _ in entry.year_horizon_pairs if year})
        modal_years = max(
            year_sets, key=lambda years: (year_sets.count(years), _count_supersets(years, year_sets)), default=()
        )
        return sorted(modal_years) or [self.latest_result.year]

    @cached_property
    def horizons(self) -> Sequence[int]:
        """The horizons that are shown."""
        return self.requested_horizons or sorted({result.horizon for entry in self.entries for result in entry.results})

    @cached_property
    def ranked_horizons(self) -> Sequence[int]:
        """The horizons whose mean decides the ranks: by default, the largest set that two entries were run for.

        So neither an entry with fewer horizons nor a single one with more takes the other entries' ranks away.
        """
        horizon_sets = self._collect_sets(self._get_requested_horizons)

        def get_priority(horizons: set[int]) -> tuple[bool, int, int, list[int]]:
            entry_count = _count_supersets(horizons, horizon_sets)
            return entry_count > 1, len(horizons), entry_count, sorted(horizons)

        return self.requested_horizons or sorted(max(horizon_sets, key=get_priority, default=self.horizons))

    def _get_requested_horizons(self, entry: Entry) -> set[int]:
        """A joint model has results at all horizons, but counts for those that were requested."""
        horizons = {horizon for horizon in self.horizons if entry.get_results_by_seed(horizon, self.years)}
        requested = {horizon for result in entry.results for horizon in result.job.request.horizons or horizons}
        return horizons & requested or horizons

    def _collect_sets(self, get_values: Callable[[Entry], set[int]]) -> list[set[int]]:
        """Return the non-empty sets of the rankable entries, or of all entries if those have none."""
        value_sets = {entry: values for entry in self.entries if (values := get_values(entry))}
        return [values for entry, values in value_sets.items() if entry.is_rankable] or list(value_sets.values())

    def get_stratum_columns(self, stratum: str) -> dict[str, str]:
        """Return the columns that name a row's stratum: none, unless the board has a stratification."""
        return {"by": self.stratification, "stratum": stratum} if self.stratification else {}

    def get_results_by_seed(self, entry: Entry, horizon: int) -> dict[int, list[Result]]:
        """Return an entry's successful results at `horizon` by seed, with one result per pooled year."""
        return entry.get_results_by_seed(horizon, self.years)

    def get_results_by_entry(self, horizon: int) -> dict[Entry, list[Result]]:
        """Return the results of each entry's lowest seed at `horizon`, with one result per pooled year."""
        return {
            entry: results_by_seed[min(results_by_seed)]
            for entry in self.entries
            if (results_by_seed := self.get_results_by_seed(entry, horizon))
        }

    def read_columns(self, results: Sequence[Result], names: Sequence[str]) -> pl.DataFrame:
        """Return columns of the scored partition, over results of one horizon in different years."""
        return pl.concat(result.read_forecasts(self.partition, names) for result in results)

    def read_weather_forecast_mask(self) -> np.ndarray:
        """Return which samples have a weather forecast, in the archives of all entries that have one."""
        masks = {
            entry: self.read_columns(results, [WEATHER_FORECAST_COLUMN]).to_series().to_numpy()
            for entry, results in self._select_first_results().items()
            if WEATHER_FORECAST_COLUMN in results[0].forecast_columns
        }
        mask = np.all(list(masks.values()), axis=0)
        if not masks or not mask.any():
            raise BenchError(
                f"No sample of {self.latest_result.task} has a weather forecast. Run a model with `source.forecasts`,"
                " on years that the archive covers."
            )
        return np.asarray(mask)

    def _select_first_results(self) -> dict[Entry, list[Result]]:
        return dict(ChainMap(*map(self.get_results_by_entry, self.horizons)))

    def read_forecast(self, results: Sequence[Result], attribute: str = "values") -> Forecast:
        """Return the scored partition's values and `attribute`, over results of one horizon in different years."""
        return concatenate_forecasts([read_forecast(result, self.partition, attribute) for result in results])

    @property
    def title(self) -> str:
        result = self.latest_result
        qualifiers = [self.problem_type]
        if self.is_backtest:
            qualifiers.append(f"backtest {_format_years([year or 0 for year in self.years])}")
        if result.split == "spatial":
            qualifiers.append(f"counties held out by seed {result.seed}")
        if self.partition != "test":
            qualifiers.append(f"on {self.partition}")
        if self.weighting:
            qualifiers.append(f"weighted by {self.weighting}")
        if self.needs_weather_forecast:
            qualifiers.append("samples with a weather forecast")
        dataset_title = " ".join([add_provenance(result.task, result.label), *result.data.states])
        return f"{dataset_title}: {', '.join(qualifiers)}"

    @property
    def fetch_command(self) -> str | None:
        """The command that downloads the data, or None if the data is not the task's own."""
        source = None if self.latest_result.label else self.latest_result.job.task.source.download
        if source == "kaggle":
            return "bench data prepare droughted"
        return source and f"bench data fetch {source}"

    def find_entry(self, name: str) -> Entry | None:
        """Return the entry with this full name, or with this model name if that is unambiguous."""
        matches = [entry for entry in self.entries if entry.name == name]
        matches = matches or [entry for entry in self.entries if entry.first_result.model == name]
        if len(matches) > 1:
            raise BenchError(f"'{name}' has variants. Specify one: {'; '.join(entry.name for entry in matches)}")
        return matches[0] if matches else None


def _count_supersets(values: set[int], value_sets: Sequence[set[int]]) -> int:
    return sum(values <= other for other in value_sets)


def _format_years(years: Sequence[int]) -> str:
    is_range = len(years) > 1 and years[-1] - years[0] + 1 == len(years)
    return f"{years[0]}-{years[-1]}" if is_range else ", ".join(map(str, years))


def group_into_boards(results: Iterable[Result], task: str | None = None, partition: str = "test") -> list[Board]:
    """Group results into boards that score `partition`. With `task`, return only boards with a result of that task."""
    boards = []
    for group in group_comparable(results, partition):
        group.sort(key=lambda result: result.finished)
        for problem_type in {result.problem_type for result in group}:
            board_results = [result for result in group if result.problem_type == problem_type]
            task_name = task or board_results[0].task
            if task_results := [result for result in board_results if result.task == task_name]:
                boards.append(Board(group_into_entries(board_results, task_name), task_results[-1], partition))
    return sorted(boards, key=_get_sort_key)


def select_reproducible_results(results: Iterable[Result], name: str | None) -> list[Result]:
    """Return the successful, verified results that leaderboards show, of the entry or model `name` if it is given."""
    entries = [entry for board in group_into_boards(results) for entry in board.entries if not entry.is_hidden]
    if name:
        require_choice("entry", name, {known for entry in entries for known in (entry.name, entry.first_result.model)})
        named_entries = [entry for entry in entries if entry.name == name]
        entries = named_entries or [entry for entry in entries if entry.first_result.model == name]
    selected = [result for entry in entries for result in entry.results if result.is_ok and result.verified]
    if not selected:
        raise BenchError("There are only submissions and failures, which cannot be reproduced.")
    return selected


def _get_sort_key(board: Board) -> tuple[Any, ...]:
    result = board.latest_result
    return (
        bool(result.label),
        result.task,
        result.split == "spatial",
        result.data.identity,
        result.problem_type != "regression",
    )


def load_boards(
    results_directory: str | Path,
    task: str | None = None,
    *,
    horizons: Sequence[int] = (),
    target: str | None = None,
    split: str | None = None,
    backtest: bool = False,
    years: Sequence[int] = (),
    test: bool = True,
    superseded: bool = False,
    metric: str | None = None,
    by: str | None = None,
    weight: str | None = None,
    with_forecast: bool = False,
) -> list[Board]:
    """Return the boards of the stored results. The filters are the options of `bench.leaderboard`.

    Raises:
        BenchError: No result matches.
    """
    requested_metric = get_metric(metric) if metric else None
    stratification = by and require_choice("value of --by", by.lower(), STRATIFICATIONS)
    weighting = weight and require_choice("value of --weight", weight.lower(), WEIGHTINGS)
    is_backtest = backtest or bool(years)
    results = list(Store(results_directory).load_results().values())
    _require_results(results, results_directory, {"task": task, "target": target, "split": split})
    results = [result for result in results if bool(result.year) == is_backtest]
    results = [result for result in results if target in (None, result.problem_type)]
    replaced_results = _find_replaced_results(results)

    def is_selected(result: Result) -> bool:
        return (
            (not horizons or result.horizon in horizons)
            and (not years or result.year in years)
            and split in (None, result.split)
        )

    boards = []
    withheld_count = 0
    for board in group_into_boards(results, task, "test" if test else "validation"):
        selected = [
            entry for entry in _filter_results(board.entries, is_selected) if test or entry.first_result.verified
        ]
        # Corrected observations put their results on a new board, which supersedes this whole one.
        is_outdated = all(result in replaced_results for entry in selected for result in entry.results)
        visible = [entry for entry in selected if superseded or not (entry.is_hidden or is_outdated)]
        entries = _filter_results(visible, lambda result: not (test and result.is_ok) or result.shows_test)
        filtered_board = replace(
            board,
            entries=entries,
            hidden_count=_count_results(selected) - _count_results(visible),
            requested_horizons=horizons,
            requested_years=years,
            withheld_count=_count_results(visible) - _count_results(entries),
            requested_metric=requested_metric,
            stratification=stratification,
            weighting=weighting,
            needs_weather_forecast=with_forecast,
        )
        withheld_count += filtered_board.withheld_count
        if entries:
            boards.append(filtered_board)
    if not boards and withheld_count:
        raise BenchError(
            f"The matching results in {results_directory} were made with --no-test. Add --no-test to rank them on"
            " validation, or run them again without it to reveal their test metrics."
        )
    if not boards:
        remedy = "Create results with `bench backtest`" if is_backtest else "Backtests need --backtest"
        raise BenchError(f"No result in {results_directory} matches. {remedy}; `bench status` lists the results.")
    return boards


def _require_results(results: Sequence[Result], directory: str | Path, filters: dict[str, str | None]) -> None:
    if not results:
        raise BenchError(f"There are no results in {directory}. Create some with `bench run`.")
    for name, value in filters.items():
        available = sorted({result.identity[name] for result in results})
        if value and value not in available:
            raise BenchError(f"{directory} has no results for the {name} {value}, only for {', '.join(available)}.")


def _find_replaced_results(results: Sequence[Result]) -> set[Result]:
    """Return the results whose year and horizon the current code and data also have, on any board."""

    def get_key(result: Result) -> tuple[str, str, int | None, int]:
        return result.variant, result.data.location, result.year, result.horizon

    successful = [result for result in results if result.is_ok]
    current = select_current(successful, lambda result: (result.variant, result.data.location))
    current_keys = set(map(get_key, current))
    return {result for result in results if result not in current and get_key(result) in current_keys}


def _filter_results(entries: Sequence[Entry], predicate: Callable[[Result], bool]) -> list[Entry]:
    """Return copies of `entries` with only the matching results, and without the entries that have none."""
    filtered = [replace(entry, results=list(filter(predicate, entry.results))) for entry in entries]
    return [entry for entry in filtered if entry.results]


def _count_results(entries: Sequence[Entry]) -> int:
    return sum(len(entry.results) for entry in entries)
