"""How an observed group departs from parallel trends, with uncertainty."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._blas import one_blas_thread
from ..inputs.depth import Thinning, thinnings
from ..populations import measured_in
from ..references.evidence import Evidence
from .contrasts import Contrasts
from .gene_effects import COLUMNS, gene_effects
from .jackknife import Jackknife
from .mixes import Mixes, WeightedCells
from .population_effects import population_effect

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ..._workers import Workers
    from ..inputs.sample import Sample
    from ..populations import Population
    from ..recipe import Recipe


@dataclass(frozen=True)
class Effect:
    """The results for one later state, by name."""

    genes: dict[str, np.ndarray]
    population: dict[str, float]


def estimate_effect(
    samples: Sequence[Sample],
    replicates: Sequence[np.ndarray] | None,
    recipe: Recipe,
    level: float,
    workers: Workers,
) -> Effect:
    """Compare the target's change with its references'.

    `samples` are the target before and after, then each reference before and after. `replicates` labels
    their cells.
    """
    with one_blas_thread():
        mixes = Mixes.of([sample.population for sample in samples], recipe.seed)
        as_sequenced = [
            WeightedCells.of(sample.population, masses)
            for sample, masses in zip(samples, mixes.like_with_like, strict=True)
        ]
        contrasts = _contrasts(as_sequenced, recipe)
        ways = _to_one_depth(samples, mixes.like_with_like, contrasts)
        populations = list(workers.map(_thinned, zip(ways, samples, strict=True), recipe.seed))
        jackknife = None if replicates is None else Jackknife.of_replicates(replicates)

        by_state = list(map(WeightedCells.of, populations, mixes.like_with_like))
        by_baseline = list(map(WeightedCells.of, populations, mixes.from_baseline))
        genes = {name: np.full(samples[0].values.shape[1], np.nan) for name in COLUMNS}
        for is_chosen, used in _measured_alike(populations):
            cells = [by_state[index].in_genes(is_chosen) for index in used]
            has_all = len(used) == len(samples)
            own = contrasts if has_all else _contrasts([as_sequenced[index] for index in used], recipe)
            for name, column in gene_effects(cells, own, jackknife and jackknife[used], level).items():
                genes[name][is_chosen] = column
        return Effect(genes, population_effect(by_baseline, contrasts, jackknife, level, recipe.seed))


def _contrasts(populations: Sequence[Population], recipe: Recipe) -> Contrasts:
    is_shared = measured_in(populations)
    target, _, *others = (cells.in_genes(is_shared) for cells in populations)
    references = list(zip(others[::2], others[1::2], strict=True))
    return Contrasts.of(Evidence.of(target, references), recipe)


def _measured_alike(populations: Sequence[Population]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sets of genes, each with the populations of the target and of the references that measured them."""
    by_group = np.array([measured_in(populations[i : i + 2]) for i in range(0, len(populations), 2)])
    patterns, pattern_of_gene = np.unique(by_group, axis=1, return_inverse=True)
    for number, has_measured in enumerate(patterns.T):
        if has_measured[0] and has_measured[1:].any():
            yield pattern_of_gene.ravel() == number, np.flatnonzero(has_measured.repeat(2))


def _to_one_depth(
    samples: Sequence[Sample], masses: Sequence[np.ndarray], contrasts: Contrasts
) -> list[Thinning]:
    """With enough cells, a test finds any difference in depth: between states, or between groups.

    A reference without weight serves only as a placebo, so it must not cost the others their molecules.
    """

    def equalised(chosen: Sequence[int]) -> dict[int, Thinning]:
        found = thinnings([samples[index] for index in chosen], [masses[index] for index in chosen])
        return dict(zip(chosen, found, strict=True))

    compared = np.flatnonzero(contrasts.effect).tolist()
    ways = equalised(compared)
    for before in range(0, len(samples), 2):
        if before not in ways:
            ways = equalised([before, before + 1, *compared]) | ways
    return [ways[index] for index in range(len(samples))]


def _thinned(task: tuple[Thinning, Sample], seed: int) -> Population:
    thin, sample = task
    return thin(sample, seed).population
