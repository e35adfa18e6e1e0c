"""Empirical Bayes on a grid: each gene is of one of a few kinds, and all genes show how common those are."""

from __future__ import annotations

import numpy as np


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
