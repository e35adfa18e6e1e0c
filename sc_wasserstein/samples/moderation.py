"""How far an estimate may be off, when a few donors say little about it and many quantities say more."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._priors import fit_prior, posterior

PER_PRIOR = 1000
#: Imaginary quantities at each point of the grid. Alone, they give Student's test. They are many, since the
#: real ones share their donors, and so say less than their number suggests.
IMAGINED = 2.0
EM_STEPS = 50


@dataclass(frozen=True)
class Errors:
    """For each estimate, a mixture of centred normal laws: a row of deviations, and their probabilities."""

    deviations: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def fit(cls, scatter: np.ndarray, sampling: np.ndarray, freedom: np.ndarray) -> Errors:
        """Take each `scatter` for an unknown multiple of its `sampling` variance, times χ² / `freedom`.

        The multiples have a prior on a grid, which each learns from others that are as well measured.
        """
        ratios = scatter / sampling
        grid = 2 ** np.arange(0, np.log2(1 + ratios.max()) + 12, 0.5)
        likelihood = special.softmax(-freedom[:, None] / 2 * (np.log(grid) + ratios[:, None] / grid), axis=1)
        probabilities, imagined = np.empty_like(likelihood), np.full(len(grid), IMAGINED)
        for alike in np.array_split(np.argsort(sampling, kind="stable"), max(len(ratios) // PER_PRIOR, 1)):
            own = posterior(likelihood[alike], fit_prior(likelihood[alike], imagined, EM_STEPS))
            probabilities[alike] = posterior(likelihood[alike], imagined + own.sum(axis=0) - own)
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
