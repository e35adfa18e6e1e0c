"""Wasserstein singular vectors of a matrix of any size: pose the problem, iterate, place the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._blas import one_blas_thread
from .._expression import Expression, checked_mask
from .._limits import require_distances
from .._seeds import seed_from
from .._workers import Workers
from .batches.integration import Integration, integrate
from .learning import all_cells, all_genes, cell_geometry, learn_costs
from .placing.embedding import Embedding
from .placing.neighbours import Neighbours
from .problem import GeneChoice, Problem, pose
from .profiles.scaling import cells_in
from .settings import Settings

if TYPE_CHECKING:
    from .._units import StatedUnits
    from ..matching.batches import Batches
    from .iteration.distance import Geometry
    from .iteration.power import SingularVectors
    from .profiles.model import Profiles

#: Above this many cells, only neighbours' distances are computed.
DENSE_LIMIT = 5000


@dataclass(frozen=True)
class Metric:
    """Learned distances. Each array has an entry for each of `rows`, or for each of `columns`."""

    #: Positions in the data of what took part: the rows that are not empty, and the chosen columns.
    rows: np.ndarray
    columns: np.ndarray
    #: Between all rows, or `None` for many; and between all columns.
    row_distances: np.ndarray | None
    column_distances: np.ndarray
    neighbours: Neighbours
    coordinates: np.ndarray
    #: `geometry.pairwise(profiles[chosen])` gives the distances between any rows.
    profiles: Profiles
    geometry: Geometry
    embedding: Embedding
    problem: Problem
    #: The iteration between the landmarks and the bins.
    iteration: SingularVectors
    #: The largest residual between a restart's costs and these, or NaN without restarts.
    restart_disagreement: float
    #: What is kept of the correction of batches, if there are several.
    integration: Integration | None


def singular_vectors(
    matrix: Any,
    *,
    units: StatedUnits | None = None,
    mask: np.ndarray | None = None,
    keep: np.ndarray | None = None,
    seed: int | None = 0,
    workers: Workers = Workers(),
    **settings: Any,
) -> Metric:
    """Learn distances between the rows and between the columns of a matrix.

    This is `tl.singular_vectors`, with rows for cells and columns for genes. For images or documents,
    pass `transform=None`.

    Parameters
    ----------
    matrix
        Dense, sparse, on disk or in Dask.
    units
        What the values are. By default they are detected.
    mask
        The columns to use, as booleans. By default, up to 3,000 are chosen.
    keep
        Columns to use in any case, as booleans.
    seed
        For the sample of a large matrix, and the restarts.
    workers
        Where the work runs.
    **settings
        `method`, `transform`, `regularizer`, `tau`, `epsilon`, `scale`, `max_iter`, `tol`, `n_restarts`,
        `n_neighbors` and `dense`; and `start`, a first cost between all columns, dense or sparse.
    """
    checked = Settings(**settings, seed=seed_from(seed))
    expression = Expression.scan(matrix, stated=units)
    if expression.not_finite.any() or expression.looks_scaled:
        raise ValueError("The matrix must be finite and non-negative, but for the background of a panel.")
    n_columns = expression.shape[1]
    choice = GeneChoice(
        mask=None if mask is None else checked_mask(mask, n_columns, "mask"),
        keep=np.zeros(n_columns, dtype=bool) if keep is None else checked_mask(keep, n_columns, "keep"),
    )
    return fit_metric(expression.for_distances(), choice, None, checked, workers)


def fit_metric(
    expression: Expression, choice: GeneChoice, batches: Batches | None, settings: Settings, workers: Workers
) -> Metric:
    """The whole method, on checked input."""
    all_pairs = _wants_all_pairs(expression, settings)
    with one_blas_thread():
        problem = pose(expression, choice, batches, settings, all_pairs=all_pairs, n_jobs=workers.n_jobs)
        profiles, is_used = problem.model.read(expression, workers)
        rows, integration = np.flatnonzero(is_used), None
        if batches is not None and problem.correction is not None:
            profiles[rows], integration = integrate(profiles[rows], batches[rows], problem.correction)
        found, disagreement = learn_costs(problem, profiles[problem.iterated_cells], settings, workers)

        landmarks = profiles[problem.landmarks]
        profiles = profiles[rows]
        geometry = cell_geometry(problem, found, settings)
        distances = None
        if all_pairs:
            distances, geometry = all_cells(profiles, geometry, found, settings, workers)

        embedding = Embedding.fit(geometry, landmarks, workers)
        placement = embedding.place(geometry, profiles, workers, for_neighbours=not all_pairs)
        if distances is None:
            neighbours = Neighbours.from_placement(geometry, placement, settings.n_neighbors, workers)
        else:
            neighbours = Neighbours.from_matrix(distances, settings.n_neighbors, workers)

        return Metric(
            rows=rows,
            columns=problem.genes,
            row_distances=distances,
            column_distances=all_genes(problem, geometry, found, settings, workers),
            neighbours=neighbours,
            coordinates=placement.coordinates,
            profiles=profiles,
            geometry=geometry,
            embedding=embedding,
            problem=problem,
            iteration=found,
            restart_disagreement=disagreement,
            integration=integration,
        )


def _wants_all_pairs(expression: Expression, settings: Settings) -> bool:
    """Whether the distances between all cells are computed. What cannot be done is refused first."""
    n_rows, n_columns = expression.shape
    if settings.start is not None and np.shape(settings.start) != (n_columns, n_columns):
        raise ValueError(
            f"start must have shape {(n_columns, n_columns)}, for all genes; not {np.shape(settings.start)}."
        )
    if settings.dense:
        require_distances(n_rows, "cells", settings.way_to_all_pairs, "Pass dense=False.")
    if settings.dense is not None:
        return settings.dense
    return bool(cells_in(expression, is_scaled=settings.transform is not None).sum() <= DENSE_LIMIT)
