"""The map Φ, from a cost between one side's items to a cost between the other's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ...transport._sequence import SequenceSolver
from ...transport._solver import non_negative

Scale = Literal["mean", "max"]


def size(cost: np.ndarray, scale: Scale) -> float:
    """‖cost‖: its maximum, or its mean off the diagonal."""
    return float(cost.max()) if scale == "max" else float(cost.sum()) / (cost.size - len(cost))


@dataclass(frozen=True)
class Image:
    """Φ of some cost, as `singular_value` times a `cost` of scale one."""

    cost: np.ndarray
    singular_value: float
    tau: float
    transport_share: float
    #: Whether it was solved to full accuracy, which the solver spares itself while the costs still move.
    is_accurate: bool


@dataclass(frozen=True)
class HalfSweep:
    """Φ(C) = transport under C + τR, for costs C of scale one."""

    transport: SequenceSolver
    regularizer: np.ndarray
    #: With `None`, whatever makes transport `transport_share` of the mean.
    tau: float | None
    transport_share: float
    scale: Scale

    def __call__(self, cost: np.ndarray) -> Image:
        values = self.transport(cost)
        mean_transport = max(size(values, "mean"), 0)
        tau = self._balancing_tau(mean_transport) if self.tau is None else self.tau
        # R comes first, because it repairs the small negatives of a slightly indefinite kernel.
        values += np.multiply(self.regularizer, tau, dtype=values.dtype)
        values = non_negative(values, self.transport.epsilon, self.transport.accuracy)
        singular_value = size(values, self.scale)
        if singular_value == 0:
            raise ValueError(
                "Every distance is zero: the histograms are all the same, or the cost cannot tell them apart."
            )
        values /= singular_value
        mean_fixed = tau * self._mean_regularizer
        share = mean_transport / (mean_transport + mean_fixed) if mean_fixed else 1.0
        return Image(values, singular_value, tau, share, self.transport.was_accurate)

    @cached_property
    def _mean_regularizer(self) -> float:
        return size(self.regularizer, "mean")

    def _balancing_tau(self, mean_transport: float) -> float:
        if mean_transport == 0 or self._mean_regularizer == 0:
            return 1.0  # one of the two tells nothing apart, so the other is all there is
        return mean_transport / self._mean_regularizer * (1 / self.transport_share - 1)
