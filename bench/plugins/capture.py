"""Sending a model class to a child process as it is in the caller's memory.

cloudpickle sends what has no importable module. The child imports local modules from disk, and then applies each
attribute that differs in the caller, such as `config.SHIFT = 1.0`. The payload may hold secrets and is never stored.
"""

import importlib
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from importlib.machinery import PathFinder
from multiprocessing.reduction import ForkingPickler
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.models.loading import find_local_modules, is_library
from bench.plugins.hashing import ObjectHasher, iterate_attributes
from bench.plugins.source import extract_source

FUNCTION_ATTRIBUTES = ("__code__", "__defaults__", "__kwdefaults__")

type AttributePath = tuple[str, ...]  # a module's name, and then attribute names


@dataclass(frozen=True)
class CapturedModel:
    """A pickled model class, with the state of the local modules that it refers to."""

    digest: str
    source: str | None  # the definitions without any value, where the class has no importable module
    named_files: list[str]  # the existing files that its values and literals name
    importable_modules: set[str]
    payload: bytes = field(repr=False)
    attributes: dict[AttributePath, tuple[str, bytes]] = field(repr=False)  # the hash and pickle of each

    def restore(self) -> Any:
        """Return the class. This modifies imported modules, so call it in a child process only."""
        for path, (expected_hash, content) in self.attributes.items():
            module_name, *parents, name = path
            try:
                owner = reduce(getattr, parents, importlib.import_module(module_name))
                value = getattr(owner, name, None) if name in FUNCTION_ATTRIBUTES else vars(owner).get(name)
                if ObjectHasher(self.importable_modules).compute_hash(value) != expected_hash:
                    setattr(owner, name, pickle.loads(content))
            except Exception as error:
                raise BenchError(
                    f"Cannot restore {'.'.join(path)} in the fit's process ({type(error).__name__})."
                    f" If {module_name} was edited after it was imported, reload it."
                ) from error
        # multiprocessing pickles functions by name, which fails for those that were sent by value.
        ForkingPickler.reducer_override = _reduce_by_value  # type: ignore[method-assign, assignment]
        return pickle.loads(self.payload)


def _reduce_by_value(pickler: ForkingPickler, value: Any) -> Any:
    is_definition = isinstance(value, type | FunctionType)
    if is_definition and getattr(sys.modules.get(value.__module__), value.__qualname__, None) is not value:
        return pickle.loads, (cloudpickle.dumps(value),)
    return NotImplemented


def capture_model(model_class: type) -> CapturedModel:
    """Serialise a class with the state of the local modules that it refers to."""
    local_modules = find_local_modules()
    importable = {name for name, module in local_modules.items() if _is_importable(module)}
    by_value = [module for name, module in local_modules.items() if name not in importable]
    by_value = [module for module in by_value if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        return _serialize_model(model_class, importable)
    except Exception as error:  # its message may hold a value, so only its type is shown
        raise BenchError(
            f"{model_class.__name__} uses a value that cannot be pickled for the fit's process"
            f" ({type(error).__name__}), such as an open file, a lock or a connection. Create it inside fit."
        ) from None
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _serialize_model(model_class: type, importable: set[str]) -> CapturedModel:
    hasher = ObjectHasher(importable)
    class_hash = hasher.compute_hash(model_class)
    source = extract_source(hasher.definitions)
    names = hasher.names | hasher.strings
    strings = set(hasher.strings)
    attributes = {}
    pending = set(importable)
    while referenced := sorted(name for name in pending if {name, name.rpartition(".")[2]} & names):
        pending -= set(referenced)
        for path, value in (item for name in referenced for item in _iterate_state(sys.modules[name], (name,))):
            hasher = ObjectHasher(importable)
            with suppress(Exception):  # a lock or a connection, which the child creates when it imports the module
                attributes[path] = (hasher.compute_hash(value), cloudpickle.dumps(value))
            names |= hasher.names | hasher.strings
            strings |= hasher.strings
    return CapturedModel(
        digest=compute_digest([class_hash, sorted((path, value_hash) for path, (value_hash, _) in attributes.items())]),
        source=source,
        named_files=sorted(filter(os.path.isfile, strings)),
        importable_modules=importable,
        payload=cloudpickle.dumps(model_class),
        attributes=attributes,
    )


def _iterate_state(namespace: Any, path: AttributePath) -> Iterator[tuple[AttributePath, Any]]:
    """Yield the attributes of a module, including those of the functions and classes that it defines."""
    for name, value in iterate_attributes(namespace):
        if name.startswith("__pydantic"):
            continue
        yield (*path, name), value
        is_definition = isinstance(value, type | FunctionType)
        if is_definition and f"{value.__module__}.{value.__qualname__}" == ".".join((*path, name)):
            if isinstance(value, type):
                yield from _iterate_state(value, (*path, name))
            elif not is_library(value.__code__.co_filename):
                yield from (((*path, name, attribute), getattr(value, attribute)) for attribute in FUNCTION_ATTRIBUTES)


def _is_importable(module: ModuleType) -> bool:
    """Return True if a new process with this import path finds the same file under the module's name."""
    package, _, _ = module.__name__.rpartition(".")
    if package:
        top_level = package.partition(".")[0]
        spec = PathFinder.find_spec(module.__name__, getattr(sys.modules.get(package), "__path__", []))
        return bool(spec) and any(finder.find_spec(top_level, None) for finder in sys.meta_path)
    specs = (finder.find_spec(module.__name__, None) for finder in sys.meta_path)
    return getattr(next(filter(None, specs), None), "origin", None) == module.__file__
