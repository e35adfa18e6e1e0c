"""How an observed group departs from parallel trends, with uncertainty."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..prediction.populations import flatten
from .gene_effects import gene_effects
from .jackknife import Jackknife
from .population_effects import population_effect

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from ..prediction.populations import Population
    from .contrasts import Contrasts


@dataclass(frozen=True)
class Effect:
    """The results for one later state, by name."""

    genes: dict[str, np.ndarray]
    population: dict[str, float]


def estimate_effects(
    courses: Sequence[Sequence[Population]],
    contrasts: Contrasts,
    replicates: Sequence[Sequence[np.ndarray]] | None,
    level: float,
    seed: int,
) -> list[Effect]:
    """Compare each of the target's later states with what its baseline and the references predict.

    `courses` holds the target's states and then each reference's, and `replicates` labels their cells.
    """
    jackknife = None if replicates is None else Jackknife.of_replicates(flatten(replicates))
    n_states, effects = len(courses[0]), []
    for state in range(1, n_states):
        ends = [group * n_states + end for group in range(len(courses)) for end in (0, state)]
        cells = [flatten(courses)[index] for index in ends]
        units = jackknife and replace(jackknife, units=[jackknife.units[index] for index in ends])
        population = population_effect(cells, contrasts, units, level, seed)
        effects.append(Effect(gene_effects(cells, contrasts, units, level), population))
    return effects
