"""The mean, spread and dispersion of each gene."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._compiled import compiled
from ..._units.record import with_values

if TYPE_CHECKING:
    from scipy import sparse

    from ...matching.batches import Batches

N_MEAN_BINS = 20
#: Each variance grows by what this many more detections would add, so one cell cannot make a component.
PHANTOM_DETECTIONS = 10


def count_detections(values: sparse.csr_array) -> np.ndarray:
    """For each gene, the number of cells that express it."""
    return power_sums(values)[0].astype(int)


def moments(values: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's mean and variance."""
    _, mean, square = power_sums(values) / values.shape[0]
    return mean, np.maximum(square - mean**2, 0)


def power_sums(values: sparse.csr_array, weights: np.ndarray | None = None) -> np.ndarray:
    """For each gene, the sums of 1, x and x² over the cells that express it, which may have `weights`."""
    weights = np.ones(values.shape[0]) if weights is None else weights
    return _power_sums(values.indptr, values.indices, values.data, weights, values.shape[1]).T


@compiled()
def _power_sums(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, weights: np.ndarray, n_genes: int
) -> np.ndarray:
    sums = np.zeros((n_genes, 3))
    for cell, weight in enumerate(weights):
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            gene, value = np.uint64(indices[entry]), data[entry]
            sums[gene, 0] += weight
            sums[gene, 1] += weight * value
            sums[gene, 2] += weight * value * value
    return sums


def cautious_spread(mean: np.ndarray, variance: np.ndarray, detections: np.ndarray) -> np.ndarray:
    """What each gene is divided by: its standard deviation, raised where it rests on few cells."""
    per_detection = (variance + mean**2) / np.maximum(detections, 1)
    spread = np.sqrt(variance + PHANTOM_DETECTIONS * per_detection)
    return np.where(spread > 0, spread, 1)


def most_dispersed(
    logarithms: sparse.csr_array,
    detections: np.ndarray,
    among: np.ndarray,
    n: int,
    batches: Batches | None = None,
) -> np.ndarray:
    """Seurat's variable genes: the `n` with the highest variance over mean, beside genes of like mean."""
    linear = with_values(logarithms, np.expm1(logarithms.data))
    mean, variance = moments(linear)
    if batches is not None:
        variance -= batches.variance_between(linear)
    candidates = among[(detections[among] >= 3) & (variance[among] > 0)]
    if len(candidates) <= n:
        return largest(detections, among, n)
    dispersion = np.log(variance[candidates] / mean[candidates])
    level = np.log1p(mean[candidates])
    bins = np.digitize(level, np.linspace(level.min(), level.max(), N_MEAN_BINS + 1)[1:-1])
    standardised = np.zeros(len(mean))
    for label in np.unique(bins):
        peers = dispersion[bins == label]
        standardised[candidates[bins == label]] = (
            (peers - peers.mean()) / peers.std(ddof=1) if np.ptp(peers) else 1
        )
    return largest(standardised, candidates, n)


def largest(scores: np.ndarray, among: np.ndarray, n: int) -> np.ndarray:
    """The `n` of these genes with the highest scores, in ascending order of position."""
    return np.sort(among[np.argsort(-scores[among], kind="stable")[:n]])
