"""A study's search space, and the preset that holds its best settings."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from bench.core.catalog import YAML_SUFFIXES, apply_overrides, validate_config
from bench.core.errors import BenchError
from bench.core.files import compute_digest, write_atomically
from bench.execution.planning.specs import ModelSpec
from bench.models.base import Search
from bench.models.presets import NOTEBOOK_FILE, Preset, read_preset
from bench.models.search import ParameterRange
from bench.plugins.loader import ModelLoader

HEADER = "# Written by bench tune. Checksum: "


def read_search_space(spec: ModelSpec) -> dict[str, ParameterRange]:
    """Return the ranges by dotted setting: those of the class's Settings, overridden by the preset's `tune`."""
    name = spec.preset.name
    if spec.members:
        raise BenchError(f"{name} is made from other models, and has no settings to tune. Tune those models.")
    fields = ModelLoader(spec.preset, spec.model_object).model_class.Settings.model_fields
    ranges = {
        setting: asdict(annotation)
        for setting, field in fields.items()
        for annotation in field.metadata
        if isinstance(annotation, Search)
    }
    if spec.model_object is None:
        ranges |= _flatten_ranges(read_preset(spec.request.model).tune)
    if not ranges:
        raise BenchError(
            f"{name} has no search space. Add `tune:` to its preset, or annotate its Settings with bench.Search."
        )
    return {
        setting: validate_config(ParameterRange, values, f"{name}, tune.{setting}")
        for setting, values in ranges.items()
    }


def _flatten_ranges(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    ranges = {}
    for key, value in values.items():
        if not isinstance(value, dict):
            raise BenchError(f"tune.{prefix}{key} is {value!r}. Write {{low: A, high: B}} or {{choices: [A, B]}}.")
        if value.keys() & ParameterRange.model_fields.keys():
            ranges[prefix + key] = value
        else:
            ranges |= _flatten_ranges(value, f"{prefix}{key}.")
    return ranges


def require_replaceable_preset(path: Path) -> None:
    """Raise BenchError unless `path` is a YAML file that is absent, or is as `write_preset` left it."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise BenchError(f"--out is {path}, but a preset is a YAML file. End its name with .yaml.")
    if path.exists():
        header, _, body = path.read_text(encoding="utf-8", errors="replace").partition("\n")
        if header != HEADER + compute_digest(body):
            raise BenchError(
                f"{path} exists, and was edited or not written by bench tune. Move it, or choose another --out."
            )


def write_preset(path: Path, spec: ModelSpec, settings: Mapping[str, Any], description: str) -> None:
    """Write a preset of the model `spec` with `settings`, which are values by dotted path as in --set."""
    require_replaceable_preset(path)
    reference = spec.request.model
    if ":" in reference:
        location, _, class_name = reference.rpartition(":")
        if location == NOTEBOOK_FILE:
            location = "YOUR_FILE.py"
        elif location.endswith(".py"):
            location = os.path.relpath(location, path.parent)
        values: dict[str, Any] = {"model": f"{location}:{class_name}"}
    else:
        values = {"extends": reference}
    overrides = {
        key if key.partition(".")[0] in Preset.model_fields else f"settings.{key}": value
        for key, value in settings.items()
    }
    body = yaml.safe_dump({"description": description} | apply_overrides(values, overrides), sort_keys=False)
    write_atomically(path, f"{HEADER}{compute_digest(body)}\n{body}".encode())
