"""Clusters of cells: whether there are any, the axes that show them, and where they go."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special
from scipy.spatial.distance import pdist

from ..._kmeans import nearest_centre
from ..._limits import sample
from ..._matrices import squared_distances
from ..axes import leading_axes

if TYPE_CHECKING:
    from collections.abc import Sequence

#: Cells are matched along this many axes of the baselines, chosen from this many principal ones.
N_AXES, N_PRINCIPAL = 16, 30
#: The cells whose nearest neighbours show the noise, and the share of its mean that every axis gets on top.
NOISE_CELLS, NOISE_FLOOR = 1000, 0.05
MAX_CLUSTERS = 12
CLUSTERED_CELLS = 500
FEWEST_CELLS = 5
N_NEIGHBOURS = 3
#: A cluster is as likely as not in a new state once its squared move is this share of a cluster's variance.
NEW_STATE = 0.5
#: The widest axes on which a cloud's shape is scored.
SHAPE_AXES = 5
#: The prior odds of clusters, the share of the scores that would show them, and the variance that they add.
PRIOR_ODDS, SHOWING, SHAPE_PRIOR = 0.02, 0.1, 10


def support_for_clusters(clouds: Sequence[np.ndarray]) -> float:
    """How much more probable it is that some cloud is a mixture than that each is one Gaussian; at least 0.

    A Gaussian that is reweighted looks like one that is moved, so it has no mix to tell. The evidence is the
    skewness and kurtosis along each cloud's widest axes, in standard errors.
    """
    scores = []
    for points in clouds:
        n, offsets = len(points), points - points.mean(axis=0)
        shadows = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -SHAPE_AXES:]
        shadows = shadows[:, shadows.std(axis=0) > 1e-6 * shadows.std()]
        shadows /= shadows.std(axis=0)
        skewness, kurtosis = np.mean(shadows**3, axis=0), np.mean(shadows**4, axis=0)
        scores += [*skewness * np.sqrt(n / 6), *3 * np.log(kurtosis / 3) * np.sqrt(n / 24)]
    if_showing = (np.square(scores) * SHAPE_PRIOR / (1 + SHAPE_PRIOR) - np.log1p(SHAPE_PRIOR)) / 2
    log_odds = np.log(PRIOR_ODDS) + np.logaddexp(np.log1p(-SHOWING), np.log(SHOWING) + if_showing).sum()
    return max(float(np.tanh(log_odds / 2)), 0)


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


def cluster(points: np.ndarray, support: float) -> np.ndarray:
    """Labels by Ward's method. Their number grows with the root of the cells, and with their `support`."""
    from scipy.cluster.hierarchy import fcluster, ward

    n_clusters = max(round(support * min(0.4 * np.sqrt(len(points)), MAX_CLUSTERS)), 1)
    cells = points[sample(len(points), CLUSTERED_CELLS, seed=0)]
    centres = _centres(cells, fcluster(ward(pdist(cells)), n_clusters, "maxclust"))
    sizes = np.bincount(nearest_centre(points, centres), minlength=len(centres))
    labels = nearest_centre(points, centres[sizes >= min(FEWEST_CELLS, sizes.max())])
    return np.unique(labels, return_inverse=True)[1]


def random_walk(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The chance of a step from each cluster to each other, by the links between nearest neighbours.

    Many steps spread a mass evenly over the cells of clusters that touch, and never beyond a gap.
    """
    rows = sample(len(points), CLUSTERED_CELLS, seed=0)
    distances = squared_distances(points[rows], points[rows])
    np.fill_diagonal(distances, np.inf)
    k = min(N_NEIGHBOURS, len(rows) - 1)
    neighbours = np.argpartition(distances, k - 1, axis=1)[:, :k]
    membership = np.eye(labels.max() + 1)[labels[rows]]
    links = membership.T @ membership[neighbours].sum(axis=1)
    steps = (links + links.T) / (4 * k * np.maximum(membership.sum(axis=0), 1))[:, None]
    np.fill_diagonal(steps, 0)
    steps /= max(steps.sum(axis=1).max(), 1)
    return steps + np.diag(1 - steps.sum(axis=1))


def follow_clusters(
    before: np.ndarray, labels: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The baseline's cluster that each later cell came from, and the cells once moved back there.

    Clusters may have changed in size, so this conserves no mass: it is k-means from the baseline's centres.
    """
    origins = _centres(before, labels)
    centres = origins + offset_between(before, later, margin=1)
    for _ in range(5):
        owners = nearest_centre(later, centres)
        members = owners == np.arange(len(origins))[:, None]
        # A cluster that has few cells left moves with the others.
        carried = origins + (later - origins[owners]).mean(axis=0)
        centres = (members @ later + FEWEST_CELLS * carried) / (members.sum(axis=1)[:, None] + FEWEST_CELLS)
    return owners, later - (centres - origins)[owners]


def chance_of_new_state(departures: np.ndarray, before: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each cluster, from its departure from the move of those that it touched, beside their size."""
    within = np.square(before - _centres(before, labels)[labels]).sum(axis=1).mean()
    odds = np.square(np.vecdot(departures, departures) / (NEW_STATE * within + 1e-30))
    return odds / (1 + odds)


def restoring_factors(
    plan: np.ndarray, masses: np.ndarray, spread: np.ndarray, firmness: np.ndarray
) -> np.ndarray:
    """Factors on a plan's columns, which are clusters, that give each its mass among those that it touches.

    These are Sinkhorn's steps. A cluster is held to its mass as far as its `firmness` says, from 0 to 1.
    """
    shares, factors = masses / (masses @ spread).clip(1e-30), np.ones(len(masses))
    for _ in range(30):
        offered = (plan.sum(axis=1) / (plan @ factors)) @ plan
        wanted = shares * ((offered * factors) @ spread)
        factors = ((wanted + 1e-9) / (offered + 1e-9)) ** firmness
    return factors


def offset_between(points: np.ndarray, others: np.ndarray, margin: float) -> np.ndarray:
    """The gap between the means, as far as closing it brings the clouds more than `margin` times closer.

    Where the mixes differ, the gap between the means is no offset, and closing it parts like cells.
    """
    centre = points.mean(axis=0)
    gap = others.mean(axis=0) - centre
    points, others = (cloud[sample(len(cloud), 200, seed=0)] - centre for cloud in (points, others))
    as_given, closed = (squared_distances(points, others - shift).min(axis=1).mean() for shift in (0, gap))
    return gap * special.expit(10 * np.log((as_given + 1e-30) / (margin * closed + 1e-30)))


def _centres(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
