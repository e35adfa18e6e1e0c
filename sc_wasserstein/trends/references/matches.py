"""A target beside its references, each of them weighted to resemble each subpopulation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..moments import Moments
from .evidence import Evidence

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..populations import Population


@dataclass(frozen=True)
class Match:
    """A reference in one state. Weights and moments have a row for each subpopulation."""

    cells: Population
    weights: np.ndarray
    moments: Moments

    @classmethod
    def of(cls, cells: Population, weights: np.ndarray) -> Match:
        return cls(cells, weights, Moments.of(cells.values, weights))

    @classmethod
    def of_parts(cls, cells: Population, labels: np.ndarray) -> Match:
        """The target itself, whose subpopulations each have their own cells."""
        membership = np.eye(labels.max() + 1)[labels].T
        return cls.of(cells, membership / membership.sum(axis=1, keepdims=True))

    def in_mix(self, shares: np.ndarray) -> Moments:
        """With the subpopulations in these shares, and the variance within them."""
        masses = shares @ self.weights
        return replace(self.moments.average(shares), size=1 / (masses @ masses))

    def draw(self, weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of `size` cells, each drawn as often as its weight says, to within one."""
        shuffled = rng.permutation(len(weights))  # or even steps would fall in with any pattern in the rows
        cumulative = np.cumsum(weights[shuffled])
        steps = (np.arange(size) + rng.random()) / size * cumulative[-1]
        return shuffled[cumulative.searchsorted(steps, side="right")]


@dataclass(frozen=True)
class Matches:
    """The target's baseline, and each reference at baseline and in one later state."""

    target: Match
    before: Sequence[Match]
    after: Sequence[Match]

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The positions of each subpopulation's cells."""
        return [np.flatnonzero(weights) for weights in self.target.weights]

    @cached_property
    def shares(self) -> np.ndarray:
        """Each subpopulation's share of the target's baseline."""
        return np.count_nonzero(self.target.weights, axis=1) / len(self.target.cells)

    def evidence(self, part: int, pooled: Evidence | None = None) -> Evidence:
        """On one subpopulation."""
        before, after = (
            Moments.stack([one.moments[part] for one in state]) for state in (self.before, self.after)
        )
        return Evidence(self.target.moments[part], before, after, pooled)

    def pooled_evidence(self) -> Evidence:
        """On all cells, with every reference in the target's mix."""
        shares = self.shares
        before, after = (
            Moments.stack([one.in_mix(shares) for one in state]) for state in (self.before, self.after)
        )
        return Evidence(self.target.in_mix(shares), before, after)
