"""Presets: a model family with its settings, under the name that `--model` takes."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, SerializerFunctionWrapHandler, model_serializer, model_validator

from bench.core import catalog
from bench.core.catalog import Seconds, StrictModel
from bench.core.errors import BenchError, require_choice
from bench.models.base import Model
from bench.models.registry import list_plugins

DEFAULT_BUDGET_SECONDS = 60.0
INTERNAL_KEYS = ("origin", "source_digest", "stored")
NON_CONTENT_KEYS = ("description", "model", "targets", "forecast_seconds", "stored", "source_digest")
NOTEBOOK_FILE = "bench_notebook.py"  # the file in which a result stores the source of a class that has no file
REFERENCE_MODELS = ("persistence", "transition")  # skill is measured against these

log = logging.getLogger(__name__)


class Preset(StrictModel):
    """A validated file from `configs/`.

    Attributes:
        model: A family's name, `file.py:Class` or `package.module:Class`.
        members: In place of `model`, the presets whose forecasts an ensemble combines.
        correction: The bias correction of a regression model.
        sees: The inputs besides the window. None means the model class's. "pretrained" adds no input: it marks
            weights that were fitted on other data.
        weather: "observed" gives the true future weather to a model that sees "scenarios", which makes it an oracle.
        targets: The supported problem types.
        budget: The seconds for one horizon's fit.
        max_samples: The maximum number of training samples.
        forecast_seconds: The time limit for forecasting 1,000 samples, in addition to the budget.
        settings: The values for the model class's `Settings`.
        tune: The ranges that `bench tune` searches, by setting. They do not affect a run, and are not stored.
        origin: Distinguishes presets with the same name: the model's file, or the preset's own file if it shadows a
            shipped preset.
        source_digest: The hash of a user's model when the job was planned.
        stored: The directory of stored source that a restored preset runs from.
    """

    name: str
    description: catalog.Description = ""
    model: str | None = None
    members: tuple[str, ...] = ()
    correction: Literal["none", "variance", "quantile"] = "none"
    sees: tuple[Literal["history", "neighbours", "dense", "scenarios", "all regions", "pretrained"], ...] | None = None
    weather: Literal["scenarios", "observed"] = "scenarios"
    targets: tuple[Literal["regression", "classification"], ...] = ("regression", "classification")
    budget: Seconds | None = DEFAULT_BUDGET_SECONDS
    max_samples: PositiveInt | None = None
    forecast_seconds: PositiveFloat = 0.5
    settings: dict[str, Any] = {}  # noqa: RUF012
    tune: dict[str, Any] = Field(default_factory=dict, exclude=True)
    origin: str | None = None
    source_digest: str | None = None
    stored: str | None = None

    @model_serializer(mode="wrap")
    def _omit_empty_internal_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Most presets need none of these keys, and should not show them."""
        return {key: value for key, value in serialize(self).items() if value or key not in INTERNAL_KEYS}

    @model_validator(mode="after")
    def _check_model_or_members(self) -> Self:
        if bool(self.model) == bool(self.members):
            raise ValueError("set either 'model' or 'members'.")
        return self

    @property
    def is_user_model(self) -> bool:
        """True if `model` is a class reference, and not a built-in family."""
        return ":" in str(self.model)

    def get_content(self) -> dict[str, Any]:
        """Return the values that determine the forecasts, besides the code. Paths are excluded."""
        return self.model_dump(mode="json", exclude=set(NON_CONTENT_KEYS))


def list_presets() -> list[Preset]:
    """Return the presets as written, without importing a model. An invalid file is skipped with a warning."""
    presets = []
    for name in sorted({*catalog.list_entries("configs"), *list_plugins()}):
        try:
            presets.append(read_preset(name))
        except BenchError as error:
            log.warning("Skipped a file that is not a preset: %s", error)
    return presets


def read_preset(model: str) -> Preset:
    """Return the preset for a name, a YAML file or a class reference, without its model's defaults."""
    values, location = _read_preset_values(model)
    return catalog.validate_config(Preset, values, location)


def get_preset_name(model: str) -> str:
    """Return a model's name in results and in --set. A file's path is relative, so that it is portable."""
    if model.lower().endswith(catalog.YAML_SUFFIXES):
        return Path(model).stem
    location, _, class_name = model.rpartition(":")
    if Path(location).name == NOTEBOOK_FILE:
        return class_name
    if location.endswith(".py"):
        return f"{os.path.relpath(os.path.realpath(location))}:{class_name}"
    return model


def complete_preset(
    preset: Preset, model_class: type[Model] | None, overrides: Mapping[str, Any], budget: float | None = None
) -> Preset:
    """Return `preset` with overrides applied, and with the defaults of its model class.

    Args:
        preset: The preset as written.
        model_class: None for an ensemble.
        overrides: Values by dotted path, which starts with a key of the preset or with a setting of the model.
        budget: In seconds. If given, it replaces the preset's.
    """
    location = f"--set {preset.name}" if overrides else preset.name
    values = _apply_overrides(preset, model_class, overrides)
    if budget:
        values["budget"] = budget
    preset = catalog.validate_config(Preset, values, location)
    if not model_class:
        return preset
    needs_budget = preset.is_user_model or not model_class.is_lightweight
    completed = {
        "settings": catalog.validate_config(model_class.Settings, preset.settings, location).model_dump(mode="json"),
        "sees": sorted(model_class.sees if preset.sees is None else preset.sees),
        "targets": [problem_type for problem_type in preset.targets if problem_type in model_class.targets],
        "budget": (preset.budget or DEFAULT_BUDGET_SECONDS) if needs_budget else None,
    }
    if not completed["targets"]:
        raise BenchError(
            f"{preset.name} supports no problem type. Set its `targets` to regression, classification or both."
        )
    return catalog.validate_config(Preset, preset.model_dump() | completed, location)


def _apply_overrides(preset: Preset, model_class: type[Model] | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the unvalidated values of `preset` with `overrides` applied."""
    values = preset.model_dump()
    preset_keys = set(Preset.model_fields) - {"name", "description", "model", "settings", "tune", *INTERNAL_KEYS}
    settings_keys = set(model_class.Settings.model_fields) if model_class else set()
    if not model_class or "scenarios" not in (preset.sees or model_class.sees):
        preset_keys.remove("weather")
    if model_class and overrides:
        with suppress(BenchError):  # the overrides may complete the settings
            # Validation resolves aliases, so that an override replaces a setting under any of its names.
            settings = catalog.validate_config(model_class.Settings, preset.settings, preset.name)
            values["settings"] = settings.model_dump(mode="json", exclude_unset=True)
    for path, value in overrides.items():
        key = require_choice(f"{preset.name} setting", path.partition(".")[0], preset_keys | settings_keys)
        values = catalog.apply_overrides(values, {path if key in preset_keys else f"settings.{path}": value})
    return values


def _read_preset_values(model: str, descendants: tuple[str, ...] = ()) -> tuple[dict[str, Any], object]:
    """Return a preset's unvalidated values, and its location for error messages. `descendants` extend it."""
    name = get_preset_name(model)
    if ":" in model:
        return {"name": name, "model": _resolve_reference(model, Path.cwd())}, model
    if model.endswith(".py"):
        raise BenchError(f"{model} is a file. Name the model's class too, as in {model}:MyModel.")
    if not model.lower().endswith(catalog.YAML_SUFFIXES) and model not in catalog.list_entries("configs"):
        plugins = list_plugins()
        require_choice("model", model, [*catalog.list_entries("configs"), *plugins])
        return {"name": name, "model": plugins[model], "description": f"Plug-in {plugins[model]}"}, model
    path = catalog.find_entry("model", "configs", model)
    values = catalog.read_yaml(path) | {"name": name}
    if base_name := values.pop("extends", None):
        if base_name in (*descendants, name):
            raise BenchError(f"{path}: {base_name} extends itself. Rename the new preset.")
        base_values, _ = _read_preset_values(str(base_name), (*descendants, name))
        values = catalog.apply_overrides(base_values, catalog.flatten_config(values))
    if isinstance(values.get("model"), str):
        values["model"] = _resolve_reference(values["model"], path.parent, Path.cwd())
        values["origin"] = get_preset_name(values["model"]) if ".py:" in values["model"] else None
    shipped_path = catalog.get_shipped_directory() / "configs" / f"{name}.yaml"
    if shipped_path.exists() and catalog.read_yaml(path) != catalog.read_yaml(shipped_path):
        if name in REFERENCE_MODELS:
            raise BenchError(f"{path} would redefine {name}, which skill is measured against. Rename the file.")
        values["origin"] = os.path.relpath(path)
    return values, path


def _resolve_reference(reference: str, *directories: Path) -> str:
    """Make the path in `file.py:Class` absolute, so that a worker process finds the file."""
    location, _, class_name = reference.rpartition(":")
    for directory in directories:
        if location.endswith(".py") and (directory / location).is_file():
            return f"{(directory / location).resolve()}:{class_name}"
    return reference
