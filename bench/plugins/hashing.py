"""A hash of live objects that is equal across processes, which the bytes of a cloudpickle are not."""

import dis
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from bench.models.loading import is_library


class ObjectHasher:
    """Hashes values, and collects the strings, names and definitions that they refer to.

    Users' functions and classes are hashed by their bytecode and the values that they use, without line numbers,
    file names or docstrings. Those of libraries and of `importable_modules` are hashed by name.
    """

    def __init__(self, importable_modules: set[str]):
        self.strings: set[str] = set()
        self.names: set[str] = set()  # of modules, attributes and globals
        self.definitions: list[Any] = []  # the functions and classes that were hashed by value
        self._importable_modules = importable_modules

    def compute_hash(self, value: Any) -> str:
        """Return a hash of `value` as 16 hexadecimal digits."""
        digest = hashlib.sha256()
        pickler = cloudpickle.Pickler(SimpleNamespace(write=digest.update), pickle.HIGHEST_PROTOCOL)
        pickler.persistent_id = self._get_stable_form
        pickler.dump(value)
        return digest.hexdigest()[:16]

    def describe_function(self, function: FunctionType) -> list[Any]:
        """Return what defines a function, apart from the globals and closure variables that it reads."""
        return [function.__code__, function.__defaults__, function.__kwdefaults__]

    def _get_stable_form(self, value: Any) -> bytes | None:
        """Return bytes that stand for a value whose pickle varies between processes, and None for any other."""
        if isinstance(value, os.PathLike):
            self.strings.add(os.fspath(value))
        elif type(value) is str:
            self.strings.add(value)
            return b"str:" + value.encode(errors="surrogatepass")
        elif type(value) in (set, frozenset):
            return str(sorted(map(self.compute_hash, value))).encode()
        elif isinstance(value, ModuleType):
            self.names.add(value.__name__)
            return f"module:{value.__name__}".encode()
        elif isinstance(value, CodeType):
            self.names.update(value.co_names)
            instructions = [(item.opname, item.argval) for item in dis.get_instructions(value)]
            return self.compute_hash([instructions, value.co_varnames, value.co_exceptiontable]).encode()
        elif isinstance(value, type | FunctionType):
            return self._hash_definition(value).encode()
        return None

    def _hash_definition(self, definition: Any) -> str:
        name = f"{definition.__module__}.{definition.__qualname__}"
        module = sys.modules.get(definition.__module__)
        is_local = not is_library(getattr(module, "__file__", None) or "") and not _is_built_in(definition.__module__)
        is_importable = definition.__module__ in self._importable_modules and "<" not in name
        if is_importable or (not is_local and not getattr(definition, "__closure__", None)):
            self.names.add(definition.__module__)
            return name
        for index, visited in enumerate(self.definitions):
            if visited is definition:
                return f"{name}#{index}"
        self.definitions.append(definition)
        if isinstance(definition, type):
            return self.compute_hash([definition.__bases__, dict(iterate_attributes(definition))])
        if not is_local:  # a library's decorator, which holds the user's function in its closure
            return self.compute_hash([name, getattr(definition, "__wrapped__", None)])
        return self.compute_hash([self.describe_function(definition), find_free_variables(definition)])


def _is_built_in(module_name: str | None) -> bool:
    return str(module_name).partition(".")[0] in sys.stdlib_module_names


def iterate_attributes(namespace: Any) -> Iterator[tuple[str, Any]]:
    """Yield the attributes of a module or class, without those that Python or a metaclass generates."""
    for name, value in list(vars(namespace).items()):
        is_generated = name.startswith("__") and not isinstance(value, FunctionType)
        if name == "__pydantic_fields__":
            yield name, {key: field.default for key, field in value.items()}
        elif not is_generated and not name.startswith(("_abc_", "__annotate")):
            yield name, value


def find_free_variables(function: FunctionType) -> dict[str, Any]:
    """Return the globals and closure variables that a function reads, by name."""
    variables: dict[str, Any] = {}
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        names = [item.argval for item in dis.get_instructions(code) if item.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        variables |= {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            variables[name] = cell.cell_contents
    return variables
