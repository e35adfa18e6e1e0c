"""Score predictions against populations that were held out."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from .._limits import sample
from .._workers import Workers, spans
from .geometry.geodesics import geodesic
from .populations import Population, flatten, is_signed, measured_in
from .prediction.predict import Prediction, predict_each
from .recipe import MAX_CELLS, Recipe

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from .inputs.experiment import Experiment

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


@dataclass(frozen=True)
class Trial:
    """An experiment whose groups are held out in turn."""

    experiment: Experiment
    groups: list[Any]
    #: For each group and state, the code of each cell's label, or -1. Each label is scored apart.
    labels: list[list[np.ndarray]]


def hold_out(group: Any, trials: Sequence[Trial], recipe: Recipe) -> list[tuple[int, int, int, str, Scores]]:
    """Predict one group from the others. Its scores come with their trial, state, label and method."""
    recipe = replace(recipe, max_references=min(recipe.max_references, FOLD_REFERENCES))
    by_baseline = defaultdict(list)
    for index, trial in enumerate(trials):
        if group in trial.groups:
            own = trial.groups.index(group)
            by_baseline[trial.experiment.baseline(own)].append((index, own))

    rows = []
    for baseline, folds in by_baseline.items():
        references = [trials[index].experiment.references(but=own) for index, own in folds]
        predictions = predict_each(baseline, references, recipe, Workers(n_jobs=1))  # folds run in parallel
        for (index, own), prediction in zip(folds, predictions, strict=True):
            for state in range(1, len(prediction.states) + 1):
                rows += [(index, state, *row) for row in _score_state(prediction, trials[index], own, state)]
    return sorted(rows, key=lambda row: row[0])


def _score_state(
    prediction: Prediction, trial: Trial, group: int, state: int
) -> Iterator[tuple[int, str, Scores]]:
    course, labels, seed = trial.experiment.course(group), trial.labels[group], trial.experiment.seed
    is_scored = prediction.is_predicted & measured_in([course[state]])
    guesses = _guesses(prediction, trial.experiment, group, state)
    for label in np.unique(labels[0][labels[0] >= 0]):
        before, after = (course[end][labels[end] == label].in_genes(is_scored) for end in (0, state))
        own = {name: cells[labels[0][sources] == label] for name, (cells, sources) in guesses.items()}
        if min(len(before), len(after), *map(len, own.values())) < 2:
            continue
        for name, cells in own.items():
            yield label, name, score(cells.in_genes(is_scored), before, after, seed)
        if len(after) >= 4:
            first, second = np.array_split(np.random.default_rng(seed).permutation(len(after)), 2)
            yield label, "real halves", score(after[first], before, after[second], seed)


def _guesses(
    prediction: Prediction, experiment: Experiment, group: int, state: int
) -> dict[str, tuple[Population, np.ndarray]]:
    """Each method's cells, at the depth at which the group's states are compared, and their sources."""
    start, references = experiment.samples[group][0], experiment.references(group)
    signed, every_cell = is_signed([start.population, *flatten(references)]), np.arange(len(start))
    thin, rng = experiment.thinnings[group][0], np.random.default_rng(experiment.seed)

    def as_compared(cells: Population, sources: np.ndarray) -> tuple[Population, np.ndarray]:
        if thin.kept < 1:
            cells = thin(start.holding(cells, sources, rng), experiment.seed).population
        return cells, sources

    guesses = {"parallel trends": as_compared(prediction.states[state - 1], prediction.sources[state - 1])}
    alike = np.zeros(len(start), dtype=int)
    for name, changes, clusters in (
        ("cluster shift", prediction.shifts[state - 1], prediction.subpopulations),
        ("weighted shift", _mean_change(references, state, prediction.weights)[None], alike),
        ("mean shift", _mean_change(references, state, np.ones(len(references)))[None], alike),
    ):
        guesses[name] = as_compared(_shifted(start.population, changes, clusters, signed), every_cell)
    return guesses | {"no change": (experiment.course(group)[0], every_cell)}


def _mean_change(references: Sequence[Sequence[Population]], state: int, weights: np.ndarray) -> np.ndarray:
    """Each gene's, among the references that measured it."""
    changes = np.array([course[state].moments.mean - course[0].moments.mean for course in references])
    say = (weights[:, None] + 1e-12) * [measured_in(course) for course in references]
    return np.sum(say * changes, axis=0) / say.sum(axis=0).clip(1e-30)


def _shifted(cells: Population, changes: np.ndarray, clusters: np.ndarray, signed: bool) -> Population:
    """Every cell plus the change of its cluster, floored at zero unless the data are signed."""
    changes = changes.astype(np.float32)
    blocks = (cells.values[rows].toarray() + changes[clusters[rows]] for rows in spans(len(cells), 256))
    return Population(
        sparse.vstack([sparse.csr_array(block if signed else block.clip(0)) for block in blocks])
    )
