"""Places on a plane for items whose distances are known."""

from __future__ import annotations

import numpy as np
from sklearn.utils.extmath import randomized_svd

N_ARRANGED, N_NEIGHBOURS, N_STEPS, MOMENTUM = 1000, 30, 100, 0.8


def layout(distances: np.ndarray) -> np.ndarray:
    """Arrange the first `N_ARRANGED` items, and put any others among their nearest of those."""
    points = _tsne(distances[:N_ARRANGED, :N_ARRANGED])
    if len(distances) <= N_ARRANGED:
        return points
    others = distances[N_ARRANGED:, :N_ARRANGED]
    nearest = np.argpartition(others, 5, axis=1)[:, :5]
    weights = np.maximum(np.take_along_axis(others, nearest, axis=1), 1e-6) ** -4
    return np.vstack(
        [points, np.einsum("ik,ikd->id", weights / weights.sum(axis=1)[:, None], points[nearest])]
    )


def _tsne(distances: np.ndarray) -> np.ndarray:
    """A short, exact t-SNE (van der Maaten and Hinton, 2008), started from classical scaling.

    It takes half a second for a thousand items, where umap would first spend many on compiling.
    """
    n = len(distances)
    if n < 3:
        return np.eye(n, 2)
    distances = distances.astype(np.float32)
    attraction, points = _affinities(distances), _classical_scaling(distances)
    velocity, ones = np.zeros_like(points), np.ones((n, 1), dtype=np.float32)
    for _ in range(N_STEPS):
        # 1 / (1 + |x − y|²) for all pairs, from one matrix product.
        squares = np.square(points).sum(axis=1, keepdims=True)
        kernel = 1 / (np.hstack([-2 * points, squares + 1, ones]) @ np.hstack([points, ones, squares]).T)
        pull = (attraction - kernel / (kernel.sum() - n)) * kernel
        velocity = MOMENTUM * velocity + n * (pull @ points - pull.sum(axis=1, keepdims=True) * points)
        points += velocity
    return points


def _affinities(distances: np.ndarray) -> np.ndarray:
    """Symmetric weights that sum to one, and fall by e³ from an item's nearest neighbour to its last."""
    others = np.where(np.eye(len(distances), dtype=bool), np.inf, distances)
    excess = others - others.min(axis=1, keepdims=True)
    last = min(N_NEIGHBOURS, len(distances) // 2)
    reach = np.partition(excess, last, axis=1)[:, [last]]
    # The cap keeps weights out of the subnormal range, where arithmetic is slow.
    weights = np.exp(-np.minimum(3 * excess / np.maximum(reach, 1e-6), 30))
    weights /= weights.sum(axis=1, keepdims=True)
    return (weights + weights.T) / (2 * len(weights))


def _classical_scaling(distances: np.ndarray) -> np.ndarray:
    centred = distances - distances.mean(axis=0)
    vectors, values, _ = randomized_svd(centred - centred.mean(axis=1, keepdims=True), 2, random_state=0)
    points = vectors * np.sqrt(values)
    return points / (points.std() or 1)
