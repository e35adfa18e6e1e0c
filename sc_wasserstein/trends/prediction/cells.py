"""The default prediction of one state: each subpopulation responds as the reference cells like it did."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..populations import Population, dense_block
from . import correlations
from .rearrangement import BATCH_CELLS, Batch, later_values
from .trend import velocities

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._workers import Workers
    from ..recipe import Recipe
    from ..references.matches import Matches
    from ..references.model import Response
    from .forecast import Forecast


def later_cells(
    forecast: Forecast,
    sources: np.ndarray,
    slopes: np.ndarray,
    signed: bool,
    recipe: Recipe,
    rng: np.random.Generator,
    workers: Workers,
) -> Population:
    """A row for each of the baseline cells in `sources`."""
    matches, responses = forecast.matches, forecast.responses
    target, members = matches.target.cells, matches.members
    field = np.empty(target.coordinates.shape)
    for part, (rows, response) in enumerate(zip(members, responses, strict=True)):
        field[rows] = velocities(matches, part, response.weights, recipe.shrinkage)

    parts = [rng.permutation(np.flatnonzero(np.isin(sources, rows))) for rows in members]
    batches = []
    for part, rows in enumerate(parts):
        n_batches = -(-len(rows) // BATCH_CELLS)
        batches += [(part, rows[start::n_batches]) for start in range(n_batches)]
    tasks = (_batch(forecast, part, sources[rows], field, rng) for part, rows in batches)
    blocks = workers.map(later_values, tasks, slopes, signed, label="Predicting genes", total=len(batches))
    order = np.concatenate([rows for _, rows in batches]).argsort()
    values = sparse.vstack(list(blocks), format="csr")[order]

    can_borrow = len(sources) <= correlations.MAX_CELLS and len(matches.before) > 1 and not signed
    genes = _most_responsive(matches, responses)
    if recipe.correlations and can_borrow and len(genes) > 1:
        lent = _reference_covariance(matches, responses, parts, genes, rng)
        swapped = correlations.borrow_correlations(values[:, genes].toarray(), lent, parts, rng)
        values = _with_columns(values, genes, swapped)
    return Population(values, (target.coordinates + field)[sources])


def _batch(
    forecast: Forecast, part: int, rows: np.ndarray, field: np.ndarray, rng: np.random.Generator
) -> Batch:
    """Cells from several references would pass off the differences between those as variation between cells.

    So all come from the one with the most weight.
    """
    matches, evidence, response = forecast.matches, forecast.evidence[part], forecast.responses[part]
    leading = int(response.weights.argmax())
    states, seed = (matches.before[leading], matches.after[leading]), rng.integers(2**32)
    before, after = (
        one.cells[one.draw(one.weights[part], len(rows), np.random.default_rng(seed))] for one in states
    )
    start, end = evidence.before.average(response.weights), evidence.after.average(response.weights)
    return Batch(
        matches.target.cells[rows], field[rows], before, after, start, end, response, rng.spawn(1)[0]
    )


def _most_responsive(matches: Matches, responses: Sequence[Response]) -> np.ndarray:
    changes = matches.shares @ [(one.kept > 0) * abs(one.change) for one in responses]
    return np.argsort(-changes, kind="stable")[: min(correlations.MAX_GENES, np.count_nonzero(changes))]


def _reference_covariance(
    matches: Matches,
    responses: Sequence[Response],
    parts: Sequence[np.ndarray],
    genes: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The covariance of these genes within the references, in the predicted mix."""
    shares = np.array([len(rows) for rows in parts]) / len(matches.target.cells)
    covariance = np.zeros((len(genes), len(genes)))
    for weight, match in zip(shares @ [one.weights for one in responses], matches.after, strict=True):
        if weight > 0:
            cells = match.draw(shares @ match.weights, correlations.MAX_CELLS, rng)
            covariance += weight * np.cov(dense_block(match.cells.values, cells, genes).T, ddof=0)
    return covariance


def _with_columns(values: sparse.csr_array, genes: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    into_place = sparse.eye_array(values.shape[1], format="csr", dtype=np.float32)[genes]
    return values - values[:, genes] @ into_place + sparse.csr_array(columns, dtype=np.float32) @ into_place
