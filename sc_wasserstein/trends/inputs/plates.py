"""Keep a difference between plates or runs from looking like a response."""

from __future__ import annotations

import numpy as np

from ..._limits import sample


def in_like_shares(course: list[np.ndarray], batches: np.ndarray) -> list[np.ndarray]:
    """As many of each state's cells as leaves every batch with the same share of all states."""
    n_batches = batches.max() + 1
    sizes = np.array([np.bincount(batches[cells], minlength=n_batches) for cells in course])
    fewest = sizes.min(axis=0)
    shared, kept = np.flatnonzero(fewest), []
    for cells, size in zip(course, sizes, strict=True):
        quotas = np.rint(fewest * np.min(size[shared] / fewest[shared], initial=len(cells))).astype(int)
        members = [cells[batches[cells] == batch] for batch in shared]
        chosen = [rows[sample(len(rows), n, seed=0)] for rows, n in zip(members, quotas[shared], strict=True)]
        kept.append(np.sort(np.concatenate([cells[:0], *chosen])))
    return kept
