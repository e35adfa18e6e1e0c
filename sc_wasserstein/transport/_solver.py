"""One family of histograms, compared under one cost after another."""

from __future__ import annotations

from functools import partial
from typing import Literal, get_args

import numpy as np
from scipy import sparse

from .._compiled import require_compiler
from .._workers import Workers
from ._bound import paired_bound, pairwise_bound
from ._exact import exact_costs, is_metric
from ._low_rank import KernelChoice
from ._products import sparse_rows
from ._self_transport import SelfTransport, gibbs_kernel, self_transport
from ._sinkhorn import FLOOR, Sinkhorn
from ._tasks import fill_pairs, map_pairs

Method = Literal["exact", "sinkhorn", "bound"]
METHODS: tuple[Method, ...] = get_args(Method)

#: Entries of cost blocks in one task of the simplex method.
SIMPLEX_WORK = 2**21
#: Single precision serves up to this cost / epsilon, and down to this tolerance.
SINGLE_RANGE, SINGLE_TOL = 30, 1e-4
#: Its rounding error in an entropic value, over epsilon.
SINGLE_NOISE = float(np.finfo(np.float32).eps)
#: Self-transport is never cruder than this, as every estimate of an error rests on it.
SELF_TOL = 1e-2
#: About so many rows of a result show the size of its values.
ROWS_FOR_MEAN = 256


class IndefiniteKernelError(ValueError):
    """An entropic method gave negative values, because exp(−cost / epsilon) is not positive definite."""


class Solver:
    """Transport between the rows of `histograms`.

    It remembers the last self-transport, to start the next from it, and the last choice of kernels.
    """

    def __init__(self, histograms: np.ndarray | sparse.csr_array, method: Method, workers: Workers) -> None:
        require_compiler()
        if method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {method!r}.")
        self.histograms, self.method, self.workers = _canonical(histograms), method, workers
        self._originals = _first_copies(self.histograms)
        self._own: SelfTransport | None = None
        self._choice: KernelChoice | None = None
        self._needs_double = False

    def __call__(
        self,
        cost: np.ndarray,
        epsilon: float,
        tol: float,
        pairs: np.ndarray | None = None,
        *,
        same_kernels: bool = False,
    ) -> np.ndarray:
        """The values for `pairs`, or the matrix of all, each within about `tol` × (itself + 1% of the mean).

        They keep their sign: see `non_negative`. `same_kernels` says that the last call had this `tol` and
        nearly this cost, so that each pair should keep the kernel, full or of low rank, that it had then.
        """
        if not same_kernels:
            self._choice = None
        entropic = partial(self._entropic, cost, epsilon, float(tol), pairs)
        if self.method == "exact":
            values = self._exact(np.ascontiguousarray(cost, dtype=np.float64), pairs)
        elif self._needs_double or tol < SINGLE_TOL or cost.max() > SINGLE_RANGE * epsilon:
            values = entropic(np.float64)
        else:
            values = entropic(np.float32)
            tolerable_noise = min(tol, SELF_TOL) * 0.05 * values[:: len(values) // ROWS_FOR_MEAN + 1].mean()
            self._needs_double = SINGLE_NOISE * epsilon > tolerable_noise
            if self._needs_double:
                values = entropic(np.float64)
        if pairs is not None:
            values[np.equal(*self._originals[pairs.T])] = 0
            return values
        np.fill_diagonal(values, 0)
        repeated = np.flatnonzero(np.bincount(self._originals)[self._originals] > 1)
        values[repeated] = np.where(self._originals[repeated, None] == self._originals, 0, values[repeated])
        return values

    def _exact(self, cost: np.ndarray, pairs: np.ndarray | None) -> np.ndarray:
        def solve(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            # The check is cubic in the bins, so it is not worth making for a few pairs.
            mean_support = self.histograms.nnz / self.histograms.shape[0]
            is_worth_checking = len(cost) ** 3 < 10 * len(first) * mean_support**2
            shared = self.histograms, cost, is_worth_checking and is_metric(cost, self.workers)
            return map_pairs(
                exact_costs, first, second, *shared, work=SIMPLEX_WORK, label="Exact", workers=self.workers
            )

        if pairs is not None:
            return solve(*pairs.T)
        n = self.histograms.shape[0]
        return fill_pairs(np.zeros((n, n)), np.True_, self.histograms, solve)

    def _entropic(
        self,
        cost: np.ndarray,
        epsilon: float,
        tol: float,
        pairs: np.ndarray | None,
        dtype: type[np.floating],
    ) -> np.ndarray:
        kernel = gibbs_kernel(cost, epsilon, dtype)
        # What self-transport leaves undone biases the divergence, and most of all for near pairs.
        own_tol = min(tol / 10 if self.method == "sinkhorn" else tol, SELF_TOL)
        own = self_transport(self.histograms, kernel, tol=own_tol, start=self._own, workers=self.workers)
        self._own = own
        if self.method == "sinkhorn":
            sinkhorn = Sinkhorn(self.histograms, cost, epsilon, kernel, own, tol, self.workers)
            if pairs is not None:
                return sinkhorn.paired(*pairs.T)
            values, self._choice = sinkhorn.pairwise(self._choice)
            return values
        if pairs is None:
            return pairwise_bound(own, cost, epsilon, self.workers)
        return paired_bound(own, cost, epsilon, pairs, self.workers)


def non_negative(values: np.ndarray, epsilon: float, tol: float) -> np.ndarray:
    """Clip to zero in place what rounding and `tol` can explain, and refuse anything more negative."""
    if (lowest := values.min()) >= 0:
        return values
    rounding = max(10 * float(np.finfo(values.dtype).eps), 1e-12) * epsilon
    if lowest < -rounding - tol * FLOOR * abs(float(values.mean())):
        raise IndefiniteKernelError(
            f"Entropic transport gave negative distances, down to {lowest:.2g} where the largest is "
            f"{values.max():.2g}, because exp(-cost / epsilon) is not positive definite. "
            "Pass a smaller epsilon, or method='exact'."
        )
    return np.maximum(values, 0, out=values)


def _canonical(histograms: np.ndarray | sparse.csr_array) -> sparse.csr_array:
    """A float64 copy with sorted indices, no stored zeros, and rows that sum to one to the last digit."""
    if np.ndim(histograms) != 2:
        raise ValueError(f"The histograms must be the rows of a matrix, not of shape {np.shape(histograms)}.")
    rows = sparse_rows(histograms).astype(np.float64)
    rows.sum_duplicates()
    if (rows.data < 0).any() or not np.allclose(rows.sum(axis=1), 1, atol=1e-3):
        raise ValueError("Each histogram must be a row of non-negative masses that sum to one.")
    rows.data[rows.data < 1e-18] = 0  # they change no digit, and single precision cannot scale them
    rows.eliminate_zeros()
    rows.data /= np.repeat(rows.sum(axis=1), np.diff(rows.indptr))
    return rows


def _first_copies(histograms: sparse.csr_array) -> np.ndarray:
    """For each row, the first row that equals it. Two random projections tell all others apart."""
    directions = np.random.default_rng(0).standard_normal((histograms.shape[1], 2))
    projections = (histograms @ directions).view(np.complex128).ravel()
    _, first, copies = np.unique(projections, return_index=True, return_inverse=True)
    return first[copies]
