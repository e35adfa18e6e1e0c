"""Find the target's cells that are like nothing in the references."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._limits import sample
from ..._matrices import squared_distances
from ..._workers import spans

if TYPE_CHECKING:
    from collections.abc import Sequence

#: A cell is unmatched if its squared distance to the references is this many times the usual one.
RATIO = 2.5
REFERENCE_CELLS = 2000


def is_unmatched(points: np.ndarray, baselines: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """For each of the target's cells, whether the references are much farther than its own neighbours."""
    centre, pooled = points.mean(axis=0), np.vstack(baselines)
    references = (pooled[sample(len(pooled), REFERENCE_CELLS, seed)] - centre).astype(np.float32)
    points = (points - centre).astype(np.float32)
    # Neighbours are closer among more cells, so the target is sampled as sparsely as the references.
    own = points[sample(len(points), len(references), seed)]

    to_own, to_references = np.empty((2, len(points)))
    for rows in spans(len(points), 1024):
        to_own[rows] = np.partition(squared_distances(points[rows], own), 1, axis=1)[:, 1]
        to_references[rows] = squared_distances(points[rows], references).min(axis=1)

    # A moderate distance that nearly all the cells keep is the sample's own offset.
    spacing = np.median(to_own)
    usual = np.clip(np.quantile(to_references, 0.25), spacing, RATIO * spacing)
    rounding = 1e-5 * points.var(axis=0).sum()
    return to_references > RATIO * np.maximum(to_own, usual) + rounding
