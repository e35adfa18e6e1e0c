"""Sinkhorn's alternate scaling on the two supports, from one histogram to many.

At the two self-transport scalings, the dual of the divergence is ε(1 − u_aᵀ K u_b). Each half-step
from there adds ε times the KL error of the marginal that it corrects. Summing these gains avoids
the cancellation in W(a, b) − ½W(a, a) − ½W(b, b).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._compiled import VECTORISE, compiled
from ._products import CACHE_LINE

MAX_PASSES = 300
#: Rows are padded to whole vector registers, and taken four at a time to hide the latency of their sums.
PADDING, ROWS = 16, 4


def scaled_divergences(row: int, partners: np.ndarray, *problem: Any) -> np.ndarray:
    """S / ε from `row` to each of `partners`, or NaN where scaling is too slow. See `_one_to_many`."""
    return _one_to_many(row, partners, *problem)


@compiled(error_model="numpy")
def _one_to_many(
    row: int,
    partners: np.ndarray,
    indptr: np.ndarray,
    bins: np.ndarray,
    masses: np.ndarray,
    scalings: np.ndarray,
    kernel: np.ndarray,
    smoothed: np.ndarray,
    rates: np.ndarray,
    tol: float,
    floor: float,
) -> np.ndarray:
    """Scale each pair until the gains to come are under `tol` × (its value + `floor`).

    `scalings` runs beside `masses`, `smoothed` has a row Ku for each histogram, and `rates`
    is from `self_rates`.
    """
    entries = slice(indptr[row], indptr[row + 1])
    support, a, own = bins[entries], masses[entries], scalings[entries]
    columns = _columns(kernel, support, _bins_in_use(partners, indptr, bins, len(kernel)))
    m, width = columns.shape
    work = np.zeros((5, m + PADDING), kernel.dtype)
    u, product = work[0, :width], work[1, :width]
    b, v, ratios = work[2], work[3], work[4]
    noise = (10 * np.finfo(kernel.dtype).eps) ** 2

    values = np.empty(len(partners))
    for position in range(len(partners)):
        partner = partners[position]
        entries = slice(indptr[partner], indptr[partner + 1])
        rows = bins[entries]
        _copy(masses[entries], b)
        _copy(scalings[entries], v)
        _copy(own, u)
        for k in range(len(a)):
            product[k] = smoothed[partner, support[k]]
        value = _shortfall(a, u, product) + _rescale(a, u, product, ratios)
        values[position] = np.nan
        for _ in range(MAX_PASSES):
            _pass(columns, rows, b, u, v, ratios, product)
            earlier = _gain(b[: len(rows)], ratios)
            gain = _rescale(a, u, product, ratios)
            value += earlier + gain
            rate = gain / earlier if gain > noise else 0.0
            slowest = max(rate, rates[row] * rates[partner])
            if gain <= noise or gain < (1 - slowest) * tol * (abs(value) + floor):
                values[position] = value + gain * rate / (1 - rate)  # the gains to come are geometric
                break
    return values


@compiled()
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    # Assigning to a slice takes Numba seconds to compile, and is slower too.
    for k in range(len(source)):
        target[k] = source[k]


@compiled(fastmath=VECTORISE)
def _shortfall(a: np.ndarray, u: np.ndarray, product: np.ndarray) -> float:
    """1 − ⟨u, product⟩, summed as small differences."""
    total = a.dtype.type(0)
    for k in range(len(a)):
        total += a[k] - u[k] * product[k]
    return total


@compiled()
def _bins_in_use(partners: np.ndarray, indptr: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
    is_used = np.zeros(n_bins, np.bool_)
    for partner in partners:
        for entry in range(indptr[partner], indptr[partner + 1]):
            is_used[bins[entry]] = True
    return np.flatnonzero(is_used)


@compiled()
def _columns(kernel: np.ndarray, support: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """kernel[:, support], padded with zeros and filled at `rows` alone. Symmetry lets it be read by rows."""
    width = -(-len(support) // PADDING) * PADDING
    buffer = np.empty(len(kernel) * width + PADDING, kernel.dtype)
    offset = (CACHE_LINE - np.int64(buffer.ctypes.data) % CACHE_LINE) % CACHE_LINE // buffer.itemsize
    columns = buffer[offset : offset + len(kernel) * width].reshape(len(kernel), width)
    for start in range(0, len(support), PADDING):
        strip = support[start : start + PADDING]
        for row in rows:
            for k in range(PADDING):
                value = kernel[strip[k], np.uint64(row)] if k < len(strip) else 0
                columns[np.uint64(row), np.uint64(start + k)] = value
    return columns


@compiled(error_model="numpy", fastmath=VECTORISE)
def _pass(
    columns: np.ndarray,
    rows: np.ndarray,
    b: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    ratios: np.ndarray,
    product: np.ndarray,
) -> None:
    """With K = columns[rows], set v = b / Ku, ratios = old v / v and product = Kᵀv, reading K once."""
    size = len(rows)
    product[:] = 0
    b[size : size + ROWS] = 0
    for q in range(0, size, ROWS):
        r0, r1 = rows[q], rows[min(q + 1, size - 1)]
        r2, r3 = rows[min(q + 2, size - 1)], rows[min(q + 3, size - 1)]
        s0 = s1 = s2 = s3 = u.dtype.type(0)
        for k in range(len(u)):
            s0 += columns[r0, k] * u[k]
            s1 += columns[r1, k] * u[k]
            s2 += columns[r2, k] * u[k]
            s3 += columns[r3, k] * u[k]
        s0, s1, s2, s3 = b[q] / s0, b[q + 1] / s1, b[q + 2] / s2, b[q + 3] / s3
        ratios[q], ratios[q + 1], ratios[q + 2], ratios[q + 3] = s0, s1, s2, s3
        for k in range(len(u)):
            product[k] += (
                s0 * columns[r0, k] + s1 * columns[r1, k] + s2 * columns[r2, k] + s3 * columns[r3, k]
            )
    for q in range(size):
        v[q], ratios[q] = ratios[q], v[q] / ratios[q]


@compiled(error_model="numpy", fastmath=VECTORISE)
def _rescale(a: np.ndarray, u: np.ndarray, product: np.ndarray, ratios: np.ndarray) -> float:
    """Set u = a / product, and return the gain."""
    for k in range(len(a)):
        scaling = a[k] / product[k]
        u[k], ratios[k] = scaling, u[k] / scaling
    return _gain(a, ratios)


@compiled(error_model="numpy", fastmath=VECTORISE)
def _gain(masses: np.ndarray, ratios: np.ndarray) -> float:
    """Σ mass · (r − 1 − log r). Near r = 1 it takes the series of log r = 2 artanh z, which vectorises."""
    real = masses.dtype.type
    one, low, high = real(1), real(0.6), real(1 / 0.6)
    total, any_far = real(0), False
    for k in range(len(masses)):
        r = ratios[k]
        z = (r - one) / (r + one)
        w = z * z
        term = z * (r - one - w * (real(2 / 3) + w * (real(2 / 5) + w * (real(2 / 7) + w * real(2 / 9)))))
        near = (low < r) & (r < high)
        total += masses[k] * (term if near else real(0))
        any_far |= not near
    if any_far:
        for k in range(len(masses)):
            if not low < ratios[k] < high:
                total += masses[k] * (ratios[k] - one - np.log(ratios[k]))
    return total
