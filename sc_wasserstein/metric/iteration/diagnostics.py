"""How far apart two costs are, up to a factor."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import squareform

#: Entries below this share of the mean are rounding noise around zero, as between duplicates.
ZERO = 1e-6


def pairs(cost: np.ndarray) -> np.ndarray:
    """The entries above the diagonal."""
    return squareform(cost, checks=False)


def residual(cost: np.ndarray, image: np.ndarray) -> float:
    """The largest |s·cost − image| / (image + 0.01·mean image), with s the median of image / cost.

    Both arguments list the same `pairs`. The measure is relative for near pairs too.
    """
    is_apart = cost > 0
    ratios = image[is_apart] / cost[is_apart]
    factor = np.partition(ratios, len(ratios) // 2)[len(ratios) // 2]  # `np.median` takes ten times as long
    return float((np.abs(factor * cost - image) / (image + 0.01 * image.mean())).max())


def hilbert_distance(first: np.ndarray, second: np.ndarray) -> float:
    """max log(first / second) − min log(first / second), over the pairs that both keep apart."""
    apart = (first > ZERO * first.mean()) & (second > ZERO * second.mean())
    ratios = first[apart] / second[apart]
    return float(np.log(ratios.max() / ratios.min())) if len(ratios) else np.inf
