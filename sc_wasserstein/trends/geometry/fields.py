"""Gradient fields, and the projection of any field on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..._kmeans import k_means

MAX_KNOTS = 12
POINTS_PER_KNOT = 10
# In units of the distance to the nearest knot. Narrower functions ripple where a field is constant.
WIDTH = 4
# Eigenvalues below this share of the largest are rounding noise.
RANK_TOLERANCE = 1e-10


@dataclass(frozen=True)
class GradientField:
    """The field `shift + matrix (x − centre) + Σₖ heightsₖ ∇√(‖x − knotsₖ‖² + width²)`.

    `matrix` is symmetric. Call the field on points of shape (n, d) to get their velocities.
    """

    centre: np.ndarray
    shift: np.ndarray
    matrix: np.ndarray
    knots: np.ndarray | None = None
    heights: np.ndarray | None = None
    width: float = 1.0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        offsets = np.asarray(points, dtype=np.float64) - self.centre
        velocities = self.shift + offsets @ self.matrix
        if self.knots is None:
            return velocities
        knots = self.knots - self.centre
        slopes = self.heights / np.hypot(cdist(offsets, knots), self.width)
        return velocities + slopes.sum(axis=1, keepdims=True) * offsets - slopes @ knots


def project(
    points: np.ndarray,
    velocities: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    knots: np.ndarray | None = None,
) -> GradientField:
    """Solve min Σᵢ weightsᵢ ‖∇φ(pointsᵢ) − velocitiesᵢ‖² over quadratics plus radial functions φ.

    Nothing is penalised. So the mean velocity is kept, affine gradient fields are held exactly, and
    projecting twice changes nothing.

    Parameters
    ----------
    points, velocities
        Arrays of shape (n, d).
    weights
        The mass of each point; equal by default.
    knots
        Centres of the radial functions, of shape (k, d). By default, up to twelve that cover the
        points. An empty array leaves affine fields only.

    Returns
    -------
    GradientField
        The nearest gradient field, which can be evaluated anywhere.
    """
    points, mass = as_cloud(points, weights)
    velocities = as_velocities(velocities, points)
    knots = place_knots(points, mass) if knots is None else knots
    centre, root = mass @ points, np.sqrt(mass)[:, None]
    offsets = points - centre
    distances = cdist(knots, points)
    width = WIDTH * float(np.sqrt(mass @ distances.min(axis=0) ** 2)) if len(knots) else 0.0
    if width == 0:
        knots, distances = knots[:0], distances[:0]

    # Take the affine part out of the field and of each radial gradient, then fit what is left.
    radial = (points - knots[:, None]) / np.hypot(distances, width)[:, :, None]
    fields = np.concatenate([velocities[None], radial])
    shifts = mass @ fields
    fields -= shifts[:, None]
    fields *= root
    offsets *= root
    matrices = symmetric_fit(offsets.T @ offsets, offsets.T @ fields)
    if not len(knots):
        return GradientField(centre, shifts[0], matrices[0])
    fields -= offsets @ matrices
    flat = fields.reshape(len(fields), -1)
    gram = flat @ flat.T
    # Radial gradients are at most one long, so the tolerance is absolute.
    heights = np.linalg.pinv(gram[1:, 1:], RANK_TOLERANCE / max(gram[1:, 1:].max(), 1e-300)) @ gram[1:, 0]
    shift, matrix = shifts[0] - heights @ shifts[1:], matrices[0] - np.tensordot(heights, matrices[1:], 1)
    return GradientField(centre, shift, matrix, knots, heights, width)


def symmetric_fit(covariance: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The smallest symmetric A with A S + S A = M + Mᵀ, for S = `covariance` and each M in `moments`."""
    spectrum, axes = np.linalg.eigh(covariance)
    sums = spectrum[:, None] + spectrum
    inverse = np.divide(1, sums, out=np.zeros_like(sums), where=sums > RANK_TOLERANCE * abs(sums).max())
    rotated = axes.T @ moments @ axes
    return axes @ ((rotated + rotated.mT) * inverse) @ axes.T


def place_knots(points: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Centres by k-means, as many as the cloud has points for."""
    n_knots = min(MAX_KNOTS, round(1 / (mass @ mass)) // POINTS_PER_KNOT)
    return k_means(points, n_knots, mass) if n_knots > 1 else points[:0]


def as_cloud(points: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Checked points in float64, and their masses summing to one."""
    points = np.asarray(points, dtype=np.float64)
    if points.ndim != 2 or 0 in points.shape or not np.isfinite(points).all():
        raise ValueError(f"Points must be finite and of shape (n, d); these have shape {points.shape}.")
    mass = np.ones(len(points)) if weights is None else np.asarray(weights, dtype=np.float64)
    if mass.shape != (len(points),) or (mass < 0).any() or not 0 < mass.sum() < np.inf:
        raise ValueError(f"Weights must be {len(points)} finite, non-negative numbers, not all zero.")
    return points, mass / mass.sum()


def as_velocities(velocities: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Checked velocities in float64, one for each point."""
    velocities = np.asarray(velocities, dtype=np.float64)
    if velocities.shape != points.shape or not np.isfinite(velocities).all():
        raise ValueError(f"Velocities must be finite and of shape {points.shape}, not {velocities.shape}.")
    return velocities
