"""The later cells of one subpopulation: each gene's values, rearranged into the order that the step gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.spatial.distance import cdist

from ..moments import Moments
from ..populations import Population, dense_block
from .quantiles import transported_values

if TYPE_CHECKING:
    from ..references.model import Response

#: A subpopulation gets its values in random batches of at most this many cells.
BATCH_CELLS = 256


@dataclass(frozen=True)
class Batch:
    """Some cells of a subpopulation with their velocities, and as many like them from one reference."""

    cells: Population
    velocities: np.ndarray
    before: Population
    after: Population
    #: The moments of all the references' like cells, before and after.
    start: Moments
    end: Moments
    response: Response
    rng: np.random.Generator


def later_values(batch: Batch, slopes: np.ndarray, signed: bool) -> sparse.csr_array:
    """Parallel transport of each gene on its line, and of the cells in all coordinates together."""
    response, own = batch.response, batch.cells.moments
    kept = response.kept
    if signed:
        kept = np.maximum(kept, _evidence_in_variances(batch.start, batch.end))
    coefficients = np.array([response.baseline_slope, 1 - response.baseline_slope - kept, kept])
    samples = [cells.values for cells in (batch.cells, batch.before, batch.after)]
    terms = Moments.stack([own, batch.start, batch.end])
    score = partial(_scores, batch, slopes, kept)
    return transported_values(
        samples, terms, coefficients, own.mean + response.change, score, signed, batch.rng
    )


def _evidence_in_variances(before: Moments, after: Moments) -> np.ndarray:
    """The share of a change in spread to keep. In counts, the spread follows the mean and tells no more."""
    squares = np.log((after.variance + 1e-30) / (before.variance + 1e-30)) ** 2
    by_chance = 2 * np.log(len(squares) + 10) * (2 / before.size + 2 / after.size)
    return np.sqrt(1 - by_chance / np.maximum(squares, by_chance))


def _scores(batch: Batch, slopes: np.ndarray, kept: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """These genes by cells: each cell's own value, moved by the step.

    A gene that is switched on has no such value to move. As far as its variation is new, a cell takes that
    of the reference's later cell on which the step lands it.
    """
    start, end = batch.start.in_genes(genes), batch.end.in_genes(genes)
    clouds = batch.cells.coordinates, batch.velocities, batch.after.coordinates
    points, velocities, later = (cloud - cloud.mean(axis=0) for cloud in clouds)
    partners = _pair(points + velocities, later)
    old = np.minimum(start.variance / (end.variance + 1e-30), start.detection / (end.detection + 1e-30))
    new = (kept[genes] * np.maximum(1 - old, 0)).astype(np.float32)[:, None]
    own = 1.01 - new  # a cell's own value always breaks ties

    scores = (own * slopes[genes]).astype(np.float32) @ velocities.astype(np.float32).T
    scores += own * dense_block(batch.cells.values, np.arange(len(points)), genes).T
    is_new = np.flatnonzero(new)
    scores[is_new] += new[is_new] * dense_block(batch.after.values, partners, genes[is_new]).T
    # Ties that were broken by position would switch every gene on in the same cells.
    noise = 1e-6 * np.sqrt(batch.end.variance.mean()) * batch.rng.random(sum(scores.shape))
    scores += sliding_window_view(noise.astype(np.float32), len(points))[1:]
    return scores


def _pair(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each point, its partner in the optimal plan to as many others."""
    from scipy.optimize import linear_sum_assignment

    # Repeated cells must tie exactly, or the rounding of a matrix product would choose between them.
    return linear_sum_assignment(cdist(points, others, "sqeuclidean"))[1]
