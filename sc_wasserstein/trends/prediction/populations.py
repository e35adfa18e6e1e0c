"""The cells that a prediction starts from, and coordinates to match them in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numba import njit
from scipy import sparse

from ..._components import leading_components
from ..._limits import sample
from ..._workers import spans
from .moments import Moments

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

N_COMPONENTS = 30
PCA_CELLS = 2000
PCA_GENES = 1000
#: Cells are projected in dense blocks of this many, which fit in the processor's cache.
BLOCK_CELLS = 256


@dataclass(frozen=True, eq=False)
class Population:
    """The cells of one group in one state.

    Parameters
    ----------
    values
        Cells by genes, dense or sparse: log-normalised expression, or any measurements.
    coordinates
        Cells by dimensions, to match the cells in. By default, principal components of the values.
    measured
        For each gene, whether these cells measured it. By default, all were.
    """

    values: Any
    coordinates: Any = None
    measured: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", sparse.csr_array(self.values, dtype=np.float32))
        if self.coordinates is not None and len(self.coordinates) != len(self):
            raise ValueError(f"There are {len(self)} cells but {len(self.coordinates)} rows of coordinates.")

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: np.ndarray) -> Population:
        coordinates = None if self.coordinates is None else self.coordinates[rows]
        return Population(self.values[rows], coordinates, self.measured)

    def in_genes(self, is_kept: np.ndarray) -> Self:
        """The same cells with only some of their genes, which they must have measured."""
        return self if is_kept.all() else replace(self, values=self.values[:, is_kept], measured=None)

    @cached_property
    def moments(self) -> Moments:
        """Each gene's mean, variance and detection rate."""
        return Moments.of(self.values, np.full((1, len(self)), 1 / len(self)))[0]

    @cached_property
    def is_signed(self) -> bool:
        """Whether any value is negative."""
        return bool(self.values.data.min(initial=0) < 0)

    def mean(self) -> np.ndarray:
        """The mean of each gene."""
        return self.moments.mean.copy()

    def variance(self) -> np.ndarray:
        """The variance of each gene."""
        return self.moments.variance.copy()


@dataclass(frozen=True)
class Components:
    """Principal components: coordinates are `(values − centre) @ loadings`."""

    centre: np.ndarray
    loadings: np.ndarray

    @classmethod
    def fit(cls, populations: Sequence[Population], seed: int) -> Components:
        """Fit on the most variable genes that all measured, in a sample that gives each population a say."""
        size = max(PCA_CELLS // len(populations), 2)
        samples = [cells.values[sample(len(cells), size, seed)] for cells in populations]
        pooled = Population(sparse.vstack(samples))
        centre = pooled.mean()
        shared = np.flatnonzero(measured_in(populations))
        genes = np.sort(shared[np.argsort(-pooled.variance()[shared], kind="stable")[:PCA_GENES]])
        centred = dense_block(pooled.values, np.arange(len(pooled)), genes)
        centred -= centre[genes]
        _, axes = leading_components(centred, N_COMPONENTS)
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


def coordinates_of(
    populations: Sequence[Population], seed: int
) -> tuple[dict[Population, np.ndarray], Components | None]:
    """Each population's own coordinates if all have some, or else their joint principal components."""
    distinct = list(dict.fromkeys(populations))
    if all(cells.coordinates is not None for cells in distinct):
        return {cells: cells.coordinates for cells in distinct}, None
    components = Components.fit(distinct, seed)
    return {cells: components.project(cells.values) for cells in distinct}, components


def flatten(courses: Sequence[Sequence[Any]]) -> list[Any]:
    """Every state of every group."""
    return [state for course in courses for state in course]


def each(function: Callable[[Any], Any], courses: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """Apply `function` to every state of every group."""
    return [[function(state) for state in course] for course in courses]


def measured_in(populations: Sequence[Population]) -> np.ndarray:
    """For each gene, whether all of these populations measured it."""
    masks = [cells.measured for cells in populations if cells.measured is not None]
    return np.logical_and.reduce([np.ones(populations[0].values.shape[1], dtype=bool), *masks])


def is_signed(populations: Sequence[Population]) -> bool:
    """Whether any value is negative."""
    return any(population.is_signed for population in populations)


def dense_block(values: sparse.csr_array, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """`values[cells][:, genes].toarray()` for distinct genes, without the sparse copies in between."""
    columns = np.full(values.shape[1], len(genes), dtype=np.uint32)  # all other genes share a spare column
    columns[genes] = np.arange(len(genes))
    block = np.zeros((len(cells), len(genes) + 1), dtype=values.dtype)
    _scatter(values.indptr, values.indices, values.data, cells, columns, block)
    return block[:, :-1]


@njit(nogil=True, cache=True)
def _scatter(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    cells: np.ndarray,
    columns: np.ndarray,
    block: np.ndarray,
) -> None:
    for row, cell in enumerate(cells):
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            block[row, columns[np.uint64(indices[entry])]] = data[entry]
