"""Nearest points in Euclidean space, in time linear in their number.

Points are filed in lists by k-means, and a query reads the nearest lists until it has seen
`BUDGET` points. With no more points than that, the search is exact.
"""

from __future__ import annotations

import numpy as np

from ..._compiled import VECTORISE, compiled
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
    far = remoteness(queries, centres)
    n_lists = min(max(LISTS_CONSIDERED, k), len(centres))
    lists = np.argpartition(far, n_lists - 1, axis=1)[:, :n_lists]
    lists = np.take_along_axis(lists, np.take_along_axis(far, lists, axis=1).argsort(axis=1), axis=1)
    return _read_lists(queries, points, starts, lists, k, max(BUDGET, k))


@compiled(fastmath=VECTORISE)
def _read_lists(
    queries: np.ndarray, points: np.ndarray, starts: np.ndarray, lists: np.ndarray, k: int, budget: int
) -> np.ndarray:
    found = np.zeros((len(queries), k), np.int64)
    best = np.empty(k, np.float32)
    for q in range(len(queries)):
        best[:] = np.inf
        query, left = queries[q], budget
        for chosen in lists[q]:
            stop = min(starts[chosen + 1], starts[chosen] + left)
            left -= stop - starts[chosen]
            for p in range(starts[chosen], stop):
                point, distance = points[p], np.float32(0)
                for d in range(len(query)):
                    distance += (query[d] - point[d]) * (query[d] - point[d])
                if distance < best[k - 1]:
                    slot = k - 1
                    while slot > 0 and best[slot - 1] > distance:
                        best[slot], found[q, slot] = best[slot - 1], found[q, slot - 1]
                        slot -= 1
                    best[slot], found[q, slot] = distance, p
    return found
