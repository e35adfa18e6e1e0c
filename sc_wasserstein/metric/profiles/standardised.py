"""The matrix that is decomposed: genes centred and divided by their spread, and cells weighted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..._components import BLOCK, N_STEPS, is_small, lanczos_components, leading_components
from ..._matrices import row_range, take_columns
from ..._power_sums import power_sums
from ..._units.record import row_totals, with_values
from ..._workers import Workers, spans
from ...transport._thin_products import times, transposed_times

if TYPE_CHECKING:
    from scipy import sparse

#: The cells are cut into this many tasks, whatever the number of threads.
N_PARTS = 4


def parts_of(values: sparse.csr_array) -> list[slice]:
    """The rows of each task."""
    return spans(values.shape[0], -(-values.shape[0] // N_PARTS))


@dataclass(frozen=True)
class Standardised:
    """A = cell_weights × (blocks − centre). Centring and weights are implicit, to keep the blocks sparse."""

    #: Each block of cells, and its rows.
    parts: list[tuple[sparse.csr_array, slice]]
    centre: np.ndarray
    cell_weights: np.ndarray
    threads: Workers

    @classmethod
    def of(
        cls,
        values: sparse.csr_array,
        genes: np.ndarray,
        mean: np.ndarray,
        spread: np.ndarray,
        threads: Workers,
    ) -> Standardised:
        """`mean` and `spread` are those of the `genes`."""
        rows, centre = parts_of(values), mean / spread
        blocks, distances = zip(*threads.map(_divided, rows, values, genes, centre, spread), strict=True)
        lengths = np.concatenate(distances)
        if lengths.max() < 1e-5 * np.sqrt(len(lengths)) * abs(centre).max():
            raise ValueError("Every cell (row) has the same profile, so there are no distances to learn.")
        # A cell lies far from the mean because it is rare or because it is noisy. Taking the root of that
        # distance tames the noisy cells and keeps the rare ones.
        cell_weights = np.maximum(lengths, 0.1 * lengths.mean()) ** -0.5
        return cls(list(zip(blocks, rows, strict=True)), centre, cell_weights, threads)

    @cached_property
    def gene_squares(self) -> np.ndarray:
        """The sum of squares of each column."""
        mass = self.cell_weights**2
        _, sums, squares = np.sum([power_sums(block, mass[rows]) for block, rows in self.parts], axis=0)
        return squares - 2 * self.centre * sums + self.centre**2 * mass.sum()

    def components(self, rank: int, *, leading_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Up to `rank` singular values, largest first, and their axes as columns.

        With `leading_only`, the iteration stops when only the strongest have converged.
        """
        if is_small((len(self.cell_weights), len(self.centre))):
            dense = np.vstack([block.toarray() for block, _ in self.parts])
            return leading_components(self.cell_weights[:, None] * (dense - self.centre), rank)
        n_steps = rank // BLOCK + 2 if leading_only else N_STEPS
        return lanczos_components(self._gram_times, self.gene_squares, rank, n_steps)

    def times(self, axes: np.ndarray) -> np.ndarray:
        """A @ axes."""
        products = self.threads.map(times, [block for block, _ in self.parts], axes)
        return self.cell_weights[:, None] * (np.vstack(list(products)) - self.centre @ axes)

    def _gram_times(self, axes: np.ndarray) -> np.ndarray:
        """AᵀA @ axes."""
        centre, mass = self.centre.astype(np.float32), np.square(self.cell_weights, dtype=np.float32)
        products, totals = zip(
            *self.threads.map(_there_and_back, self.parts, mass, centre @ axes, axes), strict=True
        )
        return sum(products) - np.outer(centre, sum(totals))


def _divided(
    rows: slice, values: sparse.csr_array, genes: np.ndarray, centre: np.ndarray, spread: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """These cells in these genes, over the genes' spread; and each cell's distance from the centre."""
    block = take_columns(row_range(values, rows), genes)
    scaled = block.data / spread.take(block.indices)
    squares = row_totals(with_values(block, scaled * (scaled - 2 * centre.take(block.indices))))
    return with_values(block, scaled.astype(np.float32)), np.sqrt(np.maximum(squares + centre @ centre, 0))


def _there_and_back(
    part: tuple[sparse.csr_array, slice], mass: np.ndarray, shift: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    block, rows = part
    scores = mass[rows, None] * (times(block, axes) - shift)
    return transposed_times(block, scores), scores.sum(axis=0)
