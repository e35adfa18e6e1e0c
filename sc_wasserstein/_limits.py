"""Keep work within the machine: samples of large populations, and refusal of what cannot fit."""

from __future__ import annotations

import numpy as np
import psutil


def sample(length: int, size: int, seed: int) -> np.ndarray:
    """Ascending positions: all of `range(length)`, or `size` of them drawn at random."""
    if length <= size:
        return np.arange(length)
    return np.sort(np.random.default_rng([seed, length]).choice(length, size, replace=False))


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse a request that is larger than the machine's memory."""
    total = psutil.virtual_memory().total
    if n_bytes > total:
        raise MemoryError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB, and this machine has {total / 1e9:,.1f} GB. "
            + remedy
        )
