"""Give new cells the reference's labels, and a place on its picture."""

from __future__ import annotations

import warnings

import numpy as np

from ..._workers import Workers, spans
from ..groups import sample_groups
from ..placing.search import search

#: The inverse strength of the ridge penalty, scikit-learn's C.
INVERSE_PENALTY = 10
#: A cell counts by this power of its label's size: between every cell alike, and every label alike.
BALANCE = -0.25
#: How rarely labels that are missing at random leave all of a cell's neighbours blank, and the most searched.
BY_CHANCE, MOST_NEIGHBOURS = 1e-4, 100


def classify(known: np.ndarray, codes: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each new cell's likeliest code and its probability, by logistic regression on the directions.

    Known cells with a code of −1 take no part, and if all have it, so do the new ones.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    labels, sizes = np.unique(codes[codes >= 0], return_counts=True)
    if len(labels) < 2:
        return np.full(len(new), labels[0] if len(labels) else -1), np.full(len(new), len(labels), np.float32)
    groups = sample_groups([np.flatnonzero(codes == label) for label in labels], seed=0)
    rows, sampled = np.concatenate(groups), np.array(list(map(len, groups)))
    weights = np.repeat((sizes / sizes.mean()) ** BALANCE * sizes / sampled, sampled)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the last steps change no label
        model = LogisticRegression(tol=1e-3).fit(known[rows], codes[rows], INVERSE_PENALTY * weights)

    best, chance = np.empty(len(new), dtype=int), np.empty(len(new), np.float32)
    for block in spans(len(new), 4096):
        probabilities = model.predict_proba(new[block])
        best[block], chance[block] = labels[probabilities.argmax(axis=1)], probabilities.max(axis=1)
    return best, chance


def among_unlabelled(known: np.ndarray, codes: np.ndarray, new: np.ndarray, workers: Workers) -> np.ndarray:
    """Whether each new cell lies among more unlabelled cells than chance puts together: a type left blank."""
    blank = np.mean(codes < 0)
    k = int(np.ceil(np.log(BY_CHANCE) / np.log(blank))) if blank else np.inf
    if k > MOST_NEIGHBOURS:
        return np.zeros(len(new), dtype=bool)
    nearest = search(
        known.astype(np.float32), new.astype(np.float32), min(max(int(k), 5), len(known)), workers
    )
    return (codes[nearest] < 0).all(axis=1)


def place_on(picture: np.ndarray, known: np.ndarray, new: np.ndarray, k: int, workers: Workers) -> np.ndarray:
    """Where new cells lie on a `picture` of the known ones, such as a UMAP.

    That is the geometric median of their `k` nearest, since a mean could fall between two islands.
    """
    nearest = search(known, new, min(k, len(known)), workers)
    closeness = np.column_stack(
        [1 / (np.square(known[rows] - new).sum(axis=1) + 1e-12) for rows in nearest.T]
    )
    places, weights = picture[nearest], closeness
    for _ in range(8):
        centre = np.sum(places * weights[:, :, None], axis=1) / weights.sum(axis=1, keepdims=True)
        weights = closeness / (np.linalg.norm(places - centre[:, None], axis=2) + 1e-6)
    return centre.astype(np.float32)
