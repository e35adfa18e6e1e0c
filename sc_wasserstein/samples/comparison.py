"""All the tests of one condition against another, with donors as the unit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._q_values import q_values
from .counts import fold_changes, steady_sizes
from .donors import positions, responses
from .multiplicity import clearest_states, combined_p_value
from .shifts import Shifts

if TYPE_CHECKING:
    from .design import DonorDesign
    from .states import States
    from .tangents import Tangents

#: The q-value under which a shift is worth explaining.
CLEAR = 0.1


@dataclass(frozen=True)
class Comparison:
    """Columns of results, by name."""

    #: For each state: the log₂ fold change as `effect`, and the length of the `shift`, with their tests.
    states: dict[str, np.ndarray]
    #: For each leaf, the state whose abundance stands for its cells, and the state whose shift does.
    abundance_from: np.ndarray
    shift_from: np.ndarray
    #: The states whose genes are wanted: the main ones, and any other whose shift stands clearly for a leaf.
    explained: np.ndarray
    p_value: float
    #: Samples by states: see `positions`. And for each sample, its donor's `responses`.
    positions: np.ndarray
    responses: dict[str, np.ndarray]

    @classmethod
    def of(cls, design: DonorDesign, samples: Tangents, states: States, level: float) -> Comparison:
        arms, weights = samples.pooled(design.pooling), states.priorities
        steady, totals = steady_sizes(arms.leaf_cells), arms.leaf_cells.sum(axis=1)
        abundance = fold_changes(design, arms.cells, steady[:, None], level)
        of_shares = fold_changes(design, arms.cells, totals[:, None], level)
        gaps, shifts = abundance.pop("gap"), Shifts.of(design, arms)
        of_abundance, of_shift = abundance["p_value"], shifts.p_values
        shift_q = q_values(of_shift, weights, move_together=True)  # a donor's offset is in all its states
        shift_from = clearest_states(states, shifts.vectors, of_shift)
        by_donor = responses(design, shifts, arms, states.main)
        return cls(
            states={
                **abundance,
                "q_value": q_values(of_abundance, weights),
                "share_change": of_shares["effect"],
                "shift": shifts.lengths,
                "shift_p_value": of_shift,
                "shift_q_value": shift_q,
            },
            abundance_from=clearest_states(states, gaps[:, None], of_abundance),
            shift_from=shift_from,
            explained=np.union1d(states.main, shift_from[shift_q[shift_from] < CLEAR]),
            p_value=combined_p_value(np.r_[of_abundance, of_shift], np.r_[weights, weights]),
            positions=positions(design, shifts, samples),
            responses={
                name: np.r_[column, np.nan][design.donor_of_samples] for name, column in by_donor.items()
            },
        )
