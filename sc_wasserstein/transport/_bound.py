"""A closed-form lower bound on the Sinkhorn divergence.

With K = exp(−C/ε) and the self-transport scalings u_a ⊙ K u_a = a, the dual problem gives
S(a, b) ≥ −ε log(u_aᵀ K u_b). All pairs then cost one matrix product.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from .._workers import spans
from ._products import WIDTH, as_panels, sparse_product

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import DTypeLike
    from scipy import sparse

    from .._workers import Workers
    from ._self_transport import SelfTransport

#: The columns of a task, in whole panels.
STRIP = 2 * WIDTH
PAIRS_PER_TASK = 512


def pairwise_bound(own: SelfTransport, cost: np.ndarray, epsilon: float, workers: Workers) -> np.ndarray:
    """The bound between all histograms, as a symmetric matrix in the precision of `own`."""
    n = len(own.smoothed)
    strips = workers.map(_strip, spans(n, STRIP), own, cost, epsilon, label="Bound")
    return from_strips(strips, n, own.smoothed.dtype)


def paired_bound(
    own: SelfTransport, cost: np.ndarray, epsilon: float, pairs: np.ndarray, workers: Workers
) -> np.ndarray:
    """The bound for each row (i, j) of `pairs`."""
    tasks = [pairs[rows] for rows in spans(len(pairs), PAIRS_PER_TASK)]
    return np.concatenate(list(workers.map(_listed, tasks, own, cost, epsilon, label="Bound")))


def from_strips(strips: Iterable[np.ndarray], n: int, dtype: DTypeLike) -> np.ndarray:
    """A symmetric matrix from its columns, of which each strip reaches down to the diagonal."""
    matrix = np.empty((n, n), dtype)
    for strip in strips:
        stop, width = strip.shape
        start = stop - width
        matrix[:start, start:stop] = strip[:start]
        matrix[start:stop, :start] = strip[:start].T
        matrix[start:stop, start:stop] = np.maximum(strip[start:], strip[start:].T)  # equal but for rounding
    return matrix


def strip_of_overlaps(own: SelfTransport, columns: slice) -> np.ndarray:
    """u_aᵀ K u_b, for every histogram a up to the last of `columns`, and each b of these."""
    smoothed = own.smoothed[columns]
    return sparse_product(own.scalings, as_panels(smoothed.T), len(smoothed), columns.stop)


def _strip(columns: slice, own: SelfTransport, cost: np.ndarray, epsilon: float) -> np.ndarray:
    first, second = np.arange(columns.stop)[:, None], np.arange(columns.start, columns.stop)
    return _from_overlaps(strip_of_overlaps(own, columns), first, second, own, cost, epsilon)


def _listed(pairs: np.ndarray, own: SelfTransport, cost: np.ndarray, epsilon: float) -> np.ndarray:
    first, second = np.sort(pairs, axis=1).T
    overlaps = np.vecdot(own.scalings[first].toarray(), own.smoothed[second])
    return _from_overlaps(overlaps, first, second, own, cost, epsilon)


def _from_overlaps(
    overlaps: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    own: SelfTransport,
    cost: np.ndarray,
    epsilon: float,
) -> np.ndarray:
    """−ε log of the `overlaps` u_firstᵀ K u_second, summed again as logarithms where they underflowed."""
    floor = np.finfo(overlaps.dtype).tiny ** 0.65
    if overlaps.min() >= floor:
        logs = np.log(overlaps, out=overlaps)
    else:
        logs, lost = np.log(np.maximum(overlaps, floor)), overlaps < floor
        pairs = np.sort([index[lost] for index in np.broadcast_arrays(first, second)], axis=0).T
        logs[lost] = [_log_overlap(own.scalings, i, j, cost, epsilon) for i, j in pairs]
    logs *= -epsilon
    return logs


def _log_overlap(scalings: sparse.csr_array, i: int, j: int, cost: np.ndarray, epsilon: float) -> float:
    u, v = (slice(scalings.indptr[row], scalings.indptr[row + 1]) for row in (i, j))
    log_products = np.log(scalings.data[u])[:, None] + np.log(scalings.data[v])
    return logsumexp(log_products - cost[np.ix_(scalings.indices[u], scalings.indices[v])] / epsilon)
