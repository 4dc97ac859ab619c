"""Per-day checksums of a panel's values, from which its fingerprint is computed."""

import numpy as np


def draw_multipliers(seed: int, count: int) -> np.ndarray:
    """Return `count` odd uint64 weights. RandomState's stream, unlike Generator's, is fixed across NumPy versions."""
    return np.random.RandomState(seed).randint(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def compute_column_checksums(values: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """Return the weighted sum of each column's bit patterns, modulo 2**64.

    Args:
        values: float32, of shape (row_count, column_count).
        multipliers: uint64, of shape (row_count,).
    """
    return np.asarray(np.einsum("r,rd->d", multipliers, values.view(np.uint32)))
