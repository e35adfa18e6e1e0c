"""The transportation simplex, specialised for many small dense problems.

A basis is a spanning tree. Its nodes are the n sources, then the m sinks. Each node but the root holds
the flow on the arc to its parent, and its subtree as a set of bits. So a pivot touches only the nodes
on its cycle, and then shifts the potentials of one set in a loop without branches.

Masses and costs are scaled to integers, which makes every comparison exact.
"""

from __future__ import annotations

import numpy as np

from .._compiled import compiled

NO_PARENT = -1
#: Sources priced before each pivot.
BLOCK = 8
#: Rows of prices are padded to whole vector registers.
PADDING = 8
#: The integer that stands for the whole mass, and one that is dearer than any reduced price.
UNIT, DEAR = 2.0**60, 2**62
BITS = 64


@compiled()
def transport_cost(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> float:
    """min ⟨P, cost⟩ over the plans from the positive masses `a` to `b`, for a non-negative cost."""
    n, m = cost.shape
    prices, sink_mask = _integer_prices(cost)
    flow = _integer_masses(a, b)
    n_words = (n + prices.shape[1]) // BITS + 1
    parent = np.full(n + m, NO_PARENT)
    # The last row is spare, for the set that a pivot moves.
    subtrees = np.zeros((n + m + 1, n_words), np.int64)
    # The reduced price of the arc from k to q is prices[k, q] + potential[k] − potential[n + q].
    potential = np.zeros(n_words * BITS, np.int64)
    _greedy_tree(prices, sink_mask, flow, parent, subtrees, potential)

    discounts = potential[n : n + prices.shape[1]]
    k = unimproved = 0
    while unimproved < n:
        source, lowest = 0, 0
        for _ in range(min(BLOCK, n)):
            reduced = _cheapest(prices, k, discounts) + potential[k]
            source = k if reduced < lowest else source
            lowest = min(lowest, reduced)
            k = k + 1 if k + 1 < n else 0
        unimproved += BLOCK
        if lowest < 0:
            sink = n + (lowest & sink_mask)
            slack = lowest & ~sink_mask
            moved = _pivot(source, sink, n, flow, parent, subtrees)
            _shift(potential, subtrees, moved, slack if moved == sink else -slack)
            unimproved = 0

    total = 0.0
    for node in range(n + m):
        if parent[node] != NO_PARENT:
            total += flow[node] * cost[min(node, parent[node]), max(node, parent[node]) - n]
    return total * a.sum() / UNIT


@compiled()
def _integer_prices(cost: np.ndarray) -> tuple[np.ndarray, int]:
    """The cost as finely as sums along a path allow, with each sink's number in the lowest bits.

    The least price then says where it is, and a search for it vectorises. Also returns those bits' mask.
    """
    n, m = cost.shape
    width = -(-m // PADDING) * PADDING
    step = 1
    while step < width:
        step *= 2
    highest_price = DEAR // 4 // step // (n + m)
    scale = highest_price / max(cost.max(), 1e-280)
    prices = np.empty((n, width), np.int64)
    for k in range(n):
        for q in range(m):
            prices[k, q] = int(cost[k, q] * scale) * step + q
        for q in range(m, width):
            prices[k, q] = DEAR
    return prices, step - 1


@compiled()
def _integer_masses(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Supplies of 1 and demands of 0, modulo n. No basis is then degenerate, so pivots cannot cycle."""
    n, m = len(a), len(b)
    masses = np.empty(n + m, np.int64)
    per_supply = UNIT / n / a.sum()
    per_demand = UNIT / n / b.sum()
    surplus = largest = 0
    for k in range(n):
        masses[k] = int(a[k] * per_supply) * n + 1
        surplus += masses[k]
    for q in range(m):
        masses[n + q] = int(b[q] * per_demand) * n + n
        surplus -= masses[n + q]
        if b[q] > b[largest]:
            largest = q
    masses[n + largest] += surplus
    return masses


@compiled()
def _greedy_tree(
    prices: np.ndarray,
    sink_mask: int,
    flow: np.ndarray,
    parent: np.ndarray,
    subtrees: np.ndarray,
    potential: np.ndarray,
) -> None:
    """Let each source fill the open sinks that are cheapest for it, against their mean price.

    `flow` comes in as the masses. A node gets its parent when its mass runs out, after its whole subtree.
    """
    n, n_nodes = len(prices), len(parent)
    discounts = np.zeros(prices.shape[1], np.int64)
    for k in range(n):
        for q in range(n_nodes - n):
            discounts[q] += prices[k, q]
    for q in range(n_nodes - n):
        discounts[q] = (discounts[q] // n) & ~sink_mask
    for node in range(n_nodes):
        subtrees[node, node // BITS] = 1 << (node % BITS)

    order = np.empty(n_nodes - 1, np.int64)
    source = 0
    for position in range(n_nodes - 1):
        sink = n + (_cheapest(prices, source, discounts) & sink_mask)
        if flow[source] <= flow[sink]:
            child, above = source, sink
            source += 1
        else:
            child, above = sink, source
            discounts[sink - n] = -DEAR
        flow[above] -= flow[child]
        parent[child] = above
        order[position] = child
        _toggle(subtrees, above, child)

    for node in order[::-1]:
        price = prices[min(node, parent[node]), max(node, parent[node]) - n] & ~sink_mask
        potential[node] = potential[parent[node]] + (price if node >= n else -price)


@compiled(inline="always")
def _cheapest(prices: np.ndarray, source: int, discounts: np.ndarray) -> int:
    lowest = DEAR
    for q in range(len(discounts)):
        lowest = min(lowest, prices[np.uint64(source), q] - discounts[q])
    return lowest


@compiled()
def _pivot(source: int, sink: int, n: int, flow: np.ndarray, parent: np.ndarray, subtrees: np.ndarray) -> int:
    """Bring the arc from `source` to `sink` into the tree. Returns that end of it whose subtree moved."""
    # Around the cycle, flow falls on the arcs above sources on one side and above sinks on the other.
    amount = DEAR
    leaving = moved = apex = 0
    for end, other_end in ((source, sink), (sink, source)):
        apex = end
        while not _holds(subtrees, apex, other_end):
            is_tighter = ((apex < n) == (end < n)) & (flow[apex] < amount)
            amount = flow[apex] if is_tighter else amount
            leaving = apex if is_tighter else leaving
            moved = end if is_tighter else moved
            apex = parent[apex]

    # The leaving arc's subtree is severed from one side of the cycle, and joins the other.
    severed = len(parent)
    for word in range(subtrees.shape[1]):
        subtrees[severed, word] = subtrees[leaving, word]
    for node in (source, sink):
        change = -amount
        while node != apex:
            flow[node] += change
            _toggle(subtrees, node, severed)
            node = parent[node]
            change = -change

    # It hangs from the new arc, which reverses the path up to the leaving one. Each node there
    # takes over the flow and the complemented subtree of the node before it.
    node, above = moved, source + sink - moved
    while above != leaving:
        following = parent[node]
        parent[node] = above
        flow[node], amount = amount, flow[node]
        for word in range(subtrees.shape[1]):
            subtrees[node, word], subtrees[severed, word] = subtrees[severed, word], subtrees[node, word]
        node, above = following, node
    return moved


@compiled(inline="always")
def _holds(subtrees: np.ndarray, top: int, node: int) -> bool:
    return (subtrees[top, node // BITS] >> (node % BITS)) & 1 == 1


@compiled(inline="always")
def _toggle(subtrees: np.ndarray, node: int, other: int) -> None:
    """Add the set in row `other` to that in row `node`, or take it away if it is there."""
    for word in range(subtrees.shape[1]):
        subtrees[node, word] ^= subtrees[other, word]


@compiled()
def _shift(potential: np.ndarray, subtrees: np.ndarray, top: int, change: int) -> None:
    """Add `change` to the potentials from `top` downwards."""
    for word in range(subtrees.shape[1]):
        members = subtrees[top, word]
        for bit in range(BITS):
            potential[np.uint64(word * BITS + bit)] += change if (members >> bit) & 1 else 0
