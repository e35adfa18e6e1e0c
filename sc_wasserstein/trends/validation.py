"""Score predictions against populations that were held out."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from .._compiled import compiled
from .._limits import sample
from .._matrices import squared_distances
from .._workers import Workers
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
#: Two baselines are of different cells if their squared gap is this many times what sampling gives.
UNLIKE = 3

Scores = dict[str, float]


def energy_distance(a: np.ndarray, b: np.ndarray) -> float:
    """An unbiased estimate of 2 E‖a − b‖ − E‖a − a′‖ − E‖b − b′‖, which can fall below zero."""
    centre = np.mean(a, axis=0, dtype=np.float64)
    a, b = a - centre, b - centre
    across, in_a, in_b = (np.sqrt(squared_distances(x, y)).mean() for x, y in ((a, b), (a, a), (b, b)))
    return float(2 * across - in_a * len(a) / (len(a) - 1) - in_b * len(b) / (len(b) - 1))


def r2_change(predicted: np.ndarray, observed: np.ndarray) -> float:
    """The share of a squared change that was predicted: zero for no change, and NaN if there was none."""
    total = (observed**2).sum()
    return float(1 - ((observed - predicted) ** 2).sum() / total) if total else np.nan


def is_another_baseline(baseline: Population, predicted: Population, change: np.ndarray) -> bool:
    """Whether the `predicted` cells, less their `change`, lie farther from `baseline` than chance allows."""
    gap = np.nan_to_num(predicted.mean() - change - baseline.mean())
    variance = np.maximum(baseline.variance(), predicted.variance()).sum()
    noise = variance * (1 / len(baseline) + 1 / len(predicted))
    return bool(gap @ gap > (UNLIKE + 20 / len(gap)) * noise + 1e-6)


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
        before, after = (_only(course[end], labels[end] == label).in_genes(is_scored) for end in (0, state))
        own = {name: _only(cells, labels[0][sources] == label) for name, (cells, sources) in guesses.items()}
        if min(len(before), len(after), *map(len, own.values())) < 2:
            continue
        for name, cells in own.items():
            yield label, name, score(cells.in_genes(is_scored), before, after, seed)
        if len(after) >= 4:
            first, second = np.array_split(np.random.default_rng(seed).permutation(len(after)), 2)
            yield label, "real halves", score(after[first], before, after[second], seed)


def _only(cells: Population, is_kept: np.ndarray) -> Population:
    return cells if is_kept.all() else cells[is_kept]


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
    indptr, floor = np.zeros(len(cells) + 1, dtype=np.int64), -np.inf if signed else 0.0
    own = cells.values.indptr, cells.values.indices, cells.values.data
    most = cells.values.nnz + np.count_nonzero(changes.clip(floor), axis=1)[clusters].sum()
    indices, data = np.empty(most + 1, dtype=np.int32), np.empty(most + 1, dtype=np.float32)
    _add_rows(own, changes.astype(np.float32), clusters, floor, (indptr, indices, data))
    matrix = data[: indptr[-1]], indices[: indptr[-1]], indptr.astype(np.min_scalar_type(-max(most, 2**30)))
    return Population(sparse.csr_array(matrix, cells.values.shape))


@compiled()
def _add_rows(
    own: tuple[np.ndarray, ...],
    changes: np.ndarray,
    clusters: np.ndarray,
    floor: float,
    sums: tuple[np.ndarray, ...],
) -> None:
    """Fill the CSR arrays `sums`, with the values above `floor` that are not zero."""
    (starts, genes, values), (indptr, indices, data), filled = own, sums, 0
    for cell, cluster in enumerate(clusters):
        row = changes[cluster].copy()
        for entry in range(starts[cell], starts[cell + 1]):
            row[genes[entry]] += values[entry]
        for gene, value in enumerate(row):
            indices[filled], data[filled] = gene, value
            filled += (value > floor) & (value != 0)
        indptr[cell + 1] = filled
