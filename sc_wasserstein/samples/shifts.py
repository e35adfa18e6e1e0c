"""Whether the condition displaces a state, in any direction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .._matrices import unit
from .regression import LEAST_FREEDOM, Regression, donor_variances

if TYPE_CHECKING:
    from .design import DonorDesign
    from .tangents import Tangents

#: A vector up to this many times as long as the median donor's is usual.
USUAL_RANGE = 1.5


@dataclass(frozen=True)
class Shifts:
    """The condition's displacement of each state. Arrays are directions by states by donors, or a part."""

    fit: Regression
    values: np.ndarray

    @classmethod
    def of(cls, design: DonorDesign, arms: Tangents) -> Shifts:
        values = arms.displacements.T @ design.contrasts.toarray().T
        variances = donor_variances(design, values, (abs(design.contrasts) @ arms.noise).T)
        return cls(Regression.of(design, variances), values)

    @property
    def vectors(self) -> np.ndarray:
        """States by directions."""
        return np.where(self.fit.freedom >= LEAST_FREEDOM, self.fit.effect(self.values), np.nan).T

    @property
    def lengths(self) -> np.ndarray:
        """Without what the donors' scatter adds, so that they are near zero if nothing moves."""
        fit, vectors = self.fit, self.vectors
        scatter = np.square(fit.coefficients * fit.residuals(self.values)).sum(axis=(0, 2))
        scatter *= (fit.weights > 0).sum(axis=1) / fit.freedom.clip(1)
        return np.sqrt(np.maximum(np.vecdot(vectors, vectors) - scatter, 0))

    @property
    def p_values(self) -> np.ndarray:
        roots = np.sqrt(self.fit.weights)
        adjusted, contrasts = self.fit.adjusted(self.values), unit(self.fit.contrast * roots)
        values = self.fit.adjusted(adjusted * _restraint(adjusted * roots, contrasts)) * roots
        p_values = np.full(len(roots), np.nan)
        for state in np.flatnonzero(self.fit.freedom >= LEAST_FREEDOM):
            p_values[state] = rotation_test(values[:, state].T, contrasts[state], self.fit.freedom[state] + 1)
        return p_values

    def held_out(self) -> np.ndarray:
        """For each donor, the displacement that the others show."""
        fit = self.fit
        of_nuisance = fit.weights * np.vecdot(fit.nuisance @ fit.inverse, fit.nuisance)
        leverage = of_nuisance + fit.coefficients * fit.contrast
        influence = fit.coefficients / (1 - leverage).clip(1e-3) * fit.residuals(self.values)
        return fit.effect(self.values)[..., None] - influence


def _restraint(values: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """Factors that shorten a donor's vector towards the usual length, as far as it has more say than most.

    Donors' tails are heavy, so an odd one on the smaller side would pass for the condition.
    """
    lengths = np.ma.masked_equal(np.linalg.norm(values, axis=0), 0)
    excess = np.maximum(lengths / np.ma.median(lengths, axis=1, keepdims=True) / USUAL_RANGE, 1).filled(1)
    say = np.maximum(lengths.count(axis=1, keepdims=True) * contrasts**2, 1)
    return excess ** (1 / say - 1)


def rotation_test(values: np.ndarray, contrast: np.ndarray, n_free: int) -> float:
    """The chance that a random unit vector picks up as much of `values` as `contrast` does.

    Both lie in a space of `n_free` dimensions, among the donors. This is a permutation test with all
    rotations for permutations, so a handful of donors can give a small p-value. Axes
    along which donors differ anyway are damped, as in a regularised Hotelling's test.
    """
    n_free = int(n_free)
    axes, singular, _ = np.linalg.svd(values, full_matrices=False)
    squares = singular[:n_free] ** 2
    if not squares.any():
        return 1.0
    damped = squares / (squares + squares.sum() / n_free)
    observed = damped @ (contrast @ axes[:, :n_free]) ** 2
    return _chance_of_positive(np.r_[damped, np.zeros(n_free - len(damped))] - observed)


def _chance_of_positive(weights: np.ndarray) -> float:
    """P(Σ weights × χ²₁ > 0), by Barndorff-Nielsen's saddlepoint formula."""
    from scipy.optimize import brentq

    if weights.min() > -1e-12:
        return 1.0
    weights = np.r_[weights, 1e-12]  # rounding may leave none above zero
    inside = 0.5 * (1 - 1e-9)
    point = brentq(
        lambda s: np.sum(weights / (1 - 2 * s * weights)), inside / weights.min(), inside / weights.max()
    )
    standardised = point * np.sqrt(2) * np.linalg.norm(weights / (1 - 2 * point * weights))
    if abs(standardised) < 1e-3:  # the formula is 0 / 0 at the mean, and this is its limit
        return float(0.5 - np.sum(unit(weights[None]) ** 3) / (3 * np.sqrt(np.pi)))
    root = np.sign(point) * np.sqrt(abs(np.log1p(-2 * point * weights).sum()))
    return float(special.ndtr(-root - np.log(standardised / root) / root).clip(1e-300))
