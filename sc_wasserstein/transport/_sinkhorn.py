"""The Sinkhorn divergence, each pair by the cheapest way that is accurate enough.

S(a, b) = W(a, b) − ½W(a, a) − ½W(b, b), where W(a, b) = min ⟨P, C⟩ + ε KL(P ‖ a ⊗ b). A closed form
serves the easy pairs, and scaling under a kernel of low rank most others. Scaling under the full kernel
takes what is left, and Newton's method the pairs on which that stalls.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ._bound import from_strips
from ._estimate import pairwise_estimate, self_rates
from ._low_rank import KernelChoice, LowRankScaling
from ._newton import entropic_costs
from ._scaling import scaled_divergences
from ._tasks import fill_pairs, map_pairs

if TYPE_CHECKING:
    from scipy import sparse

    from .._workers import Workers
    from ._self_transport import SelfTransport

#: Errors are relative to a value plus this share of the mean, so that pairs near zero need no more digits.
FLOOR = 0.01
#: The largest cost / epsilon at which scalings stay well within double precision.
SCALING_RANGE = 170
#: Entries of cost blocks in one task. Scaling takes longer as cost / epsilon grows, and is divided by it.
SCALING_WORK, NEWTON_WORK = 2**29, 2**17


class Sinkhorn:
    """The divergence between `histograms` under one cost, given its `kernel` and their `own` transport."""

    def __init__(
        self,
        histograms: sparse.csr_array,
        cost: np.ndarray,
        epsilon: float,
        kernel: np.ndarray,
        own: SelfTransport,
        tol: float,
        workers: Workers,
    ) -> None:
        self.histograms, self.cost, self.epsilon, self.kernel = histograms, cost, epsilon, kernel
        self.own, self.tol, self.workers = own, tol, workers
        #: In units of ε.
        self.cost_range = float(cost.max()) / epsilon
        self.rates = self_rates(own, kernel, workers)
        terms = histograms.data * np.log(own.scalings.data / histograms.data)
        #: ½W(a, a) / ε = ⟨a, log(u_a / a)⟩.
        self.self_costs = np.add.reduceat(terms, histograms.indptr[:-1])

    def pairwise(self, choice: KernelChoice | None) -> tuple[np.ndarray, KernelChoice | None]:
        """The matrix of all pairs, each within about `tol` × (itself + 1% of the mean); and its kernels."""
        if self.cost_range > SCALING_RANGE:
            n = len(self.rates)
            return fill_pairs(np.zeros((n, n)), np.True_, self.histograms, self._by_newton), None
        values, unsolved, floor = self._by_closed_form()
        if self.kernel.dtype == np.float32 and unsolved.any():
            low_rank = LowRankScaling(
                self.histograms, self.own, self.kernel, self.rates, self.tol, floor / self.epsilon
            )
            choice = low_rank.solve(values, unsolved, self.epsilon, choice, self.workers)
        return fill_pairs(values, unsolved, self.histograms, partial(self.paired, floor=floor)), choice

    def paired(self, first: np.ndarray, second: np.ndarray, floor: float = 0.0) -> np.ndarray:
        """The listed pairs, each within about `tol` × (itself + `floor`)."""
        if self.cost_range > SCALING_RANGE:
            return self._by_newton(first, second)
        values = self._by_scaling(first, second, floor)
        slow = ~np.isfinite(values)
        values[slow] = self._by_newton(first[slow], second[slow])
        return values.astype(self.kernel.dtype)

    def _by_closed_form(self) -> tuple[np.ndarray, np.ndarray, float]:
        """An estimate of all pairs, which of them are not accurate enough, and the floor of that accuracy."""
        n = len(self.rates)
        estimates, errors = pairwise_estimate(
            self.histograms, self.own, self.self_costs, self.rates, self.epsilon, self.workers
        )
        values = from_strips(estimates, n, self.kernel.dtype)
        floor = FLOOR * abs(float(values.mean()))
        too_large = (e > self.tol * (v + floor) for v, e in zip(estimates, errors, strict=True))
        unsolved = from_strips(too_large, n, bool)
        np.fill_diagonal(unsolved, False)
        return values, unsolved, floor

    def _by_scaling(self, first: np.ndarray, second: np.ndarray, floor: float) -> np.ndarray:
        histograms = self.histograms.astype(self.kernel.dtype)
        scalings, smoothed = self.own.scalings.data, self.own.smoothed
        shared = histograms, scalings, self.kernel, smoothed, self.rates, self.tol, floor / self.epsilon
        work = SCALING_WORK / max(self.cost_range, 4)
        return self.epsilon * map_pairs(
            scaled_divergences, first, second, *shared, work=work, label="Sinkhorn", workers=self.workers
        )

    def _by_newton(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        shared = self.histograms, self.cost, self.epsilon
        costs = map_pairs(
            entropic_costs, first, second, *shared, work=NEWTON_WORK, label="Newton", workers=self.workers
        )
        return costs - self.epsilon * (self.self_costs[first] + self.self_costs[second])
