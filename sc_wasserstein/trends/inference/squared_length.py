"""The law of the squared length of a vector of noise, whose covariance Σ is seen in a few deviations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class SquaredLength:
    """`floor + scale × F`, with the first three cumulants of the weighted sum of χ² that it stands for.

    Two would understate the tail wherever a few wide directions lie among many narrow ones.
    """

    floor: float
    scale: float
    freedom: tuple[float, float]

    @classmethod
    def of_noise(
        cls, sampled: np.ndarray, sampled_freedom: float, between: np.ndarray, between_freedom: float
    ) -> SquaredLength:
        """Σ is the sum of the outer products of all rows: the sampled units', and the groups'."""
        rows, n_sampled = np.vstack([sampled, between]), len(sampled)
        gram = rows @ rows.T
        mean = gram.trace() + 1e-100
        gram /= mean
        own, share = gram[:n_sampled, :n_sampled], gram.diagonal()[:n_sampled].sum()
        freedom = 1 / (share**2 / sampled_freedom + (1 - share) ** 2 / between_freedom)

        # A unit's product with itself overstates the higher traces (Bai and Saranadasa, 1996).
        # Groups are too few to correct, and stay cautious.
        excess = np.vdot(own, own) - share**2 / sampled_freedom
        unbiased = excess / (1 + 1 / sampled_freedom - 1 / sampled_freedom**2)
        second = np.vdot(gram, gram) - np.vdot(own, own) + max(unbiased, (share / sampled_freedom) ** 2)
        second = np.clip(second, 1e-12, 1)
        np.fill_diagonal(own, 0)
        third = np.clip(np.vdot(gram, gram @ gram), second**2, second**1.5)

        scale = mean * second**2 / third
        return cls(mean - scale, scale, (second**3 / third**2, freedom / second))

    def p_value(self, square: float) -> float:
        return float(special.fdtrc(*self.freedom, max(square - self.floor, 0) / self.scale))

    def quantile(self, level: float) -> float:
        return self.floor + self.scale * float(special.fdtri(*self.freedom, level))
