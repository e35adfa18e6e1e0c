"""Let subpopulations grow and shrink, as far as the references agree that they do.

Some cells are then left out and others repeated. No cell is turned into another kind.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ..references.weights import TRUSTED_CELLS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..references.matches import Matches

#: The chance of following any change of mix where there is none.
LEVEL = 0.01
#: A reference's cell counts in full once the target uses it at this share of an even weight.
IN_USE = 0.1


@dataclass(frozen=True)
class Proportions:
    """The subpopulations' later shares."""

    shares: np.ndarray
    #: How far the references' shares miss those: the variance of a mean, over that between subpopulations.
    scatter: float

    @classmethod
    def fit(cls, matches: Matches, may_change: bool) -> Proportions:
        """By an analysis of variance on the roots of the references' shares, whose sampling noise is even."""
        shares, n_references = matches.shares, len(matches.before)
        counts = np.array(
            [[_count(one.weights, shares) for one in state] for state in (matches.before, matches.after)]
        )
        totals = counts.sum(axis=2)
        trust = np.minimum(1 / (1 / totals).sum(axis=0), TRUSTED_CELLS)
        trust /= trust.sum()
        start, end = counts / totals[:, :, None]

        changes = np.sqrt(end) - np.sqrt(start)
        common = trust @ changes
        # One reference has no freedom, and so no change of its own is ever beyond chance.
        freedom, others = max(len(shares) - 1, 1), max(n_references - 1, 1e-3)
        noise = trust @ np.sum((changes - common) ** 2, axis=1) / others + 1e-30
        by_chance = special.fdtri(freedom, freedom * others, 1 - LEVEL)
        kept = may_change * (1 - 1 / max(common @ common / noise / by_chance, 1))

        grown = shares * ((trust @ end) / (trust @ start)) ** kept
        scatter = 4 * trust @ np.sum((changes - kept * common) ** 2, axis=1) / freedom
        return cls(grown / grown.sum(), float(scatter))

    def sources(self, members: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """The source cell of each row: its own, unless it gave way to a cell of a subpopulation that grew."""
        sources = np.arange(sum(map(len, members)))
        sizes = np.diff(np.rint(np.cumsum(self.shares) * len(sources)), prepend=0).astype(int)
        vacated, repeated = [], []
        for rows, size in zip(members, sizes, strict=True):
            shuffled = rng.permutation(rows)
            vacated.append(shuffled[size:])
            repeated.append(np.resize(shuffled, max(size - len(rows), 0)))
        sources[np.concatenate(vacated)] = np.concatenate(repeated)
        return sources


def _count(weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """A reference's cells in each subpopulation, without those that are like none. Half a cell is added."""
    joint = shares[:, None] * weights
    return joint @ (1 / np.maximum(joint.sum(axis=0), IN_USE / weights.shape[1])) + 0.5


def is_another_mix(labels: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether cells with these `labels` are no random draw from subpopulations of these `sizes`."""
    expected = len(labels) * sizes / sizes.sum()
    deviance = 2 * special.kl_div(np.bincount(labels, minlength=len(sizes)), expected).sum()
    return bool(deviance > special.chdtri(len(sizes), 1e-4))


def mean_change(changes: Any, labels: np.ndarray, growth: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The change in the mean of some predicted rows, from the baseline cells that they stand for.

    `changes` holds each row less its source cell, and `labels` its subpopulation. Those have grown by these
    factors, to these `means`. It is the change within the subpopulations, plus that of their mix.
    """
    at_baseline = 1 / growth[labels] / np.sum(1 / growth[labels])
    change_of_mix = np.bincount(labels, 1 / len(labels) - at_baseline, len(growth))
    return at_baseline @ changes + change_of_mix @ means
