"""The source code that a result stores for `bench reproduce`."""

import inspect
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from bench.models.loading import FILE_MODULE_PREFIX
from bench.plugins.hashing import find_free_variables
from bench.plugins.redaction import redact_source


def extract_source(definitions: Sequence[Any]) -> str | None:
    """Return a module with the imports and source of these classes and functions, but no value of any variable.

    A definition must precede those that it depends on. Returns None where Python has no source for one.
    """
    imports = {"from __future__ import annotations": None, "import bench": None}
    blocks = []
    class_names = [definition.__qualname__ for definition in definitions if isinstance(definition, type)]
    for definition in reversed(definitions):
        referenced = find_free_variables(definition) if isinstance(definition, FunctionType) else {}
        if isinstance(definition, type):
            referenced = {base.__name__: base for base in definition.__bases__ if base is not object}
        for name, value in referenced.items():
            if isinstance(value, ModuleType):
                imports[f"import {value.__name__} as {name}"] = None
            elif isinstance(value, type | FunctionType) and value not in definitions:
                imports[f"from {value.__module__} import {value.__name__} as {name}"] = None
        is_nested = any(definition.__qualname__.startswith(f"{name}.") for name in class_names)
        if not is_nested and "<" not in definition.__name__:
            try:
                blocks.append(textwrap.dedent(_get_definition_source(definition)))
            except OSError, TypeError, StopIteration:
                return None
    return "\n".join([*imports, "", *blocks]) if blocks else None


def _get_definition_source(definition: Any) -> str:
    if isinstance(definition, FunctionType):
        return inspect.getsource(definition)
    # `inspect` finds no source for a class in a notebook, but it does for the methods.
    prefix = f"{definition.__qualname__}."
    functions = [value for value in vars(definition).values() if isinstance(value, FunctionType)]
    method = next((function for function in functions if function.__code__.co_qualname.startswith(prefix)), None)
    lines, _ = inspect.findsource(method or definition)
    return "".join(inspect.getblock(lines[definition.__firstlineno__ - 1 :]))


def arrange_sources(sources: Mapping[Path, bytes]) -> dict[str, bytes]:
    """Return imported files by their paths in one directory from which all are importable, without credentials."""
    names = {}
    model_directories = []
    for module_name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if type(module) is ModuleType else None
        if path and module_name.startswith(FILE_MODULE_PREFIX):
            model_directories.append(Path(path).parent)
        elif path:
            names[path] = module_name.replace(".", "/") + ("/__init__.py" if path.endswith("__init__.py") else ".py")
    arranged = {}
    for path, content in sources.items():
        relative_paths = [
            path.relative_to(directory) for directory in model_directories if path.is_relative_to(directory)
        ]
        arranged[names.get(str(path)) or str(min(relative_paths, default=path.name))] = redact_source(content)
    return arranged
