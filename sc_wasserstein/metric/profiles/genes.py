"""The mean, spread and dispersion of each gene."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._power_sums import power_sums
from ..._units.record import with_values

if TYPE_CHECKING:
    from scipy import sparse

    from ...matching.batches import Batches

N_MEAN_BINS = 20
#: Each variance grows by what this many more detections would add, so one cell cannot make a component.
PRIOR_DETECTIONS = 10


def moments(values: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each gene's mean and variance, and the number of cells that express it."""
    detections, total, squares = power_sums(values)
    mean = total / values.shape[0]
    return mean, np.maximum(squares / values.shape[0] - mean**2, 0), detections.astype(int)


def count_detections(values: sparse.csr_array) -> np.ndarray:
    """For each gene, the number of cells that express it."""
    return moments(values)[2]


def regularised_spread(mean: np.ndarray, variance: np.ndarray, detections: np.ndarray) -> np.ndarray:
    """What each gene is divided by: its standard deviation, raised where it rests on few cells."""
    per_detection = (variance + mean**2) / np.maximum(detections, 1)
    spread = np.sqrt(variance + PRIOR_DETECTIONS * per_detection)
    return np.where(spread > 0, spread, 1)


def most_dispersed(
    logarithms: sparse.csr_array, among: np.ndarray, n: int, batches: Batches | None = None
) -> np.ndarray:
    """Seurat's variable genes: the `n` with the highest variance over mean, beside genes of like mean."""
    linear = with_values(logarithms, np.expm1(logarithms.data))
    mean, variance, detections = moments(linear)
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
        in_bin = dispersion[bins == label]
        z_scores = (in_bin - in_bin.mean()) / in_bin.std(ddof=1) if np.ptp(in_bin) else 1
        standardised[candidates[bins == label]] = z_scores
    return largest(standardised, candidates, n)


def largest(scores: np.ndarray, among: np.ndarray, n: int) -> np.ndarray:
    """The `n` of these genes with the highest scores, in ascending order of position."""
    return np.sort(among[np.argsort(-scores[among], kind="stable")[:n]])
