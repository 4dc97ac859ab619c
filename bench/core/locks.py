"""Advisory locks between processes and between threads. The kernel releases them when a process dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class LockHeldError(Exception):
    """A non-blocking `lock_path` found the lock held. Unlike BlockingIOError, a failed fork does not raise it."""


@contextmanager
def lock_path(path: str | Path, *, shared: bool = False, blocking: bool = True) -> Iterator[None]:
    """Hold a lock for the duration of the block. An exclusive lock is not reentrant.

    Args:
        path: A directory, or a file that is created if it is missing. Its parent must exist.
        shared: True allows other shared holders. False is exclusive.
        blocking: True waits for the lock. False raises LockHeldError if it is held.
    """
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not blocking:
        operation |= fcntl.LOCK_NB
    descriptor = os.open(path, os.O_RDONLY if os.path.isdir(path) else os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, operation)
        except BlockingIOError:
            raise LockHeldError(f"{path} is locked.") from None
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a forked child has the descriptor too
    finally:
        os.close(descriptor)
