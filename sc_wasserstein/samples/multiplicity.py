"""From tests of nested states to one answer for each cell, and one for the whole sample."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._q_values import q_values

if TYPE_CHECKING:
    from .states import States

#: A leaf shares a state's effect if its own goes at least this far along it.
SHARED = 0.5


def clearest_states(states: States, effects: np.ndarray, p_values: np.ndarray) -> np.ndarray:
    """For each leaf, the state with the most evidence among those that hold it, and whose effect it shares.

    Without that condition, a change in one type would be blamed on all its kin. `effects` are vectors.
    """
    of_state, of_leaf = effects[states.paths], effects[states.paths[-1]]
    is_apart = np.vecdot(of_leaf, of_state) < SHARED * np.vecdot(of_state, of_state)
    scores = np.nan_to_num(p_values / states.priorities, nan=np.inf)[states.paths]
    best = np.where(is_apart, np.inf, scores).argmin(axis=0)
    return states.paths[best, np.arange(len(best))]


def combined_p_value(p_values: np.ndarray, weights: np.ndarray) -> float:
    """Simes's, for the hypothesis that nothing differs."""
    return float(np.fmin.reduce(q_values(p_values, weights)))
