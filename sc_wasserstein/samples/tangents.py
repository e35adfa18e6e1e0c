"""Each sample as a tangent vector at the common population: mass added in each state, and a displacement."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._components import leading_eigenpairs
from .._matrices import squared_distances, unit
from ..matching.batches import Batches
from .design import trust_in, within_batches

if TYPE_CHECKING:
    from .states import States

#: On the map, a displacement counts half if it rests on this many cells.
FEW_CELLS = 10
#: A state that doubles is as far from the common one as a state that moves by this many of its own spreads.
DOUBLING = 1.0
N_COORDINATES = 50


@dataclass(frozen=True)
class Tangents:
    """Sums over the cells of each sample, so that samples can be pooled by adding them."""

    #: Samples by leaves, and by states.
    leaf_cells: np.ndarray
    cells: np.ndarray
    #: Samples by states by directions: the sum of the cells' displacements, in units of the state's spread.
    moved: np.ndarray

    @classmethod
    def of(cls, profiles: np.ndarray, samples: Batches, states: States) -> Tangents:
        """A cell is displaced from the mean of its leaf, so that another mix of leaves is no shift."""
        leaves, members = Batches.of(states.leaves), states.members
        displacements = _whitened(profiles - leaves.means(profiles)[leaves.codes])
        shape = samples.n_batches, leaves.n_batches
        parts = Batches(np.ravel_multi_index((samples.codes, leaves.codes), shape), shape[0] * shape[1])
        leaf_cells = parts.sizes.reshape(shape).astype(np.float64)
        sums = leaf_cells[..., None] * parts.means(displacements).reshape(*shape, -1)
        squares = np.bincount(leaves.codes, np.vecdot(displacements, displacements)) / displacements.shape[1]
        spread = np.sqrt(squares @ members / (leaves.sizes @ members)).clip(1e-6)
        return cls(leaf_cells, leaf_cells @ members, members.T @ sums / spread[:, None])

    def pooled(self, pooling: sparse.csr_array) -> Tangents:
        moved = np.tensordot(pooling.toarray(), self.moved, axes=1)
        return replace(self, leaf_cells=pooling @ self.leaf_cells, cells=pooling @ self.cells, moved=moved)

    @property
    def displacements(self) -> np.ndarray:
        """The mean of each sample's cells in each state, or zero without any."""
        return self.moved / self.cells.clip(1)[..., None]

    @property
    def noise(self) -> np.ndarray:
        """The variance of that from sampling, in each direction."""
        return np.divide(1, self.cells, out=np.full(self.cells.shape, np.inf), where=self.cells > 0)


def sample_map(tangents: Tangents, states: States, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chords between the samples' directions, and coordinates. `batches` counts their cells by batch."""
    cells, sizes = tangents.cells, tangents.leaf_cells.sum(axis=1)
    shares = states.weights
    growth = np.log2(cells + sizes[:, None] / sizes.mean())
    growth -= (growth @ shares)[:, None]
    displacements = tangents.moved / (cells + FEW_CELLS)[..., None]
    vectors = np.concatenate([DOUBLING * growth[..., None], displacements], axis=2) * np.sqrt(shares)[:, None]
    directions = unit(within_batches(vectors.reshape(len(sizes), -1), batches))

    distances = np.sqrt(squared_distances(directions, directions))
    np.fill_diagonal(distances, 0)
    weights = trust_in(sizes)
    centred = directions - np.average(directions, axis=0, weights=weights)
    weighted = np.sqrt(weights)[:, None] * centred
    variances, scores = leading_eigenpairs(weighted @ weighted.T, N_COORDINATES)
    return (distances + distances.T) / 2, centred @ weighted.T @ scores / np.sqrt(variances)


def _whitened(displacements: np.ndarray) -> np.ndarray:
    """With a variance of one in every direction in which the cells vary."""
    rank = displacements.shape[1]
    variances, axes = leading_eigenpairs(displacements.T @ displacements / len(displacements), rank)
    return displacements @ (axes / np.sqrt(variances)) if len(variances) else displacements
