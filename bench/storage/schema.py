"""The frozen schema of result.json.

These classes do not embed the live Task or Preset, so that changing one of those cannot make a stored result
unreadable. A change to a stored name needs a new format, with a step in `migrations`.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

FORMAT = 3


class Record(BaseModel):
    """Keys that no reader needs are kept as they are. An alias is a field's stored name."""

    model_config = ConfigDict(extra="allow", validate_by_name=True, serialize_by_alias=True)


class SourceRecord(Record):
    """The fields of a task's `source` that readers of a result need."""

    download: str | None
    weather: bool
    region_scheme: str

    @property
    def has_us_counties(self) -> bool:
        return self.region_scheme == "us-counties" or self.download is not None


class ScalingRecord(Record):
    """A task's scaling methods."""

    weather: str
    static: str


class InputsRecord(Record):
    """Which inputs a task allows."""

    past_score: bool


class TargetRecord(Record):
    """The scale and classes of a task's target."""

    column: str
    labels: tuple[str, ...]
    drought_class: int
    publication_lag: int


class TaskRecord(Record):
    """The task as it was when the job ran."""

    name: str
    source: SourceRecord
    target: TargetRecord
    sampling: str
    periods: dict[str, tuple[str, str]]
    scaling: ScalingRecord
    inputs: InputsRecord

    def get_content(self) -> dict[str, Any]:
        """Return the settings that decide the samples and inputs, given the data."""
        return self.model_dump(mode="json", include={"name", "target", "sampling", "periods", "scaling", "inputs"})


class PresetRecord(Record):
    """The model's preset, with all settings completed."""

    name: str
    model: str | None
    correction: str
    weather: str
    budget: float | None
    settings: dict[str, Any]
    origin: str | None = None

    def get_content(self) -> dict[str, Any]:
        """Return the settings that decide the forecasts, given the code."""
        exclude = {"description", "model", "targets", "forecast_seconds", "stored", "source_digest"}
        return self.model_dump(mode="json", exclude=exclude)


class DataRecord(Record):
    """The data that a job was fitted and scored on."""

    location: str
    states: tuple[str, ...]
    identity: str  # equal for the same task content, data and samples
    fingerprint: str  # of the data up to the task's last target
    digests: dict[str, str]  # of the task, the samples and each year of data that the fold can reach
    label: str  # "simulated", "custom", both or empty
    region_count: int = Field(alias="counties")
    samples: dict[str, int]
    dropped: dict[str, int]


class RequestRecord(Record):
    """What the user typed, for the entry's name and for the command that repeats it."""

    task: str = ""
    model: str = ""
    set: dict[str, Any] = Field(default_factory=dict)
    budget: float | None = None  # where it is not the preset's own
    file: str | None = None  # of a submission
    variant: str | None = None  # of a sweep
    horizons: tuple[int, ...] = ()  # of --horizon, for a joint model, which fits all horizons regardless


class JobRecord(Record):
    """The full specification of the fit that made a result."""

    task: TaskRecord
    data: DataRecord
    preset: PresetRecord
    code: str
    problem_types: tuple[str, ...] = Field(alias="targets")
    horizons: tuple[int, ...]
    split: str
    year: int | None = None
    seed: int
    member_keys: tuple[str, ...] = Field(alias="parents")
    request: RequestRecord


class FitMetadata(Record):
    """What the harness knows of a fit. A model's own notes are stored apart."""

    seconds: float | None = None  # per horizon, like the budget
    forecast_seconds: float | None = None
    clock_cut: bool = False
    clipped: int = 0
    threads: int = 1
    samples: int | None = None
    task_samples: int | None = None  # before any were added or left out
    tuning_samples: int | None = None
    saw: list[str] = Field(default_factory=list)
    made_from: list[str] = Field(default_factory=list)  # the ids of an ensemble's members


class ResultRecord(Record):
    """The content of result.json."""

    format: int = FORMAT
    key: str
    id: str = ""  # of this attempt at the key
    status: str = "ok"
    error: str | None = None
    finished: str = ""
    replaces: list[str] = Field(default_factory=list)
    task: str
    label: str
    model: str
    problem_type: str = Field(alias="target")
    split: str
    year: int | None = None
    horizon: int
    seed: int
    verified: bool = True
    tuned_on: str
    metrics: dict[str, Any] = Field(default_factory=dict)  # numbers, or None where one is undefined
    rows: dict[str, tuple[int, int]] = Field(default_factory=dict)  # each partition's offset and length in the table
    fit: FitMetadata = Field(default_factory=FitMetadata)
    notes: dict[str, Any] = Field(default_factory=dict)
    dependencies: dict[str, str] = Field(default_factory=dict)  # the state of each file and variable that the fit read
    files: dict[str, str] | None = None  # the hash of each file that the harness wrote; None before format 3
    job: JobRecord
    environment: dict[str, Any]
