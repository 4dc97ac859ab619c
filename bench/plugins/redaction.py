"""Keeping the values of a user's globals out of logs, errors, notes and stored source."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any, TextIO

from bench.models.loading import find_local_modules, is_library

CREDENTIAL_NAME = re.compile(
    r"(?i)(^|[\W_])(token|secret|passw(or)?d|pwd|credentials?|auth(orization)?|(api|access|private)[_-]?key)($|[\W_])"
)
URL_WITH_PASSWORD = re.compile(r"://[^/\s:]+:[^/\s@]+@")
MIN_MASKED_LENGTH = 8  # shorter strings, such as "mae", occur in unrelated text
MAX_DEPTH = 3
MAX_CHILD_COUNT = 1000

_namespaces: list[Mapping[str, Any]] = []


def start_redaction() -> None:
    """Mask the globals of local modules in this process's standard output and standard error."""
    _namespaces.append(vars(sys.modules["__main__"]))
    sys.stdout = _RedactingStream(sys.stdout)
    sys.stderr = _RedactingStream(sys.stderr)


def register_globals(model_class: type | None = None) -> None:
    """Add the globals of the local modules imported so far, and those of a class's methods, to what is masked."""
    if not _namespaces:  # `start_redaction` was not called, so this is not a fit's child process
        return
    namespaces = [vars(module) for module in find_local_modules().values()]
    for base in model_class.__mro__ if model_class else ():
        methods = [value for value in vars(base).values() if isinstance(value, FunctionType)]
        namespaces += [method.__globals__ for method in methods if not is_library(method.__code__.co_filename)]
    _namespaces.extend(
        namespace for namespace in namespaces if not any(namespace is registered for registered in _namespaces)
    )


def redact_text(text: str) -> str:
    """Replace the value of each string global, and of each credential inside a global, by <NAME>."""
    secrets: dict[str, str] = {}
    for namespace in _namespaces:
        for name, value in list(namespace.items()):
            if not name.startswith("__"):
                secrets |= dict(_iterate_secrets(name, value, depth=0))
    for value in sorted(secrets, key=len, reverse=True):
        text = text.replace(value, f"<{secrets[value]}>")
    return text


def _iterate_secrets(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        is_credential = CREDENTIAL_NAME.search(name) and len(value) >= MIN_MASKED_LENGTH // 2
        if is_credential or (depth == 0 and len(value) >= MIN_MASKED_LENGTH):
            yield value, name
    elif depth < MAX_DEPTH:
        is_record = isinstance(value, SimpleNamespace) or hasattr(type(value), "__dataclass_fields__")
        children = getattr(value, "__dict__", {}) if is_record else value
        if isinstance(children, dict):
            for key, child in list(children.items())[:MAX_CHILD_COUNT]:
                yield from _iterate_secrets(f"{name}.{key}", child, depth + 1)


class _RedactingStream:
    def __init__(self, stream: TextIO):
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact_text(text) if len(text) >= MIN_MASKED_LENGTH // 2 else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def redact_source(source: bytes) -> bytes:
    """Replace the string literals that are assigned to a name such as API_TOKEN, and URLs with a password."""
    secrets: set[ast.expr] = set()
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            for name, value in _iterate_bindings(node):
                if CREDENTIAL_NAME.search(name):
                    secrets.update(_iterate_credential_literals(value))
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and URL_WITH_PASSWORD.search(node.value):
                secrets.add(node)
    lines = source.splitlines(keepends=True)
    for literal in sorted(secrets, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        first_index = literal.lineno - 1
        last_index = (literal.end_lineno or literal.lineno) - 1
        replaced = (
            lines[first_index][: literal.col_offset] + b'"<redacted>"' + lines[last_index][literal.end_col_offset :]
        )
        lines[first_index : last_index + 1] = [replaced]
    return b"".join(lines)


def _iterate_bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
            yield ast.unparse(target), value
        case ast.keyword(arg=str(name), value=value):
            yield name, value
        case ast.Dict(keys=keys, values=values):
            yield from ((ast.unparse(key), value) for key, value in zip(keys, values, strict=True) if key)


def _iterate_credential_literals(value: ast.expr) -> Iterator[ast.expr]:
    match value:
        case ast.Constant(value=str() | bytes()) | ast.JoinedStr():
            yield value
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Dict(values=items) | ast.BoolOp(values=items):
            for item in items:
                yield from _iterate_credential_literals(item)
        case ast.Call(args=[_, default]):  # as in os.environ.get("API_TOKEN", "...")
            yield from _iterate_credential_literals(default)
