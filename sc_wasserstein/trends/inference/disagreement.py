"""How much untreated groups differ in each gene's change, beyond what sampling explains.

A few references say little about one gene, so the genes share what they show: empirical Bayes, with
a prior on a grid that is fitted to genes of like abundance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._priors import GENES_PER_PRIOR, variance_multiples

#: Imaginary genes at each point of the grid, over all priors.
IMAGINED = 0.1


@dataclass(frozen=True)
class Disagreement:
    """For each gene, a row of variances that groups might add to an effect, and their probabilities."""

    variances: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def fit(
        cls, scatter: np.ndarray, noise: np.ndarray, freedom: float, abundance: np.ndarray
    ) -> Disagreement:
        """Take each gene's `scatter` for (`noise` + an unknown variance) × χ² / `freedom`."""
        varies = noise > 0
        ratios = scatter[varies] / noise[varies]
        # Multiples of the noise, which reach far enough beyond the data to give heavy tails.
        added = np.r_[0, 2 ** np.arange(-3, np.log2(1 + ratios.max(initial=0)) + 10)]
        imagined = IMAGINED * min(GENES_PER_PRIOR / len(noise), 1)
        probabilities = np.full((len(noise), len(added)), 1 / len(added))
        probabilities[varies] = variance_multiples(ratios, freedom, abundance[varies], 1 + added, imagined)
        return cls(np.outer(noise, added), probabilities)

    @classmethod
    def none(cls, n_genes: int) -> Disagreement:
        """What a single reference shows."""
        return cls(np.zeros((n_genes, 1)), np.ones((n_genes, 1)))
