"""Predict whole populations: choose the references, give the cells coordinates, and follow the recipe."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..._blas import one_blas_thread
from ..._workers import Workers
from ..axes import PrincipalAxes, axes_for, coordinates_of, gene_slopes
from ..inputs.gaps import filled
from ..populations import Population, each, flatten, is_signed, measured_in
from ..recipe import Recipe
from ..references.matcher import Matcher
from ..references.unmatched import is_unmatched
from ..references.weights import nearest_references
from .carried import carry_genes
from .cells import later_cells
from .forecast import Forecast

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scipy import sparse

    from ..references.intervals import Uncertainty

    References = Sequence[Sequence[Population]]


@dataclass(frozen=True)
class Prediction:
    """The target in each later state, with as many rows as it has baseline cells."""

    #: The baseline with its coordinates, and the predicted states.
    baseline: Population
    states: list[Population]
    #: For each later state, the baseline cell behind each row. It is the row's own, unless the
    #: references agree that the mix changes.
    sources: list[np.ndarray]
    #: For each baseline cell, its subpopulation, and whether the references have nothing like it.
    subpopulations: np.ndarray
    unmatched: np.ndarray
    #: The weight of each reference, and how far nearness counted in it, averaged over cells and states.
    weights: np.ndarray
    sharpness: float
    #: For each later state, the mean slope on the target's baseline gap to the references.
    persistence: np.ndarray
    #: What gave the coordinates, unless the populations had their own.
    components: PrincipalAxes | None
    #: For each gene, whether the target and some reference measured it. The others stay as they were.
    is_predicted: np.ndarray
    #: For each later state, how far its means may be from those that an experiment will measure.
    uncertainty: list[Uncertainty]
    #: For each later state, subpopulations by genes: the plain mean change of the matched reference cells.
    shifts: list[np.ndarray]


def predict(
    target: Population,
    references: References,
    recipe: Recipe | None = None,
    *,
    workers: Workers | None = None,
) -> Prediction:
    """Predict a target's later states from its baseline and from references seen in every state.

    Parameters
    ----------
    target
        The target's baseline.
    references
        For each reference, its population in each state, baseline first.
    recipe
        The parts to use; by default all.
    workers
        Where references and batches of cells are computed; by default on all cores.

    Returns
    -------
    Prediction
        Values are never negative unless some of the input is.
    """
    return predict_each(target, [references], recipe or Recipe(), workers or Workers())[0]


def predict_each(
    target: Population,
    experiments: Sequence[References],
    recipe: Recipe,
    workers: Workers,
    axes: PrincipalAxes | None = None,
) -> list[Prediction]:
    """A prediction from each set of references, such as those of each perturbation, on the same axes."""
    for references in experiments:
        _check(target, references)
    with one_blas_thread():
        chosen = [_choose(target, references, recipe) for references in experiments]
        used: Sequence[References] = [
            [own[i] for i in nearest] for own, nearest in zip(experiments, chosen, strict=True)
        ]
        populations = [target, *flatten(flatten(used))]
        components = axes or axes_for(populations, recipe.seed)
        coordinates = coordinates_of(populations, components)
        placed = {cells: replace(cells, coordinates=points) for cells, points in coordinates.items()}
        baseline, used = placed[target], [each(placed.get, courses) for courses in used]
        measured = [measured_in([target]) & np.any(list(map(measured_in, own)), axis=0) for own in used]

        (start,) = filled([baseline], used[0])
        used = [[filled(course, courses) for course in courses] for courses in used]
        baselines = list(dict.fromkeys(course[0] for course in flatten(used)))
        matcher = Matcher.fit(start, baselines, recipe.subpopulations, workers)

        predictions = []
        for references, nearest, courses, is_predicted in zip(
            experiments, chosen, used, measured, strict=True
        ):
            prediction = _predict(matcher, courses, recipe, workers)
            pairs = zip(prediction.states, prediction.sources, strict=True)
            prediction = replace(
                prediction,
                baseline=baseline,
                states=[_unless(is_predicted, cells, target.values[rows]) for cells, rows in pairs],
                weights=np.bincount(nearest, prediction.weights, len(references)),
                components=components,
                is_predicted=is_predicted,
            )
            predictions.append(prediction)
        return predictions


def _predict(matcher: Matcher, references: References, recipe: Recipe, workers: Workers) -> Prediction:
    """From populations that have coordinates and every gene."""
    target, parts, populations = matcher.target.cells, matcher.subpopulations, flatten(references)
    later = range(1, len(references[0]))
    forecasts = [Forecast.fit(matcher.matches(references, state, workers), recipe) for state in later]
    weights = np.mean([forecast.weights for forecast in forecasts], axis=0)
    slopes = gene_slopes([target, *populations], recipe.seed)

    if recipe.quantiles:
        rng, signed = np.random.default_rng(recipe.seed), is_signed([target, *populations])
        sources = [forecast.proportions.sources(parts.members, rng) for forecast in forecasts]
        pairs = zip(forecasts, sources, strict=True)
        states = [later_cells(*pair, slopes, signed, recipe, rng, workers) for pair in pairs]
    else:
        courses = [course for course, weight in zip(references, weights, strict=True) if weight > 0]
        states = list(carry_genes(target, courses, weights[weights > 0], slopes, recipe, workers))
        sources = [np.arange(len(target))] * len(states)

    baselines = [matcher.baselines[course[0]][0].points for course in references]
    unmatched = is_unmatched(parts.points, baselines, recipe.seed)
    return Prediction(
        baseline=target,
        states=states,
        sources=sources,
        subpopulations=parts.labels,
        unmatched=unmatched,
        weights=weights,
        sharpness=float(np.mean([forecast.model.specificity for forecast in forecasts])),
        persistence=np.array([forecast.baseline_slope if recipe.quantiles else 1 for forecast in forecasts]),
        components=None,
        is_predicted=measured_in([target]),
        uncertainty=[
            forecast.uncertainty(cells, parts.labels[rows], unmatched)
            for forecast, cells, rows in zip(forecasts, states, sources, strict=True)
        ],
        shifts=[np.array([own.changes.mean(axis=0) for own in one.evidence]) for one in forecasts],
    )


def _unless(is_predicted: np.ndarray, cells: Population, before: sparse.csr_array) -> Population:
    if is_predicted.all():
        return cells
    return Population(cells.values * is_predicted + before * ~is_predicted, cells.coordinates)


def _check(target: Population, references: References) -> None:
    if len({len(course) for course in references}) != 1 or len(references[0]) < 2:
        raise ValueError("Pass at least one reference, each with the same two or more states.")
    n_genes = target.values.shape[1]
    if any(cells.values.shape[1] != n_genes or len(cells) < 2 for cells in [target, *flatten(references)]):
        raise ValueError("Every population needs the same genes and at least two cells.")


def _choose(target: Population, references: References, recipe: Recipe) -> np.ndarray:
    limit = recipe.max_references if recipe.weighted else len(references)
    return nearest_references(target, [course[0] for course in references], limit)
