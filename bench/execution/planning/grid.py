"""A grid of choices, from the options of a command or from a sweep file."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from bench.core.catalog import Names, Seconds, StrictModel, to_list, validate_config
from bench.core.errors import BenchError, require_choice
from bench.protocol.folds import SPLITS
from bench.protocol.task import PROBLEM_TYPES, Task, load_task

DEFAULT_MODELS = ("persistence", "lightgbm", "autogluon")


def _parse_integer_ranges(value: Any, number_pattern: str, expectation: str) -> tuple[int, ...]:
    integers: set[int] = set()
    for item in to_list(value):
        match = re.fullmatch(rf"({number_pattern})(?:\s*-\s*({number_pattern}))?", str(item))
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise BenchError(f"'{item}' is not {expectation}.")
        integers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(integers))


def parse_horizons(value: Any) -> tuple[int, ...]:
    """Return sorted horizons from 3, "1-6", "1,3" or a list. "all" gives (), which selects the task's horizons."""
    if [str(item).lower() for item in to_list(value)] == ["all"]:
        return ()
    return _parse_integer_ranges(value, r"[1-9]\d?", "a horizon. Give weeks ahead, like 3, 1-6 or 1,3")


def parse_years(value: Any) -> tuple[int, ...]:
    """Return sorted years from 2016, "2014-2018", "2014,2016" or a list."""
    return _parse_integer_ranges(value, r"\d{4}", "a range of years. Write --years like 2016 or 2014-2018")


class Grid(StrictModel):
    """The values whose Cartesian product gives a plan's results. The fields are the keys of a sweep file."""

    tasks: Names = Field(min_length=1)
    models: Annotated[tuple[Any, ...], BeforeValidator(to_list)] = Field(default=DEFAULT_MODELS, min_length=1)
    targets: Names = Field(default=PROBLEM_TYPES, min_length=1)
    splits: Names = Field(default=("fixed",), min_length=1)
    horizons: Annotated[tuple[int, ...], BeforeValidator(parse_horizons)] = ()  # by default, the task's
    seeds: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], BeforeValidator(to_list)] = Field(
        default=(0,), min_length=1
    )
    years: Annotated[tuple[int, ...], BeforeValidator(parse_years)] = ()  # of a backtest
    budget: Seconds | None = None
    states: Names = ()
    data: str | None = None
    set: dict[str, Any] = {}  # noqa: RUF012
    variant: str | None = None  # the name that a sweep gives to `set`

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        for problem_type in self.targets:
            require_choice("target", problem_type, PROBLEM_TYPES)
        for split in self.splits:
            require_choice("split", split, SPLITS)
            if self.years and split != "fixed":
                raise BenchError(f"A backtest has its own folds, and takes no split {split}. Set `splits: [fixed]`.")
        return self

    def load_task(self, name: str) -> Task:
        """Return the task `name` with the grid's `task.*` overrides."""
        return load_task(name, select_overrides("task", self.set))


def select_overrides(prefix: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the --set values whose keys start with `prefix` ("task" or a model's name), without that prefix."""
    return {key.removeprefix(f"{prefix}."): value for key, value in overrides.items() if key.startswith(f"{prefix}.")}


def make_grid(task: str, **choices: Any) -> Grid:
    """Return the grid for the options of `run`. An option that is None or absent takes its default."""
    field_names = {"horizon": "horizons", "target": "targets", "split": "splits", "seed": "seeds", "settings": "set"}
    values = {field_names.get(name, name): value for name, value in choices.items() if value is not None}
    if "data" in values:
        values["data"] = str(values["data"])
    return validate_config(Grid, {"tasks": [task], **values}, "Options")
