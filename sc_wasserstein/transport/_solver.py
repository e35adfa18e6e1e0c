"""One family of histograms, compared under one cost after another."""

from __future__ import annotations

from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from scipy import sparse

from .._workers import Workers, spans
from ._bound import paired_bound, pairwise_bound
from ._newton import entropic_costs
from ._self_transport import SelfTransport, gibbs_kernel, self_transport
from ._simplex import exact_costs
from ._sinkhorn import divergences, half_self_costs

if TYPE_CHECKING:
    from collections.abc import Callable

Method = Literal["exact", "sinkhorn", "bound"]
METHODS: tuple[Method, ...] = get_args(Method)

#: Entries of cost blocks in one task, so that each solver's tasks last a fraction of a second.
SIMPLEX_WORK, SCALING_WORK, NEWTON_WORK = 2**21, 2**27, 2**17
#: The largest cost / epsilon whose kernel each precision can scale safely.
SINGLE_RANGE, DOUBLE_RANGE = 30, 250


class IndefiniteKernelError(ValueError):
    """An entropic method gave negative values, because exp(−cost / epsilon) is not positive definite."""


class Solver:
    """Transport between the rows of `histograms`, to a relative accuracy of about `tol`.

    It remembers the last self-transport, to start the next from it. Values keep their sign: see
    `non_negative`.
    """

    def __init__(
        self, histograms: np.ndarray | sparse.csr_array, method: Method, tol: float, workers: Workers
    ) -> None:
        if method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {method!r}.")
        self.histograms = _canonical(histograms)
        self.method, self.tol, self.workers = method, tol, workers
        self._sizes = np.diff(self.histograms.indptr)
        self._originals = _first_copies(self.histograms)
        self._scalings: np.ndarray | None = None

    def pairwise(self, cost: np.ndarray, epsilon: float) -> np.ndarray:
        """The symmetric matrix of all pairs."""
        if self.method == "bound":
            values = pairwise_bound(self._self_transport(cost, epsilon)[1], cost, epsilon, self.workers)
        else:
            order = np.argsort(-self._sizes, kind="stable")
            stars = [(i, order[rank + 1 :]) for rank, i in enumerate(order)]
            values = np.zeros((len(order), len(order)))
            for (i, others), star in zip(stars, self._solve(stars, cost, epsilon), strict=True):
                values[i, others] = star
            values += values.T
        values[self._originals[:, None] == self._originals] = 0
        return values

    def paired(self, cost: np.ndarray, epsilon: float, pairs: np.ndarray) -> np.ndarray:
        """One value for each row (i, j) of `pairs`."""
        if self.method == "bound":
            values = paired_bound(self._self_transport(cost, epsilon)[1], cost, epsilon, pairs, self.workers)
        else:
            order = np.argsort(pairs[:, 0], kind="stable")
            centres, starts = np.unique(pairs[order, 0], return_index=True)
            stars = list(zip(centres, np.split(pairs[order, 1], starts[1:]), strict=True))
            values = np.empty(len(pairs))
            values[order] = np.concatenate(self._solve(stars, cost, epsilon))
        values[self._originals[pairs[:, 0]] == self._originals[pairs[:, 1]]] = 0
        return values

    def _solve(
        self, stars: list[tuple[int, np.ndarray]], cost: np.ndarray, epsilon: float
    ) -> list[np.ndarray]:
        """For each star (i, others), the values from histogram i to the others."""
        if self.method == "exact":
            cost = np.ascontiguousarray(cost, dtype=np.float64)
            return self._map(exact_costs, stars, SIMPLEX_WORK, "Exact transport", cost)

        kernel, own = self._self_transport(cost, epsilon)
        halves = half_self_costs(self.histograms, own)
        sharpness = max(cost.max() / epsilon, 1)
        if sharpness <= DOUBLE_RANGE:
            scaled = self._map(divergences, stars, SCALING_WORK, "Sinkhorn", kernel, own, halves, self.tol)
            values = [epsilon * star for star in scaled]
        else:
            values = [np.full(len(others), np.nan) for _, others in stars]
        unsolved = [(i, others[np.isnan(star)]) for (i, others), star in zip(stars, values, strict=True)]
        solved = self._map(entropic_costs, unsolved, NEWTON_WORK, "Sinkhorn (hard pairs)", cost, epsilon)
        for star, (i, others), costs in zip(values, unsolved, solved, strict=True):
            star[np.isnan(star)] = costs - epsilon * (halves[i] + halves[others])
        return values

    def _map(
        self,
        function: Callable[..., np.ndarray],
        stars: list[tuple[int, np.ndarray]],
        work: float,
        label: str,
        *shared: Any,
    ) -> list[np.ndarray]:
        """Run `function` over the stars, cut into tasks of about `work` entries."""
        values = [np.empty(len(others)) for _, others in stars]
        tasks, slots = [], []
        for (i, others), star in zip(stars, values, strict=True):
            largest_block = int(self._sizes[i]) * int(self._sizes[others].max(initial=1))
            for span in spans(len(others), max(int(work // largest_block), 1)):
                tasks.append((int(i), others[span]))
                slots.append(star[span])
        results = self.workers.map(function, tasks, self.histograms, *shared, label=label)
        for result, slot in zip(results, slots, strict=True):
            slot[:] = result
        return values

    def _self_transport(self, cost: np.ndarray, epsilon: float) -> tuple[np.ndarray, SelfTransport]:
        kernel = gibbs_kernel(cost, epsilon, self._precision(cost, epsilon))
        own = self_transport(
            self.histograms, kernel, tol=self.tol, start=self._scalings, workers=self.workers
        )
        self._scalings = own.scalings
        return kernel, own

    def _precision(self, cost: np.ndarray, epsilon: float) -> type[np.floating]:
        """Single, if it holds the kernel and its rounding is within `tol` of 1% of a typical value."""
        if cost.max() > SINGLE_RANGE * epsilon:
            return np.float64
        sample = self.histograms[:: max(self.histograms.shape[0] // 16, 1)].toarray().astype(cost.dtype)
        sample -= sample.mean(axis=0)
        typical = -np.vecdot(sample @ cost, sample).mean()  # the limit of large epsilon
        return np.float32 if self.tol * 0.01 * typical > np.finfo(np.float32).eps * epsilon else np.float64


def non_negative(values: np.ndarray, epsilon: float) -> np.ndarray:
    """Clip rounding noise to zero in place, and refuse anything more negative."""
    noise = 10 * np.finfo(np.float32).eps * min(epsilon, np.abs(values).max(initial=0)) + 1e-13 * epsilon
    if values.min(initial=0) < -noise:
        raise IndefiniteKernelError(
            f"Entropic transport gave negative distances, down to {values.min():.2g} where the largest is "
            f"{values.max():.2g}, because exp(-cost / epsilon) is not positive definite. "
            "Pass a smaller epsilon, or method='exact'."
        )
    return np.maximum(values, 0, out=values)


def _canonical(histograms: np.ndarray | sparse.csr_array) -> sparse.csr_array:
    """A float64 copy with sorted indices, no stored zeros, and rows that sum to one to the last digit."""
    rows = sparse.csr_array(histograms, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    totals = rows.sum(axis=1)
    if rows.ndim != 2 or (rows.data < 0).any() or not np.allclose(totals, 1, atol=1e-3):
        raise ValueError("Each histogram must be a row of non-negative masses that sum to one.")
    rows.data[rows.data < 1e-18] = 0  # they change no digit, and single precision cannot scale them
    rows.eliminate_zeros()
    rows.data /= np.repeat(rows.sum(axis=1), np.diff(rows.indptr))
    return rows


def _first_copies(histograms: sparse.csr_array) -> np.ndarray:
    """For each row, the first row that equals it."""
    first: dict[bytes, int] = {}
    cuts = histograms.indptr[1:-1]
    rows = zip(np.split(histograms.indices, cuts), np.split(histograms.data, cuts), strict=True)
    digests = (blake2b(bins.tobytes() + masses.tobytes()).digest() for bins, masses in rows)
    return np.array([first.setdefault(digest, i) for i, digest in enumerate(digests)])
