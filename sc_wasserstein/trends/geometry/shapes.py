"""Whether a simple map explains the difference between two clouds, within their sampling noise."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from .fields import as_cloud, place_knots
from .gaussian import Gaussian

if TYPE_CHECKING:
    from collections.abc import Sequence

#: The chance of finding a difference where there is none.
LEVEL = 0.001
WIDEST_AXES = 2
#: The best cut explains 2/π of a Gaussian's variance, and 3/4 of a uniform distribution's.
CLUSTERED = 0.72
CUT_AXES = 5
#: The variance that clusters are expected to add to a score of shape, in units of its noise.
SHAPE_PRIOR = 10


def is_translate(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the clouds could differ in their means alone."""
    return _are_alike(first - first.mean(axis=0), second - second.mean(axis=0))


def is_affine_image(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether they could differ in their means and covariances alone, as two Gaussians do.

    A map can squash one cloud's clusters out of sight, so it is tried both ways.
    """
    return all(
        _are_alike(start + Gaussian.fit(start).log(Gaussian.fit(end))(start), end)
        for start, end in ((first, second), (second, first))
    )


def chance_of_clusters(clouds: Sequence[np.ndarray]) -> float:
    """The posterior probability that the clouds are more than one Gaussian each.

    A Gaussian that is reweighted looks like one that is moved, so it has no mix to tell. The evidence is the
    skewness and kurtosis along each cloud's widest axes, in standard errors.
    """
    scores = []
    for points in clouds:
        n, offsets = len(points), points - points.mean(axis=0)
        shadows = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -CUT_AXES:]
        shadows = shadows[:, shadows.std(axis=0) > 1e-6 * shadows.std()]
        shadows /= shadows.std(axis=0)
        scores += [
            *np.mean(shadows**3, axis=0) * np.sqrt(n / 6),
            *(np.mean(shadows**4, axis=0) - 3) * np.sqrt(n / 24),
        ]
    log_odds = np.sum(np.square(scores) * SHAPE_PRIOR / (1 + SHAPE_PRIOR) - np.log1p(SHAPE_PRIOR)) / 2
    return float(special.expit(log_odds))


def has_clusters(points: np.ndarray) -> bool:
    """Whether a cut across some wide axis explains clearly more of its variance than in a Gaussian."""
    n = len(points)
    offsets = points - points.mean(axis=0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1][:, -CUT_AXES:]
    ordered = np.sort(offsets @ axes, axis=0)
    below = np.arange(1, n)[:, None]
    explained = ordered.cumsum(axis=0)[:-1] ** 2 / (below * (n - below))
    return bool((explained > CLUSTERED * ordered.var(axis=0)).any())


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Test the clouds' widest axes alone, where the many others cannot drown clusters, and then all."""
    axes = leading_axes([first, second], WIDEST_AXES)
    return _p_value(first @ axes, second @ axes) > LEVEL and _p_value(first, second) > LEVEL


def _p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Hotelling's test on the points' distances to a few knots."""
    knots = place_knots(*as_cloud(np.vstack([first, second])))
    if not len(knots):
        return 1
    a, b = Gaussian.fit(cdist(first, knots)), Gaussian.fit(cdist(second, knots))
    noise = a.covariance / len(first) + b.covariance / len(second)
    gap = a.mean - b.mean
    statistic = gap @ np.linalg.pinv(noise, 1e-10, hermitian=True) @ gap
    # The noise is itself estimated, and from little more than the smaller cloud.
    freedom = min(len(first), len(second))
    return float(special.fdtrc(len(knots), freedom, statistic / len(knots)))


def leading_axes(clouds: Sequence[np.ndarray], limit: int) -> np.ndarray:
    """The clouds' own axes or, where those are more than `limit`, their principal ones."""
    if clouds[0].shape[1] <= limit:
        return np.eye(clouds[0].shape[1])
    return np.linalg.eigh(Gaussian.fit(np.vstack(clouds)).covariance)[1][:, -limit:]
