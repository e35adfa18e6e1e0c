"""Landmarks: a few cells that stand for all."""

from __future__ import annotations

import numpy as np

from ..._kmeans import farthest_points

N_LANDMARKS = 512
#: The share of landmarks that is spent on reaching every corner.
OUTLYING_SHARE = 0.2


def choose_landmarks(directions: np.ndarray, n: int) -> np.ndarray:
    """Ascending positions of `n` unit vectors: most follow the density, and the rest keep rare populations.

    The first are the central cells of regions that hold equally many, so that neither the order of
    the cells nor one cell more changes them much. Each of the rest is the farthest from all before it.
    """
    if len(directions) <= n:
        return np.arange(len(directions))
    points = directions.astype(np.float32)
    n_outlying = round(n * OUTLYING_SHARE)
    typical = _central_points(points, n - n_outlying)
    others = np.setdiff1d(np.arange(len(points)), typical)
    outlying = others[farthest_points(points[others], points[typical], n_outlying)]
    return np.sort(np.r_[typical, outlying])


def _central_points(points: np.ndarray, n_regions: int) -> np.ndarray:
    """Halve the points along their widest axis again and again, and take the most central of each region."""
    order = np.arange(len(points))
    final_regions = order * n_regions // len(points)
    for halvings_left in range(n_regions.bit_length(), 0, -1):
        regions = final_regions >> halvings_left
        offsets, starts = _from_region_means(points[order], regions)
        widest = np.add.reduceat(offsets**2, starts).argmax(axis=1)
        along_widest = offsets[np.arange(len(points)), widest[regions]]
        order = order[np.lexsort((along_widest, regions))]
    offsets, starts = _from_region_means(points[order], final_regions)
    # In a region of two, both are as central. The first is taken, whatever the rounding.
    squared_offsets = np.vecdot(offsets, offsets) * (
        1 + 1e-3 * (np.arange(len(points)) - starts[final_regions])
    )
    return order[np.lexsort((squared_offsets, final_regions))[starts]]


def _from_region_means(points: np.ndarray, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point less its region's mean, and where each of the consecutive regions starts."""
    _, starts, sizes = np.unique(regions, return_index=True, return_counts=True)
    means = np.add.reduceat(points, starts) / sizes[:, None].astype(points.dtype)
    return points - means[regions], starts
