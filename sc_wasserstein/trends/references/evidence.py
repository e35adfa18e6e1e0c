"""What the model of the references sees of one kind of cell: the moments of each group."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..._matrices import squared_distances
from ..moments import Moments

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..populations import Population

#: A subpopulation's own distances get half the say when they are this many times one mean's noise.
MATCHING_NOISE = 5
#: About the distance between two related types of cell.
ANOTHER_TYPE = 0.1


@dataclass(frozen=True)
class Evidence:
    """The target's baseline, and a row for each reference before and after."""

    target: Moments
    before: Moments
    after: Moments
    #: If this is about a subpopulation, the evidence on all cells.
    whole: Evidence | None = None

    @classmethod
    def of(cls, target: Population, references: Sequence[Sequence[Population]]) -> Evidence:
        """Of whole populations, from their first state to their last."""
        before, after = (Moments.stack([course[end].moments for course in references]) for end in (0, -1))
        return cls(target.moments, before, after)

    def __len__(self) -> int:
        return len(self.before.size)

    @cached_property
    def changes(self) -> np.ndarray:
        """References by genes."""
        return self.after.mean - self.before.mean

    @cached_property
    def noise(self) -> np.ndarray:
        """The sampling variance of each reference's change, in units of `cell_variance`."""
        return 1 / self.before.size + 1 / self.after.size

    @cached_property
    def cell_variance(self) -> np.ndarray:
        """Each gene's variance between the cells of one reference in one state."""
        n_before, n_after = self.before.size, self.after.size
        say = 1 / self.noise / np.sum(1 / self.noise) / np.maximum(n_before + n_after - 2, 1)
        return (say * n_before) @ self.before.variance + (say * n_after) @ self.after.variance

    @cached_property
    def baselines(self) -> np.ndarray:
        """The means of the references, and then of the target."""
        return np.vstack([self.before.mean, self.target.mean])

    @cached_property
    def distances(self) -> np.ndarray:
        """The squared distances between `baselines`, in units of the variance within one."""
        centred = self.baselines - self.baselines.mean(axis=0)
        own = squared_distances(centred, centred) / (self.before.variance.sum(axis=1).mean() or 1)
        # The noise in a small target's mean makes it no less like any reference.
        noise = (1 if self.whole is None else MATCHING_NOISE / 2) / self.target.size
        own[-1] = own[:, -1] = np.maximum(own[-1] - min(noise, own[-1, :-1].min()), 0)
        if self.whole is None:
            return own
        # Small gaps between a few matched cells are mostly chance. The whole samples show who is like whom.
        by_chance = MATCHING_NOISE * np.mean(1 / np.r_[self.before.size, self.target.size])
        typical = own.sum() / (len(own) * (len(own) - 1))
        trust = typical**4 / (typical**4 + by_chance**4)
        return trust * own + (1 - trust) * self.whole.distances

    @cached_property
    def to_nearest(self) -> np.ndarray:
        """For each reference and then the target, the distance to the nearest other reference, or zero."""
        others = np.where(np.eye(len(self) + 1, len(self)), np.inf, self.distances[:, :-1])
        return np.nan_to_num(others.min(axis=1), posinf=0)

    @property
    def extrapolation(self) -> float:
        """From 0 to 1: how far the target lies beyond any gap on which the references can be checked."""
        excess = max(self.to_nearest[-1] - self.to_nearest[:-1].max(), 0)
        return float(excess / (excess + ANOTHER_TYPE))

    def beyond_noise(self, weights: np.ndarray) -> float:
        """The share of these references' squared changes that sampling does not explain."""
        by_chance = weights @ self.noise * self.cell_variance.sum()
        return max(1 - by_chance / (weights @ np.vecdot(self.changes, self.changes) + 1e-30), 0)

    def holding_out(self, reference: int, genes: np.ndarray) -> Evidence:
        """With one reference as the target of the others, in some of the genes."""
        before, after = self.before.in_genes(genes), self.after.in_genes(genes)
        others = np.arange(len(self)) != reference
        return Evidence(before[reference], before[others], after[others])
