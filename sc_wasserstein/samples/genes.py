"""The genes that name a state, and the genes behind its shift."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._gaps import measured_genes
from .._limits import even_sample
from .._report import progress
from .._units.record import with_values
from ..matching.batches import Batches
from ..trends.inference.gene_effects import q_values
from .counts import fold_changes, steady_sizes
from .regression import COLUMNS, moderated_test

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._expression import Expression
    from .design import Design
    from .states import States

#: Markers are found on this many cells of each leaf.
CELLS_PER_LEAF = 100
#: A gene with fewer molecules in a state, over all donors, could show nothing and is not tested.
LEAST_MOLECULES = 10


@dataclass(frozen=True)
class Genes:
    """The expression of the cells that take part."""

    expression: Expression
    #: Each cell's row in it; and for every row, the molecules in genes that the object no longer holds.
    rows: np.ndarray
    outside: np.ndarray

    @property
    def are_counted(self) -> bool:
        """Whether the values stand for molecules, and effects are fold changes."""
        return self.expression.units.kind in ("counts", "logarithms")

    def markers(self, states: States, n_genes: int) -> np.ndarray:
        """For each state, the genes that stand highest above their mean elsewhere, for their spread there."""
        leaves = Batches.of(states.leaves)
        chosen = [cells[even_sample(len(cells), CELLS_PER_LEAF)] for cells in leaves.members().values()]
        cells = np.sort(np.concatenate(chosen))
        values = self.expression.units.to_common(self.expression.take(self.rows[cells]))
        moments = np.array([leaves[cells].means(values.power(k)) for k in (1, 2)])
        inside, elsewhere = (side.T * leaves.sizes for side in (states.members, 1 - states.members))
        mean = inside @ moments[0] / inside.sum(axis=1, keepdims=True)
        other_mean, other_square = elsewhere @ moments / elsewhere.sum(axis=1, keepdims=True).clip(1)
        variance = (other_square - other_mean**2).clip(0)
        scores = (mean - other_mean) / np.sqrt(variance + variance.mean() + 1e-30)
        return np.argsort(-scores, axis=1, kind="stable")[:, :n_genes]

    def shifts(
        self, design: Design, samples: Batches, groups: list[np.ndarray], level: float
    ) -> dict[str, np.ndarray]:
        """Columns of results, as groups by genes. Each group is the ascending positions of its cells."""
        arms = sparse.csr_array(design.pooling @ _indicator(samples)).tocsc()
        columns = np.full((len(COLUMNS), len(groups), self.expression.shape[1]), np.nan)
        is_measured = self._measured(arms) if self.are_counted else None
        for number, cells in enumerate(progress(groups, "Genes")):
            if is_measured is None:
                tested, found = self._differences(design, arms, cells, level)
            else:
                tested, found = self._fold_changes(design, arms, cells, is_measured, level)
            columns[:, number, tested] = [found[name] for name in COLUMNS]
        return dict(zip(COLUMNS, columns, strict=True)) | {
            "q_value": np.array(list(map(q_values, columns[-1])))
        }

    def _fold_changes(
        self, design: Design, arms: sparse.csc_array, cells: np.ndarray, is_measured: np.ndarray, level: float
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        counts = np.zeros(is_measured.shape)
        for part, block in self._blocks(cells):
            counts += (arms[:, part] @ self._molecules(block)).toarray()
        tested = np.flatnonzero(counts.sum(axis=0) >= LEAST_MOLECULES - 0.5)
        counts, is_measured = counts[:, tested], is_measured[:, tested]
        # In a panel of genes that all respond, only the molecules outside it show the depth.
        outside = arms[:, cells] @ self.outside[self.rows[cells]]
        sizes = steady_sizes(np.c_[counts, outside], np.c_[is_measured, outside > 0])
        return tested, fold_changes(design, counts, sizes[:, None] * is_measured, level)

    def _differences(
        self, design: Design, arms: sparse.csc_array, cells: np.ndarray, level: float
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        sums, squares = np.zeros((2, arms.shape[0], self.expression.shape[1]))
        for part, block in self._blocks(cells):
            sums += (arms[:, part] @ block).toarray()
            squares += (arms[:, part] @ block.astype(np.float64).power(2)).toarray()
        sizes = arms[:, cells].sum(axis=1)[:, None]
        means = sums / sizes.clip(1)
        within = (squares - sums * means).sum(axis=0) / max((sizes - 1).clip(0).sum(), 1)
        tested = np.flatnonzero(within > 1e-12 * np.square(means).mean(axis=0))
        noise = within[tested] * np.divide(1, sizes, out=np.full(sizes.shape, np.inf), where=sizes > 0)
        return tested, moderated_test(design, means[:, tested], noise, level)

    def _measured(self, arms: sparse.csc_array) -> np.ndarray:
        """Arms by genes: false where an outer join has filled a gene with zeros."""
        detections = np.zeros((arms.shape[0], self.expression.shape[1]))
        for part, block in self._blocks(np.arange(len(self.rows))):
            detections += (arms[:, part] @ with_values(block, np.ones_like(block.data))).toarray()
        return measured_genes(detections, arms.sum(axis=1))

    def _molecules(self, block: sparse.csr_array) -> sparse.csr_array:
        """The counts behind normalised values, so that a cell weighs as much as it was sequenced."""
        units, n_values = self.expression.units, np.diff(block.indptr)
        if not block.nnz:
            return block
        sizes, _ = units.molecule_sizes(block if n_values.all() else block[n_values > 0])
        return with_values(block, units.linear(block).data / np.repeat(sizes, n_values[n_values > 0]))

    def _blocks(self, cells: np.ndarray) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
        start = 0
        for block in self.expression.blocks(self.rows[cells]):
            yield cells[start : start + block.shape[0]], block
            start += block.shape[0]


def _indicator(samples: Batches) -> sparse.csr_array:
    n_cells = len(samples.codes)
    return sparse.csr_array(
        (np.ones(n_cells), (samples.codes, np.arange(n_cells))), (samples.n_batches, n_cells)
    )
