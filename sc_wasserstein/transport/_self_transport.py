"""Entropic transport of each histogram to itself, from which the bound and the divergence start."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._compiled import VECTORISE, compiled, require_compiler
from .._workers import Workers, spans
from ._products import as_panels, index_arrays, multiply_rows, sparse_rows

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

ROWS_PER_TASK = 256
#: A step of length t multiplies each mode of the error by 1 − t·(1 + λ), where λ is an eigenvalue of
#: the plan. It lies in [0, 1] for a positive definite kernel, and is mostly small.
SHORTEST_STEP, LONGEST_STEP = 0.5, 0.92
MAX_STEPS = 10_000


@dataclass(frozen=True)
class SelfTransport:
    """For each histogram a, the solution u of u ⊙ Ku = a. Every array has a row per histogram."""

    #: u, with an entry wherever a has one, and scaled so that uᵀKu = 1.
    scalings: sparse.csr_array
    #: Ku.
    smoothed: np.ndarray

    @cached_property
    def plan_weights(self) -> sparse.csr_array:
        """u / Ku. Scaled on both sides by its root, K has the eigenvalues of the self-transport plan."""
        weights = self.scalings.copy()
        weights.data /= self.smoothed[weights.tocoo().coords]
        return weights


def gibbs_kernel(cost: np.ndarray, epsilon: float, dtype: DTypeLike = np.float64) -> np.ndarray:
    """K = exp(−cost / epsilon), with zeros for entries so small that products of them would be slow."""
    exponents = np.multiply(cost, -1 / epsilon, dtype=dtype, order="C")
    exponents[exponents < 0.75 * np.log(np.finfo(exponents.dtype).tiny)] = -np.inf
    return np.exp(exponents, out=exponents)


def self_transport(
    histograms: np.ndarray | sparse.csr_array,
    kernel: np.ndarray,
    *,
    tol: float,
    start: SelfTransport | None = None,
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
        The solution for the same histograms under a similar kernel.
    workers
        Where the blocks of rows are solved.
    """
    require_compiler()
    histograms = sparse_rows(histograms)
    indptr, bins = index_arrays(histograms)
    precision = np.finfo(kernel.dtype)
    masses = np.maximum(histograms.data, np.sqrt(precision.tiny), dtype=kernel.dtype)
    scalings = (masses if start is None else start.scalings.data).astype(kernel.dtype)
    smoothed = np.empty(histograms.shape, kernel.dtype)

    blocks = spans(len(smoothed), ROWS_PER_TASK)
    entries = [slice(indptr[rows.start], indptr[rows.stop]) for rows in blocks]
    tasks = [
        (indptr[rows.start : rows.stop + 1] - held.start, bins[held], masses[held], scalings[held])
        for rows, held in zip(blocks, entries, strict=True)
    ]
    reachable = max(float(tol), 30 * float(precision.eps))
    solved = workers.map(_solve_block, tasks, as_panels(kernel), reachable, label="Self-transport")
    for block, rows, held in zip(solved, blocks, entries, strict=True):
        scalings[held], smoothed[rows] = block
    pattern = histograms.indices, histograms.indptr
    return SelfTransport(sparse.csr_array((scalings, *pattern), histograms.shape), smoothed)


def _solve_block(
    task: tuple[np.ndarray, ...], panels: np.ndarray, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    indptr, bins, masses, start = task
    scalings = start.copy()
    smoothed = np.empty((len(indptr) - 1, panels.shape[1]), panels.dtype)
    excess = np.zeros_like(masses)
    steps = np.full(len(smoothed), LONGEST_STEP)
    unsolved = np.arange(len(smoothed))
    for _ in range(MAX_STEPS):
        multiply_rows(unsolved, indptr, bins, scalings, panels, smoothed)
        unsolved = unsolved[_step(unsolved, indptr, bins, masses, scalings, smoothed, excess, steps, tol)]
        if len(unsolved) == 0:
            return scalings, smoothed
    raise RuntimeError(f"Self-transport did not converge in {MAX_STEPS} steps.")


@compiled(error_model="numpy", fastmath=VECTORISE)
def _step(
    rows: np.ndarray,
    indptr: np.ndarray,
    bins: np.ndarray,
    masses: np.ndarray,
    scalings: np.ndarray,
    smoothed: np.ndarray,
    excess: np.ndarray,
    steps: np.ndarray,
    tol: float,
) -> np.ndarray:
    """Scale each of `rows` to uᵀKu = 1, and move it on if it misses `tol`. Returns which ones moved.

    `excess` keeps the marginal's relative error. How much of it the last step left sets the length
    of the next, as Barzilai and Borwein (1988) do.
    """
    real = masses.dtype.type
    moved = np.empty(len(rows), np.bool_)
    for position, row in enumerate(rows):
        held = slice(indptr[row], indptr[row + 1])
        support, a, u, errors, product = bins[held], masses[held], scalings[held], excess[held], smoothed[row]
        total = 0.0
        for k in range(len(a)):
            total += u[k] * product[support[k]]
        factor = real(1 / np.sqrt(total))
        for k in range(len(product)):
            product[k] *= factor

        before = left = now = 0.0
        for k in range(len(a)):
            u[k] *= factor
            error = (u[k] * product[support[k]] - a[k]) / a[k]
            before += a[k] * errors[k] * errors[k]
            left += a[k] * errors[k] * error
            now += a[k] * error * error
            errors[k] = error

        moved[position] = not now <= tol * tol
        if moved[position]:
            if left < before:
                steps[row] = min(max(steps[row] * before / (before - left), SHORTEST_STEP), LONGEST_STEP)
            step = real(steps[row])
            for k in range(len(a)):
                u[k] /= real(1) + step * errors[k]
    return moved
