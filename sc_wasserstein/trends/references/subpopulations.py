"""Split a target into subpopulations of like cells, and find the reference cells that are like each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.linalg import matrix_power

from ..._limits import sample
from ..._matrices import directions_of
from ...matching.plans import costs_between, match
from .clusters import (
    chance_of_new_state,
    cluster,
    follow_clusters,
    matching_axes,
    offset_between,
    random_walk,
    restoring_factors,
    support_for_clusters,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

#: The cells of each subpopulation that enter a plan.
PLAN_CELLS = 64
#: Weights below this share of a subpopulation's average are dropped.
NEGLIGIBLE = 0.02
#: The height above the cells' centre from which their directions are taken, in units of their spread.
HEIGHT = 0.5
#: The steps of a random walk that even out the use of clusters that touch, and their growth.
USAGE_STEPS, GROWTH_STEPS = 8, 512
#: A plan keeps to the masses that it is given, or it would drop the cells that have moved to a new state.
STIFFNESS = 15


@dataclass(frozen=True)
class Subpopulations:
    """A partition of the target's baseline cells."""

    #: The axes on which cells are matched, and the target's cells on them.
    axes: np.ndarray
    points: np.ndarray
    #: The point, with one more coordinate than those, from which cells are compared by direction.
    viewpoint: np.ndarray
    #: The evidence, from 0 to 1, that the baselines have a mix of cells at all. Matching fades out with it.
    support: float

    @classmethod
    def fit(
        cls, target: np.ndarray, baselines: Sequence[np.ndarray], *, split: bool = True
    ) -> Subpopulations:
        """From the baselines alone, which say who a cell is and not how it responded."""
        axes = matching_axes([target, *baselines])
        points, *clouds = (cloud @ axes for cloud in (target, *baselines))
        pooled = np.vstack([points, *(cloud - offset_between(points, cloud, 4) for cloud in clouds)])
        viewpoint = np.r_[pooled.mean(axis=0), HEIGHT * (np.sqrt(pooled.var(axis=0).sum()) or 1)]
        return cls(axes, points, viewpoint, split * support_for_clusters([target, *baselines]))

    @cached_property
    def labels(self) -> np.ndarray:
        """The subpopulation of each cell."""
        return cluster(self._directions(self.points), self.support)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The ascending positions of each subpopulation's cells."""
        return _members(self.labels)

    @property
    def shares(self) -> np.ndarray:
        """Each subpopulation's share of the cells."""
        return np.bincount(self.labels) / len(self.labels)

    def match(self, baseline: np.ndarray) -> MatchedBaseline:
        """A reference's baseline, given by its coordinates, beside these subpopulations.

        A loose plan finds how much the target uses each cluster. Left at that, it would pick the cells that
        look most like the target's by chance, and their return to the mean would pass for a response.
        """
        points = baseline @ self.axes
        offset = offset_between(self.points, points, 4)
        points = points - offset
        clusters = cluster(self._directions(points), self.support)
        walk = random_walk(self._directions(points), clusters)
        rows, sizes = _from_each(_members(clusters))
        used = self._plan(self._costs(points[rows]), (np.bincount(clusters) / sizes).repeat(sizes)).sum(
            axis=0
        )
        usage = np.bincount(clusters[rows], used) @ matrix_power(walk, USAGE_STEPS)
        return MatchedBaseline(self, offset, points, clusters, usage, walk)

    def plan(self, points: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Subpopulations by `points`: the mass that each sends to cells with these masses."""
        costs = self._costs(points)
        # The masses say how much a cell is used, so it does not pay for being far from all of the target.
        return self._plan(costs - costs.min(axis=0), masses, STIFFNESS)

    def weights(self, plan: np.ndarray) -> np.ndarray:
        """The weights that make the cells of a plan resemble each subpopulation."""
        weights = self.support * plan / plan.sum(axis=1, keepdims=True) + (1 - self.support) / plan.shape[1]
        weights[weights < NEGLIGIBLE * np.vecdot(weights, weights)[:, None]] = 0
        return weights / weights.sum(axis=1, keepdims=True)

    def _costs(self, points: np.ndarray) -> np.ndarray:
        return costs_between(self._planned[0], self._directions(points))

    def _plan(self, costs: np.ndarray, masses: np.ndarray, stiffness: float = 1) -> np.ndarray:
        """Subpopulations by a reference's cells: the mass that each sends to them."""
        sizes = self._planned[1]
        plan = match(
            costs, masses=masses, own_masses=np.repeat(self.shares / sizes, sizes), stiffness=stiffness
        )
        return np.add.reduceat(plan, np.cumsum(sizes) - sizes).astype(np.float64) + 1e-30

    @cached_property
    def _planned(self) -> tuple[np.ndarray, np.ndarray]:
        """The directions of the cells that enter a plan, and how many are of each subpopulation."""
        rows, sizes = _from_each(self.members)
        return self._directions(self.points[rows]), sizes

    def _directions(self, points: np.ndarray) -> np.ndarray:
        """Unit vectors, in which deep and shallow cells of one type, and tight and loose types, are alike."""
        return directions_of(np.c_[points, np.zeros(len(points))] - self.viewpoint)


@dataclass(frozen=True)
class MatchedBaseline:
    """A reference's baseline on a target's axes, without any `offset` of its batch."""

    subpopulations: Subpopulations
    offset: np.ndarray
    points: np.ndarray
    clusters: np.ndarray
    #: The share of the target that each cluster stands in for.
    usage: np.ndarray
    #: One step of a random walk between the clusters.
    walk: np.ndarray

    @cached_property
    def spread(self) -> np.ndarray:
        """Clusters by clusters: where a mass ends up if it is evened out over those that touch."""
        return matrix_power(self.walk, GROWTH_STEPS)

    def weights(self) -> np.ndarray:
        """Subpopulations by cells: the weights that make the baseline resemble each subpopulation."""
        masses = self.usage / np.bincount(self.clusters)
        return self.subpopulations.weights(self.subpopulations.plan(self.points, masses[self.clusters]))

    def follow(self, later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cluster that each later cell came from, and its place once moved back there."""
        return follow_clusters(self.points, self.clusters, self._on_axes(later))

    def later_weights(self, later: np.ndarray) -> np.ndarray:
        """The same for a later state. A type that grew is weighted down, but a drift within one is kept."""
        clusters, points = self.follow(later)
        members = np.eye(len(self.usage))[clusters]
        masses = self.usage[clusters] / (members.sum(axis=0) @ self.spread)[clusters]
        plan = self.subpopulations.plan(points, masses)

        # A type's responders are all moved back to one cluster, where the plan has no room for them.
        moves = members.T @ (self._on_axes(later) - points) / members.sum(axis=0).clip(1)[:, None]
        is_new = chance_of_new_state(moves - self.spread @ moves, self.points, self.clusters)
        factors = restoring_factors(plan @ members, masses @ members, self.spread, is_new)
        return self.subpopulations.weights(plan * factors[clusters])

    def _on_axes(self, cells: np.ndarray) -> np.ndarray:
        return cells @ self.subpopulations.axes - self.offset


def _members(labels: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]


def _from_each(members: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The positions of up to `PLAN_CELLS` cells of each cluster, and their numbers."""
    chosen = [rows[sample(len(rows), PLAN_CELLS, seed=0)] for rows in members]
    return np.concatenate(chosen), np.array(list(map(len, chosen)))
