"""The offset between two samples, as a posterior mean: it vanishes with the matches that support it."""

from __future__ import annotations

import numpy as np

from .._limits import even_sample
from .._matrices import directions_of
from .plans import PLAN_SIZE, costs_between, match
from .support import chance_of_gap, chance_of_whole

N_ROUNDS = 5
#: A region's own step counts half if it rests on this many pairs, and the sample's is the other half.
PRIOR_PAIRS = 10
#: It also counts half if the region has the root of this share of the plan that its cells should have.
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
    """From cells to their matches, shortened by the share of its squared length that is sampling noise."""
    own_mass, other_mass = plan.sum(axis=1), plan.sum(axis=0)
    step = other_mass @ others - own_mass @ own
    noise = np.vdot(plan, costs_between(own, others)) * _inverse_pairs(plan)
    return step * (step @ step) / (step @ step + noise + 1e-30)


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

    fair_mass = (own_shares.mean(axis=0) + other_shares.mean(axis=0)) / 2
    prior_mass = PRIOR_SHARE * fair_mass**2 / (mass + 1e-9) + PRIOR_PAIRS * _inverse_pairs(plan)
    return (total_step + np.outer(prior_mass, mean_step(plan, own, others))) / (mass + prior_mass)[:, None]


def _evenly(profiles: np.ndarray) -> np.ndarray:
    """Enough for a plan, whatever the order of the cells."""
    return profiles[np.argsort(profiles[:, 0], kind="stable")[even_sample(len(profiles), PLAN_SIZE)]]


def _inverse_pairs(plan: np.ndarray) -> float:
    """One over the number of independent pairs that the plan amounts to."""
    return float(np.square(plan.sum(axis=1)).sum() + np.square(plan.sum(axis=0)).sum()) / 2
