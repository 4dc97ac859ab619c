"""Running a job. Threads, child processes and cluster workers all call this module."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import polars as pl

from bench.core.errors import BenchError
from bench.core.files import list_files
from bench.core.text import to_csv_bytes, to_json_value
from bench.execution.fit import EnsembleFit, FitOptions, FoldFit, StoredFit, fit_on_fold
from bench.execution.job import Job, describe_data
from bench.execution.outcomes import make_failure_outcomes, make_outcome, make_region_file
from bench.execution.planning.keys import compute_code_digest
from bench.execution.planning.specs import ModelSpec
from bench.metrics.forecast import Forecast
from bench.models.base import Model
from bench.models.loading import use_stored_source
from bench.models.registry import get_numerical_versions
from bench.plugins.loader import ModelLoader, collect_sources
from bench.plugins.recording import Recorder
from bench.plugins.redaction import redact_text, register_globals
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.storage.mlflow_database import read_model_logs
from bench.storage.result import CURVES_FILE, SOURCE_DIRECTORY, Outcome, Result


def run_job(job: Job, directory: Path, thread_count: int) -> list[Outcome]:
    """Fit a job's model in this process, with `directory` as its working directory, and score each output."""
    dataset = Dataset.load(job.task, job.data.location, job.data.states)
    fold = make_fold(dataset, job.split, job.seed, job.year)
    if describe_data(fold).digests != job.data.digests:
        raise BenchError(
            f"The data at {job.data.location} (fingerprint {dataset.fingerprint}) is not what the job was"
            f" planned on ({job.data.fingerprint}). Give every worker the same files, and run again."
        )
    recorder = Recorder(directory)
    if job.preset.stored:
        use_stored_source(Path(job.preset.stored))
    if job.preset.is_user_model:
        recorder.start()
    loader = ModelLoader(job.preset, job.captured_model)
    if loader.uses_user_code and not job.preset.is_user_model:
        recorder.start()
    recorder.record_named_files(_iterate_leaves(job.preset.settings))
    recorder.record_named_files(job.captured_model.named_files if job.captured_model else ())
    model_class = loader.model_class
    code_digest = compute_code_digest(job.preset, model_class)
    if job.code not in ("", code_digest):
        raise BenchError(f"The code or libraries of {job.preset.name} differ from those that were planned. Run again.")
    job = job.model_copy(update={"code": code_digest})
    serves_both = model_class.serves_both(model_class.Settings.model_validate(job.preset.settings))
    spec = ModelSpec(job.preset, job.code, job.request, model_class.joint, serves_both)
    options = FitOptions(job.problem_types, job.horizons[-1], job.seed, thread_count, directory)
    fit = fit_on_fold(spec, fold, options, loader)
    started = monotonic()
    forecasts = _forecast_partitions(job, fit)
    fit.metadata.forecast_seconds = monotonic() - started
    model = fit.predictor.model
    parameters, points = read_model_logs(directory)
    files = make_region_file(dataset.panel) | _collect_model_files(model, points)
    if loader.uses_user_code:
        with loader.activate():
            register_globals()
            files |= {
                f"{SOURCE_DIRECTORY}/{name}": content
                for name, content in collect_sources(recorder, job.captured_model).items()
            }
        for name in get_numerical_versions(list(sys.modules)):
            recorder.record("read", f"library:{name}")
    notes = to_json_value(parameters | model.notes, format_text=_to_redacted_text)
    return _make_outcomes(job, fit, forecasts, notes, files)


def run_ensemble_job(job: Job, member_results: Sequence[Result | None]) -> list[Outcome]:
    """Fit an ensemble or a bias correction to the stored forecasts of its members."""
    members = []
    for result in member_results:
        if result is None or not result.is_ok:
            cause = "a member's result is missing. Run its members again"
            if result:
                cause = f"member '{result.model}' has status '{result.status}'. See {result.directory / 'log.txt'}"
            message = f"Cannot build '{job.preset.name}': {cause}."
            return make_failure_outcomes(job, "member-failed", message, message.encode())
        members.append(result)
    options = FitOptions(job.problem_types, job.horizons[0])
    fit = EnsembleFit([StoredFit(member) for member in members], job.preset.correction, options)
    fit.metadata.made_from = [member.id for member in members]
    log = "Made from:\n" + "".join(f"{member.directory.name}\n" for member in members)
    files = {"regions.parquet": (members[0].directory / "regions.parquet").read_bytes(), "log.txt": log.encode()}
    (outcome,) = _make_outcomes(job, fit, _forecast_partitions(job, fit), fit.combiner.notes, files)
    outcome.result.dependencies = {name: state for member in members for name, state in member.dependencies.items()}
    return [outcome]


def _forecast_partitions(job: Job, fit: FoldFit) -> dict[tuple[str, str], Forecast]:
    """Return the forecasts by problem type and scored partition."""
    return {
        (problem_type, partition): fit.get_forecast(partition, problem_type)
        for problem_type in job.problem_types
        for partition in fit.scored_partitions
    }


def _make_outcomes(
    job: Job, fit: FoldFit, forecasts: dict[tuple[str, str], Forecast], notes: dict[str, Any], files: dict[str, bytes]
) -> list[Outcome]:
    outcomes = []
    for problem_type, horizon in job.outputs:
        partitions = {
            partition: (
                fit.get_sample_rows(partition, horizon),
                forecasts[problem_type, partition].select_horizon(horizon),
            )
            for partition in fit.scored_partitions
        }
        table = fit.get_transition_table(horizon)
        outcomes.append(make_outcome(job, problem_type, horizon, partitions, fit.metadata, notes, files, table))
    return outcomes


def _iterate_leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iterate_leaves(child)
    else:
        yield value


def _collect_model_files(model: Model, points: list[tuple[str, int, float]]) -> dict[str, bytes]:
    """Return a model's tables, files and curves by relative path. `points` are those that it logged to MLflow."""
    for name in (*model.tables, *model.files):
        if not re.fullmatch(r"\w[\w .+=-]{0,99}", str(name)):
            raise BenchError(
                f"'{name}' cannot name a table or a file of a model. Use letters, digits, dots and dashes."
            )
    files = {f"{name}.csv": to_csv_bytes(pl.DataFrame(table, strict=False)) for name, table in model.tables.items()}
    for name, content in model.files.items():
        if isinstance(content, bytes):
            files[f"files/{name}"] = content
        elif Path(content).is_dir():
            files |= {
                f"files/{name}/{path.relative_to(content)}": path.read_bytes() for path in list_files(Path(content))
            }
        else:
            files[f"files/{name}"] = Path(content).read_bytes()
    if model.curves or points:
        schema = {"name": pl.String, "step": pl.Int64, "value": pl.Float64}
        files[CURVES_FILE] = to_csv_bytes(pl.DataFrame([*model.curves, *points], schema, orient="row"))
    return files


def _to_redacted_text(value: object) -> str:
    return redact_text(str(value))
