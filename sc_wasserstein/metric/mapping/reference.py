"""What a stored result offers the cells that are mapped on to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..._matrices import squared_distances
from ..profiles.landmarks import N_LANDMARKS, choose_landmarks

if TYPE_CHECKING:
    from ...matching.batches import Batches
    from ..iteration.distance import Geometry
    from ..placing.embedding import Embedding
    from ..profiles.model import ProfileModel, Profiles


@dataclass(frozen=True)
class Examples:
    """Some of the reference's cells, with their scaled values in all the genes that the fit saw."""

    values: sparse.csr_array
    batches: Batches

    def standing_for(self, landmarks: np.ndarray, cells: np.ndarray) -> Examples:
        """Those of the `landmarks` that still stand for one of the reference's `cells`, both as directions.

        A type that was dropped after the fit is then unknown to the reference.
        """
        between = squared_distances(landmarks, landmarks)
        np.fill_diagonal(between, np.inf)
        some = cells[choose_landmarks(cells, 8 * N_LANDMARKS)]
        to_cells = squared_distances(landmarks, some).min(axis=1)
        kept = np.flatnonzero(to_cells <= max(1e-4, to_cells.min()) + np.sort(between)[:, :3].mean(axis=1))
        return Examples(self.values[kept], self.batches[kept])

    @classmethod
    def rebuilt(cls, model: ProfileModel, profiles: Profiles, batches: Batches) -> Examples:
        """For a result that kept no expression: what the components make of its landmarks."""
        chosen = choose_landmarks(model.directions(profiles), N_LANDMARKS)
        if model.basis is None:  # the profiles are the values, but for their sums
            values = sparse.csr_array(profiles[chosen])
        else:
            slopes = np.linalg.pinv(model.projection * model.spread[:, None]) * model.spread
            values = sparse.csr_array(np.maximum(model.mean + profiles[chosen] @ slopes, 0))
        into_place = sparse.eye_array(len(model.scaling.shares), format="csr")[model.genes]
        return cls((values @ into_place).astype(np.float32), batches[chosen])


@dataclass(frozen=True)
class Reference:
    """A geometry and its cells."""

    geometry: Geometry
    embedding: Embedding
    profiles: Profiles
    #: The profiles before any correction of batches, and the linear part of that correction.
    uncorrected: Profiles
    batch_weights: np.ndarray | None
    examples: Examples
