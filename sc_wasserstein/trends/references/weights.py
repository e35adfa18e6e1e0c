"""Mixtures of references that stand in for a group, as in a synthetic control."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..recipe import MAX_REFERENCES

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..populations import Population

#: Weights below this share of the largest are dropped.
NEGLIGIBLE = 0.1
#: Where references check one another, each counts in proportion to its cells, up to this many.
TRUSTED_CELLS = 100


def synthetic_control(covariance: np.ndarray, group: int) -> np.ndarray:
    """The weights, positive and with sum one, by which the other references best predict `group`'s change.

    `covariance` is that of the changes: the references', and then the target's. Only the nearest count.
    """
    from scipy.optimize import nnls

    n_references = len(covariance) - 1
    errors = covariance - covariance[group] - covariance[group][:, None] + covariance[group, group]
    others = np.flatnonzero(np.arange(n_references) != group)
    near = others[np.argsort(errors.diagonal()[others], kind="stable")[:MAX_REFERENCES]]
    spectrum, axes = np.linalg.eigh(errors[np.ix_(near, near)] / errors.diagonal()[near].min())
    root = (axes * np.sqrt(spectrum.clip(1e-9))).T
    # The objective is homogeneous, so a soft constraint on the sum finds the right direction.
    weights = np.zeros(n_references)
    weights[near] = nnls(np.vstack([root, np.ones(len(near))]), np.eye(len(near) + 1)[-1])[0]
    weights[weights < NEGLIGIBLE * weights.max()] = 0
    return weights / weights.sum()


def nearest_references(target: Population, baselines: Sequence[Population], limit: int) -> np.ndarray:
    """The ascending positions of the `limit` baselines whose means are nearest to the target's."""
    distances = [np.linalg.norm(cells.moments.mean - target.moments.mean) for cells in baselines]
    return np.sort(np.argsort(distances, kind="stable")[:limit])
