"""Find the genes that a sample never measured, and that a join has filled with zeros."""

from __future__ import annotations

import numpy as np

#: A gene is common for a sample if the others find it in this share of their cells, and so often that
#: chance would not hide it.
COMMON, EXPECTED_DETECTIONS = 0.25, 10
#: A sample is incomplete if it lacks more than this share of the common genes, and more than this many.
LACKING_SHARE, LACKING_GENES = 0.05, 2
#: A gene that is found at under this share of its usual rate is all but absent.
FAINT = 0.2


def measured_genes(detections: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Samples by genes: whether each was measured. `detections` counts the cells in which it is not zero.

    Another cell type or a response also silences genes, but it leaves as many faint as wholly absent.
    """
    sizes, is_seen = sizes[:, None], detections > 0
    cells_elsewhere = (sizes * is_seen).sum(axis=0) - sizes * is_seen
    elsewhere = detections.sum(axis=0) - detections
    usual = (elsewhere >= EXPECTED_DETECTIONS) * elsewhere / np.maximum(cells_elsewhere, 1)
    # One sample that finds a gene rarely shows that it can be rare.
    at_most = np.where(is_seen, (detections + 2 * np.sqrt(detections) + 2) / np.maximum(sizes, 1), 1)
    rates = np.minimum(usual, at_most.min(axis=0))

    is_common = (rates >= COMMON) & (rates * sizes >= EXPECTED_DETECTIONS)
    is_faint = is_seen & (usual >= COMMON) & (detections < FAINT * usual * sizes)
    n_common, n_lacking = is_common.sum(axis=1), (is_common & ~is_seen).sum(axis=1)
    excess = n_lacking - is_faint.sum(axis=1)
    is_incomplete = (excess > LACKING_SHARE * n_common) & (excess > LACKING_GENES)

    # In an incomplete sample, a zero is a gap where that is likelier than chance.
    prior = n_lacking / np.maximum(n_common, 1)
    by_chance = (1 - prior[:, None]) * np.exp(-rates * sizes)
    return is_seen | ~is_incomplete[:, None] | (prior[:, None] < by_chance) | (rates == 0)
