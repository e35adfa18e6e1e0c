"""Whether an observed population departs from parallel trends, and by how much.

On a line, parallel transport adds quantile functions. So along any line through the cells, the target's
departure is a difference in differences of quantiles. That is linear, and needs no plan: a plan between
samples has a bias of its own, which enough cells would show as an effect.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse, special

from ..axes import N_COMPONENTS, PrincipalAxes, leading_axes
from ..geometry.gaussian import Gaussian
from ..populations import Population, measured_in
from .jackknife import Jackknife, JackknifedMean
from .squared_length import SquaredLength

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .contrasts import Contrasts
    from .mixes import WeightedCells

N_LINES = 128
#: A quantile function is averaged over this many equal shares of the cells.
N_SHARES = 4
CELLS_PER_DIMENSION = 8


def population_effect(
    populations: Sequence[WeightedCells],
    contrasts: Contrasts,
    replicates: Jackknife | None,
    level: float,
    seed: int,
) -> dict[str, float]:
    """A row of results. Without `replicates`, the units are random batches of cells."""
    # A tiny reference of little weight should not limit the whole analysis.
    heaviest = 2 + 2 * int(np.argmax(contrasts.weights))
    fewest = min(len(populations[index]) for index in (0, 1, heaviest, heaviest + 1))
    jackknife = replicates or Jackknife.of_cells([len(cells) for cells in populations], fewest, seed)
    clouds = _leading_coordinates(populations, seed)
    lines = np.random.default_rng(seed).standard_normal((clouds[0].shape[1], N_LINES))
    lines /= np.linalg.norm(lines, axis=0)

    masses = [cells.masses for cells in populations]
    measured = _Departure.along(lines, clouds, masses, contrasts, jackknife)
    # The widest directions would drown an effect on the others, so Simes's rule adds a test of all alike.
    whitened = _Departure.along(_whitening(clouds) @ lines, clouds, masses, contrasts, jackknife)
    smaller, larger = sorted([measured.p_value(), whitened.p_value()])

    # A vector's length is this many times the mean length of its shadow on a random line.
    stretch = np.sqrt(np.pi) * special.poch(len(lines) / 2, 0.5)
    low, estimate, high = (stretch * measured.energy_distance(share) for share in measured.true_shares(level))
    return {"energy_distance": estimate, "low": low, "high": high, "p_value": min(2 * smaller, larger)}


@dataclass(frozen=True)
class _Departure:
    """The target's later quantiles, as shares by lines, and how far they exceed the counterfactual ones."""

    observed: np.ndarray
    gap: np.ndarray
    #: The squared length that sampling adds to the gap, and the law of that length with no effect.
    sampling: float
    null: SquaredLength

    @classmethod
    def along(
        cls,
        lines: np.ndarray,
        clouds: Sequence[np.ndarray],
        masses: Sequence[np.ndarray],
        contrasts: Contrasts,
        jackknife: Jackknife,
    ) -> _Departure:
        quantiles = [
            JackknifedMean.of(_quantile_terms((cloud @ lines).astype(np.float32), mass), mass, units)
            for cloud, mass, units in zip(clouds, masses, jackknife.units, strict=True)
        ]
        values = np.array([quantile.value for quantile in quantiles])
        sampled = jackknife.deviations_of_sum(contrasts.effect, quantiles)
        between = _disagreement(quantiles, contrasts, jackknife)

        freedom = float(jackknife.degrees_of_freedom(np.vecdot(sampled, sampled)))
        null = SquaredLength.of_noise(sampled, freedom, between, contrasts.placebo_freedom)
        observed, gap = (row.reshape(N_SHARES, -1) for row in (values[1], contrasts.effect @ values))
        return cls(observed, gap, np.vdot(sampled, sampled), null)

    def p_value(self) -> float:
        return self.null.p_value(np.vdot(self.gap, self.gap))

    def true_shares(self, level: float) -> tuple[float, float, float]:
        """The true gap's length over this one's: at least, at best guess, and at most."""
        square = np.vdot(self.gap, self.gap) + 1e-100
        # By the triangle inequality, the two lengths differ by no more than that of the noise.
        margin = np.sqrt(self.null.quantile(level) / square)
        least = max(1 - margin, 0)
        return least, max(np.sqrt(max(1 - self.sampling / square, 0)), least), 1 + margin

    def energy_distance(self, share: float) -> float:
        """The mean over the lines, between the observed cells and those that lie `share` of the gap back."""
        observed, counterfactual = self.observed, self.observed - share * self.gap
        # Each quantile stands for many cells, which lie about this far apart.
        width = np.ptp(observed, axis=0) / N_SHARES

        def mean_distance(first: np.ndarray, second: np.ndarray) -> float:
            return float(np.hypot(first[:, None] - second, width).mean())

        within = mean_distance(observed, observed) + mean_distance(counterfactual, counterfactual)
        return 2 * mean_distance(observed, counterfactual) - within


def _quantile_terms(shadows: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """A row for each cell, whose mean is each line's quantile function, averaged over each share.

    From the level p up, where the quantile is q, that function's integral is the mean of
    (1 − p) q + (x − q)₊. An error in q changes it only to second order, so q can stay fixed in resampling.
    """
    levels = np.arange(N_SHARES, dtype=np.float32)[:, None] / N_SHARES
    edges = np.quantile(shadows, levels[:, 0], axis=0, weights=masses, method="inverted_cdf")
    terms = np.maximum(shadows[:, None] - edges, 0)
    terms += (1 - levels) * edges
    terms[:, :-1] -= terms[:, 1:]
    return N_SHARES * terms.reshape(len(shadows), -1)


def _disagreement(
    quantiles: Sequence[JackknifedMean], contrasts: Contrasts, jackknife: Jackknife
) -> np.ndarray:
    """The placebos' gaps, scaled so that their squares sum to what groups add to the noise."""
    gaps = contrasts.placebos @ np.array([quantile.value for quantile in quantiles])
    noise = sum(np.square(jackknife.deviations_of_sum(row, quantiles)).sum() for row in contrasts.placebos)
    scatter = np.vdot(gaps, gaps)
    share = 1 - noise / scatter if scatter > noise else 0
    return gaps * np.sqrt(contrasts.inflation * share)


def _leading_coordinates(populations: Sequence[Population], seed: int) -> list[np.ndarray]:
    """The cells on their leading axes, which the observed cells help to choose."""
    clouds = [cells.coordinates for cells in populations]
    if clouds[0] is None:
        # Cells spread more widely on axes that were fitted to them, so each has the same chance to be.
        values = sparse.vstack([cells.values for cells in populations])
        pooled = Population(values, measured=measured_in(populations))
        components = PrincipalAxes.fit([pooled], seed)
        clouds = [components.project(cells.values) for cells in populations]
    n_axes = np.clip(sum(map(len, clouds)) // CELLS_PER_DIMENSION, 2, N_COMPONENTS)
    axes = leading_axes(clouds, n_axes)
    return [cloud @ axes for cloud in clouds]


def _whitening(clouds: Sequence[np.ndarray]) -> np.ndarray:
    """The map to coordinates in units of their spread. That within populations would favour chance gaps."""
    spectrum, axes = np.linalg.eigh(Gaussian.fit(np.vstack(clouds)).covariance)
    return axes / np.sqrt(spectrum + (1e-6 * spectrum[-1] or 1))
