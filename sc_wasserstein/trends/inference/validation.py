"""Score predictions against populations that were held out."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from ..._limits import sample
from ..._workers import Workers, spans
from ..geometry.geodesics import geodesic
from ..prediction.populations import Population, flatten, is_signed, measured_in
from ..prediction.predict import Prediction, predict_each
from ..prediction.recipe import MAX_CELLS, Recipe

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..inputs.experiment import Experiment

SCORED_GENES = 100
#: A fold learns from this many references, the nearest, so that its cost does not grow with the groups.
FOLD_REFERENCES = 12

Scores = dict[str, float]


def energy_distance(a: np.ndarray, b: np.ndarray) -> float:
    """An unbiased estimate of 2 E‖a − b‖ − E‖a − a′‖ − E‖b − b′‖, which can fall below zero."""
    return float(2 * cdist(a, b).mean() - pdist(a).mean() - pdist(b).mean())


def r2_change(predicted: np.ndarray, observed: np.ndarray) -> float:
    """The share of a squared change that was predicted: zero for no change, and NaN if there was none."""
    total = (observed**2).sum()
    return float(1 - ((observed - predicted) ** 2).sum() / total) if total else np.nan


def score(
    predicted: Population, baseline: Population, observed: Population, seed: int = 0
) -> dict[str, float]:
    """Compare a prediction with the observed population, on the 100 genes that truly respond most.

    Returns
    -------
    dict
        The scores described in `sw.tl.cross_validate`.
    """
    change, predicted_change = observed.mean() - baseline.mean(), predicted.mean() - baseline.mean()
    noise = np.sqrt(baseline.variance() / len(baseline) + observed.variance() / len(observed) + 1e-9)
    truth, guess = change / noise, predicted_change / np.maximum(noise, np.median(noise))
    genes = np.argsort(-abs(truth), kind="stable")[:SCORED_GENES]
    a, b = (p.values[sample(len(p), MAX_CELLS, seed)][:, genes].toarray() for p in (predicted, observed))
    # With few genes, any hundred would hold all the responsive ones.
    n_leading = min(SCORED_GENES, max(len(truth) // 4, 1))
    found = np.intersect1d(genes[:n_leading], np.argsort(-abs(guess), kind="stable")[:n_leading])
    pairs = np.triu_indices(len(genes), 1)
    return {
        "energy_distance": energy_distance(a, b),
        "w2": geodesic(a, b).length,
        "r2_change": r2_change(predicted_change, change),
        "variance_error": float(np.sqrt(np.mean((predicted.variance() - observed.variance())[genes] ** 2))),
        "covariance_error": float(np.sqrt(np.mean((np.cov(a.T) - np.cov(b.T))[pairs] ** 2))),
        "gene_recovery": np.count_nonzero(truth[found] * guess[found] > 0) / n_leading,
    }


def hold_out(
    group: Any, experiments: Sequence[tuple[list[Any], Experiment]], recipe: Recipe
) -> dict[int, list[dict[str, Scores]]]:
    """Predict one group from the others, and give its scores by experiment, later state and method.

    Each experiment comes with the labels of its groups.
    """
    recipe = replace(recipe, max_references=min(recipe.max_references, FOLD_REFERENCES))
    by_baseline = defaultdict(list)
    for index, (labels, experiment) in enumerate(experiments):
        if group in labels:
            by_baseline[experiment.baseline(labels.index(group))].append(
                (index, experiment, labels.index(group))
            )

    scores = {}
    for baseline, folds in by_baseline.items():
        references = [experiment.references(but=own) for _, experiment, own in folds]
        predictions = predict_each(baseline, references, recipe, Workers(n_jobs=1))  # folds run in parallel
        for (index, experiment, own), prediction in zip(folds, predictions, strict=True):
            scores[index] = _score_states(prediction, experiment, own)
    return dict(sorted(scores.items()))


def _score_states(prediction: Prediction, experiment: Experiment, group: int) -> list[dict[str, Scores]]:
    start, truth, references = (
        experiment.samples[group][0],
        experiment.course(group),
        experiment.references(group),
    )
    signed, every_cell = is_signed([start.population, *flatten(references)]), np.arange(len(start))
    thin, rng = experiment.thinnings[group][0], np.random.default_rng(experiment.seed)

    def as_compared(cells: Population, sources: np.ndarray = every_cell) -> Population:
        """At the depth at which the group's states are compared."""
        return (
            cells if thin.kept == 1 else thin(start.holding(cells, sources, rng), experiment.seed).population
        )

    rows = []
    for state, (predicted, sources) in enumerate(zip(prediction.states, prediction.sources, strict=True), 1):
        guesses = {"parallel trends": as_compared(predicted, sources)}
        for name, weights in (
            ("weighted shift", prediction.weights),
            ("mean shift", np.ones(len(references))),
        ):
            change = _mean_change(references, state, weights)
            guesses[name] = as_compared(_shifted(start.population, change, signed))
        guesses["no change"] = truth[0]
        is_scored = prediction.is_predicted & measured_in([truth[state]])
        before, after = truth[0].in_genes(is_scored), truth[state].in_genes(is_scored)
        rows.append(
            {
                name: score(guess.in_genes(is_scored), before, after, experiment.seed)
                for name, guess in guesses.items()
            }
        )
    return rows


def _mean_change(references: Sequence[Sequence[Population]], state: int, weights: np.ndarray) -> np.ndarray:
    """Each gene's, among the references that measured it."""
    changes = np.array([course[state].moments.mean - course[0].moments.mean for course in references])
    say = (weights[:, None] + 1e-12) * [measured_in(course) for course in references]
    return np.sum(say * changes, axis=0) / say.sum(axis=0).clip(1e-30)


def _shifted(cells: Population, change: np.ndarray, signed: bool) -> Population:
    """Every cell plus the same change, floored at zero unless the data are signed."""
    blocks = (cells.values[rows].toarray() + change.astype(np.float32) for rows in spans(len(cells), 256))
    return Population(
        sparse.vstack([sparse.csr_array(block if signed else block.clip(0)) for block in blocks])
    )
