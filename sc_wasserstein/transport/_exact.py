"""Exact transport costs from one histogram to many."""

from __future__ import annotations

import numpy as np

from .._compiled import compiled
from .._workers import Workers, spans
from ._simplex import transport_cost

#: Triangles in one task of the check for a metric.
TRIANGLE_WORK = 2**27


def exact_costs(
    row: int,
    partners: np.ndarray,
    indptr: np.ndarray,
    bins: np.ndarray,
    masses: np.ndarray,
    cost: np.ndarray,
    cancel_shared: bool,
) -> np.ndarray:
    """Solve min ⟨P, cost⟩ over the plans between `row` and each of `partners`.

    Under a metric, the mass that two histograms share stays where it is. `cancel_shared` moves only the rest.
    """
    return _one_to_many(row, partners, indptr, bins, masses, cost, cancel_shared)


def is_metric(cost: np.ndarray, workers: Workers) -> bool:
    """Whether `cost` obeys the triangle inequality."""
    tasks = spans(len(cost), max(TRIANGLE_WORK // cost.size, 1))
    return all(list(workers.map(_obeys_triangles, tasks, cost)))


def _obeys_triangles(rows: slice, cost: np.ndarray) -> bool:
    """Whether no detour from any of `rows` is cheaper, beyond rounding, than going straight."""
    detours = ((cost[i] + cost[:i]).min(axis=1) for i in range(rows.start, rows.stop))
    return all((detour >= (1 - 1e-12) * cost[i, :i]).all() for i, detour in enumerate(detours, rows.start))


@compiled()
def _one_to_many(
    row: int,
    partners: np.ndarray,
    indptr: np.ndarray,
    bins: np.ndarray,
    masses: np.ndarray,
    cost: np.ndarray,
    cancel_shared: bool,
) -> np.ndarray:
    values = np.zeros(len(partners))
    own = slice(indptr[row], indptr[row + 1])
    dense = np.zeros(len(cost))
    for position, partner in enumerate(partners):
        other = slice(indptr[partner], indptr[partner + 1])
        sources, supply = _surplus(bins[other], masses[other], bins[own], masses[own], cancel_shared, dense)
        sinks, demand = _surplus(bins[own], masses[own], bins[other], masses[other], cancel_shared, dense)
        block = np.empty((len(sources), len(sinks)))
        for k in range(len(sources)):
            for q in range(len(sinks)):
                block[k, q] = cost[sources[k], sinks[q]]
        if block.size:
            values[position] = transport_cost(supply, demand, block)
    return values


@compiled()
def _surplus(
    bins: np.ndarray,
    masses: np.ndarray,
    other_bins: np.ndarray,
    other_masses: np.ndarray,
    cancel_shared: bool,
    dense: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The bins and masses that one histogram has to move. `dense` is lent as zeros, and left as zeros."""
    for k in range(len(other_bins) if cancel_shared else 0):
        dense[other_bins[k]] = other_masses[k]
    kept, surplus = np.empty_like(bins), np.empty_like(masses)
    size = 0
    for k in range(len(bins)):
        kept[size] = bins[k]
        surplus[size] = masses[k] - dense[bins[k]]
        size += surplus[size] > 0
    for k in range(len(other_bins)):
        dense[other_bins[k]] = 0
    return kept[:size], surplus[:size]
