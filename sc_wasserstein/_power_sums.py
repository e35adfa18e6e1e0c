"""The one pass over a sparse matrix from which genes' means, variances and detection rates follow."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._compiled import compiled

if TYPE_CHECKING:
    from scipy import sparse


def power_sums(values: sparse.csr_array, weights: np.ndarray | None = None) -> np.ndarray:
    """For each gene, the sums of 1, x and x² over the cells that express it, which may have `weights`."""
    weights = np.ones(values.shape[0]) if weights is None else np.ascontiguousarray(weights, np.float64)
    sums = np.zeros((values.shape[1], 3))
    _add_powers(values.indptr, values.indices, values.data, weights, sums)
    return sums.T


@compiled()
def _add_powers(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    for cell, weight in enumerate(weights):
        if weight == 0:
            continue
        # Unsigned positions spare Numba a check for negative ones, which would double the time.
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            gene, value = np.uint64(indices[entry]), data[entry]
            sums[gene, 0] += weight * (value != 0)
            sums[gene, 1] += weight * value
            sums[gene, 2] += weight * value * value
