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
Star = tuple[int, np.ndarray]
#: What a pair costs besides its block, as extra bins in each support.
OVERHEAD = 16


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
    """One value for each pair, from `function(star, indptr, bins, masses, *shared)`.

    The products of the support sizes in a task add up to about `work`. `function` should be plain
    Python: that travels to a cluster by name, where a Numba function would be compiled again.
    """
    order = np.argsort(first, kind="stable")
    first, second = first[order], second[order]
    sizes = np.diff(histograms.indptr).astype(np.int64) + OVERHEAD
    done = np.cumsum(sizes[first] * sizes[second])
    starts = np.unique(np.searchsorted(done, np.arange(0, done.max(initial=0), int(work))))
    cuts = [slice(start, stop) for start, stop in pairwise([*starts, len(first)])]
    tiles = [(first[cut], second[cut]) for cut in cuts]

    # One type of index compiles once, and an unsigned one spares Numba its check for negatives.
    arrays = histograms.indptr.astype(np.int64), histograms.indices.astype(np.uint32), histograms.data
    results = workers.map(_solve_tile, tiles, function, *arrays, *shared, label=label)
    values = np.empty(len(first))
    for result, cut in zip(results, cuts, strict=True):
        values[order[cut]] = result
    return values


def _solve_tile(
    tile: tuple[np.ndarray, np.ndarray], function: Callable[..., np.ndarray], *shared: Any
) -> np.ndarray:
    first, second = tile
    starts = np.flatnonzero(np.diff(first, prepend=-1))
    stars = zip(first[starts].tolist(), np.split(second, starts[1:]), strict=True)
    return np.concatenate([function(star, *shared) for star in stars])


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
