"""Resolving the models of a grid to their settings, code digests and members."""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.execution.environment import get_memory_limit
from bench.execution.planning.grid import Grid, select_overrides
from bench.execution.planning.keys import compute_code_digest, hash_sources
from bench.execution.process import Failure, Limits, run_in_child
from bench.models.base import Model
from bench.models.loading import FILE_MODULE_PREFIX
from bench.models.presets import NOTEBOOK_FILE, Preset, complete_preset, get_preset_name, read_preset
from bench.plugins.loader import ModelLoader
from bench.plugins.recording import Recorder
from bench.plugins.redaction import redact_text
from bench.protocol.task import Task
from bench.storage.schema import RequestRecord

if TYPE_CHECKING:
    from bench.plugins.capture import CapturedModel

IMPORT_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class ModelSpec:
    """A model that is ready to be fitted."""

    preset: Preset
    code: str  # see `compute_code_digest`
    request: RequestRecord
    joint: bool = False
    serves_both: bool = False  # one fit serves regression and classification
    members: tuple[ModelSpec, ...] = ()
    model_object: type[Model] | CapturedModel | None = None  # where the user gave a class, and not a name

    def supports(self, problem_type: str) -> bool:
        """Return True if the model and its members support `problem_type`. A correction supports regression only."""
        if self.preset.correction != "none" and problem_type != "regression":
            return False
        return problem_type in self.preset.targets and all(member.supports(problem_type) for member in self.members)

    def get_fit_horizons(self, horizon: int, task: Task) -> tuple[int, ...]:
        """Return the horizons, in weeks, that a fit for `horizon` forecasts."""
        return tuple(range(1, task.horizon_count + 1)) if self.joint else (horizon,)

    def iterate_lineage(self) -> Iterator[ModelSpec]:
        """Yield this spec, and then its members recursively."""
        yield self
        for member in self.members:
            yield from member.iterate_lineage()

    def list_base_models(self) -> list[ModelSpec]:
        """Return the specs in the lineage that have no members, and so need a fit."""
        return [spec for spec in self.iterate_lineage() if not spec.members]


def resolve_specs(grid: Grid, *, in_process: bool = False) -> list[ModelSpec]:
    """Return a spec per model of `grid`. Users' code is imported in a child process, unless `in_process` is True."""
    specs = [_resolve_spec(grid, model, (), in_process) for model in grid.models]
    prefixes = _collect_override_prefixes(specs)
    for key in grid.set:
        if not key.startswith(tuple(f"{prefix}." for prefix in prefixes)):
            raise BenchError(f"--set {key}: start the key with one of {', '.join(sorted(prefixes))} and a dot.")
    code_by_preset: dict[str, str] = {}
    for spec in specs:
        if code_by_preset.setdefault(compute_digest(spec.preset.get_content()), spec.code) != spec.code:
            raise BenchError(f"Two different models are named {spec.preset.name}. Rename one.")
    return specs


def find_usable_keys(grid: Grid) -> set[str]:
    """Return the keys of `grid.set` that apply to the task, a model of the grid, or a member of one."""
    specs = [_resolve_spec(grid, model, (), in_process=False) for model in grid.models]
    key_prefixes = tuple(f"{prefix}." for prefix in _collect_override_prefixes(specs))
    return {key for key in grid.set if key.startswith(key_prefixes)}


def _collect_override_prefixes(specs: list[ModelSpec]) -> set[str]:
    names = [lineage_spec.preset.name for spec in specs for lineage_spec in spec.iterate_lineage()]
    return {"task", *(prefix for name in names for prefix in _get_override_prefixes(name))}


def _get_override_prefixes(name: str) -> tuple[str, str]:
    """Return the prefixes of a model's --set keys, which may omit the directory of its file."""
    return Path(name).name, name


def get_reference(model: str | type) -> str:
    """Return the `module:Class` or `file.py:Class` under which results name a class. A name is returned as it is."""
    if isinstance(model, str):
        return model
    if not (isinstance(model, type) and issubclass(model, Model)):
        raise BenchError(f"{model!r} is not a model. Give a name, or a subclass of bench.Model (not an instance).")
    module = sys.modules.get(model.__module__)
    if model.__module__ == "__main__" or getattr(module, model.__name__, None) is not model:
        return f"{NOTEBOOK_FILE}:{model.__name__}"
    if module and model.__module__.startswith(FILE_MODULE_PREFIX):
        return f"{module.__file__}:{model.__name__}"
    return f"{model.__module__}:{model.__name__}"


def _resolve_spec(grid: Grid, model: str | type, ancestor_names: tuple[str, ...], in_process: bool) -> ModelSpec:
    reference = get_reference(model)
    name = get_preset_name(reference)
    if name in ancestor_names:
        raise BenchError(f"{name} is among its own members. Remove it from `members`.")
    overrides = {
        key: value
        for prefix in _get_override_prefixes(name)
        for key, value in select_overrides(prefix, grid.set).items()
    }
    requested_overrides = {f"{name}.{key}": value for key, value in overrides.items() if key != "correction"}
    preset = read_preset(reference)
    if preset.members:
        preset = complete_preset(preset, None, overrides, grid.budget)
        members = tuple(_resolve_spec(grid, member, (*ancestor_names, name), in_process) for member in preset.members)
        requested_overrides |= {key: value for member in members for key, value in member.request.set.items()}
        budget = next((member.request.budget for member in members if member.request.budget), None)
        uncorrected = preset.model_copy(update={"correction": "none"})
        spec = _make_derived_spec(
            uncorrected, members, RequestRecord(model=reference, set=requested_overrides, budget=budget)
        )
    else:
        spec = _resolve_model(preset, None if isinstance(model, str) else model, overrides, grid.budget, in_process)
        preset = spec.preset
        request = spec.request.model_copy(update={"model": reference, "set": requested_overrides})
        spec = replace(spec, preset=preset.model_copy(update={"correction": "none"}), request=request)
    if preset.correction == "none":
        return spec
    corrected_request = spec.request.model_copy(
        update={"set": requested_overrides | {f"{name}.correction": preset.correction}}
    )
    return _make_derived_spec(preset, (spec,), corrected_request)


def _resolve_model(
    preset: Preset,
    model_class: type[Model] | None,
    overrides: Mapping[str, Any],
    budget: float | None,
    in_process: bool,
) -> ModelSpec:
    if in_process or not preset.is_user_model:
        return replace(_describe_model(ModelLoader(preset, model_class), overrides, budget), model_object=model_class)
    from bench.plugins.capture import capture_model

    captured = capture_model(model_class) if model_class else None
    with tempfile.TemporaryDirectory() as directory:
        work = partial(_describe_in_child, preset, captured, overrides, budget)
        spec = run_in_child(work, Path(directory), Limits(1, get_memory_limit(), IMPORT_TIMEOUT_SECONDS))
    if isinstance(spec, Failure):
        if spec.status == "error":
            raise BenchError(spec.message)
        raise BenchError(f"Importing {preset.name} failed ({spec.status}). Run the file with Python to see why.")
    return replace(spec, model_object=captured)


def _describe_in_child(
    preset: Preset,
    captured: CapturedModel | None,
    overrides: Mapping[str, Any],
    budget: float | None,
    directory: Path,
    threads: int,
) -> ModelSpec:
    recorder = Recorder(directory)
    recorder.start()
    loader = ModelLoader(preset, captured)
    source_digest = compute_digest([captured and captured.digest, hash_sources(recorder.sources)])
    loader.preset = preset.model_copy(update={"source_digest": source_digest})
    spec = _describe_model(loader, overrides, budget)
    # A default that holds a global's value is not stored. The model's class supplies it again.
    explicit_keys = {*preset.settings, *(key.partition(".")[0] for key in overrides)}
    settings = {
        key: value
        for key, value in spec.preset.settings.items()
        if key in explicit_keys or redact_text(str(value)) == str(value)
    }
    return replace(spec, preset=spec.preset.model_copy(update={"settings": settings}))


def _describe_model(loader: ModelLoader, overrides: Mapping[str, Any], budget: float | None) -> ModelSpec:
    model_class = loader.model_class
    with loader.activate() if loader.preset.is_user_model else nullcontext():
        preset = complete_preset(loader.preset, model_class, overrides, budget)
        has_default_budget = (
            not budget or preset.budget == complete_preset(loader.preset, model_class, overrides).budget
        )
        request = RequestRecord(budget=None if has_default_budget else preset.budget)
        serves_both = model_class.serves_both(model_class.Settings.model_validate(preset.settings))
        return ModelSpec(preset, compute_code_digest(preset, model_class), request, model_class.joint, serves_both)


def _make_derived_spec(preset: Preset, members: tuple[ModelSpec, ...], request: RequestRecord) -> ModelSpec:
    """Return the spec of an ensemble or a bias correction of `members`."""
    derived_fields: dict[str, Any] = {
        "sees": tuple(sorted({input_name for member in members for input_name in member.preset.sees or ()}))
    }
    derived_fields["budget"] = sum(member.preset.budget or 0 for member in members) or None
    if any(member.preset.weather == "observed" for member in members):
        derived_fields["weather"] = "observed"
    if preset.correction == "none":
        derived_fields["settings"] = {member.preset.name: member.preset.get_content() for member in members}
    else:
        derived_fields["settings"] = members[0].preset.settings
    code = compute_digest([member.code for member in members])
    return ModelSpec(preset.model_copy(update=derived_fields), code, request, members=members)
