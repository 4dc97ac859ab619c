"""The schema of task files, and loading them."""

import logging
import re
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bench.core import catalog
from bench.core.catalog import StrictModel
from bench.core.errors import BenchError
from bench.data.dates import to_date, to_day
from bench.data.source import Source
from bench.protocol.target import TargetSpec

WINDOW_DAYS = 180
MIN_PERIOD_DAYS = 90
MIN_YEAR = 1850
DEFAULT_HORIZONS = (1, 2, 3, 4, 5, 6)  # in weeks
MAX_HORIZON = 26
REFERENCE_LEAD_DAYS = 42  # the reference sampling leaves room for these days of targets after each window
PERIODS = ("train", "validation", "test")
PROBLEM_TYPES = ("regression", "classification")

log = logging.getLogger(__name__)


def _reject_numeric_date(value: object) -> object:
    if isinstance(value, int | float):  # pydantic would take it for seconds since 1970
        raise ValueError(f"{value} is a number. Write a date such as 2019-12-31.")
    return value


def _validate_task_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise ValueError(f"'{name}' is not a valid directory name. Use up to 80 letters, digits, dots and dashes.")
    return name


Date = Annotated[date, BeforeValidator(_reject_numeric_date)]
ScalingMethod = Literal["robust", "standard", "none"]


class Periods(StrictModel):
    """The first and last date of each period, both inclusive."""

    train: tuple[Date, Date]
    validation: tuple[Date, Date]
    test: tuple[Date, Date]

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        dates = [*self.train, *self.validation, *self.test]
        if dates != sorted(set(dates)):
            raise ValueError(
                "train, validation and test must each be [first day, last day], in order, without overlap."
            )
        max_year = date.today().year + 10
        if dates[0].year < MIN_YEAR or dates[-1].year > max_year:
            raise ValueError(f"{dates[0]} to {dates[-1]} is out of range. Use years from {MIN_YEAR} to {max_year}.")
        return self

    def get_days(self, period: str) -> tuple[int, int]:
        """Return the first and last day of `period`, in days since 1970-01-01."""
        first_date, last_date = getattr(self, period)
        return to_day(first_date), to_day(last_date)


class Scaling(StrictModel):
    """The scaling methods of the weather variables and of the static columns."""

    weather: ScalingMethod = "robust"
    static: ScalingMethod = "standard"


class InputSwitches(StrictModel):
    """Inputs that can be withheld from all models."""

    past_score: bool = True


class ExpectedData(StrictModel):
    """The properties of the task's published data. Data that differ have the provenance "custom"."""

    counties: int | None = None
    variables: tuple[str, ...] | None = None
    samples: dict[Literal["train", "validation", "test"], int] = {}  # noqa: RUF012


class Task(StrictModel):
    """A validated task file. docs/protocol.md describes the protocol that its keys configure."""

    name: Annotated[str, AfterValidator(_validate_task_name)]
    description: catalog.Description = ""
    source: Source = Source()
    target: TargetSpec = TargetSpec()
    sampling: Literal["reference", "weekly"] = "weekly"
    periods: Periods
    scaling: Scaling = Scaling()
    inputs: InputSwitches = InputSwitches()
    horizons: tuple[Annotated[int, Field(ge=1, le=MAX_HORIZON)], ...] = Field(DEFAULT_HORIZONS, min_length=1)
    expect: ExpectedData = ExpectedData()

    @model_validator(mode="after")
    def _check_horizons(self) -> Self:
        if self.sampling == "reference" and 7 * max(self.horizons) > REFERENCE_LEAD_DAYS:
            raise ValueError(f"horizon {max(self.horizons)} is beyond the reference sampling. Set `sampling: weekly`.")
        return self

    @property
    def horizon_count(self) -> int:
        """The number of weekly targets that each sample has. Listing fewer horizons does not change the samples."""
        return max(*DEFAULT_HORIZONS, *self.horizons)

    def get_content(self) -> dict[str, Any]:
        """Return, as JSON values, the settings that determine the samples and inputs for a given panel."""
        content = self.model_dump(mode="json", include={"name", "target", "sampling", "periods", "scaling", "inputs"})
        content["horizon_count"] = self.horizon_count
        return content


def derive_periods(first_day: int, last_day: int) -> Periods:
    """Split a range of days since 1970-01-01. Validation and test get a fifth each, and at most two years.

    They are whole calendar years if the range ends on 31 December and a fifth of it is at least one year.
    """
    first_date = to_date(first_day)
    last_date = to_date(last_day)
    period_days = min((last_day - first_day + 1) // 5, 731)
    if period_days < MIN_PERIOD_DAYS:
        raise BenchError(
            f"The target and the weather variables overlap only from {first_date} to {last_date}."
            f" Fitting and scoring need at least {5 * MIN_PERIOD_DAYS} days."
        )
    if period_days >= 365 and (last_date.month, last_date.day) == (12, 31):
        period_years = period_days // 365
        test_start = date(last_date.year + 1 - period_years, 1, 1)
        validation_start = date(test_start.year - period_years, 1, 1)
    else:
        test_start = to_date(last_day + 1 - period_days)
        validation_start = test_start - timedelta(int(period_days))
    return Periods(
        train=(first_date, validation_start - timedelta(1)),
        validation=(validation_start, test_start - timedelta(1)),
        test=(test_start, last_date),
    )


def parse_date(value: date | str, option: str) -> date:
    """Return the date at the start of `value`. `option` names the value in the error message."""
    try:
        return date.fromisoformat(str(value)[:10].replace("/", "-"))
    except ValueError:
        raise BenchError(f"{option} {value} is not a date. Write it like 2019-12-31.") from None


def list_tasks() -> list[Task]:
    """Return the tasks in the catalogue. An invalid task file is skipped with a warning."""
    tasks = []
    for name in sorted(catalog.list_entries("tasks")):
        try:
            tasks.append(load_task(name))
        except BenchError as error:
            log.warning("Skipped a file that is not a task: %s", error)
    return tasks


def load_task(name: str, overrides: Mapping[str, Any] | None = None) -> Task:
    """Return the task with this name or file path, with `overrides` such as {"scaling.weather": "none"}."""
    path = catalog.find_entry("task", "tasks", name)
    values = catalog.apply_overrides({"name": path.stem, **catalog.read_yaml(path)}, overrides or {})
    task = catalog.validate_config(Task, values, "--set task" if overrides else path)
    if task.source.path:
        data_path = (path.parent / Path(task.source.path).expanduser()).resolve()
        task = task.model_copy(update={"source": task.source.model_copy(update={"path": str(data_path)})})
    return task
