"""Sinkhorn's scaling for a tile of 64 × 64 pairs at once, with a kernel of low rank for what it changes.

Scaling starts from the self-transports u_a and u_b, whose products with K are known. Only the changes
Δu and Δv go through K ≈ LLᵀ. With the overlap B = u_aᵀ K u_b and the moments x = LᵀΔu and y = LᵀΔv,
the two half-steps are

    u = B a / (K u_b + L y)    and    v = B b / (K u_a + L x),

and the dual objective, over ε, is

    −log B + φ_a + φ_b − xᵀy / B,    where φ_a = ⟨a, log(u / u_a)⟩ − Δuᵀ K u_b / B.

A half-step then costs the support times the rank, not the product of both supports. The only error,
Δuᵀ(K − LLᵀ)Δv / B, is a product of three small factors.

A half-step takes one histogram against a partner in each lane of a vector. Then the tile is transposed,
so that the same code takes the other half-step.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._compiled import compiled
from ._lanes import HAS_WIDE_REGISTERS, SQUARE, absolute, loader, log, store, swap_transposed, zeros_like
from ._products import WIDTH, aligned_zeros

#: Partners that a histogram meets at once. Four running totals of this width fill half of the registers.
LANES = 64 if HAS_WIDE_REGISTERS else 16
load = loader(LANES)
MAX_HALF_STEPS = 60
#: Bins whose changes stay in the nearest cache while the moments are summed.
CHUNK = 2048 // LANES
#: The weights of the two signs of error in `_rescale`, set by comparison with the full kernel.
ERROR_SHARE, UNEXPLAINED_WEIGHT = 0.7, 2.0
#: What is kept of a pair: B; φ and the weighted sum of |Δu| of the side that moved last; the
#: objective and its last gain; and its status. The moments come after them.
OVERLAP, PHI, MISSED, VALUE, GAIN, STATUS, MOMENTS = range(7)
ABANDONED, RUNNING, CONVERGED = range(3)
#: The parts of the scratch space.
RESULTS, CHANGES, RATIOS, NEW_MOMENTS = range(4)


class Block(NamedTuple):
    """64 histograms, by their non-zeros."""

    indptr: np.ndarray
    bins: np.ndarray
    masses: np.ndarray
    scalings: np.ndarray
    #: Ku, in panels with a column for each of `LANES` histograms.
    smoothed: np.ndarray
    #: From `self_rates`.
    rates: np.ndarray


def solve_tile(
    first: Block,
    second: Block,
    wanted: np.ndarray,
    features: np.ndarray,
    tol: float,
    floor: float,
    min_running: float,
) -> np.ndarray:
    """S / ε for the `wanted` pairs, or NaN where it may not be within `tol` × (itself + `floor`).

    `features` is L, whose rank is a multiple of four. Scaling stops once fewer than `min_running` pairs
    still need it.
    """
    rank = features.shape[1]
    unexplained = UNEXPLAINED_WEIGHT * (1 - np.vecdot(features, features)) ** 2
    state = aligned_zeros((WIDTH, WIDTH // LANES, MOMENTS + rank, LANES), np.float32)
    state[:, :, STATUS] = np.where(wanted, RUNNING, ABANDONED).reshape(WIDTH, -1, LANES)
    scratch = aligned_zeros((4, max(CHUNK, rank), LANES), np.float32)
    accuracy = np.float32(tol), np.float32(floor)
    for step in range(MAX_HALF_STEPS):
        if step:
            _transpose(state)
        moving, fixed = (second, first) if step % 2 else (first, second)
        if _half_step(moving, fixed, features, unexplained, state, scratch, step, *accuracy) < min_running:
            break
    values = np.where(state[:, :, STATUS] == CONVERGED, state[:, :, VALUE], np.nan).reshape(WIDTH, WIDTH)
    return values.T if step % 2 else values


@compiled(error_model="numpy", _nrt=False)
def _half_step(
    moving: Block,
    fixed: Block,
    features: np.ndarray,
    unexplained: np.ndarray,
    state: np.ndarray,
    scratch: np.ndarray,
    step: int,
    tol: float,
    floor: float,
) -> int:
    """Rescale the `moving` side of each pair. Returns how many pairs still run."""
    running = 0
    for panel in range(WIDTH // LANES):
        smoothed, rates = fixed.smoothed[panel], fixed.rates[panel * LANES :]
        for i in range(WIDTH):
            pairs = state[i, panel]
            if _count_running(pairs):
                held = slice(moving.indptr[i], moving.indptr[i + 1])
                bins, a, u = moving.bins[held], moving.masses[held], moving.scalings[held]
                if step == 0:
                    _start(bins, u, smoothed, pairs)
                _rescale(bins, a, u, smoothed, features, unexplained, pairs, scratch, step)
                _update_status(scratch[RESULTS], pairs, moving.rates[i], rates, step, tol, floor)
                running += _count_running(pairs)
    return running


@compiled(_nrt=False)
def _count_running(pairs: np.ndarray) -> int:
    count = 0
    for j in range(LANES):
        count += pairs[STATUS, j] == RUNNING
    return count


@compiled(_nrt=False)
def _start(bins: np.ndarray, u: np.ndarray, smoothed: np.ndarray, pairs: np.ndarray) -> None:
    """Set B, and the objective at the self-transports."""
    overlap = zeros_like(load(smoothed, 0))
    for k in range(len(bins)):
        overlap += u[k] * load(smoothed, bins[k])
    store(pairs, OVERLAP, overlap)
    store(pairs, VALUE, 0 - log(overlap))


@compiled(error_model="numpy", _nrt=False)
def _rescale(
    support: np.ndarray,
    masses: np.ndarray,
    scalings: np.ndarray,
    smoothed: np.ndarray,
    features: np.ndarray,
    unexplained: np.ndarray,
    pairs: np.ndarray,
    scratch: np.ndarray,
    step: int,
) -> None:
    """Set one histogram's u against each column of `smoothed`, and put its x and φ in `pairs`.

    `RESULTS` gets the objectives and their squared errors, of which there are two signs. The last half
    of the terms of xᵀy stands for those that the rank leaves out. And rare bins may have no feature at
    all, which matters if both sides change them. Each bin counts by the square of (K − LLᵀ)'s diagonal.
    """
    results, changes, ratios = scratch[RESULTS], scratch[CHANGES], scratch[RATIOS]
    x, y = scratch[NEW_MOMENTS], pairs[MOMENTS:]
    overlap = load(pairs, OVERLAP)
    logarithms = linear = missed = zero = zeros_like(overlap)
    rank = len(y)
    for r in range(rank):
        store(x, r, zero)

    for start in range(0, len(support), CHUNK):
        chunk = slice(start, start + CHUNK)
        bins, a, u = support[chunk], masses[chunk], scalings[chunk]
        # y is still zero in the first half-step.
        _expand(bins, features, y[: rank if step else 0], smoothed, changes)
        for k in range(len(bins)):
            ratio = overlap * (a[k] / u[k]) / load(changes, k)
            change = u[k] * (ratio - 1)
            linear += change * load(smoothed, bins[k])
            missed += unexplained[bins[k]] * absolute(change)
            store(ratios, k, ratio)
            store(changes, k, change)
        # In a loop of their own, the logarithms do not wait for the divisions.
        for k in range(len(bins)):
            logarithms += a[k] * log(load(ratios, k))
        _project(bins, features, changes, x)

    inverse = 1 / overlap
    coupling = last_squares = zero
    for r in range(rank):
        term = load(x, r) * load(y, r) * inverse
        coupling += term
        if 2 * r >= rank:
            last_squares += term * term
        store(y, r, load(x, r))
    phi = logarithms - linear * inverse
    store(results, 0, phi + load(pairs, PHI) - coupling - log(overlap))
    both_missed = missed * load(pairs, MISSED) * inverse
    store(results, 1, last_squares + both_missed * both_missed)
    store(pairs, MISSED, missed)
    store(pairs, PHI, phi)


@compiled(error_model="numpy", _nrt=False)
def _update_status(
    results: np.ndarray,
    pairs: np.ndarray,
    own_rate: float,
    rates: np.ndarray,
    step: int,
    tol: float,
    floor: float,
) -> None:
    """Record the new objectives, and stop each pair whose gains to come are within the tolerance."""
    real = np.float32
    for j in range(LANES):
        if pairs[STATUS, j] != RUNNING:
            continue
        value, squared_error = results[0, j], results[1, j]
        gain = value - pairs[VALUE, j]
        # The first two gains say nothing of the rate, as each has an error of its own to correct.
        rate = min(max(gain / pairs[GAIN, j], real(0)), real(0.99)) if step > 1 else real(0)
        slowest = max(rate, own_rate * rates[j])
        pairs[VALUE, j], pairs[GAIN, j] = value, gain
        allowed = tol * (abs(value) + floor)
        if not np.isfinite(value):
            pairs[STATUS, j] = ABANDONED
        elif step > 0 and gain * slowest < (real(1) - slowest) * allowed:
            error = real(ERROR_SHARE) * np.sqrt(squared_error)
            pairs[STATUS, j] = CONVERGED if error < allowed else ABANDONED
            pairs[VALUE, j] += gain * rate / (real(1) - rate)  # the gains to come are geometric


@compiled(_nrt=False)
def _expand(
    bins: np.ndarray, features: np.ndarray, y: np.ndarray, smoothed: np.ndarray, products: np.ndarray
) -> None:
    """Set `products` to K u_b + L y at `bins`. Four bins at a time share the loads of y."""
    last = len(bins) - 1
    for k in range(0, len(bins), 4):
        b0, b1, b2, b3 = bins[k], bins[min(k + 1, last)], bins[min(k + 2, last)], bins[min(k + 3, last)]
        s0, s1, s2, s3 = load(smoothed, b0), load(smoothed, b1), load(smoothed, b2), load(smoothed, b3)
        for r in range(len(y)):
            moment = load(y, r)
            s0 += features[b0, r] * moment
            s1 += features[b1, r] * moment
            s2 += features[b2, r] * moment
            s3 += features[b3, r] * moment
        store(products, k, s0)
        store(products, k + 1, s1)
        store(products, k + 2, s2)
        store(products, k + 3, s3)


@compiled(_nrt=False)
def _project(bins: np.ndarray, features: np.ndarray, changes: np.ndarray, x: np.ndarray) -> None:
    """Add LᵀΔu at `bins` to x. Four features at a time share the loads of Δu."""
    for quartet in range(features.shape[1] // 4):
        r = 4 * quartet
        s0, s1, s2, s3 = load(x, r), load(x, r + 1), load(x, r + 2), load(x, r + 3)
        for k in range(len(bins)):
            change, row = load(changes, k), features[bins[k]]
            s0 += row[r] * change
            s1 += row[r + 1] * change
            s2 += row[r + 2] * change
            s3 += row[r + 3] * change
        store(x, r, s0)
        store(x, r + 1, s1)
        store(x, r + 2, s2)
        store(x, r + 3, s3)


@compiled(_nrt=False)
def _transpose(state: np.ndarray) -> None:
    """Let the two histograms of every pair change places."""
    for i in range(0, WIDTH, SQUARE):
        for j in range(0, i + 1, SQUARE):
            for item in range(state.shape[2]):
                below = state[i:, j // LANES, item, j % LANES :]
                above = state[j:, i // LANES, item, i % LANES :]
                swap_transposed(below, above)
