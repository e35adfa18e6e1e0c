"""Each gene's difference in differences of means, with a test and an interval."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..moments import Moments
from ..populations import is_signed
from .disagreement import Disagreement
from .jackknife import JackknifedMean

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .contrasts import Contrasts
    from .jackknife import Jackknife
    from .mixes import WeightedCells

#: Values are float32, so an error below this share of them is rounding.
ROUNDING = 1e-6
COLUMNS = ("observed", "counterfactual", "effect", "low", "high", "p_value")


def gene_effects(
    populations: Sequence[WeightedCells], contrasts: Contrasts, replicates: Jackknife | None, level: float
) -> dict[str, np.ndarray]:
    """Columns of results, with an entry for each gene. Without `replicates`, cells are independent."""
    moments = Moments.stack([cells.moments for cells in populations])
    observed, effect = moments.mean[1], contrasts.effect @ moments.mean
    if not is_signed(populations):
        effect = np.minimum(effect, observed)  # no counterfactual is negative

    rows = np.vstack([contrasts.effect, contrasts.placebos])
    if replicates is None:
        variances, freedom = _by_cell(rows, moments)
    else:
        variances, freedom = _by_replicate(rows, populations, replicates)
    variances += np.square(ROUNDING * moments.mean).mean(axis=0)

    disagreement = Disagreement.none(len(effect))
    if len(contrasts.placebos):
        disagreement = Disagreement.fit(
            scatter=contrasts.inflation * np.square(contrasts.placebos @ moments.mean).sum(axis=0),
            noise=contrasts.inflation * variances[1:].sum(axis=0),
            freedom=contrasts.placebo_freedom,
            abundance=moments.mean.mean(axis=0),
        )
    test = _ScoreTest(variances[0], freedom, *_variance_growth(populations, contrasts.effect), disagreement)

    # Genes that are zero throughout have no error and no effect.
    seen = np.flatnonzero(variances[0] > 0)
    low, high, p_value = effect.copy(), effect.copy(), np.ones(len(effect))
    low[seen] -= test.largest_error(seen, 1, level)
    high[seen] += test.largest_error(seen, -1, level)
    p_value[seen] = test.p_value(effect[seen], seen)
    return dict(zip(COLUMNS, (observed, observed - effect, effect, low, high, p_value), strict=True))


@dataclass(frozen=True)
class _ScoreTest:
    """Student's test, with the variance that an estimate would have if the hypothesis were true."""

    #: For each gene: the sampling variance at the estimate, with its degrees of freedom, and how much it
    #: grows for each unit by which the estimate is too high or too low.
    variance: np.ndarray
    freedom: np.ndarray
    growth_if_high: np.ndarray
    growth_if_low: np.ndarray
    disagreement: Disagreement

    def p_value(self, error: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Two-sided, for the hypothesis that the estimates of `genes` exceed the truth by `error`."""
        growth = np.where(error > 0, self.growth_if_high[genes], self.growth_if_low[genes])
        sampling = (self.variance[genes] + growth * abs(error))[:, None]
        total = sampling + self.disagreement.variances[genes]
        freedom = self.freedom[genes, None] * (total / sampling) ** 2
        tails = 2 * special.stdtr(freedom, -abs(error)[:, None] / np.sqrt(total))
        return np.vecdot(self.disagreement.probabilities[genes], tails).clip(max=1)

    def largest_error(self, genes: np.ndarray, sign: int, level: float) -> np.ndarray:
        """The size of the largest error of this `sign` that the test accepts, as in Wilson's interval."""
        from scipy.optimize.elementwise import bracket_root, find_root

        z = special.ndtri((1 + level) / 2)
        least = z * np.sqrt(self.variance[genes])

        def surplus(log_factor: np.ndarray, least: np.ndarray, genes: np.ndarray) -> np.ndarray:
            # Logarithms of p-values are nearly linear, so that few steps are needed.
            p_value = self.p_value(sign * least * np.exp(log_factor), genes)
            return np.log((p_value + 1e-300) / (1 - level))

        bracket = bracket_root(surplus, -0.01, 0.5, xmin=-0.01, args=(least, genes)).bracket
        found = find_root(surplus, bracket, args=(least, genes), tolerances={"fatol": 1e-4})
        return least * np.exp(found.x)


def _variance_growth(
    populations: Sequence[WeightedCells], coefficients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How fast the variance of a contrast can grow as its estimate is too high, and too low.

    In skewed data, a sample that misses the tail has too low a variance as well as a wrong mean: a gene
    that 20 cells happen to lack seems certain to be zero. Tilting a distribution changes its variance
    by (third moment / variance) for each unit of its mean. That slope is taken from all populations,
    and the whole error is put in the one where it matters most.
    """
    used = np.flatnonzero(coefficients).tolist()
    squares, cubes = np.sum([_sums_of_deviations(populations[index]) for index in used], axis=0)
    slope = np.divide(cubes, squares, out=np.zeros_like(cubes), where=squares > 1e-9)
    growth = np.outer([coefficients[index] / populations[index].moments.size for index in used], slope)
    return -growth.min(axis=0), growth.max(axis=0)


def _sums_of_deviations(cells: WeightedCells) -> np.ndarray:
    """For each gene, the sum of the squared deviations from its mean, and that of the cubed ones."""
    values, mean = cells.values.astype(np.float64), cells.moments.mean
    squares, cubes = (cells.masses @ values.power(power) for power in (2, 3))
    return cells.moments.size * np.array([squares - mean**2, cubes - 3 * mean * squares + 2 * mean**3])


def _by_cell(rows: np.ndarray, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Welch's variance for each row of coefficients, and the degrees of freedom of the first."""
    parts = rows[0, :, None] ** 2 * (moments.noise + 1e-100)
    return rows**2 @ moments.noise, parts.sum(axis=0) ** 2 / (1 / (moments.size - 1) @ parts**2)


def _by_replicate(
    rows: np.ndarray, populations: Sequence[WeightedCells], replicates: Jackknife
) -> tuple[np.ndarray, np.ndarray]:
    """The jackknife's variance for each row of coefficients, and the degrees of freedom of the first."""
    means = [
        JackknifedMean.of(cells.values, cells.masses, units)
        for cells, units in zip(populations, replicates.units, strict=True)
    ]
    variances = [np.square(replicates.deviations_of_sum(row, means)).sum(axis=0) for row in rows]
    squares = np.square(replicates.deviations_of_sum(rows[0], means))
    return np.array(variances), replicates.degrees_of_freedom(squares)
