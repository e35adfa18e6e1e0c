"""Empirical Bayes on a grid: each gene is of one of a few kinds, and all genes show how common those are."""

from __future__ import annotations

import numpy as np
from scipy import special

GENES_PER_PRIOR = 1000
EM_STEPS = 200


def fit_prior(likelihood: np.ndarray, imagined: np.ndarray, n_steps: int) -> np.ndarray:
    """The share of each kind, by expectation–maximisation. `likelihood` is genes × kinds.

    The fit counts `imagined` genes of each kind too, and starts from them.
    """
    prior = imagined = imagined.astype(likelihood.dtype)
    for _ in range(n_steps):
        prior = imagined + prior * (1 / (likelihood @ prior) @ likelihood)
    return prior / prior.sum()


def posterior(likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each gene's probability of each kind."""
    joint = likelihood * prior
    joint /= joint.sum(axis=1, keepdims=True)
    return joint


def variance_multiples(
    ratios: np.ndarray, freedom: np.ndarray | float, abundance: np.ndarray, grid: np.ndarray, imagined: float
) -> np.ndarray:
    """Each gene's probability of having each of the `grid`'s multiples of its sampling variance.

    Its `ratio` of scatter to that variance is the multiple times χ² / `freedom`. Its prior comes from the
    other genes of like abundance, and from so many `imagined` ones at each multiple. Alone, those give
    Student's test.
    """
    log_likelihood = -np.reshape(freedom, (-1, 1)) / 2 * (np.log(grid) + ratios[:, None] / grid)
    likelihood, flat = special.softmax(log_likelihood, axis=1), np.full(len(grid), imagined)
    probabilities = np.empty_like(likelihood)
    for genes in _alike(abundance):
        own = posterior(likelihood[genes], fit_prior(likelihood[genes], flat, EM_STEPS))
        probabilities[genes] = posterior(likelihood[genes], flat + own.sum(axis=0) - own)
    return probabilities


def _alike(abundance: np.ndarray) -> list[np.ndarray]:
    """The genes' positions, in bins of like abundance."""
    # From the top, since the abundant genes are those in which groups can be seen to differ.
    edges = np.sort(abundance)[::-1][GENES_PER_PRIOR:-GENES_PER_PRIOR:GENES_PER_PRIOR]
    bins = np.digitize(abundance, edges)
    return [np.flatnonzero(bins == label) for label in np.unique(bins)]
