"""The step of parallel trends for one subpopulation, in closed form and shrunk by its evidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..axes import leading_axes
from ..geometry.gaussian import Gaussian
from .motion import MAX_DIMENSIONS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..references.matches import Match, Matches


def velocities(matches: Matches, part: int, weights: np.ndarray, shrink: bool) -> np.ndarray:
    """Log from the references before to after, transported to the subpopulation and taken at its cells."""
    points = matches.target.cells.coordinates[matches.members[part]].astype(np.float64)
    (start, *before), (end, *after) = (
        _pooled(state, part, weights) for state in (matches.before, matches.after)
    )
    shift = end - start
    if shrink:
        noise = sum(masses**2 @ np.vecdot(offsets, offsets) for offsets, masses in (before, after))
        shift = shift * max(1 - noise / (shift @ shift + 1e-30), 0)

    axes = leading_axes([before[0], after[0]], MAX_DIMENSIONS)
    before[0], after[0] = before[0] @ axes, after[0] @ axes
    first, last = _denoised(before, after)
    if np.allclose(first.covariance, last.covariance, rtol=0, atol=1e-9 * first.covariance.trace()):
        return np.tile(shift, (len(points), 1))  # the same field, without solving for it
    field = first.transport(first.log(last), Gaussian.fit(points @ axes), rtol=0.02)
    return shift + field(points @ axes) @ axes.T


def _pooled(
    matches: Sequence[Match], part: int, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of all references' matched cells; and each cell's offset from its own's, with its mass."""
    mean, offsets, masses = np.zeros(1), [], []
    for weight, match in zip(weights, matches, strict=True):
        rows = np.flatnonzero(weight * match.weights[part])
        points, own = match.cells.coordinates[rows], match.weights[part, rows]
        mean = mean + weight * own @ points
        offsets.append(points - own @ points)
        masses.append(weight * own)
    return mean, np.vstack(offsets), np.concatenate(masses)


def _denoised(before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> tuple[Gaussian, Gaussian]:
    """Centred Gaussians that differ only by the stretches that sampling does not explain.

    The logarithm of one covariance over the other is the truth plus a symmetric noise, whose eigenvalues
    stay within ±2σ. An eigenvalue ℓ beyond that has the posterior mean ±√(ℓ² − 4σ²) (Donoho and Gavish 2014).
    """
    from scipy.linalg import eigh

    first, last = (offsets.T * masses @ offsets for offsets, masses in (before, after))
    n_axes, inverse_size = len(first), sum(masses @ masses for _, masses in (before, after))
    ridge = (inverse_size * (first + last).trace() / 8 + 1e-30) * np.eye(n_axes)  # few cells leave axes empty
    first, last = first + ridge, last + ridge
    noise = 0.0
    for covariance, (offsets, masses) in ((first, before), (last, after)):
        lengths = np.vecdot(offsets @ np.linalg.inv(covariance), offsets)
        noise += masses**2 @ lengths**2 / n_axes
    ratios, axes = eigh(last, first)
    stretches = np.log(ratios)
    stretches = np.sign(stretches) * np.sqrt(np.maximum(stretches**2 - 4 * noise, 0))
    factor, centre = first @ axes, np.zeros(n_axes)
    return Gaussian(centre, first), Gaussian(centre, factor * np.exp(stretches) @ factor.T)
