"""Each gene's mean, variance and detection rate among weighted cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._power_sums import power_sums

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scipy import sparse


@dataclass(frozen=True)
class Moments:
    """Genes lie along the last axis. Earlier axes, which indexing selects from, list populations."""

    mean: np.ndarray
    variance: np.ndarray
    #: The share of cells in which the gene is not zero.
    detection: np.ndarray
    #: The number of equally weighted cells that would give as precise a mean.
    size: np.ndarray

    @classmethod
    def of(cls, values: sparse.csr_array, weights: np.ndarray) -> Moments:
        """One population for each row of `weights`, which sums to one over the rows of `values`."""
        sums = np.array([power_sums(values, row) for row in weights])
        detection, mean, square = np.ascontiguousarray(sums.swapaxes(0, 1))
        variance = np.maximum(square - mean**2, 0)
        return cls(mean, variance, detection, 1 / np.vecdot(weights, weights))

    @classmethod
    def stack(cls, parts: Sequence[Moments]) -> Moments:
        """Several populations along a new first axis."""
        columns = zip(*((part.mean, part.variance, part.detection, part.size) for part in parts), strict=True)
        return cls(*map(np.array, columns))

    def __getitem__(self, index: Any) -> Moments:
        return Moments(self.mean[index], self.variance[index], self.detection[index], self.size[index])

    def in_genes(self, genes: np.ndarray) -> Moments:
        """Of some genes only."""
        return Moments(
            self.mean[..., genes], self.variance[..., genes], self.detection[..., genes], self.size
        )

    @property
    def noise(self) -> np.ndarray:
        """The sampling variance of each mean."""
        return self.variance / np.maximum(self.size - 1, 1)[..., None]

    def average(self, weights: np.ndarray) -> Moments:
        """The weighted average along the first axis, with the variance within populations."""
        size = 1 / (weights**2 @ (1 / self.size))
        return Moments(weights @ self.mean, weights @ self.variance, weights @ self.detection, size)
