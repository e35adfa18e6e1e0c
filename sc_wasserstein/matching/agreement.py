"""How far matched cells agree, and the linear maps that make the rest count for less."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from .._limits import even_sample
from .._workers import spans
from .plans import PLAN_SIZE, costs_between, disagreement, match

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .batches import Batches, Pairing

#: In each round, a direction is divided by this power of its excess variance.
SHRINK = 0.25
#: Correlations below this say little.
NEGLIGIBLE = 0.05
#: The cells among which each one looks for its nearest, once the batches have moved.
PANEL_SIZE = 3000


def even_out(differences: np.ndarray, strength: float) -> np.ndarray:
    """Shrink the directions in which matched cells differ more than usual. At no `strength`, do nothing."""
    variances, axes = linalg.eigh(differences)
    excess = np.maximum(variances / max(np.median(variances), 1e-3 * variances[-1], 1e-20), 1)
    factors = excess ** (-SHRINK * strength)
    return ((axes * factors) @ axes.T).astype(np.float32)


def reproducible_part(directions: np.ndarray, pairings: Sequence[Pairing], strength: float) -> np.ndarray:
    """Weigh each direction by how well matches agree along it across batches, beside within a batch.

    These are canonical correlations. Variation that only some batches have loses its weight, unless
    it is in cells that have no match. If the batches are alike, nothing changes.
    """
    n_components = directions.shape[1]
    across, within = np.zeros((2, n_components, n_components))
    for pairing in pairings:
        # As many of its own as of the others, since more cells would hold better matches.
        own, others = pairing.own, pairing.others
        across += pairing.weight * _disagreement_of_matches(directions, own, others, pairing.masses)
        within += pairing.weight * _disagreement_of_matches(directions, own, own[: len(others)], None)

    total = directions.T.astype(np.float64) @ directions / len(directions) + 1e-9 * np.eye(n_components)
    unshared, axes = linalg.eigh(across / 2, total)
    correlation_across = np.maximum(1 - unshared, 0)
    correlation_within = np.maximum(1 - np.diag(axes.T @ within @ axes) / 2, 0)
    kept = np.minimum((correlation_across + NEGLIGIBLE) / (correlation_within + NEGLIGIBLE), 1)
    return ((axes * kept ** (2 * strength)) @ linalg.inv(axes)).astype(np.float32)


def _disagreement_of_matches(
    directions: np.ndarray, rows: np.ndarray, partners: np.ndarray, masses: np.ndarray | None
) -> np.ndarray:
    own, others = directions[rows], directions[partners]
    costs = costs_between(own, others)
    costs[rows[:, None] == partners] = 2  # no cell is its own match
    return disagreement(match(costs, masses=masses), own, others)


def separation(directions: np.ndarray, batches: Batches) -> float:
    """From zero, if a cell's nearest is as often of another batch as chance would have it, up to one."""
    codes, cells = batches.codes[: 2 * PLAN_SIZE], directions[: 2 * PLAN_SIZE]
    costs = costs_between(cells, cells)
    np.fill_diagonal(costs, np.inf)
    by_chance = (codes[:, None] != codes).mean()
    return max(1 - (codes[costs.argmin(axis=1)] != codes).mean() / max(by_chance, 1e-9), 0.0)


def how_well_matched(directions: np.ndarray, batches: Batches) -> np.ndarray:
    """For each cell, its distance to the nearest cells of any batch over that to those of other batches."""
    codes, members = batches.codes, batches.members().values()
    # The largest batch gets no more cells than the next, or its own would always be nearer.
    per_batch = max(min(PANEL_SIZE // len(members), np.sort(batches.sizes)[-2]), 1)
    by_position = (rows[np.argsort(directions[rows, 0])] for rows in members)
    panel = np.concatenate([rows[even_sample(len(rows), per_batch)] for rows in by_position])
    ratios = np.empty(len(directions), np.float32)
    for rows in spans(len(directions), 1024):
        distances = np.maximum(1 - directions[rows] @ directions[panel].T, 0)
        distances[np.arange(len(directions))[rows, None] == panel] = np.inf
        to_any = distances.min(axis=1)
        to_foreign = distances.min(axis=1, where=codes[rows, None] != codes[panel], initial=2)
        ratios[rows] = (to_any + 1e-6) / (to_foreign + 1e-6)
    return ratios
