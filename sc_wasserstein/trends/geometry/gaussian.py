"""The same geometry between Gaussians, where it needs no plans.

A covariance is held as a factor X with S = X Xᵀ, and a field A(x − m) as V = A X. Geodesics are then
straight lines, and no covariance is ever inverted, so singular ones need no special care.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .fields import RANK_TOLERANCE, GradientField, as_cloud, symmetric_fit


@dataclass(frozen=True)
class Gaussian:
    """A normal distribution with a `mean` of shape (d,) and a `covariance` that may be singular."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, weights: np.ndarray | None = None) -> Gaussian:
        """The Gaussian with the mean and covariance of a weighted cloud."""
        points, mass = as_cloud(points, weights)
        mean = mass @ points
        return cls(mean, (points - mean).T * mass @ (points - mean))

    def log(self, other: Gaussian) -> GradientField:
        """The field that leads to `other`: the Brenier map minus the identity.

        No map leads from a singular Gaussian to a wider one. The field is then the plan's mean velocity.
        """
        start, end = self._factors(other)
        return GradientField(self.mean, other.mean - self.mean, self._matrix(start, end - start))

    def exp(self, field: GradientField) -> Gaussian:
        """The Gaussian that an affine field leads to in unit time."""
        stretch = np.eye(len(self.mean)) + _affine(field).matrix
        return Gaussian(self.mean + field(self.mean[None])[0], stretch @ self.covariance @ stretch)

    def transport(self, field: GradientField, other: Gaussian, *, rtol: float = 1e-6) -> GradientField:
        """Parallel transport of an affine field along the geodesic to `other`, to a relative error `rtol`.

        The mean velocity stays. V turns by V̇ = X Ω, with the antisymmetric Ω that keeps Xᵀ V symmetric:
        XᵀX Ω + Ω XᵀX = Vᵀ Ẋ − Ẋᵀ V. This is the Lyapunov equation Ȧ S + S Ȧ = −(A K S + S K A).
        """
        from scipy.integrate import solve_ivp

        start, end = self._factors(other)

        def turn(time: float, flat: np.ndarray) -> np.ndarray:
            factor = start + time * (end - start)
            spectrum, axes = np.linalg.eigh(factor.T @ factor)
            twist = axes.T @ flat.reshape(start.shape).T @ (end - start) @ axes
            sums = np.maximum(spectrum[:, None] + spectrum, RANK_TOLERANCE * spectrum[-1] + 1e-300)
            return (factor @ axes @ ((twist - twist.T) / sums) @ axes.T).ravel()

        lifted = _affine(field).matrix @ start
        tolerance = rtol / 10 * (abs(lifted).max() or 1)
        path = solve_ivp(turn, (0, 1), lifted.ravel(), "DOP853", first_step=1, rtol=rtol, atol=tolerance)
        matrix = other._matrix(end, path.y[:, -1].reshape(start.shape))
        return GradientField(other.mean, field(self.mean[None])[0], matrix)

    def _factors(self, other: Gaussian) -> tuple[np.ndarray, np.ndarray]:
        start, end = _square_root(self.covariance), _square_root(other.covariance)
        left, _, right = np.linalg.svd(end.T @ start)
        return start, end @ left @ right

    def _matrix(self, factor: np.ndarray, lifted: np.ndarray) -> np.ndarray:
        return symmetric_fit(self.covariance, factor @ lifted.T)


def _square_root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric root of a positive semidefinite matrix."""
    spectrum, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.where(spectrum > RANK_TOLERANCE * abs(spectrum[-1]), spectrum, 0)) @ axes.T


def _affine(field: GradientField) -> GradientField:
    if field.knots is not None:
        raise ValueError("Only affine fields keep a Gaussian Gaussian. Project with an empty array of knots.")
    return field
