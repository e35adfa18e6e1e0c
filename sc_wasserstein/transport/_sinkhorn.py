"""The Sinkhorn divergence, by alternate scaling on the two supports.

S(a, b) = W(a, b) − ½W(a, a) − ½W(b, b), where W(a, b) = min ⟨P, C⟩ + ε KL(P ‖ a ⊗ b). Starting
from b's self-transport scaling, the first half-step has a closed form, and each later one raises
the dual by ε times the KL error of the marginal that it corrects. S is the sum of these gains.
Everything here is in units of ε.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numba import njit

if TYPE_CHECKING:
    from scipy import sparse

    from ._self_transport import SelfTransport

MAX_PASSES = 300
LANES = 8
VECTORISE = {"reassoc", "contract", "arcp"}


def half_self_costs(histograms: sparse.csr_array, own: SelfTransport) -> np.ndarray:
    """½W(a, a) = ⟨a, log(u_a / a)⟩ for each histogram."""
    entries = histograms.tocoo()
    scalings = np.maximum(own.scalings[entries.coords], np.finfo(own.scalings.dtype).tiny)
    return np.bincount(entries.row, entries.data * np.log(scalings / entries.data))


def divergences(
    task: tuple[int, np.ndarray],
    histograms: sparse.csr_array,
    kernel: np.ndarray,
    own: SelfTransport,
    halves: np.ndarray,
    tol: float,
) -> np.ndarray:
    """S from histogram i to each of `others`, for `task` = (i, others). NaN where scaling is too slow."""
    i, others = task
    indptr, bins, masses = histograms.indptr, histograms.indices, histograms.data
    support, a = bins[indptr[i] : indptr[i + 1]], masses[indptr[i] : indptr[i + 1]]
    smoothed = own.smoothed[np.ix_(others, support)]
    values = -np.log(smoothed) @ a - halves[i]
    columns = np.zeros((len(kernel), -len(a) // LANES * -LANES), dtype=kernel.dtype)
    columns[:, : len(a)] = kernel[support].T
    _add_gains(
        values, a.astype(kernel.dtype), smoothed, columns, others, indptr, bins, masses, own.scalings, tol
    )
    return values


@njit(nogil=True, cache=True, error_model="numpy")
def _add_gains(values, a, smoothed, columns, others, indptr, bins, masses, scalings, tol):
    u, product = np.zeros(columns.shape[1], a.dtype), np.zeros(columns.shape[1], a.dtype)
    m = len(columns)
    b, v, ratios = np.empty(m, a.dtype), np.empty(m, a.dtype), np.empty(m, a.dtype)
    noise = np.finfo(a.dtype).eps
    for position, j in enumerate(others):
        rows = bins[indptr[j] : indptr[j + 1]]
        for k in range(len(a)):
            u[k] = a[k] / smoothed[position, k]
        for q in range(len(rows)):
            b[q], v[q] = masses[indptr[j] + q], scalings[j, rows[q]]
        value = values[position]
        values[position] = np.nan
        for _ in range(MAX_PASSES):
            _pass(columns, rows, b, u, v, ratios, product)
            first = _gain(b[: len(rows)], ratios)
            for k in range(len(a)):
                ratios[k] = u[k] * product[k] / a[k]
                u[k] = a[k] / product[k]
            second = _gain(a, ratios)
            value += first + second
            if second < 100 * noise**2:
                values[position] = value
                break
            rate = second / first
            remainder = second * rate / (1 - rate)
            if rate < 1 and second + remainder < tol * abs(value):
                values[position] = value + remainder
                break


@njit(nogil=True, cache=True, error_model="numpy", fastmath=VECTORISE)
def _pass(columns, rows, b, u, v, ratios, product):
    product[:] = 0
    for q in range(len(rows)):
        row = columns[rows[q]]
        total = u.dtype.type(0)
        for k in range(len(u)):
            total += row[k] * u[k]
        scaling = b[q] / total
        ratios[q] = v[q] / scaling
        v[q] = scaling
        for k in range(len(u)):
            product[k] += scaling * row[k]


@njit(nogil=True, cache=True, error_model="numpy", fastmath=VECTORISE)
def _gain(masses, ratios):
    total = 0.0
    for k in range(len(masses)):
        total += masses[k] * (ratios[k] - 1.0 - np.log(np.float64(ratios[k])))
    return total
