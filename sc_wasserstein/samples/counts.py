"""Fold changes of counts, whether of cells in states or of molecules in genes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .design import ratio
from .regression import moderated_test

if TYPE_CHECKING:
    from .design import DonorDesign

#: The least squared coefficient of variation that a count is believed to have between samples.
LEAST_DISPERSION = 0.01
N_ROUNDS = 4


def steady_sizes(counts: np.ndarray, is_measured: np.ndarray | bool = True) -> np.ndarray:
    """Each row's size, as the columns that vary least show it.

    Shares of a total all fall when one rises. Against the steady columns, only that one changes.
    """
    is_measured, totals = np.broadcast_to(is_measured, counts.shape).astype(float), counts.sum(axis=0)
    sizes, squares = counts.sum(axis=1), np.square(counts)
    variances = 1 + ratio(len(counts), totals)  # at first, no column is trusted for being large
    for _ in range(N_ROUNDS):
        inverse_rates, weights = ratio(sizes @ is_measured, totals), (totals > 0) / variances
        sizes = ratio(counts @ (inverse_rates * weights), is_measured @ weights)
        # The mean of (count / expected)², in which a row weighs as much as its size.
        mean_squares = ratio(ratio(1, sizes) @ squares * ratio(sizes @ is_measured, totals), totals)
        variances = (mean_squares - 1).clip(0) + LEAST_DISPERSION
    return sizes


@dataclass(frozen=True)
class SoftLogs:
    """Each count over its expectation, as log(1 + λ(ratio − 1)) / λ.

    The logarithm of a small count is too low, so that small samples would seem to lack whatever is rare.
    This is linear where sampling makes up the variance, and the logarithm where the samples' own
    differences do, if λ is their share of it.
    """

    values: np.ndarray
    #: Their variances from sampling, and the inverses of their whole variances.
    noise: np.ndarray
    weights: np.ndarray
    #: For each column, λ and the sum of the counts.
    share: np.ndarray
    total: np.ndarray

    @classmethod
    def of(cls, design: DonorDesign, counts: np.ndarray, sizes: np.ndarray) -> SoftLogs:
        """`sizes` broadcast to the counts."""
        total, expected = counts.sum(axis=0), design.expected(counts, sizes)
        ratios = np.divide(counts, expected, out=np.ones(counts.shape), where=expected > 0)
        n_rows, pearson = (expected > 0).sum(axis=0), (expected * np.square(ratios - 1)).sum(axis=0)
        free = (design.freedom + 1) / len(counts)  # the share of the rows that the rates leave to vary
        dispersion = np.maximum((pearson / free - n_rows) / total.clip(1e-100), LEAST_DISPERSION)
        noise = np.divide(1, expected, out=np.full(counts.shape, np.inf), where=expected > 0)
        weights = 1 / (dispersion + noise)
        share = dispersion * weights.sum(axis=0) / n_rows.clip(1) + 1e-9
        return cls(np.log1p(share * (ratios - 1)) / share, noise, weights, share, total)

    def as_fold_changes(self, gaps: np.ndarray, is_case: np.ndarray) -> np.ndarray:
        """The log₂ fold changes that put the cases so far above the controls. Each side gets half a count."""
        weight = self.weights.sum(axis=0).clip(1e-100)
        mean, of_cases = (self.weights * self.values).sum(axis=0) / weight, is_case @ self.weights / weight
        cases, controls = (
            (1 + np.expm1((self.share * level).clip(max=50)) / self.share).clip(0) + 1 / self.total.clip(1)
            for level in (mean + (1 - of_cases) * gaps, mean - of_cases * gaps)
        )
        return np.log2(cases / controls)


def fold_changes(
    design: DonorDesign, counts: np.ndarray, sizes: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    """The test of each column of `counts`, which has a row for each arm; and its `gap` in `SoftLogs`."""
    logs = SoftLogs.of(design, counts, sizes)
    found = moderated_test(design, logs.values, logs.noise, level)
    effect, low, high = logs.as_fold_changes(
        np.array([found["effect"], found["low"], found["high"]]), design.is_case
    )
    return {"effect": effect, "low": low, "high": high, "p_value": found["p_value"], "gap": found["effect"]}
