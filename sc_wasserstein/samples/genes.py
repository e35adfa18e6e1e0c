"""The genes behind a shift: each donor's cells of a state are summed, and the sums are compared."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._gaps import measured_genes
from .._q_values import q_values
from .._units.record import PANEL_GENES
from .counts import fold_changes, steady_sizes
from .regression import COLUMNS, moderated_test

if TYPE_CHECKING:
    from .._workers import Workers
    from ..matching.batches import Batches
    from .design import DonorDesign
    from .values import Values

#: A gene with fewer molecules in a state, over all donors, could show nothing and is not tested.
LEAST_MOLECULES = 10


def gene_shifts(
    values: Values,
    design: DonorDesign,
    samples: Batches,
    groups: list[np.ndarray],
    level: float,
    workers: Workers,
) -> dict[str, np.ndarray]:
    """Columns of results, as groups by genes. Each group is the ascending positions of its cells."""
    if values.are_counted:
        parts = np.array_split(np.arange(len(samples.codes)), len(groups))
        detections = reduce(np.add, workers.map(values.sums, parts, samples, sparse.csr_array.sign))
        is_measured = design.pooling @ ~measured_genes(detections, samples.sizes) == 0
        results = workers.map(
            _fold_changes, groups, values, design, samples, level, is_measured, label="Genes"
        )
    else:
        results = workers.map(_differences, groups, values, design, samples, level, label="Genes")
    columns = np.full((len(COLUMNS), len(groups), values.expression.shape[1]), np.nan)
    for number, (tested, found) in enumerate(results):
        columns[:, number, tested] = [found[name] for name in COLUMNS]
    return dict(zip(COLUMNS, columns, strict=True), q_value=np.array([q_values(p) for p in columns[-1]]))


def _fold_changes(
    cells: np.ndarray,
    values: Values,
    design: DonorDesign,
    samples: Batches,
    level: float,
    is_measured: np.ndarray,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """`is_measured` is arms by genes, and false where an outer join has filled a gene with zeros."""
    counts = design.pooling @ values.sums(cells, samples, values.molecules) * is_measured
    if values.outside.any() and counts.shape[1] < PANEL_GENES:  # all the genes of a panel may respond
        outside = np.bincount(samples.codes[cells], values.outside[values.rows[cells]], samples.n_batches)
        sizes = counts.sum(axis=1) + design.pooling @ outside
    else:
        sizes = steady_sizes(counts, is_measured)
    tested = np.flatnonzero(counts.sum(axis=0).round() >= LEAST_MOLECULES)
    return tested, fold_changes(design, counts[:, tested], sizes[:, None] * is_measured[:, tested], level)


def _differences(
    cells: np.ndarray, values: Values, design: DonorDesign, samples: Batches, level: float
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    sums = design.pooling @ values.sums(cells, samples, lambda block: block)
    squares = design.pooling @ values.sums(cells, samples, lambda block: block.astype(np.float64).power(2))
    sizes = design.pooling @ samples[cells].sizes[:, None]
    means = sums / sizes.clip(1)
    within = (squares - sums * means).sum(axis=0) / max((sizes - 1).clip(0).sum(), 1)
    tested = np.flatnonzero(within > 1e-12 * np.square(means).mean(axis=0))
    noise = within[tested] * np.divide(1, sizes, out=np.full(sizes.shape, np.inf), where=sizes > 0)
    return tested, moderated_test(design, means[:, tested], noise, level)
