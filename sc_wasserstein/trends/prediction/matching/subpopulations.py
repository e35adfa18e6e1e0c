"""Split a target into subpopulations, and find the reference cells that are like each of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import pdist

from ...._kmeans import nearest_centre
from ...._limits import sample
from ...._matrices import squared_distances
from ....transport import unbalanced_plan
from ...geometry.shapes import leading_axes

if TYPE_CHECKING:
    from collections.abc import Sequence

#: Cells are matched along this many axes of the baselines, chosen from this many principal ones.
N_AXES, N_PRINCIPAL = 16, 30
#: The cells whose nearest neighbours show the noise, and the share of its mean that every axis gets on top.
NOISE_CELLS, NOISE_FLOOR = 1000, 0.05
MAX_SUBPOPULATIONS = 12
CLUSTERED_CELLS = 500
FEWEST_CELLS = 5
#: The cells of each subpopulation that enter a plan.
PLAN_CELLS = 64
#: The blur of a plan, and its price for using a reference's cells unevenly. Opposite cells cost 2.
EPSILON, PENALTY = 0.04, 0.04
#: Weights below this share of a subpopulation's average are dropped.
NEGLIGIBLE = 0.02
#: The height above the cells' centre from which their directions are taken, in units of their spread.
HEIGHT = 0.5


@dataclass(frozen=True)
class Subpopulations:
    """A partition of the target's baseline cells."""

    points: np.ndarray
    #: The ascending positions of each subpopulation's cells.
    members: list[np.ndarray]
    #: The point, with one more coordinate than the cells, from which they are compared by direction.
    viewpoint: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, baselines: Sequence[np.ndarray]) -> Subpopulations:
        pooled = np.vstack([points, *(cloud - _batch_offset(points, cloud) for cloud in baselines)])
        spread = np.sqrt(pooled.var(axis=0).sum()) or 1
        viewpoint = np.r_[pooled.mean(axis=0), HEIGHT * spread]
        labels = _cluster(_directions(points, viewpoint))
        return cls(points, [np.flatnonzero(labels == label) for label in np.unique(labels)], viewpoint)

    @property
    def labels(self) -> np.ndarray:
        """The subpopulation of each cell."""
        labels = np.empty(len(self.points), dtype=int)
        for label, rows in enumerate(self.members):
            labels[rows] = label
        return labels

    def cluster(self, before: np.ndarray) -> np.ndarray:
        """Labels for the cells of a reference's baseline."""
        labels = _cluster(_directions(before - _batch_offset(self.points, before), self.viewpoint))
        return np.unique(labels, return_inverse=True)[1]

    def match(self, before: np.ndarray, later: np.ndarray | None, seed: int) -> np.ndarray:
        """Subpopulations by cells: the weights that make a reference resemble each subpopulation.

        The cells are those of its baseline `before`, or of a `later` state. Later cells are first moved
        back by their response, so that both states are chosen alike and choosing invents no change.
        """
        offset = _batch_offset(self.points, before)
        cells = before - offset
        if later is not None:
            cells = follow_clusters(cells, self.cluster(before), later - offset)[1]

        chosen = [rows[sample(len(rows), PLAN_CELLS, seed)] for rows in self.members]
        sizes = np.array([len(rows) for rows in chosen])
        masses = np.repeat([len(rows) / len(self.points) for rows in self.members] / sizes, sizes)
        own = _directions(self.points[np.concatenate(chosen)], self.viewpoint)
        cost = own @ -_directions(cells, self.viewpoint).T
        cost += 1
        even = np.full(len(cells), 1 / len(cells))
        plan = unbalanced_plan(masses, even, cost, epsilon=EPSILON, penalty=(np.inf, PENALTY), tol=0.02)

        weights = np.add.reduceat(plan, np.cumsum(sizes) - sizes).astype(np.float64)
        average = np.vecdot(weights, weights) / weights.sum(axis=1)
        weights[weights < NEGLIGIBLE * average[:, None]] = 0
        return weights / weights.sum(axis=1, keepdims=True)


def matching_axes(baselines: Sequence[np.ndarray]) -> np.ndarray:
    """The axes along which cells differ most, in units of how much nearest neighbours differ.

    As in a discriminant analysis, a small type then stands out from the wide scatter of a common one.
    """
    principal = leading_axes(baselines, N_PRINCIPAL)
    pooled = np.vstack(baselines) @ principal
    cells = pooled[sample(len(pooled), NOISE_CELLS, seed=0)] - pooled.mean(axis=0)
    distances = squared_distances(cells, cells)
    np.fill_diagonal(distances, np.inf)
    steps = cells - cells[distances.argmin(axis=1)]
    noise, axes = np.linalg.eigh(steps.T @ steps)
    floor = NOISE_FLOOR + len(noise) / len(cells)  # few cells understate the noise on some axes
    whitening = axes / np.sqrt(noise / (noise.mean() or 1) + floor)
    return principal @ whitening @ leading_axes([pooled @ whitening], N_AXES)


def _directions(points: np.ndarray, viewpoint: np.ndarray) -> np.ndarray:
    """Unit vectors, in which deep and shallow cells of one type, and tight and loose types, are alike."""
    rays = np.c_[points, np.zeros(len(points))] - viewpoint
    return (rays / np.linalg.norm(rays, axis=1, keepdims=True)).astype(np.float32)


def _cluster(points: np.ndarray) -> np.ndarray:
    """Labels by Ward's method, whose number grows with the root of the number of cells."""
    from scipy.cluster.hierarchy import fcluster, ward

    n_clusters = np.clip(round(0.4 * np.sqrt(len(points))), 1, MAX_SUBPOPULATIONS)
    cells = points[sample(len(points), CLUSTERED_CELLS, seed=0)]
    centres = _centres(cells, fcluster(ward(pdist(cells)), n_clusters, "maxclust"))
    sizes = np.bincount(nearest_centre(points, centres), minlength=len(centres))
    return nearest_centre(points, centres[sizes >= min(FEWEST_CELLS, sizes.max())])


def _centres(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])


def follow_clusters(
    before: np.ndarray, labels: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The baseline's cluster that each later cell came from, and the cells once moved back there.

    Clusters may have changed in size, so this conserves no mass: it is k-means from the baseline's centres.
    """
    origins = _centres(before, labels)
    centres = origins + _offset(before, later, margin=1)
    for _ in range(5):
        owners = nearest_centre(later, centres)
        members = owners == np.arange(len(origins))[:, None]
        # A cluster that has few cells left moves with the others.
        carried = origins + (later - origins[owners]).mean(axis=0)
        centres = (members @ later + FEWEST_CELLS * carried) / (members.sum(axis=1)[:, None] + FEWEST_CELLS)
    return owners, later - (centres - origins)[owners]


def _batch_offset(target: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """A gap between baselines says who the cells are, unless it is so wide that it must be a batch's."""
    return _offset(target, baseline, margin=4)


def _offset(points: np.ndarray, others: np.ndarray, margin: float) -> np.ndarray:
    """The gap between the means if closing it brings the clouds `margin` times closer, or else zero.

    Where the mixes differ, the gap between the means is no offset, and closing it parts like cells.
    """
    centre = points.mean(axis=0)
    gap = others.mean(axis=0) - centre
    points, others = (cloud[sample(len(cloud), 200, seed=0)] - centre for cloud in (points, others))
    as_given, closed = (squared_distances(points, others - shift).min(axis=1).mean() for shift in (0, gap))
    return gap if margin * closed < as_given else np.zeros_like(gap)
