"""How far an estimate may be off, when a few donors say little about it and many quantities say more."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._priors import variance_multiples

#: Imaginary quantities at each point of the grid. They are many, since the real ones share their donors,
#: and so say less than their number suggests.
IMAGINED = 2.0


@dataclass(frozen=True)
class Errors:
    """For each estimate, a mixture of centred normal laws: a row of deviations, and their probabilities."""

    deviations: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def fit(cls, scatter: np.ndarray, sampling: np.ndarray, freedom: np.ndarray) -> Errors:
        """Take each `scatter` for an unknown multiple of its `sampling` variance, times χ² / `freedom`."""
        ratios = scatter / sampling
        grid = 2 ** np.arange(0, np.log2(1 + ratios.max()) + 12, 0.5)
        probabilities = variance_multiples(ratios, freedom, -sampling, grid, IMAGINED)
        return cls(np.sqrt(np.outer(sampling, grid)), probabilities)

    def chance_beyond(self, sizes: np.ndarray) -> np.ndarray:
        """Of an error that is larger than `sizes`, with either sign."""
        tails = 2 * special.ndtr(-sizes[:, None] / self.deviations)
        return np.vecdot(self.probabilities, tails).clip(1e-300, 1)

    def margin(self, level: float) -> np.ndarray:
        """The size that an error stays within with this chance. Newton's steps rise to it from below."""
        densities = np.sqrt(2 / np.pi) * self.probabilities / self.deviations
        margin = special.ndtri((1 + level) / 2) / np.vecdot(self.probabilities, 1 / self.deviations)
        for _ in range(20):
            excess = self.chance_beyond(margin) - (1 - level)
            margin += excess / np.vecdot(densities, np.exp(-np.square(margin[:, None] / self.deviations) / 2))
            if abs(excess).max() < 1e-3 * (1 - level):
                break
        return margin
