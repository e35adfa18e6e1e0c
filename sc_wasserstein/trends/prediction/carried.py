"""The paper's prediction: genes follow the cells' matches, and any other motion by regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..._workers import Workers, spans
from ..populations import Population, each, flatten, is_signed
from .motion import advance, change_along

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ..recipe import Recipe

BLOCK_ENTRIES = 2**22


@dataclass(frozen=True)
class _Change:
    """The change of every gene in every cell, held in factors. Rows are genes."""

    #: The change along the matches of each sampled cell, and each cell's sampled proxy.
    along_matches: sparse.csr_array
    proxies: np.ndarray
    #: How genes vary with coordinates, and the part of each cell's motion that its matches do not give.
    slopes: np.ndarray
    correction: np.ndarray
    mean: np.ndarray


def carry_genes(
    target: Population,
    references: Sequence[Sequence[Population]],
    weights: np.ndarray,
    slopes: np.ndarray,
    recipe: Recipe,
    workers: Workers,
) -> Iterator[Population]:
    """Yield the target in each later state."""
    signed = is_signed([target, *flatten(references)])
    baseline = target.values.T.tocsr()
    blocks = spans(baseline.shape[0], max(BLOCK_ENTRIES // len(target), 1))

    along_matches, correction = 0, np.zeros(target.coordinates.shape)
    clouds = each(lambda cells: cells.coordinates, references)
    steps = advance(target.coordinates, clouds, weights, recipe, workers)
    for state, step in enumerate(steps, start=1):
        for weight, trend, course in zip(weights, step.trends, references, strict=True):
            along_matches += weight * change_along(
                trend, course[state - 1].values, course[state].values, recipe
            )
        correction = correction + step.correction
        mean = weights @ [course[state].mean() - course[0].mean() for course in references]
        change = _Change(sparse.csr_array(along_matches).T.tocsr(), step.proxies, slopes, correction, mean)
        values = workers.map(_changed, blocks, baseline, change, signed, label="Predicting genes")
        yield Population(sparse.vstack(list(values)).T, step.coordinates)


def _changed(genes: slice, baseline: sparse.csr_array, change: _Change, signed: bool) -> sparse.csr_array:
    steps = (
        change.along_matches[genes].toarray()[:, change.proxies] + change.slopes[genes] @ change.correction.T
    )
    steps += (change.mean[genes] - steps.mean(axis=1))[:, None]
    values = baseline[genes].toarray() + steps
    return sparse.csr_array((values if signed else values.clip(0)).astype(np.float32))
