"""Move each batch towards its matches in the others, in a few rounds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from .._kmeans import k_means
from .._matrices import directions_of
from .._report import progress
from .agreement import even_out, reproducible_part, separation
from .offsets import N_ROUNDS, regional_steps
from .plans import PLAN_SIZE, costs_between, disagreement, match

if TYPE_CHECKING:
    from collections.abc import Callable

    from .batches import Batches

#: Offsets vary between this many regions, which overlap by this much in cosine distance.
N_REGIONS, OVERLAP = 30, 0.07
#: Directions are reweighted at half strength if this many cells lie outside the largest batch.
ENOUGH_FOR_WEIGHTS = 100
#: Batches count as wholly apart at this `separation`.
APART = 0.25


@dataclass(frozen=True)
class Round:
    """One move of every batch, and then one linear map of all cells."""

    #: The regions' centres, and an offset for each batch in each region.
    centres: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray

    def __call__(self, profiles: np.ndarray, batches: Batches) -> np.ndarray:
        lengths = np.linalg.norm(profiles, axis=1, keepdims=True)
        shares = _region_shares(directions_of(profiles), self.centres)
        moved = profiles.copy()
        for batch, rows in batches.members().items():
            moved[rows] += lengths[rows] * (shares[rows] @ self.offsets[batch])
        return moved @ self.weights


@dataclass(frozen=True)
class Correction:
    """What makes the batches' profiles comparable. It applies to any cell of those batches."""

    rounds: list[Round]
    last_weights: np.ndarray
    #: For each batch, the probability that it shares cells with the others, and so how far it moves.
    support: np.ndarray

    def __call__(self, profiles: np.ndarray, batches: Batches) -> np.ndarray:
        for step in self.rounds:
            profiles = step(profiles, batches)
        return profiles @ self.last_weights

    @property
    def weights(self) -> np.ndarray:
        """The linear part, which is the same for every batch, and so for a new one."""
        return reduce(np.matmul, [*(step.weights for step in self.rounds), self.last_weights])


def fit_correction(
    profiles: np.ndarray,
    batches: Batches,
    support: np.ndarray,
    locate: Callable[[np.ndarray], np.ndarray],
    *,
    tolerance: float = 1,
    n_regions: int = N_REGIONS,
    reweight: bool = True,
) -> Correction:
    """Learn the correction. Plans use each batch's first cells, so pass them in no meaningful order.

    `locate` takes the cells' directions to the points between which they are matched. Unless
    it may `reweight` the axes, cells only move.
    """
    pairings = batches.pairings(support, PLAN_SIZE)
    # A few cells of another batch cannot say which directions matter for all.
    outside = batches.sizes @ support - (batches.sizes * support).max()
    strength = reweight * outside**2 / (outside**2 + ENOUGH_FOR_WEIGHTS**2)

    rounds = []
    for _ in progress(range(N_ROUNDS), "Matching batches"):
        directions = directions_of(profiles)
        centres = directions_of(k_means(directions, min(n_regions, len(directions))))
        offsets = np.zeros((batches.n_batches, *centres.shape), np.float32)
        differences = np.zeros((profiles.shape[1],) * 2)
        points, shares = locate(directions), _region_shares(directions, centres)
        for pairing in pairings:
            own, others = pairing.own, pairing.others
            plan = match(
                costs_between(points[own], points[others]), masses=pairing.masses, tolerance=tolerance
            )
            steps = regional_steps(plan, directions[own], directions[others], shares[own], shares[others])
            offsets[pairing.batch] = pairing.reach * steps
            differences += pairing.weight * disagreement(plan, directions[own], directions[others])
        is_apart = min(separation(directions, batches) / APART, 1)
        rounds.append(Round(centres, offsets, even_out(differences, strength * is_apart)))
        profiles = rounds[-1](profiles, batches)
    return Correction(rounds, reproducible_part(directions_of(profiles), pairings, strength), support)


def _region_shares(directions: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return softmax(directions @ centres.T / OVERLAP, axis=1)
