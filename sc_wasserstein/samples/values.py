"""The expression of the cells that take part, and sums of it over any groups of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._limits import even_sample
from .._units.record import with_values
from ..matching.batches import Batches

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .._expression import Expression
    from .._workers import Workers
    from .states import States

#: Markers are found on this many cells of each leaf.
CELLS_PER_LEAF = 100


@dataclass(frozen=True)
class Values:
    expression: Expression
    #: Each cell's row in it; and for every row, the molecules in genes that the object no longer holds.
    rows: np.ndarray
    outside: np.ndarray

    @property
    def are_counted(self) -> bool:
        """Whether they stand for molecules."""
        return self.expression.units.kind in ("counts", "logarithms")

    def molecules(self, block: sparse.csr_array) -> sparse.csr_array:
        """The counts behind a block of normalised values."""
        units, n_values = self.expression.units, np.diff(block.indptr)
        if not block.nnz:
            return block
        sizes, _ = units.molecule_sizes(block if n_values.all() else block[n_values > 0])
        return with_values(block, units.linear(block).data / np.repeat(sizes, n_values[n_values > 0]))

    def sums(
        self, cells: np.ndarray, groups: Batches, transform: Callable[[sparse.csr_array], sparse.csr_array]
    ) -> np.ndarray:
        """Groups by genes: sums of the transformed values of the `cells` at these ascending positions."""
        sums = np.zeros((groups.n_batches, self.expression.shape[1]))
        for part, block in self._blocks(cells):
            values = transform(block)
            places = np.repeat(groups.codes[part] * sums.shape[1], np.diff(values.indptr)) + values.indices
            np.add.at(sums.reshape(-1), places, values.data.astype(np.float64, copy=False))
        return sums

    def markers(self, states: States, n_genes: int) -> np.ndarray:
        """For each state, the genes that stand highest above their mean elsewhere, for their spread there."""
        leaves, n_detected = Batches.of(states.leaves), self.expression.n_detected[self.rows]
        by_depth = [
            cells[np.argsort(n_detected[cells], kind="stable")] for cells in leaves.members().values()
        ]
        cells = np.sort(np.concatenate([own[even_sample(len(own), CELLS_PER_LEAF)] for own in by_depth]))
        common = self.expression.units.to_common(self.expression.take(self.rows[cells]))
        moments = np.array([leaves[cells].means(common.power(power)) for power in (1, 2)])

        inside, elsewhere = (side.T * leaves.sizes for side in (states.members, 1 - states.members))
        mean = inside @ moments[0] / inside.sum(axis=1, keepdims=True)
        other_mean, other_square = elsewhere @ moments / elsewhere.sum(axis=1, keepdims=True).clip(1)
        variance = (other_square - other_mean**2).clip(0)
        scores = (mean - other_mean) / np.sqrt(variance + variance.mean() + 1e-30)
        return np.argsort(-scores, axis=1, kind="stable")[:, :n_genes]

    def linear_scores(
        self, leaves: Batches, genes: np.ndarray, projection: np.ndarray, pseudocount: float, workers: Workers
    ) -> np.ndarray:
        """The cells on a fit's components, with its logarithm replaced by the tangent at their leaf's mean.

        The mean of logarithms falls with sequencing depth, so a shallow sample would seem to have shifted.
        """

        def scores_of(cells: np.ndarray) -> np.ndarray:
            blocks = (
                self.expression.units.log_normalise(block, pseudocount) for _, block in self._blocks(cells)
            )
            linear = sparse.vstack([logs[:, genes].expm1() for logs in blocks], format="csr")
            slopes = 1 / (1 + linear.sum(axis=0, dtype=np.float64) / len(cells))
            return linear @ (slopes[:, None] * projection).astype(np.float32)

        members = list(leaves.members().values())
        scores = np.empty((len(self.rows), projection.shape[1]))
        scores[np.concatenate(members)] = np.vstack(list(workers.map(scores_of, members)))
        return scores

    def _blocks(self, cells: np.ndarray) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
        start = 0
        for block in self.expression.blocks(self.rows[cells]):
            yield cells[start : start + block.shape[0]], block
            start += block.shape[0]
