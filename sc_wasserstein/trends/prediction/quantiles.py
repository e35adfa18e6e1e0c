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


def deal_values(
    samples: Sequence[sparse.csr_array],
    terms: Moments,
    coefficients: np.ndarray,
    mean: np.ndarray,
    score: Callable[[np.ndarray], np.ndarray],
    signed: bool,
    rng: np.random.Generator,
) -> sparse.csr_array:
    """Each gene's later values, with this `mean`, dealt to the cells in the order of their scores.

    `samples`, `terms` and `coefficients` are of the target's cells, and of the references before and after.
    The samples give the shapes of the quantile functions, and `terms` the detection rates. `score` gives
    the scores of any genes, as genes × cells.
    """
    n_cells, n_genes = samples[0].shape
    if signed:
        detection, n_detected = np.ones_like(terms.detection), np.full(n_genes, n_cells)
        level, floors = mean, np.full(n_cells, -np.inf)
    else:
        detection, floors = terms.detection, _one_molecule(samples[0])
        expected = n_cells * _detection_rate(terms, coefficients, mean)
        # Rounding to the nearest would wipe out every gene that is expected in under half a cell.
        is_rare = expected < 1
        n_detected = np.where(is_rare, rng.random(n_genes) < expected, np.rint(expected)).astype(int)
        level = n_cells * mean / np.where(is_rare, expected, n_detected).clip(1e-30)

    starts = np.r_[0, np.cumsum(n_detected)]
    ordered = tuple(_sorted_columns(values, signed) for values in samples)
    values = _add_quantiles(ordered, coefficients * detection, level, starts, signed)
    # A difference of quantile functions need not rise.
    values = _sorted_by_gene(values.astype(np.float32), starts)
    genes = np.flatnonzero(n_detected)
    scores = score(genes)
    rows = _rank_cells(scores, np.sort(scores, axis=1), np.r_[starts[genes], starts[-1]], floors)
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
    return reduce_rows(np.minimum, cells, np.float64)


def _sorted_columns(values: sparse.csr_array, signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's start, and its detected values in ascending order. In signed data zeros count too."""
    if signed:
        return values.shape[0] * np.arange(values.shape[1] + 1), np.sort(values.toarray().T).ravel()
    by_gene = values.tocsc()
    starts = by_gene.indptr.astype(np.int64)
    return starts, _sorted_by_gene(by_gene.data, starts)


@compiled()
def _rank_cells(
    scores: np.ndarray, ordered: np.ndarray, starts: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """For each gene, the cells that detect it, lowest first. `ordered` holds its `scores` sorted.

    Among those, a cell ranks no lower than its `floor`, or a shallow cell would get half a molecule.
    """
    ranked = np.empty(starts[-1], dtype=np.int32)
    chosen, keys = np.empty(len(floors), dtype=np.int32), np.empty(len(floors), dtype=np.float32)
    for gene in range(len(scores)):
        wanted, found = starts[gene + 1] - starts[gene], 0
        lowest = ordered[gene, -wanted]
        tied = np.count_nonzero(ordered[gene, -wanted:] == lowest)
        for cell, score in enumerate(scores[gene]):
            if score > lowest or (score == lowest and tied > 0):
                chosen[found], keys[found] = cell, max(score, floors[cell])
                found, tied = found + 1, tied - (score == lowest)
        for place in range(wanted):
            ranked[starts[gene] + _rank(keys[:wanted], place)] = chosen[place]
    return ranked


@compiled()
def _add_quantiles(
    columns: tuple[tuple[np.ndarray, np.ndarray], ...],
    shares: np.ndarray,
    level: np.ndarray,
    starts: np.ndarray,
    signed: bool,
) -> np.ndarray:
    """For each gene, Σ share × Q(detected values), brought to the mean `level`. `columns` must be sorted."""
    result = np.zeros(starts[-1])
    for gene in range(len(starts) - 1):
        combined = result[starts[gene] : starts[gene + 1]]
        if len(combined) == 0:
            continue
        total_share, lowest = 0.0, np.inf
        for term, (indptr, values) in enumerate(columns):
            first, n_values = indptr[gene], indptr[gene + 1] - indptr[gene]
            if n_values:
                total_share += shares[term, gene]
                lowest, stride = min(lowest, values[first]), n_values / len(combined)
                for rank in range(len(combined)):
                    combined[rank] += shares[term, gene] * values[first + int((rank + 0.5) * stride)]
        if signed:
            combined += level[gene] - combined.mean()
            continue
        for rank in range(len(combined)):
            combined[rank] = max(combined[rank] / total_share, lowest) if total_share > 0 else 1
        combined *= level[gene] / combined.mean()
    return result


@compiled()
def _sorted_by_gene(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each gene's values in ascending order."""
    ordered = np.empty_like(values)
    for gene in range(len(starts) - 1):
        own = values[starts[gene] : starts[gene + 1]]
        for place in range(len(own)):
            ordered[starts[gene] + _rank(own, place)] = own[place]
    return ordered


@compiled(inline="always")
def _rank(keys: np.ndarray, place: int) -> int:
    """Where a stable sort would put one key. In a batch of cells, counting is quicker than sorting."""
    rank = 0
    for other in range(len(keys)):
        rank += (keys[other] < keys[place]) | ((keys[other] == keys[place]) & (other < place))
    return rank
