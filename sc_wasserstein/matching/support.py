"""The probability that a gap between samples is a batch effect, and not what their cells are.

Some cells of any two samples can be matched once they are moved far enough, so the matches cannot tell.
Each piece of evidence is a cosine, whose log odds rise with its logarithm.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from .._matrices import directions_of, unit
from .plans import PLAN_SIZE, costs_between

if TYPE_CHECKING:
    from scipy import sparse

    from .batches import Batches

#: For each kind of evidence, the cosine that gives even odds, and the power of it by which they rise.
SAME_GENES, SAME_COVARIANCE = (0.345, 40), (0.39, 8)
ALREADY_NEAR, NO_GAP = (0.88, 60), (0.98, 200)
#: A batch's own axes along which its genes' variation counts.
N_AXES = 8
#: Batches may be types if they explain this share of the variance, and are no more skewed than this.
BETWEEN_BATCHES, ONE_KIND = 0.45, 0.025


def chance_of_sharing(
    profiles: np.ndarray, values: sparse.csr_array, batches: Batches, tolerance: float = 1
) -> np.ndarray:
    """For each batch, the probability that it shares kinds of cell with the others.

    It does if the same genes vary in it, or if the cells of one side lie near the other's as they are.
    `tolerance` raises the evidence of the genes.
    """
    members, support = batches.members(), np.zeros(batches.n_batches)
    if len(members) < 2:
        return support
    variation = {batch: _variation(profiles[rows], values[rows]) for batch, rows in members.items()}
    in_all, directions = sum(variation.values()), directions_of(profiles)
    for batch, rows in members.items():
        # The power stresses the markers over the programmes that any cell has.
        same_genes = _cosine(variation[batch] ** 1.5, (in_all - variation[batch]).clip(0) ** 1.5)
        own, others = directions[rows[:PLAN_SIZE]], directions[batches.codes != batch][:PLAN_SIZE]
        costs = costs_between(own, others)
        nearness = max(
            _nearness(costs.min(axis=1), _spacing(own)), _nearness(costs.min(axis=0), _spacing(others))
        )
        by_genes, by_nearness = (
            _log_odds(np.sqrt(tolerance) * same_genes, SAME_GENES),
            _log_odds(nearness, ALREADY_NEAR),
        )
        support[batch] = expit(np.logaddexp(by_genes, by_nearness))
    return support


def may_be_types(profiles: np.ndarray, batches: Batches) -> bool:
    """Whether each batch holds one kind of cell, far from the others'. Nothing can then tell what it is."""
    directions = directions_of(profiles)
    between = batches.variance_between(directions).sum() / (directions.var(axis=0).sum() or 1)
    centred = directions_of(profiles - batches.means(profiles)[batches.codes])
    # Among many kinds of cell, two cells are more often alike than opposite. Among two, they are either.
    skewness = polarity = 0.0
    for rows in batches.members().values():
        cosines = centred[rows[:PLAN_SIZE]] @ centred[rows[:PLAN_SIZE]].T
        np.fill_diagonal(cosines, 0)
        skewness += len(rows) / len(profiles) * np.mean(cosines * cosines * cosines)
        polarity += len(rows) / len(profiles) * np.mean(cosines * cosines)
    return bool(between > BETWEEN_BATCHES and skewness < ONE_KIND and polarity < 0.5)


def chance_of_whole(own: np.ndarray, others: np.ndarray) -> float:
    """The probability that two samples hold much the same kinds of cell.

    They do if they vary along the same axes, and point in as many directions: one type points in one.
    """
    own_spread, other_spread = (np.sqrt(directions_of(cells).var(axis=0).sum()) for cells in (own, others))
    likeness = _cosine(covariance(own), covariance(others)) * min(own_spread / (other_spread or 1), 1)
    return float(expit(_log_odds(likeness, SAME_COVARIANCE)))


def chance_of_gap(own: np.ndarray, others: np.ndarray) -> float:
    """The probability that there is anything to close between two samples, given as directions."""
    costs = costs_between(own, others)
    spacing = np.maximum(_spacing(own), _spacing(others)[costs.argmin(axis=1)])  # of the sparser sample
    return float(expit(-_log_odds(_nearness(costs.min(axis=1), spacing), NO_GAP)))


def covariance(points: np.ndarray) -> np.ndarray:
    """Of the columns. It is zero for a single point."""
    deviations = points - points.mean(axis=0, dtype=np.float64)
    return deviations.T @ deviations / len(points)


def _variation(profiles: np.ndarray, values: sparse.csr_array) -> np.ndarray:
    """Each gene's sum of squares along the cells' leading axes, beyond chance and for its level."""
    n_cells = len(profiles)
    n_axes = min(N_AXES, n_cells // 4 + 1, profiles.shape[1])
    directions = directions_of(profiles - profiles.mean(axis=0))
    axes = np.linalg.svd(directions - directions.mean(axis=0), full_matrices=False)[0][:, :n_axes]
    explained = np.square(values.T @ (axes - axes.mean(axis=0)), dtype=np.float64).sum(axis=1)
    mean = values.mean(axis=0)
    residual = values.power(2).sum(axis=0) - n_cells * mean**2 - explained
    beyond_chance = explained - n_axes * residual / max(n_cells - n_axes - 1, 1)
    return np.maximum(beyond_chance, 0) / np.sqrt(abs(mean) + 0.05)


def _nearness(to_others: np.ndarray, spacing: np.ndarray) -> float:
    """The mean cosine to a cell's nearest in another sample, over that at the usual `spacing`."""
    return float((1 - to_others.mean()) / max(1 - np.minimum(to_others, spacing).mean(), 1e-9))


def _spacing(directions: np.ndarray) -> np.ndarray:
    costs = costs_between(directions, directions)
    np.fill_diagonal(costs, np.inf)
    return costs.min(axis=1)


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(unit(first.reshape(1, -1)), unit(second.reshape(1, -1))))


def _log_odds(cosine: float, curve: tuple[float, float]) -> float:
    even, power = curve
    return power * np.log(max(cosine, 1e-9) / even)
