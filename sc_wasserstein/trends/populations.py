"""The cells of one group in one state."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from .._compiled import compiled
from .moments import Moments

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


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


@compiled()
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
