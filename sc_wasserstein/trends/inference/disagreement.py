"""How much untreated groups differ in each gene's change, beyond what sampling explains.

A few references say little about one gene, so the genes share what they show: empirical Bayes, with
a prior on a grid that is fitted to genes of like abundance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._priors import fit_prior, posterior

GENES_PER_PRIOR = 1000
#: Imaginary genes at each point of the grid, over all priors. With few genes, they give Student's test.
PSEUDO_GENES = 0.1
EM_STEPS = 200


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
        ratios = np.divide(scatter, noise, out=np.zeros_like(noise), where=varies)
        # Multiples of the noise, which reach far enough beyond the data to give heavy tails.
        grid = np.r_[0, 2 ** np.arange(-3, np.log2(1 + ratios.max()) + 10)]
        log_likelihood = -freedom / 2 * (np.log1p(grid) + ratios[:, None] / (1 + grid))
        probabilities = special.softmax(log_likelihood, axis=1)
        for genes in _alike(abundance, varies):
            imagined = np.full(len(grid), PSEUDO_GENES * len(genes) / len(noise))
            probabilities[genes] = posterior(
                probabilities[genes], fit_prior(probabilities[genes], imagined, EM_STEPS)
            )
        return cls(np.outer(noise, grid), probabilities)

    @classmethod
    def none(cls, n_genes: int) -> Disagreement:
        """What a single reference shows."""
        return cls(np.zeros((n_genes, 1)), np.ones((n_genes, 1)))


def _alike(abundance: np.ndarray, chosen: np.ndarray) -> list[np.ndarray]:
    """The positions of the `chosen` genes, in bins of like abundance."""
    genes = np.flatnonzero(chosen)
    ranked = np.sort(abundance[genes])
    # From the top, since the abundant genes are those in which groups can be seen to differ.
    edges = ranked[::-1][GENES_PER_PRIOR:-GENES_PER_PRIOR:GENES_PER_PRIOR]
    bins = np.digitize(abundance[genes], edges)
    return [genes[bins == label] for label in np.unique(bins)]
