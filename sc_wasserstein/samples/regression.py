"""The condition's effect on many quantities at once, by least squares with a weight for each donor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._workers import spans
from .moderation import Errors

if TYPE_CHECKING:
    from .design import DonorDesign

#: Fewer degrees of freedom than this show nothing of how donors vary.
LEAST_FREEDOM = 2
#: On each side. With one, the condition could not be told from that donor.
LEAST_DONORS = 2
#: Pairs and single samples vary differently. Each kind leans on the other as on this many donors of its own.
BORROWED = 2
COLUMNS = ("effect", "low", "high", "p_value")


@dataclass(frozen=True)
class Regression:
    """Weighted least squares for each row of `weights`, which is quantities by donors."""

    weights: np.ndarray
    nuisance: np.ndarray
    #: For each quantity, (ZᵀWZ)⁻¹ for the nuisance Z.
    inverse: np.ndarray
    #: The design's effect, less what the nuisance explains of it.
    contrast: np.ndarray
    freedom: np.ndarray

    @classmethod
    def of(cls, design: DonorDesign, variances: np.ndarray) -> Regression:
        """A donor of infinite variance takes no part."""
        weights, nuisance = 1 / variances, design.nuisance
        n_donors, rank = nuisance.shape
        products = (nuisance[:, :, None] * nuisance[:, None]).reshape(n_donors, rank**2)
        gram = (weights @ products).reshape(len(weights), rank, rank)
        ridge = 1e-11 * weights.max(axis=1)[:, None, None] + 1e-100  # for a batch that lacks the state
        inverse = np.linalg.inv(gram + ridge * np.eye(rank))
        contrast = _without_nuisance(design.effect, weights, nuisance, inverse)
        freedom = (weights > 0).sum(axis=1) - np.rint((inverse * gram).sum(axis=(1, 2))) - 1
        is_confounded = np.vecdot(weights, contrast**2) <= 1e-8 * weights.sum(axis=1)
        by_side = (weights > 0) @ abs(design.contrasts) @ np.c_[design.is_case, ~design.is_case]
        is_testable = ~is_confounded & (by_side.min(axis=1) >= LEAST_DONORS)
        return cls(weights, nuisance, inverse, contrast, np.where(is_testable, freedom, 0))

    @property
    def coefficients(self) -> np.ndarray:
        """The effect is the sum of the donors' numbers, times these."""
        weighted = self.weights * self.contrast
        return weighted / np.vecdot(weighted, self.contrast).clip(1e-100)[:, None]

    def adjusted(self, values: np.ndarray) -> np.ndarray:
        """The values less what the nuisance explains. They are quantities by donors, after any other axes."""
        return _without_nuisance(values, self.weights, self.nuisance, self.inverse)

    def effect(self, values: np.ndarray) -> np.ndarray:
        return np.vecdot(self.coefficients, values)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        return self.adjusted(values) - self.effect(values)[..., None] * self.contrast


def donor_variances(design: DonorDesign, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Each donor's sampling `noise`, plus the variance between donors, by the method of moments.

    It is estimated as if the condition did nothing: weights that had seen it would favour the donors who
    happen to agree with it. `values` are quantities by donors, after any axes that share one variance.
    """
    fit = Regression.of(design, noise + noise.min(axis=1, keepdims=True))
    is_known = fit.weights > 0
    squares = np.square(fit.adjusted(values)).reshape(-1, *noise.shape).mean(axis=0)
    squares *= (is_known.sum(axis=1) / (fit.freedom + 1).clip(1))[:, None]
    excess = squares - np.where(is_known, noise, 0)
    say = np.where(design.is_paired[:, None] == [False, True], 1, BORROWED / len(design.is_paired))
    by_kind = (fit.weights * excess) @ say / (fit.weights @ say + 1e-100)
    return noise + by_kind.clip(0)[:, design.is_paired.astype(int)]


def moderated_test(
    design: DonorDesign, values: np.ndarray, noise: np.ndarray, level: float
) -> dict[str, Any]:
    """The `COLUMNS` for each column of `values`, which have a row for each arm and this sampling variance.

    Those that too few donors have are NaN.
    """
    by_donor, noise = (design.contrasts @ values).T, (abs(design.contrasts) @ noise).T
    blocks = spans(len(noise), max(2**17 // (len(design.nuisance) + design.nuisance.shape[1] ** 2), 1))
    estimates = [_estimate(design, by_donor[rows].copy(), noise[rows].copy()) for rows in blocks]
    effect, sampling, scatter, freedom = np.hstack([np.empty((4, 0)), *estimates])
    is_tested = freedom >= LEAST_FREEDOM
    columns = np.full((len(COLUMNS), len(noise)), np.nan)
    if is_tested.any():
        effect = effect[is_tested]
        errors = Errors.fit(scatter[is_tested], sampling[is_tested], freedom[is_tested])
        margin, p_value = errors.margin(level), errors.chance_beyond(abs(effect))
        columns[:, is_tested] = effect, effect - margin, effect + margin, p_value
    return dict(zip(COLUMNS, columns, strict=True))


def _estimate(design: DonorDesign, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The effect; its variance from sampling alone, and as the donors' scatter shows it; their freedom."""
    fit = Regression.of(design, donor_variances(design, values, noise))
    sampling = np.vecdot(fit.coefficients**2, np.where(fit.weights > 0, noise, 0))
    dispersion = np.vecdot(fit.weights, fit.residuals(values) ** 2) / fit.freedom.clip(1)
    scatter = dispersion / np.vecdot(fit.weights, fit.contrast**2).clip(1e-100)
    return np.array([fit.effect(values), sampling, scatter, fit.freedom])


def _without_nuisance(
    values: np.ndarray, weights: np.ndarray, nuisance: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    loads = (weights * values) @ nuisance
    return values - (inverse @ loads[..., None])[..., 0] @ nuisance.T
