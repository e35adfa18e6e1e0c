"""Keep sequencing depth from looking like a response."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from collections.abc import Sequence

# Thinning discards molecules, which a smaller difference in depth does not repay.
TOLERATED_RATIO = 1.25


def equalise_depth(states: Sequence[sparse.csr_array], seed: int) -> list[sparse.csr_array]:
    """Thin one group's counts at random, until no state's median total is far above the lowest.

    Normalising alone would leave a shallower state with more zeros, as if genes had been switched off.
    """
    molecules = [_molecules(counts) for counts in states]
    depths = np.array([np.median(counts.sum(axis=1)) for counts in molecules]).clip(1)
    rng = np.random.default_rng(seed)
    for counts, depth in zip(molecules, depths, strict=True):
        if depth > TOLERATED_RATIO * depths.min():
            counts.data = rng.binomial(counts.data.astype(np.int64), depths.min() / depth).astype(np.float32)
            counts.eliminate_zeros()
    return molecules


def _molecules(counts: sparse.csr_array) -> sparse.csr_array:
    """A copy without any whole factor common to all counts, which is scaling and not depth."""
    unit = np.gcd.reduce(np.unique(counts.data).astype(np.int64), initial=0) or 1
    return sparse.csr_array(
        (counts.data / np.float32(unit), counts.indices, counts.indptr), counts.shape, copy=True
    )
