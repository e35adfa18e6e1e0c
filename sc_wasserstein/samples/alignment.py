"""Bring the samples on to each other, so that a type which shifts stays one type."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._components import leading_eigenpairs
from .._kmeans import k_means, nearest_centre
from .._matrices import directions_of
from ..matching.batches import Batches
from ..matching.correction import N_REGIONS, Correction, fit_correction
from .design import within_batches

#: A correction is learned from this many cells, on this many axes.
N_CELLS, N_AXES = 20_000, 40
#: The matcher's tolerance for a narrow gap.
NARROW = 0.25
#: A half is as likely as not to lack a region if it is this many times as common there as the other half.
STRAYS = 0.03


def aligned(points: np.ndarray, samples: Batches) -> np.ndarray:
    """Directions for any coordinates, once each sample has moved on to its matches in the others."""
    centred = points - points.mean(axis=0)
    centred /= np.sqrt(centred.var(axis=0).sum()) or 1
    # The matcher compares directions. Seen from above the cloud, they tell near from far as well.
    lifted = np.c_[centred, np.ones(len(points))].astype(np.float32)
    return directions_of(_correction(lifted, samples, _shuffle(points))(lifted, samples))


def halves_joined(directions: np.ndarray, samples: Batches, batches: np.ndarray) -> np.ndarray:
    """Integrated `directions`, once the two halves of the cohort that still differ most are matched too.

    A sample finds its matches among the samples most like it. So where half a cohort has responded,
    integration leaves a gap in each type, or two clusters for it. Any cell may close a narrow gap. A wide one
    is crossed only by cells that the other half lacks, or a type that replaces another would merge with it.
    """
    order = _shuffle(directions)
    axes = _leading_axes(directions[order[:N_CELLS]], N_AXES)
    directions = directions_of(directions @ axes).astype(np.float32)
    halves = _halves(_regions(directions, order), samples, batches)
    nearby = _correction(directions, halves, order, tolerance=NARROW, reweight=False)
    directions = directions_of(nearby(directions, halves))

    is_alone = _chance_of_being_alone(_regions(directions, order), halves)
    drawn = order[np.diff(np.floor(np.cumsum(is_alone[order])), prepend=0) > 0]  # each by its chance
    if not halves[drawn].sizes.all():
        return directions
    correction = _correction(directions, halves, drawn)
    unmoved = directions @ correction.weights
    return directions_of(unmoved + is_alone[:, None] * (correction(directions, halves) - unmoved))


def _regions(directions: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    centres = k_means(directions[shuffled[:N_CELLS]], min(N_REGIONS, len(directions)))
    return nearest_centre(directions, centres)


def _halves(regions: np.ndarray, samples: Batches, batches: np.ndarray) -> Batches:
    """Each cell's side of the leading axis of the samples' make-up. Conditions differ within `batches`."""
    shares = samples.means(np.eye(N_REGIONS, dtype=np.float32)[regions])
    make_up = within_batches(np.sqrt(shares), batches)
    along = make_up @ _leading_axes(make_up * np.sqrt(samples.sizes[:, None]), 1)
    return Batches((along.sum(axis=1) > 0).astype(int)[samples.codes], 2)


def _chance_of_being_alone(regions: np.ndarray, halves: Batches) -> np.ndarray:
    """For each cell, the chance that the other half has only strays in its region."""
    counts = np.bincount(2 * regions + halves.codes, minlength=2 * N_REGIONS).reshape(-1, 2) + 0.5
    shares = counts / counts.sum(axis=0)
    others_over_own = (shares[:, ::-1] / shares)[regions, halves.codes]
    return 1 / (1 + (others_over_own / STRAYS) ** 4)


def _correction(points: np.ndarray, batches: Batches, shuffled: np.ndarray, **options: Any) -> Correction:
    """Learned from the points at the `shuffled` positions."""
    chosen = shuffled[batches[shuffled].sample(N_CELLS, seed=0)]
    support = np.ones(batches.n_batches)
    return fit_correction(points[chosen], batches[chosen], support, lambda cells: cells, **options)


def _leading_axes(points: np.ndarray, n_axes: int) -> np.ndarray:
    return leading_eigenpairs(points.T.astype(np.float64) @ points, n_axes)[1]


def _shuffle(points: np.ndarray) -> np.ndarray:
    """An order that means nothing, and that does not depend on the order in which the cells came."""
    by_value = np.lexsort(points.T[:2])
    return by_value[np.random.default_rng(0).permutation(len(points))]
