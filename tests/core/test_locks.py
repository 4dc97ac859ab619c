from pathlib import Path

import pytest

from bench.core.locks import LockHeldError, lock_path


@pytest.mark.parametrize("path", ["file.lock", Path(".")], ids=["file", "directory"])
@pytest.mark.parametrize(("is_first_shared", "is_second_shared"), [(False, False), (False, True), (True, False)])
def test_exclusive_lock_conflicts_until_released(path, is_first_shared, is_second_shared):
    with (
        lock_path(path, shared=is_first_shared),
        pytest.raises(LockHeldError),
        lock_path(path, shared=is_second_shared, blocking=False),
    ):
        pass
    with lock_path(path, blocking=False):
        pass


def test_shared_locks_do_not_conflict():
    with lock_path("file.lock", shared=True), lock_path("file.lock", shared=True, blocking=False):
        pass


def test_blocking_error_in_the_block_is_not_a_held_lock():
    with pytest.raises(BlockingIOError), lock_path("file.lock", blocking=False):
        raise BlockingIOError
