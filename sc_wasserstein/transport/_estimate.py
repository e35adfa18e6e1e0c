"""A closed-form estimate of the Sinkhorn divergence for all pairs, with its error.

From the bound B = −ε log(u_aᵀ K u_b), rescaling a alone gains G_a = −ε⟨a, log(K u_b / K u_a)⟩ − B,
and rescaling b alone gains G_b. The estimate is B + G_a + G_b. It misses only the coupling of the two
rescalings, of strength σ ≈ √(λ_a λ_b), and to second order that is worth at most

    (2σ √(G_a G_b) + σ² (G_a + G_b)) / (1 − σ²).

So it is sharp wherever K is close to rank one on either support.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._compiled import compiled
from .._workers import spans
from ._products import as_panels, sparse_product

if TYPE_CHECKING:
    from .._workers import Workers
    from ._self_transport import SelfTransport

#: A larger rate is not told apart from this one.
SLOWEST = 0.999
COLUMNS_PER_TASK = 128


def self_rates(own: SelfTransport, kernel: np.ndarray, workers: Workers) -> np.ndarray:
    """For each histogram, a bound on λ, its self-transport plan's second eigenvalue.

    Scaling between a and b converges at about λ_a λ_b. It is slow where both hold mass that the
    kernel isolates, and the first few gains do not show that.
    """
    tasks = spans(len(kernel), COLUMNS_PER_TASK)
    squared_eigenvalues = sum(workers.map(_squared_norms, tasks, own.plan_weights, kernel))
    return np.sqrt(np.clip(squared_eigenvalues - 1, np.finfo(kernel.dtype).eps, SLOWEST**2))


def pairwise_estimate(
    histograms: sparse.csr_array,
    own: SelfTransport,
    self_costs: np.ndarray,
    rates: np.ndarray,
    epsilon: float,
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates and their errors, as symmetric matrices. `self_costs` holds each ½W(a, a) / ε."""
    n, dtype = len(rates), own.smoothed.dtype
    bounds, rescaled = np.empty((n, n), dtype), np.empty((n, n), dtype)
    blocks = spans(n, COLUMNS_PER_TASK)
    shared = histograms.astype(dtype), own, self_costs.astype(dtype)
    strips = workers.map(_half_steps, blocks, *shared, label="Sinkhorn (closed form)")
    for strip, columns in zip(strips, blocks, strict=True):
        bounds[: columns.stop, columns], rescaled[:, columns] = strip
    return _combine(bounds, rescaled, np.sqrt(rates), epsilon)


def _squared_norms(columns: slice, weights: sparse.csr_array, kernel: np.ndarray) -> np.ndarray:
    """What these columns add to each plan's squared Frobenius norm, the sum of its squared eigenvalues."""
    squares = kernel[:, columns] ** 2
    products = sparse_product(weights, as_panels(squares), squares.shape[1])
    return np.vecdot(weights[:, columns].toarray(), products)


def _half_steps(
    columns: slice, histograms: sparse.csr_array, own: SelfTransport, self_costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """To each histogram b of `columns`: B / ε from those up to them, and (B + G_a) / ε from every a."""
    smoothed = own.smoothed[columns].T
    overlaps = sparse_product(own.sparse_scalings, as_panels(smoothed), smoothed.shape[1], columns.stop)
    mean_logarithms = sparse_product(histograms, as_panels(np.log(smoothed)), smoothed.shape[1])
    return -np.log(overlaps), -mean_logarithms - self_costs[:, None]


@compiled(error_model="numpy")
def _combine(
    bounds: np.ndarray, rescaled: np.ndarray, root_rates: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite `bounds` with the estimate, and `rescaled` with its error."""
    n = len(bounds)
    for start in range(0, n, 16):  # a few columns at a time keep the transposed entries in the cache
        for i in range(min(start + 16, n)):
            for j in range(max(start, i), min(start + 16, n)):
                gain_a = rescaled[i, j] - bounds[i, j]
                gain_b = rescaled[j, i] - bounds[i, j]
                coupling = root_rates[i] * root_rates[j]
                error = 2 * np.sqrt(abs(gain_a * gain_b)) + coupling * abs(gain_a + gain_b)
                bounds[i, j] = bounds[j, i] = epsilon * (bounds[i, j] + gain_a + gain_b)
                rescaled[i, j] = rescaled[j, i] = epsilon * error * coupling / (1 - coupling * coupling)
    return bounds, rescaled
