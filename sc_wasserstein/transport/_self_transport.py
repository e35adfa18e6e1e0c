"""Entropic transport of each histogram to itself, from which the bound and the divergence start."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numba import njit
from scipy import sparse

from .._workers import Workers, spans

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

#: Multiply-adds of a matrix product in one task.
PRODUCT_WORK = 2**29
#: Below this share of non-zeros, skipping the zeros beats a dense product.
SPARSE_BELOW = 0.12
#: A step multiplies each mode of the error by 1 − DAMPING·(1 + λ), where λ, an eigenvalue of the
#: plan, lies in [0, 1] for a positive definite kernel and is mostly small.
DAMPING = 0.7
MAX_STEPS = 10_000


@dataclass(frozen=True)
class SelfTransport:
    """For each histogram a, the solution u of u ⊙ Ku = a. Both arrays have a row per histogram."""

    #: u, zero where a is, and scaled so that uᵀKu = 1.
    scalings: np.ndarray
    #: Ku.
    smoothed: np.ndarray


def gibbs_kernel(cost: np.ndarray, epsilon: float, dtype: DTypeLike = np.float64) -> np.ndarray:
    """K = exp(−cost / epsilon), with zeros for entries so small that products of them would be slow."""
    kernel = np.multiply(cost, -1 / epsilon, dtype=dtype, order="C")
    kernel[kernel < 0.75 * np.log(np.finfo(kernel.dtype).tiny)] = -np.inf
    return np.exp(kernel, out=kernel)


def self_transport(
    histograms: np.ndarray | sparse.csr_array,
    kernel: np.ndarray,
    *,
    tol: float,
    start: np.ndarray | None = None,
    workers: Workers = Workers(),
) -> SelfTransport:
    """Solve u ⊙ Ku = a for each row a of `histograms`, in the kernel's precision.

    K has a unit diagonal, so a / √m ≤ u ≤ √a for m bins, and no epsilon is too small.

    Parameters
    ----------
    histograms
        Rows that sum to one.
    kernel
        From `gibbs_kernel`.
    tol
        Bound on the root mean square, under a, of the marginal's relative error.
    start
        The scalings for a similar kernel.
    workers
        Where the blocks of rows are solved.
    """
    blocks = row_blocks(histograms.shape[0], kernel.size)
    tasks = ((histograms[rows], None if start is None else start[rows]) for rows in blocks)
    scalings, smoothed = np.empty((2, *histograms.shape), dtype=kernel.dtype)
    solved = workers.map(_solve_block, tasks, kernel, tol, label="Self-transport", total=len(blocks))
    for block, rows in zip(solved, blocks, strict=True):
        scalings[rows], smoothed[rows] = block
    return SelfTransport(scalings, smoothed)


def row_blocks(n_rows: int, work_per_row: int) -> list[slice]:
    """Cut the rows of a matrix product into tasks, tall enough to keep BLAS near its peak."""
    return spans(n_rows, int(np.clip(PRODUCT_WORK // work_per_row, 64, 512)))


def product_on_supports(u: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """uK. Where a row of u is sparse, its product is filled in on its support alone."""
    is_sparse = _is_sparse(u)
    if not is_sparse.any():
        return u @ kernel
    product = np.empty_like(u)
    product[~is_sparse] = u[~is_sparse] @ kernel
    product[is_sparse] = _gathered_product(u[is_sparse], kernel)
    return product


def _is_sparse(u: np.ndarray) -> np.ndarray:
    return (u != 0).sum(axis=1) < SPARSE_BELOW * u.shape[1]


def _solve_block(
    task: tuple[np.ndarray | sparse.csr_array, np.ndarray | None], kernel: np.ndarray, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    histograms, start = task
    precision = np.finfo(kernel.dtype)
    a = (histograms if isinstance(histograms, np.ndarray) else histograms.toarray()).astype(kernel.dtype)
    inverse = np.divide(1, a, out=np.zeros_like(a), where=a > precision.tiny)
    u = (a if start is None else start).astype(kernel.dtype)
    for _ in range(MAX_STEPS):
        smoothed = product_on_supports(u, kernel)
        norms = np.sqrt(np.vecdot(u, smoothed))[:, None]
        u /= norms
        smoothed /= norms
        excess = (u * smoothed - a) * inverse
        if np.vecdot(a * excess, excess).max() <= max(tol, 30 * precision.eps) ** 2:
            is_sparse = _is_sparse(u)
            smoothed[is_sparse] = sparse.csr_array(u[is_sparse]) @ kernel
            return u, smoothed
        u /= 1 + DAMPING * excess
    raise RuntimeError(f"Self-transport did not converge in {MAX_STEPS} steps.")


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _gathered_product(u: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    product = np.zeros_like(u)
    support = np.empty(u.shape[1], np.uint32)
    for i in range(u.shape[0]):
        size = 0
        for k in range(u.shape[1]):
            support[size] = k
            size += u[i, k] != 0
        for k in support[:size]:
            total = product[i, k]
            for position in range(size):
                total += kernel[k, support[position]] * u[i, support[position]]
            product[i, k] = total
    return product
