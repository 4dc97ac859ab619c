"""The part of a result's key that stands for code and library versions."""

from collections.abc import Mapping
from pathlib import Path

from bench.core.files import compute_digest
from bench.models.base import Model
from bench.models.presets import Preset
from bench.models.registry import FAMILIES, TRUSTED_LIBRARIES, get_numerical_versions, require_distribution
from bench.models.source_hash import find_imported_modules, summarize_source

FIT_MODULE = "bench.execution.work"  # every forecast is made by this module and those that it imports


def compute_code_digest(preset: Preset, model_class: type[Model]) -> str:
    """Hash the modules that a fit imports from this package, a user's source, and the numerical libraries' versions."""
    settings = model_class.Settings.model_validate(preset.settings)
    estimators = [
        name.replace(":", ".") for name in model_class.list_referenced_classes(settings) if ".py:" not in name
    ]
    roots = [FIT_MODULE, *(base.__module__ for base in model_class.__mro__)]
    roots += [name.rpartition(".")[0] for name in estimators]
    modules = find_imported_modules(roots)
    distributions = [*model_class.libraries, *(TRUSTED_LIBRARIES.get(name.partition(".")[0]) for name in estimators)]
    versions = get_numerical_versions(modules) | {
        name: require_distribution(name, preset.name) for name in distributions if name
    }
    if preset.is_user_model:  # it can import any built-in model
        modules |= find_imported_modules(reference.partition(":")[0] for reference in FAMILIES.values())
    source_digests = {name: summary.digest for name, summary in modules.items() if summary}
    return compute_digest(
        [model_class.__name__, source_digests, preset.source_digest, versions, model_class.get_revision(settings)]
    )


def hash_sources(sources: Mapping[Path, bytes]) -> list[tuple[str, str]]:
    """Return each file's name and hash, which do not depend on its directory."""
    return sorted((path.name, summarize_source(content).digest) for path, content in sources.items())
