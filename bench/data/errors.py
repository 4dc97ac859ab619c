"""Reporting independent validation errors in the data as one exception."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from bench.core.errors import BenchError

MAX_LISTED_ERRORS = 20


class DataError(BenchError):
    """One or more validation errors, with a message for each."""

    def __init__(self, *messages: str):
        super().__init__(*messages)
        self.messages = messages

    def __str__(self) -> str:
        if len(self.messages) == 1:
            return self.messages[0]
        lines = [f"- {message}" for message in self.messages[:MAX_LISTED_ERRORS]]
        return "\n".join([f"The data has {len(self.messages)} problems:", *lines])


class ErrorCollector:
    """Accumulates distinct error messages, to raise them as one DataError."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, error: BenchError) -> None:
        """Record the messages of `error` that are not yet recorded."""
        messages = error.messages if isinstance(error, DataError) else [str(error)]
        self.messages += [message for message in messages if message not in self.messages]

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record a BenchError that the block raises, and continue after the block."""
        try:
            yield
        except BenchError as error:
            self.add(error)

    def raise_if_any(self) -> None:
        """Raise a DataError if any message is recorded."""
        if self.messages:
            raise DataError(*self.messages)


def format_options(option: str, values: Iterable[str]) -> str:
    """Return `option` once for each of `values`, quoted for a shell."""
    return " ".join(f"{option} {shlex.quote(value)}" for value in values)
