"""The one matcher: transport between two sets of cells that may leave out those with no partner."""

from __future__ import annotations

import numpy as np

from .._matrices import squared_distances
from ..transport import unbalanced_plan

#: The blur of a plan, and the price of using cells unevenly. Unit vectors at right angles cost one.
EPSILON, PENALTY = 0.04, 0.016
#: The most cells on either side of a plan.
PLAN_SIZE = 700


def costs_between(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Half the squared distance, which between unit vectors is the cosine distance."""
    return squared_distances(own, others) / 2


def match(
    costs: np.ndarray,
    *,
    masses: np.ndarray | None = None,
    own_masses: np.ndarray | None = None,
    tolerance: float = 1,
    stiffness: float = 1,
) -> np.ndarray:
    """The unbalanced plan from the own cells, in rows, to the others. It is scaled to a total of one.

    `masses` weigh the others. `tolerance` multiplies the blur and the price, and `stiffness` the price alone.
    With `own_masses`, each own cell sends just that much, however poor its partners.
    """
    n_own, n_others = costs.shape
    masses = np.ones(n_others) if masses is None else masses
    penalty = PENALTY * tolerance * stiffness
    plan = unbalanced_plan(
        np.full(n_own, 1 / n_own) if own_masses is None else own_masses,
        masses / masses.sum(),
        _levelled(costs),
        epsilon=EPSILON * tolerance,
        penalty=(penalty if own_masses is None else np.inf, penalty),
        tol=1e-2,
    )
    return plan / plan.sum()


def _levelled(costs: np.ndarray) -> np.ndarray:
    """The costs less each cell's cheapest, up to the median of those.

    Otherwise the kinds of cell that a batch changes least would take the whole plan. A cell whose best
    match is unusually poor, or suits another cell better, still pays.
    """
    own_best, other_best = costs.min(axis=1), costs.min(axis=0)
    typical = np.median(np.r_[own_best, other_best])
    return costs - (np.minimum(own_best, typical)[:, None] + np.minimum(other_best, typical)) / 2


def disagreement(plan: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The mean of (x − y)(x − y)ᵀ over the pairs of a plan."""
    cross = own.T @ (plan @ others)
    return (own.T * plan.sum(axis=1)) @ own + (others.T * plan.sum(axis=0)) @ others - cross - cross.T
