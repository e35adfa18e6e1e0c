"""Exact transport costs by the simplex method, specialised for many small dense problems.

A basis is a spanning tree. Its nodes are the n sources, then the m sinks, and each node but the
root holds the flow on the arc to its parent.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numba import njit

if TYPE_CHECKING:
    from ._tiles import Tile

NONE = -1
PARENT, DEPTH, CHILD, NEXT, PREVIOUS = range(5)
#: The integer that stands for a mass of one.
UNIT = 2.0**60


@njit(nogil=True, cache=True)
def exact_costs(
    tile: Tile, indptr: np.ndarray, bins: np.ndarray, masses: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    """Solve min ⟨P, cost⟩ over the plans between each pair of `tile`."""
    i, others = tile
    values = np.empty(len(others))
    sinks, b = bins[indptr[i] : indptr[i + 1]], masses[indptr[i] : indptr[i + 1]]
    for position, j in enumerate(others):
        sources, a = bins[indptr[j] : indptr[j + 1]], masses[indptr[j] : indptr[j + 1]]
        block = np.empty((len(a), len(b)))
        for k in range(len(a)):
            for q in range(len(b)):
                block[k, q] = cost[sources[k], sinks[q]]
        values[position] = _solve(a, b, block)
    return values


@njit(nogil=True, cache=True)
def _solve(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> float:
    n, m = cost.shape
    tree = np.full((n + m, 5), NONE)
    flow = _integer_masses(a, b)
    root = _greedy_tree(cost, tree, flow)
    # The reduced cost of the arc from k to q is cost[k, q] + potential[k] − potential[n + q].
    potential = np.zeros(n + m)
    tree[root, DEPTH] = 0
    for source in range(n):
        if tree[source, PARENT] == root:
            _refresh(source, cost, tree, potential)
    noise = 1e-13 * cost.max()

    source, unimproved = 0, 0
    while unimproved < n:
        sink = _cheapest(cost[source], potential[n:])
        if cost[source, sink] + potential[source] - potential[n + sink] < -noise:
            moved = _pivot(source, n + sink, n, tree, flow)
            _refresh(moved, cost, tree, potential)
            unimproved = 0
        else:
            unimproved += 1
        source = source + 1 if source + 1 < n else 0

    total = 0.0
    for node in range(n + m):
        parent = tree[node, PARENT]
        if parent != NONE:
            total += flow[node] * cost[min(node, parent), max(node, parent) - n]
    return total / UNIT


@njit(nogil=True, cache=True)
def _integer_masses(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Supplies of 1 and demands of 0, modulo n. No basis is then degenerate, so pivots cannot cycle."""
    n, m = len(a), len(b)
    masses = np.empty(n + m, np.int64)
    surplus, largest = 0, 0
    for k in range(n):
        masses[k] = int(a[k] * UNIT / n) * n + 1
        surplus += masses[k]
    for q in range(m):
        masses[n + q] = int(b[q] * UNIT / n) * n + n
        surplus -= masses[n + q]
        if b[q] > b[largest]:
            largest = q
    masses[n + largest] += surplus
    return masses


@njit(nogil=True, cache=True)
def _greedy_tree(cost: np.ndarray, tree: np.ndarray, flow: np.ndarray) -> int:
    """Let each source fill its cheapest open sinks. `flow` comes in as the masses. Returns the root."""
    n, m = cost.shape
    discount = np.zeros(m)
    for k in range(n):
        for q in range(m):
            discount[q] += cost[k, q] / n
    sink = n
    for source in range(n):
        while tree[source, PARENT] == NONE:
            sink = n + _cheapest(cost[source], discount)
            if flow[source] <= flow[sink]:
                flow[sink] -= flow[source]
                _link(source, sink, tree)
            else:
                flow[source] -= flow[sink]
                _link(sink, source, tree)
                discount[sink - n] = -1e300
    return sink


@njit(nogil=True, cache=True, fastmath={"nnan", "ninf", "nsz"})
def _cheapest(costs: np.ndarray, discounts: np.ndarray) -> int:
    best, lowest = 0, 1e308
    for q in range(len(costs)):
        price = costs[q] - discounts[q]
        if price < lowest:
            best, lowest = q, price
    return best


@njit(nogil=True, cache=True)
def _pivot(source: int, sink: int, n: int, tree: np.ndarray, flow: np.ndarray) -> int:
    """Bring the arc from `source` to `sink` into the tree. Returns the top of the subtree that moved."""
    # Around the cycle, flow falls on the arcs above sources on one side and above sinks on the other.
    left, right = source, sink
    amount, leaving, moved = np.iinfo(np.int64).max, NONE, NONE
    while left != right:
        if tree[left, DEPTH] > tree[right, DEPTH]:
            if left < n and flow[left] < amount:
                amount, leaving, moved = flow[left], left, source
            left = tree[left, PARENT]
        else:
            if right >= n and flow[right] < amount:
                amount, leaving, moved = flow[right], right, sink
            right = tree[right, PARENT]
    for node in (source, sink):
        change = -amount
        while node != left:
            flow[node] += change
            node, change = tree[node, PARENT], -change

    # Hang the severed subtree from the new arc, which reverses the path up to the leaving one.
    node, parent = moved, source + sink - moved
    while parent != leaving:
        above = tree[node, PARENT]
        _unlink(node, tree)
        _link(node, parent, tree)
        flow[node], amount = amount, flow[node]
        node, parent = above, node
    return moved


@njit(nogil=True, cache=True)
def _refresh(top: int, cost: np.ndarray, tree: np.ndarray, potential: np.ndarray) -> None:
    """Recompute depths and potentials from `top` downwards."""
    n, node = len(cost), top
    while True:
        parent = tree[node, PARENT]
        tree[node, DEPTH] = tree[parent, DEPTH] + 1
        arc = cost[min(node, parent), max(node, parent) - n]
        potential[node] = potential[parent] + (arc if node >= n else -arc)
        if tree[node, CHILD] != NONE:
            node = tree[node, CHILD]
            continue
        while node != top and tree[node, NEXT] == NONE:
            node = tree[node, PARENT]
        if node == top:
            return
        node = tree[node, NEXT]


@njit(nogil=True, cache=True)
def _link(node: int, parent: int, tree: np.ndarray) -> None:
    sibling = tree[parent, CHILD]
    tree[node, PARENT], tree[node, NEXT], tree[node, PREVIOUS] = parent, sibling, NONE
    tree[parent, CHILD] = node
    if sibling != NONE:
        tree[sibling, PREVIOUS] = node


@njit(nogil=True, cache=True)
def _unlink(node: int, tree: np.ndarray) -> None:
    previous, following = tree[node, PREVIOUS], tree[node, NEXT]
    if previous == NONE:
        tree[tree[node, PARENT], CHILD] = following
    else:
        tree[previous, NEXT] = following
    if following != NONE:
        tree[following, PREVIOUS] = previous
