"""Hashing Python source by its syntax tree, and finding the modules of this package that a module imports."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bench.core.files import PACKAGE_DIRECTORY, compute_digest, get_cache_directory, write_atomically


class SourceSummary(NamedTuple):
    """The hash of a module's syntax tree, and the names that it imports."""

    digest: str  # independent of comments, docstrings and layout
    imports: list[str]


def find_imported_modules(module_names: Iterable[str]) -> dict[str, SourceSummary | None]:
    """Return the transitive imports of modules of this package. Other packages' modules map to None."""
    modules: dict[str, SourceSummary | None] = {}
    pending = list(module_names)
    while pending:
        name = pending.pop()
        if name in modules:
            continue
        modules[name] = None
        stem = PACKAGE_DIRECTORY.parent / name.replace(".", "/")
        for path in (stem / "__init__.py", stem.with_suffix(".py")) if name.startswith("bench.") else ():
            if path.is_file():
                modules[name] = summary = summarize_source(path.read_bytes())
                pending += [name.rpartition(".")[0], *summary.imports]
    return modules


@cache
def summarize_source(source: bytes) -> SourceSummary:
    """Parse a module. The summary is cached on disk, because parsing every module would slow each start."""
    key = hashlib.sha256(_get_parser_version() + source).hexdigest()[:32]
    cache_path = get_cache_directory() / "outlines" / f"{key}.json"
    with suppress(OSError, ValueError, TypeError):
        return SourceSummary(*json.loads(cache_path.read_bytes()))
    summary = _parse_source(source)
    with suppress(OSError):
        write_atomically(cache_path, json.dumps(summary).encode())
    return summary


@cache
def _get_parser_version() -> bytes:
    return sys.version.encode() + Path(__file__).read_bytes()


def _parse_source(source: bytes) -> SourceSummary:
    tree = ast.parse(source)
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [statement for statement in node.body if not _is_no_op(statement)]
    return SourceSummary(compute_digest(ast.unparse(tree)), imports)


def _is_no_op(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Pass)
