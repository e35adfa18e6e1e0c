"""A closed-form estimate of the Sinkhorn divergence for all pairs, with its error. Units are ε.

From the bound B = −log(u_aᵀ K u_b), rescaling a alone gains G_a = −⟨a, log(K u_b / K u_a)⟩ − B,
and rescaling b alone gains G_b. The estimate is B + G_a + G_b. Near a = b, along a mode of the
self-transport plan with eigenvalue λ, it falls short of the divergence by (G_a + G_b) λ / (1 − λ).
So it is sharp wherever K is close to rank one on either support.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ._self_transport import SPARSE_BELOW, SelfTransport, product_on_supports, row_blocks

if TYPE_CHECKING:
    from .._workers import Workers

#: A larger rate is not told apart from this one.
SLOWEST = 0.999


def self_rates(own: SelfTransport, kernel: np.ndarray, workers: Workers) -> np.ndarray:
    """For each histogram, a bound on λ, its self-transport plan's second eigenvalue.

    Scaling between a and b converges at about λ_a λ_b. It is slow where both hold mass that the
    kernel isolates, and the first few gains do not show that.
    """
    blocks = row_blocks(len(own.scalings), kernel.size)
    squares = np.concatenate(list(workers.map(_squared_eigenvalues, blocks, own, kernel**2)))
    return np.sqrt(np.clip(squares - 1, np.finfo(kernel.dtype).eps, SLOWEST**2))


def pairwise_estimate(
    histograms: sparse.csr_array, own: SelfTransport, halves: np.ndarray, rates: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates and their errors, as symmetric matrices. `halves` holds each ½W(a, a)."""
    n, dtype = len(rates), own.scalings.dtype
    smoothed = np.ascontiguousarray(own.smoothed.T)
    blocks = row_blocks(n, own.scalings.size // 4)
    tasks = [(histograms[rows], own.scalings[rows], halves[rows], rates[rows]) for rows in blocks]
    estimates, errors = np.empty((n, n), dtype), np.empty((n, n), dtype)
    strips = workers.map(_strip, tasks, smoothed, np.log(smoothed), rates, label="Sinkhorn (closed form)")
    for strip, rows in zip(strips, blocks, strict=True):
        estimates[rows], errors[rows] = strip
    return estimates + estimates.T, errors + errors.T


def _squared_eigenvalues(rows: slice, own: SelfTransport, squared_kernel: np.ndarray) -> np.ndarray:
    """Their sum is the squared Frobenius norm of K, scaled on both sides by √(u / Ku)."""
    u = own.scalings[rows]
    weights = np.divide(u, own.smoothed[rows], out=np.zeros_like(u), where=u > 0)
    return np.vecdot(weights, product_on_supports(weights, squared_kernel))


def _strip(
    task: tuple[sparse.csr_array, np.ndarray, np.ndarray, np.ndarray],
    smoothed: np.ndarray,
    log_smoothed: np.ndarray,
    rates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' shares, ½B + G_a and its error, against every histogram."""
    histograms, u, halves, own_rates = task
    a = histograms.astype(u.dtype)
    a, u = (a, sparse.csr_array(u)) if a.nnz < SPARSE_BELOW * u.size else (a.toarray(), u)
    bounds = -np.log(u @ smoothed)
    gains = -(a @ log_smoothed) - halves[:, None].astype(u.dtype) - bounds
    rate = np.outer(np.sqrt(own_rates), np.sqrt(rates))
    return bounds / 2 + gains, np.abs(gains) * rate / (1 - rate)
