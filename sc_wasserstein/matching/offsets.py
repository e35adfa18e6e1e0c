"""The offset between two samples, as a posterior mean: it vanishes with the matches that support it."""

from __future__ import annotations

import numpy as np

from .._limits import even_sample
from .._matrices import directions_of
from .plans import PLAN_SIZE, costs_between, match
from .support import chance_of_gap, chance_of_whole

N_ROUNDS = 5
#: A region's own step counts half if it has the root of this share of the plan that its cells should have.
PRIOR_SHARE = 0.3


def find_offset(own: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """What the profiles `own` have added to those of like cells among `fixed`, whatever their mix.

    The gap between two means is an offset only if both are of whole samples: that of one type is its
    identity. So every step counts by the probability of that, and of there being a gap at all.
    """
    support, gap = chance_of_whole(own, fixed), own.mean(axis=0) - fixed.mean(axis=0)
    own, targets = _evenly(own), directions_of(_evenly(fixed))
    support *= chance_of_gap(directions_of(own), targets)
    offset = support * gap
    for _ in range(N_ROUNDS):
        directions = directions_of(own - offset)
        plan = match(costs_between(directions, targets))
        length = plan.sum(axis=1) @ np.linalg.norm(own - offset, axis=1)
        offset -= support * length * mean_step(plan, directions, targets)
    return offset


def mean_step(plan: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From cells to their matches, as far as sampling does not explain it."""
    own_mass, other_mass = plan.sum(axis=1), plan.sum(axis=0)
    noise = _noise_of_a_cell(plan, own, others) * (own_mass @ own_mass + other_mass @ other_mass)
    return _beyond(other_mass @ others - own_mass @ own, noise)


def regional_steps(
    plan: np.ndarray, own: np.ndarray, others: np.ndarray, own_shares: np.ndarray, other_shares: np.ndarray
) -> np.ndarray:
    """For each region, the mean step from its cells to their matches, shrunk towards the whole sample's.

    So a type with no partner moves with its sample, and stays apart. A pair counts in a region by the mean
    of its two cells' shares: the first alone would read the pull of denser regions as a step.
    """
    own_mass, other_mass = plan.sum(axis=1), plan.sum(axis=0)
    steps_from = plan @ others - own_mass[:, None] * own
    steps_to = other_mass[:, None] * others - plan.T @ own
    total_step = (own_shares.T @ steps_from + other_shares.T @ steps_to) / 2
    mass = (own_mass @ own_shares + other_mass @ other_shares) / 2

    overall = mean_step(plan, own, others)
    departures = total_step / (mass[:, None] + 1e-20) - overall
    noise = _noise_of_a_cell(plan, own, others) * sum(
        1 / (s.sum(axis=0) + 1e-6) for s in (own_shares, other_shares)
    )
    fair_mass = (own_shares.mean(axis=0) + other_shares.mean(axis=0)) / 2
    trust = mass**2 / (mass**2 + PRIOR_SHARE * fair_mass**2 + 1e-12)
    return overall + trust[:, None] * _beyond(departures, noise)


def _beyond(steps: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    """The posterior mean of each step, if its prior variance is what its square has beyond its `noise`."""
    return steps * np.maximum(1 - noise / (np.vecdot(steps, steps) + 1e-20), 0)[..., None]


def _noise_of_a_cell(plan: np.ndarray, own: np.ndarray, others: np.ndarray) -> float:
    """The variance that one cell adds to a step. Matches are chosen for being near, so it is small."""
    return float(np.vdot(plan, costs_between(own, others))) / 2


def _evenly(profiles: np.ndarray) -> np.ndarray:
    """Enough for a plan, whatever the order of the cells."""
    return profiles[np.argsort(profiles[:, 0], kind="stable")[even_sample(len(profiles), PLAN_SIZE)]]
