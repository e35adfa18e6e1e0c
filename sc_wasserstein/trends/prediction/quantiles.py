"""Give cells realistic values, by parallel transport of each gene in one dimension.

On a line, the transported quantile function is Q_target + Q_after − Q_before. Adding the quantiles of
sparse genes would smear their zeros, so detection rates and detected values are combined apart.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..._compiled import compiled
from ..._units.record import reduce_rows
from ..moments import Moments

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


def transported_values(
    samples: Sequence[sparse.csr_array],
    terms: Moments,
    coefficients: np.ndarray,
    mean: np.ndarray,
    score: Callable[[np.ndarray], np.ndarray],
    signed: bool,
    rng: np.random.Generator,
) -> sparse.csr_array:
    """Each gene's later values, with this `mean`, given to the cells in the order of their scores.

    `samples`, `terms` and `coefficients` are of the target's cells, and of the references before and after.
    The samples give the shapes of the quantile functions, and `terms` the detection rates. `score` gives
    the scores of any genes, as genes × cells.
    """
    n_cells, n_genes = samples[0].shape
    if signed:
        detection, n_detected = np.ones_like(terms.detection), np.full(n_genes, n_cells)
        level, floors = mean, np.full(n_cells, -np.inf, dtype=np.float32)
    else:
        detection, floors = terms.detection, _one_molecule(samples[0])
        expected = n_cells * _detection_rate(terms, coefficients, mean)
        # Rounding to the nearest would wipe out every gene that is expected in under half a cell.
        is_rare = expected < 1
        n_detected = np.where(is_rare, rng.random(n_genes) < expected, np.rint(expected)).astype(int)
        level = n_cells * mean / np.where(is_rare, expected, n_detected).clip(1e-30)

    starts = np.r_[0, np.cumsum(n_detected)]
    ordered = tuple(_sorted_columns(values, signed) for values in samples)
    values = np.zeros(starts[-1])
    _add_quantiles(ordered, coefficients * detection, level, starts, signed, values)
    # A difference of quantile functions need not rise.
    values = _sorted_by_gene(values.astype(np.float32), starts)
    genes = np.flatnonzero(n_detected)
    rows = _ranked_cells(score(genes), n_detected[genes], floors)
    return sparse.csc_array((values, rows, starts.astype(np.int32)), (n_cells, n_genes)).tocsr()


def _detection_rate(terms: Moments, coefficients: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The combined rate, kept where the detected values stay near those that were seen."""
    is_seen = terms.detection > 0
    levels = terms.mean / np.where(is_seen, terms.detection, 1)
    lowest, highest = np.where(is_seen, levels, np.inf).min(axis=0), levels.max(axis=0).clip(1e-30)
    rate = np.sum(coefficients * terms.detection, axis=0)
    return rate.clip(mean / (1.5 * highest), mean / (0.5 * lowest)).clip(0, 1)


def _one_molecule(cells: sparse.csr_array) -> np.ndarray:
    """Each cell's smallest value that is not zero."""
    return reduce_rows(np.minimum, cells)


def _sorted_columns(values: sparse.csr_array, signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's start, and its detected values in ascending order. In signed data zeros count too."""
    if signed:
        return values.shape[0] * np.arange(values.shape[1] + 1), np.sort(values.toarray().T).ravel()
    by_gene = values.tocsc()
    starts = by_gene.indptr.astype(np.int64)
    return starts, _sorted_by_gene(by_gene.data, starts)


def _sorted_by_gene(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each gene's values in ascending order."""
    return values[_order_by_gene(values, starts)]


def _ranked_cells(scores: np.ndarray, n_detected: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """For each gene, the `n_detected` cells with the highest `scores`, lowest first.

    Among those, a cell ranks no lower than its `floor`, or a shallow cell would get half a molecule.
    """
    starts = np.r_[0, np.cumsum(n_detected)]
    cells, keys = np.empty(starts[-1], dtype=np.int32), np.empty(starts[-1], dtype=np.float32)
    _take_highest(scores, np.sort(scores, axis=1), starts, cells, keys)
    return cells[_order_by_gene(np.maximum(keys, floors[cells]), starts)]


def _order_by_gene(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The positions that sort each gene's values, stably."""
    order = np.empty(len(values), dtype=np.intp)
    _count_ranks(values, starts, order)
    return order


# The kernels fill arrays that they are given, and keep to scalars: array expressions take long to compile.


@compiled()
def _count_ranks(values: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """In a batch of cells, counting the values below each is quicker than sorting."""
    for gene in range(len(starts) - 1):
        own = values[starts[gene] : starts[gene + 1]]
        for place in range(len(own)):
            rank = 0
            for other in range(len(own)):
                rank += (own[other] < own[place]) | ((own[other] == own[place]) & (other < place))
            order[starts[gene] + rank] = starts[gene] + place


@compiled()
def _take_highest(
    scores: np.ndarray, ordered: np.ndarray, starts: np.ndarray, cells: np.ndarray, keys: np.ndarray
) -> None:
    """Fill each gene's span with its best `cells` and their `keys`. `ordered` holds its `scores` sorted."""
    for gene in range(len(scores)):
        found, wanted = starts[gene], starts[gene + 1] - starts[gene]
        lowest, tied = ordered[gene, -wanted], 0
        for score in ordered[gene, -wanted:]:
            tied += score == lowest
        for cell, score in enumerate(scores[gene]):
            if score > lowest or (score == lowest and tied > 0):
                cells[found], keys[found] = cell, score
                found, tied = found + 1, tied - (score == lowest)


@compiled()
def _add_quantiles(
    columns: tuple[tuple[np.ndarray, np.ndarray], ...],
    shares: np.ndarray,
    level: np.ndarray,
    starts: np.ndarray,
    signed: bool,
    result: np.ndarray,
) -> None:
    """For each gene, Σ share × Q(detected values), brought to the mean `level`. `columns` must be sorted."""
    for gene in range(len(starts) - 1):
        combined = result[starts[gene] : starts[gene + 1]]
        if len(combined) == 0:
            continue
        total_share, lowest, total = 0.0, np.inf, 0.0
        for term, (indptr, values) in enumerate(columns):
            first, n_values = indptr[gene], indptr[gene + 1] - indptr[gene]
            if n_values:
                total_share += shares[term, gene]
                lowest, stride = min(lowest, values[first]), n_values / len(combined)
                for rank in range(len(combined)):
                    combined[rank] += shares[term, gene] * values[first + int((rank + 0.5) * stride)]
        for rank in range(len(combined)):
            if not signed:
                combined[rank] = max(combined[rank] / total_share, lowest) if total_share > 0 else 1
            total += combined[rank]
        mean = total / len(combined)
        shift, factor = (level[gene] - mean, 1.0) if signed else (0.0, level[gene] / mean)
        for rank in range(len(combined)):
            combined[rank] = combined[rank] * factor + shift
