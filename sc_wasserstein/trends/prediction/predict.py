"""Predict whole populations: choose the references, give the cells coordinates, and follow the recipe."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..._blas import one_blas_thread
from ..._workers import Workers
from ..inference.intervals import Uncertainty, uncertainty
from ..inputs.gaps import filled
from .genes.carried import carry_genes
from .genes.rebuilt import fit_responses, rebuild_genes
from .matching.matcher import Matcher
from .matching.moving import move
from .matching.target import MatchedTarget
from .populations import Components, Population, coordinates_of, flatten, is_signed, measured_in
from .recipe import Recipe
from .weights import ReferenceWeights, nearest_references

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from scipy import sparse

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
    #: For each baseline cell, whether the references have nothing like it.
    unmatched: np.ndarray
    #: The weight of each reference, and how far nearness counted in it, averaged over the cells.
    weights: np.ndarray
    sharpness: float
    #: For each later state, the mean factor on the target's baseline gap to the references.
    persistence: np.ndarray
    #: What gave the coordinates, unless the populations had their own.
    components: Components | None
    #: For each gene, whether the target and some reference measured it. The others stay as they were.
    is_predicted: np.ndarray
    #: For each later state, how far its means may be from those that an experiment will measure.
    uncertainty: list[Uncertainty]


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
    target: Population, experiments: Sequence[References], recipe: Recipe, workers: Workers
) -> list[Prediction]:
    """A prediction from each set of references, such as those of each perturbation, on the same axes."""
    for references in experiments:
        _check(target, references)
    with one_blas_thread():
        chosen = [_choose(target, references, recipe) for references in experiments]
        used = [
            [references[i] for i in nearest] for references, nearest in zip(experiments, chosen, strict=True)
        ]
        coordinates, components = coordinates_of([target, *flatten(flatten(used))], recipe.seed)
        has_measured = [[measured_in(course) for course in courses] for courses in used]
        start = _filled([target], used[0], coordinates)[0]
        used = [[_filled(course, courses, coordinates) for course in courses] for courses in used]
        baselines = list(dict.fromkeys(course[0] for course in flatten(used)))
        matcher = Matcher(start, baselines, coordinates, recipe)

        predictions = []
        method = _by_subpopulation if recipe.quantiles else _along_matches
        for references, nearest, courses, masks in zip(experiments, chosen, used, has_measured, strict=True):
            prediction = method(matcher, courses, coordinates, workers)
            is_predicted = measured_in([target]) & np.any(masks, axis=0)
            errors = [
                uncertainty(start, cells, [(course[0], course[state]) for course in courses], recipe)
                for state, cells in enumerate(prediction.states, start=1)
            ]
            pairs = zip(prediction.states, prediction.sources, strict=True)
            prediction = replace(
                prediction,
                states=[_unless(is_predicted, cells, target.values[rows]) for cells, rows in pairs],
                weights=np.bincount(nearest, prediction.weights, len(references)),
                components=components,
                is_predicted=is_predicted,
                uncertainty=errors,
            )
            predictions.append(prediction)
        return predictions


def _filled(
    course: Sequence[Population], references: References, coordinates: dict[Population, np.ndarray]
) -> list[Population]:
    states = filled(course, references, coordinates)
    coordinates.update({new: coordinates[old] for new, old in zip(states, course, strict=True)})
    return states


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


def _by_subpopulation(
    matcher: Matcher, references: References, coordinates: Mapping[Population, np.ndarray], workers: Workers
) -> Prediction:
    target, signed = matcher.target, is_signed([matcher.target, *flatten(references)])
    members, matches = matcher.match(references, workers)
    matched = MatchedTarget.fit(target, matcher.points[target], members, matches, matcher.recipe)

    states, sources, persistence = [], [], []
    for state, moved in enumerate(move(matched, coordinates, workers), start=1):
        rows, responses = matched.sources(state), fit_responses(matched, state, signed)
        values = rebuild_genes(matched, state, rows, responses, signed, workers)
        states.append(Population(values, moved[rows]))
        sources.append(rows)
        persistence.append(matched.shares @ [response.persistence.mean() for response in responses])
    return Prediction(
        baseline=Population(target.values, coordinates[target]),
        states=states,
        sources=sources,
        unmatched=matcher.is_unmatched([course[0] for course in references]),
        weights=matched.reference_weights,
        sharpness=float(matched.shares @ [part.sharpness for part in matched.weights]),
        persistence=np.array(persistence),
        components=None,
        is_predicted=np.ones(0, dtype=bool),
        uncertainty=[],
    )


def _along_matches(
    matcher: Matcher, references: References, coordinates: Mapping[Population, np.ndarray], workers: Workers
) -> Prediction:
    target, recipe = matcher.target, matcher.recipe
    fitted = ReferenceWeights.fit(target, references, recipe.weighted)
    used = np.flatnonzero(fitted.weights).tolist()
    courses = [references[index] for index in used]
    states = list(carry_genes(target, courses, coordinates, fitted.weights[used], recipe, workers))
    return Prediction(
        baseline=Population(target.values, coordinates[target]),
        states=states,
        sources=[np.arange(len(target))] * len(states),
        unmatched=matcher.is_unmatched([course[0] for course in references]),
        weights=fitted.weights,
        sharpness=fitted.sharpness,
        persistence=np.ones(len(states)),
        components=None,
        is_predicted=np.ones(0, dtype=bool),
        uncertainty=[],
    )
