"""Each cell's nearest cells, and the graphs that they make."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..._workers import Workers, spans
from .search import search

if TYPE_CHECKING:
    from ..iteration.distance import Geometry
    from .embedding import Placement

#: The embedding proposes this many times the neighbours that are wanted, and true distances decide.
SHORTLIST = 3


@dataclass(frozen=True)
class Neighbours:
    """Two arrays of shape (n, k), nearest first. A row is not its own neighbour."""

    indices: np.ndarray
    distances: np.ndarray

    @classmethod
    def from_matrix(cls, distances: np.ndarray, n_neighbors: int, workers: Workers) -> Neighbours:
        """Exactly, from all pairs. As in scanpy, `n_neighbors` counts the cell itself."""
        size = min(n_neighbors, len(distances))
        tasks = (distances[rows] for rows in spans(len(distances), 256))
        closest = np.vstack(list(Workers(workers.n_jobs).map(_smallest, tasks, size)))
        return cls._nearest(closest, np.take_along_axis(distances, closest, axis=1), size - 1)

    @classmethod
    def from_placement(
        cls, geometry: Geometry, placed: Placement, n_neighbors: int, workers: Workers
    ) -> Neighbours:
        """Approximately, in linear time."""
        points = placed.coordinates
        k = min(n_neighbors, len(points)) - 1
        candidates = search(points, points, min(SHORTLIST * k + 1, len(points)), workers)
        return cls._nearest(candidates, placed.distances(geometry, candidates, workers), k)

    @classmethod
    def _nearest(cls, candidates: np.ndarray, distances: np.ndarray, k: int) -> Neighbours:
        """Keep the `k` nearest of each row's `candidates`, other than itself."""
        distances[candidates == np.arange(len(candidates))[:, None]] = np.inf
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        indices, distances = (np.take_along_axis(a, order, axis=1) for a in (candidates, distances))
        return cls(indices, distances.astype(np.float32))

    def graph(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """A square matrix with the distances, or other `values`, on each row's edges."""
        n, k = self.indices.shape
        data = (self.distances if values is None else values).flatten()
        return sparse.csr_array((data, self.indices.flatten(), np.arange(0, n * k + 1, k)), shape=(n, n))

    def memberships(self) -> np.ndarray:
        """UMAP's weights exp(−(d − nearest) / σ), with σ such that a row's sum to log₂(k + 1)."""
        distances = self.distances
        nearest = distances.min(axis=1, keepdims=True, where=distances > 0, initial=distances.max())
        excess = np.maximum(distances - nearest, 0)
        target = np.log2(distances.shape[1] + 1)
        # Bisect log σ, from UMAP's own floor up.
        low, width = np.log(np.maximum(distances.mean(axis=1, keepdims=True), 1e-20) / 1000), 12.0
        for _ in range(18):
            width /= 2
            weights = np.exp(-excess * np.exp(-low - width))
            low += width * (weights.sum(axis=1, keepdims=True) < target).astype(np.float32)
        return weights

    def connectivities(self) -> sparse.csr_array:
        """UMAP's symmetric graph, as in scanpy. Importing umap for it would outlast the whole analysis."""
        directed = self.graph(self.memberships())
        directed.sort_indices()
        return directed + directed.T - directed * directed.T


def _smallest(rows: np.ndarray, size: int) -> np.ndarray:
    return np.argpartition(rows, size - 1, axis=1)[:, :size].copy()
