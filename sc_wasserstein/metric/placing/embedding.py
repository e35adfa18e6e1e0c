"""Coordinates for any cell, from its distances to the landmarks.

The distances here always use the bound, because it reaches every landmark in one matrix product.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._compiled import VECTORISE, compiled
from ..._components import leading_eigenpairs
from ..._workers import Workers, spans
from ...transport._products import as_panels, sparse_product
from ...transport._self_transport import SelfTransport, gibbs_kernel, self_transport
from ..iteration.regularizers import regularizer_between

if TYPE_CHECKING:
    from ..iteration.distance import Geometry
    from ..profiles.model import Profiles

N_COORDINATES, N_FEATURES = 50, 128
CELLS_PER_TASK = 512


@dataclass(frozen=True)
class Embedding:
    """Landmark multidimensional scaling, which takes the learned distance for a squared one."""

    landmarks: Profiles
    #: Coordinates = (offset − distances to the landmarks) @ axes.
    offset: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, geometry: Geometry, landmarks: Profiles, workers: Workers) -> Embedding:
        """Find the axes on which the landmarks lie."""
        prepared = _Landmarks.prepare(geometry, landmarks, workers)
        distances = prepared.distances(prepared.overlaps(prepared.own), prepared.points)
        offset = distances.mean(axis=0)
        inner_products = (offset + offset[:, None] - offset.mean() - distances) / 2
        return cls(landmarks, offset, _inverse_root(inner_products, N_COORDINATES) / 2)

    def place(
        self, geometry: Geometry, profiles: Profiles, workers: Workers, *, for_neighbours: bool = True
    ) -> Placement:
        """Locate `profiles`, in time and memory linear in their number. Only neighbours need features."""
        prepared = _Landmarks.prepare(geometry, self.landmarks, workers)
        feature_axes = np.empty((len(self.axes), 0), np.float32)
        if for_neighbours and _is_smooth(geometry):
            feature_axes = _inverse_root(prepared.overlaps(prepared.own), N_FEATURES)
        n_cells = profiles.shape[0]
        coordinates = np.empty((n_cells, self.axes.shape[1]), np.float32)
        features = np.empty((n_cells, feature_axes.shape[1]), np.float32)
        blocks = spans(n_cells, CELLS_PER_TASK)
        tasks = (profiles[rows] for rows in blocks)
        shared = self, prepared, feature_axes
        placed = workers.map(_place_block, tasks, *shared, label="Placing", total=len(blocks))
        for block, rows in zip(placed, blocks, strict=True):
            coordinates[rows], features[rows] = block
        return Placement(profiles, coordinates, features)


@dataclass(frozen=True)
class Placement:
    """Cells in an embedding."""

    profiles: Profiles
    coordinates: np.ndarray
    #: The bound's unit vectors K^½u in a short basis, so that near pairs need no second self-transport.
    #: There are none where no short basis would do.
    features: np.ndarray

    def distances(self, geometry: Geometry, candidates: np.ndarray, workers: Workers) -> np.ndarray:
        """The distance from each cell to those that its row of `candidates` names."""
        if self.features.shape[1] == 0:
            return geometry.paired(self.profiles, candidates, workers)
        points = np.ascontiguousarray(geometry.points(self.profiles), np.float32)
        tasks = [(rows.start, candidates[rows]) for rows in spans(len(candidates), CELLS_PER_TASK)]
        blocks = workers.map(_near_block, tasks, geometry, self.features, points, label="Neighbours")
        return np.vstack(list(blocks))


@dataclass(frozen=True)
class _Landmarks:
    """The landmarks, ready to be compared with."""

    geometry: Geometry
    epsilon: float
    kernel: np.ndarray
    own: SelfTransport
    #: Their Ku, as columns.
    panels: np.ndarray
    points: np.ndarray

    @classmethod
    def prepare(cls, geometry: Geometry, landmarks: Profiles, workers: Workers) -> _Landmarks:
        epsilon = _wide_epsilon(geometry)
        kernel = gibbs_kernel(geometry.cost, epsilon, np.float32)
        histograms = geometry.model.histograms(landmarks)
        own = self_transport(histograms, kernel, tol=geometry.accuracy, workers=workers)
        return cls(geometry, epsilon, kernel, own, as_panels(own.smoothed.T), geometry.points(landmarks))

    def overlaps(self, cells: SelfTransport) -> np.ndarray:
        """uᵀKu_landmark, for each cell and landmark."""
        return sparse_product(cells.scalings, self.panels, len(self.points))

    def distances(self, overlaps: np.ndarray, points: np.ndarray) -> np.ndarray:
        moved = -self.epsilon * np.log(overlaps)
        fixed = regularizer_between(self.geometry.regularizer, points, self.points, moved.dtype)
        return self.geometry.combine(moved, fixed)


def _wide_epsilon(geometry: Geometry) -> float:
    """A narrow kernel knows only who is near, and an embedding must know the far pairs too."""
    return max(geometry.epsilon, float(geometry.cost.mean()) / 2, float(geometry.cost.max()) / 30)


def _is_smooth(geometry: Geometry) -> bool:
    """Whether a short basis holds the bound: for denoised histograms under a smooth kernel."""
    is_denoised = geometry.model.basis is not None and geometry.regularizer == "spectral"
    return is_denoised and geometry.method == "bound" and geometry.epsilon >= geometry.cost.mean()


def _inverse_root(gram: np.ndarray, rank: int) -> np.ndarray:
    """Q Λ^−½, for up to `rank` leading eigenpairs of a matrix."""
    values, vectors = leading_eigenpairs(gram.astype(np.float32), rank)
    return vectors / np.sqrt(values)


def _place_block(
    profiles: Profiles, embedding: Embedding, landmarks: _Landmarks, feature_axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    geometry = landmarks.geometry
    histograms = geometry.model.histograms(profiles)
    own = self_transport(histograms, landmarks.kernel, tol=geometry.accuracy, workers=Workers(1))
    overlaps = landmarks.overlaps(own)
    distances = landmarks.distances(overlaps, geometry.points(profiles))
    coordinates = (embedding.offset - distances) @ embedding.axes
    return coordinates, overlaps @ feature_axes


def _near_block(
    task: tuple[int, np.ndarray], geometry: Geometry, features: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Distances from consecutive cells to their candidates, by their features and their points for R."""
    start, candidates = task
    between_features, between_points = np.empty((2, *candidates.shape), np.float32)
    _squared_distances_to(candidates, features, start, between_features)
    _squared_distances_to(candidates, points, start, between_points)
    moved = -geometry.epsilon * np.log1p(-between_features / 2)
    return geometry.combine(moved, np.sqrt(between_points))


@compiled(fastmath=VECTORISE, _nrt=False)
def _squared_distances_to(candidates: np.ndarray, vectors: np.ndarray, start: int, out: np.ndarray) -> None:
    for row in range(len(candidates)):
        for column in range(candidates.shape[1]):
            own, other, total = vectors[start + row], vectors[candidates[row, column]], np.float32(0)
            for k in range(len(own)):
                total += (own[k] - other[k]) ** 2
            out[row, column] = total
