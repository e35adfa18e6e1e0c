"""Weigh each reference's cells like the target's, so that a difference in mix is not read as an effect."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..axes import axes_for, coordinates_of
from ..moments import Moments
from ..populations import Population
from ..references.clusters import follow_clusters
from ..references.subpopulations import Subpopulations

if TYPE_CHECKING:
    from collections.abc import Sequence


@dataclass(frozen=True, eq=False)
class WeightedCells(Population):
    """A population whose cells count by their `masses`, which sum to one."""

    masses: np.ndarray = field(kw_only=True)

    @classmethod
    def of(cls, cells: Population, masses: np.ndarray) -> WeightedCells:
        return cls(cells.values, cells.coordinates, cells.measured, masses=masses)

    @cached_property
    def moments(self) -> Moments:
        """With the variance that gives the noise of the mean, in which heavy cells count twice over."""
        squares = self.masses**2 / (self.masses @ self.masses)
        once, twice = (Moments.of(self.values, mass[None])[0] for mass in (self.masses, squares))
        return Moments(once.mean, twice.variance + (twice.mean - once.mean) ** 2, once.detection, once.size)


@dataclass(frozen=True)
class Mixes:
    """A mass for each cell of the target before and after, then of each reference before and after."""

    #: Each reference has the target's mix in each state.
    like_with_like: list[np.ndarray]
    #: Each has the target's mix at baseline, and changes it as it did.
    from_baseline: list[np.ndarray]

    @classmethod
    def of(cls, populations: Sequence[Population], seed: int) -> Mixes:
        coordinates = coordinates_of(populations, axes_for(populations, seed))
        start, end, *clouds = (coordinates[cells] for cells in populations)
        parts = Subpopulations.fit(start, clouds[::2])
        own = [parts.labels, follow_clusters(parts.points, parts.labels, end @ parts.axes)[0]]
        shares = [np.bincount(state, minlength=len(parts.members)) / len(state) for state in own]

        like_with_like = [np.full(len(state), 1 / len(state)) for state in own]
        from_baseline = list(like_with_like)
        for before, after in zip(clouds[::2], clouds[1::2], strict=True):
            baseline = parts.match(before)
            states = [baseline.clusters, baseline.follow(after)[0]]
            likeness = baseline.weights() @ np.eye(len(baseline.usage))[baseline.clusters]
            ratios = [
                1 + parts.support * (_ratios(share @ likeness, len(cells), state, baseline.spread) - 1)
                for share, cells, state in zip(shares, own, states, strict=True)
            ]
            like_with_like += [_masses(ratio[state]) for ratio, state in zip(ratios, states, strict=True)]
            from_baseline += [_masses(ratios[0][state]) for state in states]
        return cls(like_with_like, from_baseline)


def _ratios(wanted: np.ndarray, n_wanted: int, clusters: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each cluster's `wanted` share over its own, as far as sampling does not explain the difference.

    The share of a cluster that has no cells goes to those of its type, over which `spread` evens out a mass.
    """
    own = np.bincount(clusters, minlength=len(wanted)) / len(clusters)
    pooled = np.average([wanted, own], axis=0, weights=[n_wanted, len(clusters)])
    statistic = np.sum((wanted - own) ** 2 / (pooled + 1e-30)) / (1 / n_wanted + 1 / len(clusters))
    by_chance = len(wanted) - 1 + 1e-30
    real = 1 - by_chance / max(statistic, by_chance)
    goal = own + real * (wanted - own)
    made_up = goal @ spread / ((goal * (own > 0)) @ spread + 1e-30)
    return made_up * goal / np.maximum(own, 1 / len(clusters))


def _masses(weights: np.ndarray) -> np.ndarray:
    weights = np.maximum(weights, 1e-3)
    return weights / weights.sum()
