"""A job: the full specification of one fit."""

from typing import Any

from pydantic import BaseModel, Field

from bench.core.catalog import validate_config
from bench.core.files import compute_digest
from bench.core.labels import add_provenance
from bench.models.presets import Preset
from bench.protocol.folds import Fold
from bench.protocol.task import Task
from bench.storage.schema import DataRecord, JobRecord, RequestRecord


def describe_data(fold: Fold) -> DataRecord:
    """Return the location, hashes and sample counts of a fold's data."""
    dataset = fold.dataset
    sample_counts = dataset.sample_counts | {
        partition: len(fold.scored_samples[partition]) for partition in ("validation", "test")
    }
    if fold.year or fold.holdout_regions:
        sample_counts["train"] = len(fold.fit_samples)
    sample_sets = [fold.fit_samples, *fold.scored_samples.values()] if fold.year else list(dataset.samples.values())
    digests = dataset.panel.compute_digests(dataset.find_last_target_day(sample_sets))
    digests["task"] = compute_digest([dataset.task.get_content(), dataset.states])
    digests[f"samples {fold.year}" if fold.year else "samples"] = compute_digest(
        [samples.compute_digest() for samples in sample_sets]
    )
    return DataRecord(
        location=dataset.location,
        states=dataset.states,
        identity=dataset.identity,
        fingerprint=dataset.fingerprint,
        digests=digests,
        label=dataset.provenance,
        counties=len(dataset.panel.region_ids),
        samples=sample_counts,
        dropped=dataset.dropped_counts,
    )


class Job(BaseModel):
    """One fit, which gives a result for each of its problem types and horizons."""

    task: Task
    data: DataRecord
    preset: Preset
    code: str
    problem_types: tuple[str, ...]
    horizons: tuple[int, ...]  # all of the task's for a joint model, otherwise one
    split: str = "fixed"
    year: int | None = None
    seed: int = 0
    member_keys: tuple[str, ...] = ()  # of the results that an ensemble or a correction is made from
    request: RequestRecord = Field(default_factory=RequestRecord)
    captured_model: Any = Field(default=None, exclude=True, repr=False)  # never stored, because it may hold secrets

    @classmethod
    def from_record(cls, record: JobRecord) -> Job:
        """Return the job of a stored result. Raises BenchError if its task or preset is no longer valid."""
        values = record.model_dump(by_alias=False)
        values["task"]["source"].pop("forecast_trust", None)  # every result of format 2 has it
        return validate_config(cls, values, "The stored job")

    def to_record(self) -> JobRecord:
        """Return the job as a result stores it."""
        return JobRecord.model_validate(self.model_dump(mode="json"))

    def compute_key(self, problem_type: str, horizon: int) -> str:
        """Return the key of one of the job's results."""
        fit_identity = [self.data.digests, self.preset.get_content(), self.code, self.member_keys]
        return compute_digest([*fit_identity, problem_type, self.split, self.year, horizon, self.seed])

    @property
    def outputs(self) -> list[tuple[str, int]]:
        """The problem type and horizon of each result."""
        return [(problem_type, horizon) for problem_type in self.problem_types for horizon in self.horizons]

    @property
    def keys(self) -> list[str]:
        return [self.compute_key(*output) for output in self.outputs]

    @property
    def budget(self) -> float:
        """The seconds for the fit. Zero for a baseline or an ensemble, which run in the command's own process."""
        return 0 if self.member_keys else (self.preset.budget or 0) * len(self.horizons)

    @property
    def title(self) -> str:
        fields = [self.preset.name, " and ".join(self.problem_types), str(self.year or self.split)]
        fields.append(f"week {self.horizons[0]}" if len(self.horizons) == 1 else "all weeks")
        if self.preset.weather == "observed":
            fields.append("oracle")
        if self.seed:
            fields.append(f"seed {self.seed}")
        if self.request.variant:
            fields.append(f"variant {self.request.variant}")
        return f"{add_provenance(self.task.name, self.data.label)}: {', '.join(fields)}"

    def to_row(self) -> dict[str, Any]:
        """Return the job as a dry run lists it."""
        return {
            "task": self.task.name,
            "label": self.data.label,
            "model": self.preset.name,
            "budget": self.budget,
            "target": ",".join(self.problem_types),
            **self.model_dump(include={"split", "year", "horizons", "seed"}),
            "title": self.title,
        }
