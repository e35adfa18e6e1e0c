"""Coordinates to match cells in, and the way back from them to genes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._components import leading_components
from .._limits import sample
from .._workers import spans
from .geometry.gaussian import Gaussian
from .populations import Population, dense_block, measured_in

if TYPE_CHECKING:
    from collections.abc import Sequence

N_COMPONENTS = 30
PCA_CELLS = 2000
PCA_GENES = 1000
#: Matching needs the strong components, and any span of the weak ones.
PCA_STEPS = 5
#: Cells are projected in dense blocks of this many, which fit in the processor's cache.
BLOCK_CELLS = 256


@dataclass(frozen=True)
class PrincipalAxes:
    """Principal components: coordinates are `(values − centre) @ loadings`."""

    centre: np.ndarray
    loadings: np.ndarray

    @classmethod
    def fit(cls, populations: Sequence[Population], seed: int) -> PrincipalAxes:
        """Fit on the most variable genes that all measured, in a sample that gives each population a say."""
        pooled = Population(
            sparse.vstack([cells.values[rows] for cells, rows in _samples(populations, seed)])
        )
        centre = pooled.mean()
        shared = np.flatnonzero(measured_in(populations))
        genes = np.sort(shared[np.argsort(-pooled.variance()[shared], kind="stable")[:PCA_GENES]])
        centred = dense_block(pooled.values, np.arange(len(pooled)), genes)
        centred -= centre[genes]
        _, axes = leading_components(centred, N_COMPONENTS, PCA_STEPS)
        # Axes that the cells do not fill stay zero, so that every target of a study has as many.
        loadings = np.zeros((len(centre), min(N_COMPONENTS, len(centre))), dtype=np.float32)
        loadings[genes, : axes.shape[1]] = axes
        return cls(centre, loadings)

    @cached_property
    def genes(self) -> np.ndarray:
        """The positions of the genes that have a loading."""
        return np.flatnonzero(self.loadings.any(axis=1))

    def project(self, values: sparse.csr_array) -> np.ndarray:
        """The coordinates of these cells."""
        cells, genes = np.arange(values.shape[0]), self.genes
        loadings = self.loadings[genes]
        blocks = [
            dense_block(values, cells[span], genes) @ loadings for span in spans(len(cells), BLOCK_CELLS)
        ]
        return np.vstack(blocks) - self.centre[genes] @ loadings


def axes_for(populations: Sequence[Population], seed: int) -> PrincipalAxes | None:
    """The populations' joint principal components, unless all have coordinates of their own."""
    if all(cells.coordinates is not None for cells in populations):
        return None
    return PrincipalAxes.fit(list(dict.fromkeys(populations)), seed)


def coordinates_of(
    populations: Sequence[Population], axes: PrincipalAxes | None
) -> dict[Population, np.ndarray]:
    """Each population on these axes, or without any its own coordinates."""
    distinct = dict.fromkeys(populations)
    return {cells: cells.coordinates if axes is None else axes.project(cells.values) for cells in distinct}


def gene_slopes(populations: Sequence[Population], seed: int) -> np.ndarray:
    """The least-squares slopes of each gene on the cells' coordinates, as genes × dimensions."""
    samples = _samples(populations, seed)
    values = sparse.vstack([cells.values[rows] for cells, rows in samples])
    points = np.vstack([cells.coordinates[rows] for cells, rows in samples])
    offsets = points - points.mean(axis=0, dtype=np.float64)
    return values.T @ offsets @ np.linalg.pinv(offsets.T @ offsets, 1e-10, hermitian=True)


def leading_axes(clouds: Sequence[np.ndarray], limit: int) -> np.ndarray:
    """The clouds' own axes or, where those are more than `limit`, their principal ones."""
    if clouds[0].shape[1] <= limit:
        return np.eye(clouds[0].shape[1])
    return np.linalg.eigh(Gaussian.fit(np.vstack(clouds)).covariance)[1][:, -limit:]


def _samples(populations: Sequence[Population], seed: int) -> list[tuple[Population, np.ndarray]]:
    size = max(PCA_CELLS // len(populations), 2)
    return [(cells, sample(len(cells), size, seed)) for cells in populations]
