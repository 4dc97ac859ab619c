"""Importing a class by reference, and distinguishing users' modules from libraries."""

import importlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from bench.core.errors import BenchError, require_choice
from bench.core.files import PACKAGE_DIRECTORY, compute_digest, get_cache_directory, write_atomically

FILE_MODULE_PREFIX = "bench_user_"
# A model's file is imported through a stub: its name clashes with no library, and worker processes can import it.
STUB = """\
__file__ = {path!r}
with open(__file__, "rb") as __source__:
    exec(compile(__source__.read(), __file__, "exec"))
"""
_stored_source_directories: list[Path] = []


@cache
def is_library(path: str) -> bool:
    """Return True if a file or directory belongs to Python, to an installed distribution or to this package."""
    if path.startswith(("<frozen", sysconfig.get_path("stdlib"), f"{PACKAGE_DIRECTORY}/")):
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def find_local_modules() -> dict[str, ModuleType]:
    """Return the imported modules that come from the user's own source files, except the main script."""
    modules = {}
    for name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if type(module) is ModuleType else None
        if path and path.endswith(".py") and not is_library(path) and name not in ("__main__", "__mp_main__"):
            modules[name] = module
    return modules


@contextmanager
def ignore_local_bytecode() -> Iterator[None]:
    """Compile users' modules from source, because cached bytecode misses an edit made within the same second."""
    original = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if is_library(loader.path):
            return original(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        SourceFileLoader.get_code = original  # type: ignore[method-assign]


class ImportScope:
    """The import path and local modules of one model, so that it runs from the files as they are on disk."""

    def __init__(self) -> None:
        # Libraries come first, so that a user's lightgbm.py does not shadow the library.
        self._path = sorted([*sys.path, str(Path.cwd())], key=lambda entry: not is_library(entry))
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Use this scope's import path and local modules for the duration of the `with` block."""
        self._swap_with_interpreter()
        try:
            with ignore_local_bytecode():
                yield
        finally:
            self._swap_with_interpreter()

    def _swap_with_interpreter(self) -> None:
        removed = {name: sys.modules.pop(name) for name in find_local_modules()}
        sys.modules.update(self._modules)
        self._modules = removed
        sys.path[:], self._path = self._path, list(sys.path)


def use_stored_source(directory: Path) -> None:
    """For the rest of this process, import a result's stored source in preference to the original files."""

    def find_spec(name: str, path: Any, target: Any = None) -> Any:
        return None if path else PathFinder.find_spec(name, [str(directory)])

    _stored_source_directories.append(directory)
    sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))
    sys.path.append(str(directory))  # for worker processes


def load_class(reference: str) -> Any:
    """Import `file.py:Class`, `package.module:Class` or `package.module.Class`."""
    location, _, class_name = reference.rpartition(":" if ":" in reference else ".")
    module_name = _register_file(Path(location)) if location.endswith(".py") else location
    try:
        module = importlib.import_module(module_name)
    except SyntaxError as error:
        raise BenchError(f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}. Fix the code.") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise BenchError(f"Importing {location} failed with {cause}. Fix or install it.") from error
    return getattr(module, require_choice(f"class in {location}", class_name, dir(module)))


def _register_file(path: Path) -> str:
    """Make a file and its siblings importable, and return its module name."""
    for directory in _stored_source_directories:
        path = directory / path.name
    if not path.is_file():
        raise BenchError(f"There is no file {path}. Check the path.")
    path = path.resolve()
    stub_path = get_cache_directory() / "stubs" / f"{FILE_MODULE_PREFIX}{compute_digest(path)}.py"
    if stub_path.stem not in sys.modules:
        write_atomically(stub_path, STUB.format(path=str(path)).encode())
        index = max(index for index, entry in enumerate(sys.path) if is_library(entry)) + 1
        sys.path[index:index] = [str(path.parent), str(stub_path.parent)]
        importlib.invalidate_caches()
    return stub_path.stem
