"""How an observed group departs from parallel trends, with uncertainty."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse, special

from .._workers import Workers
from ._jackknife import Jackknife
from ._motion import advance
from ._populations import each, is_signed
from ._prediction import weigh, with_coordinates

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._populations import Population
    from ._recipe import Recipe

# The test of whole populations refits once per unit, so it works on less.
REFIT_CELLS = 500
REFIT_STEPS = 5
N_DIRECTIONS = 128
N_THRESHOLDS = 64


@dataclass(frozen=True)
class Effects:
    """Columns of results, with one row for each later state."""

    #: Each of shape states × genes.
    genes: dict[str, np.ndarray]
    populations: dict[str, np.ndarray]


def estimate_effects(
    target: Sequence[Population],
    references: Sequence[Sequence[Population]],
    replicates: Sequence[Sequence[np.ndarray]] | None,
    recipe: Recipe,
    level: float,
    workers: Workers,
) -> Effects:
    """Compare the target's observed states with what its baseline and the references predict.

    `replicates` labels the cells of each state of the target and then of each reference.
    """
    blend, _ = weigh(target[0], references, recipe)
    weights, courses = blend.used(blend.weights), [target, *blend.used(references)]
    if replicates is None:
        jackknife = Jackknife.of_cells([len(state) for course in courses for state in course], recipe.seed)
    else:
        labelled = [replicates[0], *blend.used(replicates[1:])]
        jackknife = Jackknife.of_replicates([state for course in labelled for state in course])
    return Effects(
        _gene_effects(courses, weights, jackknife, level),
        _population_effects(courses, weights, jackknife, recipe, level, workers),
    )


def _gene_effects(
    courses: Sequence[Sequence[Population]], weights: Sequence[float], jackknife: Jackknife, level: float
) -> dict[str, np.ndarray]:
    """Differences in differences of means, with t intervals."""
    from scipy import stats

    n_states, n_units = len(courses[0]), len(jackknife.strata)
    populations = [state for course in courses for state in course]
    # For each state: all cells first, then without each unit.
    totals = np.zeros((n_states, n_units + 1, populations[0].values.shape[1]))
    for index, (population, units) in enumerate(zip(populations, jackknife.units, strict=True)):
        group, state = divmod(index, n_states)
        totals[state] += [1, *np.negative(weights)][group] * _means_without(population, units, n_units)
    contrasts = totals[1:] - totals[0]
    squares = np.array([jackknife.deviations(state[1:]) ** 2 for state in contrasts])
    error = np.sqrt(squares.sum(axis=1))
    freedom = np.array([jackknife.degrees_of_freedom(state) for state in squares])

    observed = np.array([state.mean() for state in courses[0][1:]])
    effect = contrasts[:, 0] if is_signed(populations) else np.minimum(contrasts[:, 0], observed)
    margin = error * stats.t.isf((1 - level) / 2, freedom)
    # Values are float32, so a smaller error than theirs is rounding.
    p_value = 2 * stats.t.sf(abs(effect) / np.maximum(error, 1e-6 * abs(observed) + 1e-30), freedom)
    return {
        "observed": observed,
        "counterfactual": observed - effect,
        "effect": effect,
        "low": effect - margin,
        "high": effect + margin,
        "p_value": p_value,
        "q_value": stats.false_discovery_control(p_value, axis=1),
    }


def _means_without(population: Population, units: np.ndarray, n_units: int) -> np.ndarray:
    members = sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))), (n_units, len(units)))
    sums, sizes = (members @ population.values).toarray(), members.sum(axis=1)[:, None]
    return np.vstack([population.mean(), (sums.sum(axis=0) - sums) / (len(units) - sizes)])


def _population_effects(
    courses: Sequence[Sequence[Population]],
    weights: Sequence[float],
    jackknife: Jackknife,
    recipe: Recipe,
    level: float,
    workers: Workers,
) -> dict[str, np.ndarray]:
    """Energy distances from observed to counterfactual coordinates, with Box's F test.

    The distance is the squared length of a vector of differences between distribution functions.
    Refitting without each unit shows how long noise alone would make that vector.
    """
    from scipy import stats

    # The observed states help to choose the axes, or an effect on otherwise quiet genes would go unseen.
    courses = with_coordinates(courses[0][0], courses, recipe.seed)[1]
    units, rng = iter(jackknife.units), np.random.default_rng(recipe.seed)
    samples = each(lambda p: _sample_units(p, next(units), min(recipe.max_cells, REFIT_CELLS), rng), courses)
    slices = _Slices.covering(np.vstack([points for course in samples for points, _ in course]), rng)
    shared = (samples, weights, slices, replace(recipe, n_steps=min(recipe.n_steps, REFIT_STEPS)))
    gaps = workers.map(_gaps_without, range(-1, len(jackknife.strata)), *shared, label="Resampling")

    rows = []
    for gap, *refitted in np.array(list(gaps)).swapaxes(0, 1):
        deviations = jackknife.deviations(np.array(refitted))
        gram = deviations @ deviations.T
        length, noise = gap @ gap, gram.trace() + 1e-100
        dimensions = max(noise**2 / ((gram**2).sum() + 1e-200), 1)
        law = stats.f(dimensions, dimensions * jackknife.degrees_of_freedom(gram.diagonal()))
        # By the triangle inequality, the true root distance is within the noise's length of this one.
        low, high = np.maximum(np.sqrt(length) + np.sqrt(noise * law.ppf(level)) * np.array([-1, 1]), 0) ** 2
        rows.append([max(length - noise, low), low, high, law.sf(length / noise)])
    return dict(zip(["energy_distance", "low", "high", "p_value"], np.transpose(rows), strict=True))


def _sample_units(
    population: Population, units: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates and units of at most `size` cells, with every unit in proportion."""
    by_unit = np.lexsort([rng.random(len(units)), units])
    rows = by_unit[np.linspace(0, len(units) - 1, min(size, len(units))).round().astype(int)]
    return population.coordinates[rows], units[rows]


@dataclass(frozen=True)
class _Slices:
    """Distribution functions along random lines, scaled so that squared distances are energy distances."""

    directions: np.ndarray
    thresholds: np.ndarray
    scale: np.ndarray

    @classmethod
    def covering(cls, points: np.ndarray, rng: np.random.Generator) -> _Slices:
        dimension = points.shape[1]
        directions = rng.standard_normal((dimension, N_DIRECTIONS))
        directions /= np.linalg.norm(directions, axis=0)
        edges = np.quantile(points @ directions, np.linspace(0, 1, N_THRESHOLDS + 1), axis=0)
        # A vector's length is this many times the mean length of its shadow on a random line.
        stretch = np.sqrt(np.pi) * special.poch(dimension / 2, 0.5)
        scale = np.sqrt(2 * stretch * np.diff(edges, axis=0) / N_DIRECTIONS)
        return cls(directions, (edges[1:] + edges[:-1]) / 2, scale)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return (self.scale * ((points @ self.directions)[:, None] <= self.thresholds).mean(axis=0)).ravel()


def _gaps_without(
    unit: int,
    samples: Sequence[Sequence[tuple[np.ndarray, np.ndarray]]],
    weights: Sequence[float],
    slices: _Slices,
    recipe: Recipe,
) -> list[np.ndarray]:
    (baseline, *observed), *references = each(lambda sample: sample[0][sample[1] != unit], samples)
    steps = advance(baseline, references, weights, recipe, Workers(n_jobs=1))
    return [slices(truth) - slices(step.coordinates) for truth, step in zip(observed, steps, strict=True)]
