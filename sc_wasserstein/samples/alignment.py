"""Bring the samples on to each other, so that a type which shifts stays one type."""

from __future__ import annotations

import numpy as np

from .._components import leading_eigenpairs
from .._kmeans import k_means, nearest_centre
from .._matrices import directions_of
from ..matching.batches import Batches
from ..matching.correction import N_REGIONS, fit_correction
from .design import within_batches

#: A correction is learned from this many cells, on this many axes.
N_CELLS, N_AXES = 20_000, 40
N_PASSES = 2


def aligned(points: np.ndarray, samples: Batches) -> np.ndarray:
    """Directions for any coordinates, once each sample has moved on to its matches in the others."""
    centred = points - points.mean(axis=0)
    centred /= np.sqrt(centred.var(axis=0).sum()) or 1
    # The matcher compares directions. Seen from above the cloud, they tell near from far as well.
    return _matched(np.c_[centred, np.ones(len(points))], samples, _shuffle(points))


def halves_joined(directions: np.ndarray, samples: Batches, batches: np.ndarray) -> np.ndarray:
    """Integrated `directions`, once the two halves of the cohort that still differ most are matched too.

    A sample finds its matches among the samples most like it. So where half a cohort has responded strongly,
    integration leaves two clusters for one type. The halves are found without the condition, and like it they
    are compared within `batches`.
    """
    order = _shuffle(directions)
    directions = directions_of(directions @ _leading_axes(directions[order[:N_CELLS]], N_AXES))
    regions = nearest_centre(directions, k_means(directions[order[:N_CELLS]], min(N_REGIONS, len(order))))
    make_up = np.sqrt(samples.means(np.eye(N_REGIONS, dtype=np.float32)[regions]))
    make_up = within_batches(make_up, batches)
    along = make_up @ _leading_axes(make_up * np.sqrt(samples.sizes[:, None]), 1)
    halves = Batches((along.sum(axis=1) > 0).astype(int)[samples.codes], 2)
    for _ in range(N_PASSES):
        directions = _matched(directions, halves, order)
    return directions


def _matched(points: np.ndarray, batches: Batches, order: np.ndarray) -> np.ndarray:
    points = points.astype(np.float32)
    chosen = order[batches[order].sample(N_CELLS, seed=0)]
    correction = fit_correction(
        points[chosen], batches[chosen], np.ones(batches.n_batches), lambda cells: cells
    )
    return directions_of(correction(points, batches))


def _leading_axes(points: np.ndarray, n_axes: int) -> np.ndarray:
    return leading_eigenpairs(points.T.astype(np.float64) @ points, n_axes)[1]


def _shuffle(points: np.ndarray) -> np.ndarray:
    """An order that means nothing, and that does not depend on the order in which the cells came."""
    by_value = np.lexsort(points.T[:2])
    return by_value[np.random.default_rng(0).permutation(len(points))]
