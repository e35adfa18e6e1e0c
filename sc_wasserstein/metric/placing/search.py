"""Nearest points in Euclidean space, in time linear in their number.

Points are filed in lists by k-means, and a query reads the nearest lists until it has seen
`BUDGET` points. With no more points than that, the search is exact.
"""

from __future__ import annotations

import numpy as np

from ..._compiled import compiled
from ..._kmeans import k_means, nearest_centre, remoteness
from ..._limits import sample
from ..._workers import Workers, spans

BUDGET, POINTS_PER_LIST, LISTS_CONSIDERED = 8000, 400, 64


def search(points: np.ndarray, queries: np.ndarray, k: int, workers: Workers) -> np.ndarray:
    """For each query, the positions of about its `k` nearest `points`, in no order."""
    n_lists = max(len(points) // POINTS_PER_LIST, 1)
    centres = k_means(points[sample(len(points), 30 * n_lists, seed=0)], n_lists)
    occupied, lists = np.unique(nearest_centre(points, centres), return_inverse=True)
    centres, order = centres[occupied], np.argsort(lists, kind="stable")
    starts = np.searchsorted(lists[order], np.arange(len(centres) + 1))
    # Queries that read the same lists run together, while those lists are in the cache.
    turn = order if queries is points else np.argsort(nearest_centre(queries, centres), kind="stable")
    blocks = [turn[span] for span in spans(len(turn), 1024)]
    tasks = (queries[block] for block in blocks)
    found = np.empty((len(queries), k), dtype=np.int64)
    results = workers.map(
        _search_block, tasks, points[order], starts, centres, k, label="Searching", total=len(blocks)
    )
    for result, block in zip(results, blocks, strict=True):
        found[block] = order[result]
    return found


def _search_block(
    queries: np.ndarray, points: np.ndarray, starts: np.ndarray, centres: np.ndarray, k: int
) -> np.ndarray:
    """Compare each list with all the queries that read it, in one matrix product."""
    far = remoteness(queries, centres)
    n_read = _points_to_read(far, np.diff(starts), k)
    lists = np.flatnonzero(n_read.any(axis=0))
    best, found = np.full((len(queries), k), np.inf, np.float32), np.zeros((len(queries), k), np.int64)
    # Near lists come first, so that few points of the others displace one.
    for chosen in lists[np.argsort(far[:, lists].mean(axis=0), kind="stable")]:
        readers, start = np.flatnonzero(n_read[:, chosen]), starts[chosen]
        listed = points[start : start + n_read[:, chosen].max()]
        # Far from the origin, rounding would drown the distances.
        asking, listed = queries[readers] - centres[chosen], listed - centres[chosen]
        squares = np.vecdot(asking, asking), np.vecdot(listed, listed)
        _keep_nearest(asking @ listed.T, *squares, readers, start, n_read[readers, chosen], best, found)
    return found


def _points_to_read(far: np.ndarray, sizes: np.ndarray, k: int) -> np.ndarray:
    """Queries by lists: how many points are read, if the budget is spent on the nearest lists."""
    n_lists = min(max(LISTS_CONSIDERED, k), len(sizes))
    lists = np.argpartition(far, n_lists - 1, axis=1)[:, :n_lists]
    lists = np.take_along_axis(lists, np.take_along_axis(far, lists, axis=1).argsort(axis=1), axis=1)
    spent = np.minimum(sizes[lists].cumsum(axis=1), max(BUDGET, k))
    n_read = np.zeros(far.shape, np.int32)
    np.put_along_axis(n_read, lists, np.diff(spent, prepend=0), axis=1)
    return n_read


@compiled()
def _keep_nearest(
    products: np.ndarray,
    reader_squares: np.ndarray,
    point_squares: np.ndarray,
    readers: np.ndarray,
    start: int,
    n_read: np.ndarray,
    best: np.ndarray,
    found: np.ndarray,
) -> None:
    """Insert a list's points into each reader's sorted `best` squared distances, and their positions."""
    last = best.shape[1] - 1
    for row, q in enumerate(readers):
        distances, positions, own = best[q], found[q], products[row]
        limit = distances[last] - reader_squares[row]
        for p in range(n_read[row]):
            rest = point_squares[p] - own[p] - own[p]
            if rest < limit:
                slot, distance = last, rest + reader_squares[row]
                while slot > 0 and distances[slot - 1] > distance:
                    distances[slot], positions[slot] = distances[slot - 1], positions[slot - 1]
                    slot -= 1
                distances[slot], positions[slot] = distance, start + p
                limit = distances[last] - reader_squares[row]
