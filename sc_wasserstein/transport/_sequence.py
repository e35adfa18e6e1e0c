"""Transport under the costs of a fixed-point iteration, one after another.

Accuracy is wasted on a cost that is about to change. So while the costs still move, Sinkhorn divergences
may err by a share of the last move, as the inner solves of an inexact Newton method do.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._pairs import checked_epsilon
from ._sinkhorn import FLOOR
from ._solver import Solver

if TYPE_CHECKING:
    from scipy import sparse

    from .._workers import Workers
    from ._solver import Method

#: The forcing term: the relative error that is allowed, over the cost's last relative change.
FORCING = 0.3
#: Errors could keep the costs moving for ever, so only this many calls may be inexact.
MAX_INEXACT = 20
#: The accuracy for an iteration that has no tolerance.
FIXED_ACCURACY = 5e-4
#: About this many rows of the cost tell how far it has moved.
SAMPLE = 128


class SequenceSolver:
    """Transport between all `histograms`, for an iteration that stops at `tol` or after `max_calls`.

    Its full accuracy is half of `tol`. The last two calls have it, and so has every call if `tol` is zero.
    """

    def __init__(
        self,
        histograms: np.ndarray | sparse.csr_array,
        method: Method,
        epsilon: float | None,
        tol: float,
        max_calls: int,
        workers: Workers,
    ) -> None:
        self._solver = Solver(histograms, method, workers)
        self.epsilon = checked_epsilon(epsilon, method)
        self.accuracy = tol / 2 or FIXED_ACCURACY
        #: Whether the last call had the full accuracy.
        self.was_accurate = False
        self._inexact_left = min(max_calls - 2, MAX_INEXACT) if method == "sinkhorn" and tol else 0
        self._tol = tol
        self._sample: np.ndarray | None = None

    def __call__(self, cost: np.ndarray) -> np.ndarray:
        """The matrix of all pairs under `cost`. Accurate values keep their sign: see `non_negative`."""
        allowed = FORCING * self._change(cost)
        is_near_rest = allowed <= self._tol
        is_accurate = is_near_rest or self._inexact_left <= 0
        accuracy = self.accuracy if is_accurate else allowed
        values = self._solver(cost, self.epsilon, accuracy, same_kernels=is_near_rest and self.was_accurate)
        self.was_accurate = is_accurate
        self._inexact_left -= 1
        # An inexact value below zero says nothing of the kernel.
        return values if is_accurate else np.maximum(values, 0, out=values)

    def _change(self, cost: np.ndarray) -> float:
        """The root mean square of the relative changes since the last call, or infinity in the first."""
        before, after = self._sample, cost[:: max(len(cost) // SAMPLE, 1)].astype(np.float64)
        self._sample = after
        if before is None:
            return np.inf
        changes = (after - before) / (after + FLOOR * cost.mean())
        return float(np.sqrt(np.mean(changes**2)))
