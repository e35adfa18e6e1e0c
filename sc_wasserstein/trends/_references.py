"""How far to trust each reference, and the target's own baseline, learned by leaving one reference out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Iterable

Item = TypeVar("Item")

# The default comes first and so wins ties, as when there are only two references.
SHARPNESSES = (1, 3, 0.3, 10, 0.1, 30, 0.01)
# A held-out reference counts in proportion to its cells, up to this many.
TRUSTED_CELLS = 100
NEGLIGIBLE_WEIGHT = 0.02


@dataclass(frozen=True)
class Blend:
    """A mixture of references that stands in for the target."""

    weights: np.ndarray
    sharpness: float
    #: Row r takes reference r minus its own stand-in, scaled by the root of how much r counts.
    contrasts: np.ndarray
    #: How many times more cells than the target each held-out reference has, or one if it has fewer.
    headroom: np.ndarray

    @classmethod
    def equal(cls, n_references: int) -> Blend:
        return cls(np.full(n_references, 1 / n_references), 0.0, np.zeros((0, n_references)), np.zeros(0))

    @classmethod
    def fit(cls, target: np.ndarray, n_cells: int, means: np.ndarray, sizes: np.ndarray) -> Blend:
        """Weigh references as in a synthetic control, as sharply as best predicts a held-out one.

        `target` holds the baseline mean of each gene over `n_cells`, `means` those of references × states × genes,
        and `sizes` the fewest cells that each reference has in a state.
        """
        if len(means) == 1:
            return cls.equal(1)
        gaps = means[:, 0] - target
        gram, trust = gaps @ gaps.T, np.sqrt(np.minimum(sizes / TRUSTED_CELLS, 1))
        trials = {s: trust[:, None] * _leave_one_out(gram, s) for s in SHARPNESSES}

        def error(sharpness: float) -> float:
            before, *later = trials[sharpness] @ means.swapaxes(0, 1)
            return sum(_regress(before, after)[1] for after in later)

        sharpness = min(SHARPNESSES, key=error)
        weights = _stand_in(gram, sharpness)
        weights[weights < NEGLIGIBLE_WEIGHT * weights.max()] = 0  # each reference costs two plans
        return cls(weights / weights.sum(), sharpness, trials[sharpness], np.maximum(sizes / n_cells, 1))

    def used(self, items: Iterable[Item]) -> list[Item]:
        """Of one item per reference, those whose reference has weight."""
        return [item for item, weight in zip(items, self.weights, strict=True) if weight > 0]

    def persistence(
        self, target: np.ndarray, before: np.ndarray, after: np.ndarray, gain: np.ndarray | float = 1.0
    ) -> tuple[float, float]:
        """The share of a baseline gap to the stand-in that lasts, and the held-out error of that rule.

        Parallel trends says one. Noise, batch effects and whatever the treatment wipes out make it
        less. `before` and `after` hold one row of statistics per reference, and `gain` rescales
        the held-out gaps.
        """
        gaps = self.contrasts @ before
        share, error = _regress(gain * gaps, self.contrasts @ after)
        # References that resemble each other say little about a target far from them all, so
        # never discount more than the widest gap seen among them, as it would be with the target's few cells.
        seen = ((gaps**2).sum(axis=1) * self.headroom / self.contrasts.diagonal() ** 2).max(initial=0)
        own = ((target - self.weights @ before) ** 2).sum()
        return 1 - (1 - share) * (seen / own if own > seen else 1), error

    def carry_over(
        self, target: np.ndarray, before: np.ndarray, after: np.ndarray, signed: bool
    ) -> np.ndarray:
        """For each gene, the factor on the target's baseline gap in the later state.

        A gap in expression tends to close when a gene is switched off and to widen when it is
        induced. That gain is used only if it predicts held-out references better.
        """
        share, error = self.persistence(target, before, after)
        if len(self.contrasts) and not signed:
            stand_ins = np.eye(len(before)) - self.contrasts / self.contrasts.diagonal()[:, None]
            scaled = self.persistence(target, before, after, _gain(stand_ins @ before, stand_ins @ after))
            if scaled[1] < error:
                return scaled[0] * _gain(self.weights @ before, self.weights @ after)
        return np.full(len(target), share)


def _stand_in(gram: np.ndarray, sharpness: float) -> np.ndarray:
    """Solve min wᵀ(K + diag(K) / sharpness) w on the simplex, with K the products of the gaps to the target."""
    from scipy.optimize import nnls

    gram = gram / (gram.trace() or 1)
    penalised = gram + np.diag(gram.diagonal() / sharpness + 1e-12)
    root = np.linalg.cholesky(penalised / penalised.diagonal().min()).T
    # The objective is homogeneous, so a soft constraint on the sum finds the right direction.
    weights = nnls(np.vstack([root, np.ones(len(gram))]), np.eye(len(gram) + 1)[-1])[0]
    return weights / weights.sum()


def _leave_one_out(gram: np.ndarray, sharpness: float) -> np.ndarray:
    contrasts = np.eye(len(gram))
    for held_out in range(len(gram)):
        others = np.arange(len(gram)) != held_out
        recentred = gram - gram[held_out] - gram[:, [held_out]] + gram[held_out, held_out]
        contrasts[held_out, others] = -_stand_in(recentred[np.ix_(others, others)], sharpness)
    return contrasts


def _regress(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The slope through the origin, between zero and one, and its squared error."""
    norm = np.vdot(before, before)
    slope = float(np.clip(np.vdot(before, after) / norm, 0, 1)) if norm > 0 else 1.0
    return slope, float(((after - slope * before) ** 2).sum())


def _gain(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """About the root of the fold change, by which the spread of counts grows, but at most √2."""
    total = before + after
    return np.sqrt(np.divide(2 * after, total, out=np.ones_like(total), where=total > 0).clip(0))
