"""Cut a list of pairs of histograms into tasks."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

    from scipy import sparse

    from .._workers import Workers

#: One histogram, and the others to compare it with.
Tile = tuple[int, np.ndarray]


def map_pairs(
    function: Callable[..., np.ndarray],
    first: np.ndarray,
    second: np.ndarray,
    histograms: sparse.csr_array,
    *shared: Any,
    work: float,
    label: str,
    workers: Workers,
) -> np.ndarray:
    """One value for each pair, from `function(tile, indptr, bins, masses, *shared)`.

    The products of the support sizes in a tile add up to about `work`. `function` should be plain
    Python: that travels to a cluster by name, where a Numba function would be compiled again.
    """
    order = np.argsort(first, kind="stable")
    first, second = first[order], second[order]
    sizes = np.diff(histograms.indptr).astype(np.int64)
    batch = np.cumsum(sizes[first] * sizes[second]) // int(work)
    starts = np.flatnonzero(np.diff(first, prepend=-1) | np.diff(batch, prepend=-1))
    cuts = [slice(start, stop) for start, stop in pairwise([*starts, len(first)])]
    tiles = [(int(first[cut.start]), second[cut]) for cut in cuts]

    # One type of index compiles once, and an unsigned one spares Numba its check for negatives.
    arrays = histograms.indptr.astype(np.int64), histograms.indices.astype(np.uint32), histograms.data
    values = np.empty(len(first))
    for result, cut in zip(workers.map(function, tiles, *arrays, *shared, label=label), cuts, strict=True):
        values[order[cut]] = result
    return values


def fill_pairs(
    values: np.ndarray,
    wanted: np.ndarray | np.bool_,
    histograms: sparse.csr_array,
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Set the `wanted` entries of the symmetric matrix `values` to `solve(first, second)`.

    The larger support comes first in each pair, since the solvers' inner loops run along it.
    """
    rank = np.argsort(np.argsort(np.diff(histograms.indptr), kind="stable"))
    first, second = np.nonzero(wanted & (rank[:, None] > rank))
    values[first, second] = values[second, first] = solve(first, second)
    return values
