"""Wasserstein singular vectors of a matrix of any size: pose the problem, iterate, place the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from .._expression import Expression
from .._limits import require_memory
from .._report import ConvergenceWarning, warn
from .._workers import Workers, one_blas_thread
from ..transport import METHODS, Method
from ._chart import Chart
from ._geometry import Geometry
from ._iteration import Scale, Side, SingularVectors, power_iteration, restart_disagreement
from ._iteration import _size as size
from ._matrices import square_block
from ._neighbours import Neighbours
from ._problem import Problem, Transform, pose
from ._regularizers import Regularizer, regularizer_matrix, unit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._profiles import Profiles

#: Above this many rows, only neighbours' distances are kept.
DENSE_LIMIT = 5000
#: ε as a multiple of the mean cost, where the bound ranks pairs as the divergence does; and the paper's.
DEFAULT_EPSILON: dict[Scale, float] = {"mean": 1.5, "max": 0.1}
TRANSPORT_SHARE = 0.6


@dataclass(frozen=True)
class Metric:
    """Learned distances. Each array has an entry for each of `rows`, or for each of `columns`."""

    #: Positions in the data of what took part: the rows that are not empty, and the chosen columns.
    rows: np.ndarray
    columns: np.ndarray
    #: D, or `None` for many rows; and C.
    row_distances: np.ndarray | None
    column_distances: np.ndarray
    neighbours: Neighbours
    coordinates: np.ndarray
    #: `geometry.pairwise(profiles[chosen])` is D for any rows.
    profiles: Profiles
    geometry: Geometry
    chart: Chart
    problem: Problem
    #: The iteration between the landmarks and the bins.
    iteration: SingularVectors
    #: The largest residual between a restart's costs and these, or NaN without restarts.
    restart_disagreement: float


def singular_vectors(
    matrix: Any,
    *,
    method: Method = "bound",
    epsilon: float | None = None,
    tau: float | Sequence[float] | None = None,
    regularizer: Regularizer = "spectral",
    scale: Scale = "mean",
    transform: Transform = "auto",
    mask: np.ndarray | None = None,
    keep: np.ndarray | None = None,
    start: Any = None,
    max_iter: int = 50,
    tol: float | None = None,
    n_restarts: int = 0,
    n_neighbors: int = 15,
    dense: bool | None = None,
    seed: int = 0,
    workers: Workers = Workers(),
) -> Metric:
    """Learn distances between the rows and between the columns of a non-negative matrix.

    The arguments not listed are those of `tl.singular_vectors`, with rows for cells and columns for
    genes. For images or documents, pass `transform=None`.

    Parameters
    ----------
    matrix
        Dense, sparse, on disk or in Dask.
    mask
        The columns to use, as booleans. By default, up to 3,000 are chosen.
    keep
        Columns to use in any case, as booleans.
    start
        A first cost between all columns, dense or sparse.
    seed
        For the sample of a large matrix, the decomposition and the restarts.
    workers
        Where the work runs.
    """
    _check(method, epsilon, tau, regularizer, scale, transform, n_neighbors)
    expression = matrix if isinstance(matrix, Expression) else Expression.scan(matrix)
    if expression.is_signed or expression.not_finite.any():
        raise ValueError("The matrix must be finite and non-negative: its rows and columns are histograms.")
    n_rows, n_columns = expression.shape
    dense = n_rows <= DENSE_LIMIT if dense is None else dense
    if dense:
        require_memory(56 * n_rows**2, f"The distance matrix of {n_rows:,} cells", "Pass dense=False.")
    keep = np.zeros(n_columns, dtype=bool) if keep is None else keep
    epsilon = 0.0 if method == "exact" else DEFAULT_EPSILON[scale] if epsilon is None else epsilon

    with one_blas_thread():
        problem = pose(expression, transform, mask, keep, every_row=dense, seed=seed)
        profiles, used = problem.profiler.read(expression, problem.inputs, workers)
        landmarks, anchors, rows = (
            profiles[problem.landmarks],
            profiles[problem.anchors],
            np.flatnonzero(used),
        )
        profiles = profiles[rows]

        sides = _sides(problem, landmarks, regularizer, workers)
        settings: dict[str, Any] = {
            "method": method,
            "epsilon": epsilon,
            "tau": None if tau is None else tuple(np.broadcast_to(tau, 2).tolist()),
            "transport_share": TRANSPORT_SHARE,
            "scale": scale,
            "max_iter": max_iter,
            "tol": tol,
            "workers": workers,
        }
        found = power_iteration(*sides, start=_start(start, problem.bins, n_columns), **settings)
        disagreement = np.nan
        if n_restarts:
            disagreement = restart_disagreement(
                *sides, found, n_restarts=n_restarts, random_state=seed, **settings
            )
            if disagreement > 10 * (found.tol or 0.01):
                warn(
                    f"Restarts gave distances that differ by up to {disagreement:.0%}, so the answer depends "
                    "on the starting cost. Raise tau.",
                    ConvergenceWarning,
                )

        geometry = Geometry(
            problem.profiler,
            found.column_cost,
            method,
            epsilon,
            regularizer,
            found.tau[0],
            found.row_singular_value,
            accuracy=min(found.tol / 4 or 1e-3, 2.5e-3),
        )
        row_distances, column_distances = found.row_cost if dense else None, found.column_cost
        if len(problem.columns) > len(problem.bins):
            transposed = replace(geometry, cost=found.row_cost, tau=found.tau[1], divisor=1.0)
            column_distances = transposed.between(*_column_side(problem, regularizer), workers)
            column_distances /= size(column_distances, scale)
        if dense and len(rows) > len(problem.landmarks):
            row_distances = geometry.pairwise(profiles, workers)
            factor = size(row_distances, scale)
            row_distances /= factor
            geometry = replace(geometry, divisor=geometry.divisor * factor)

        chart = Chart.fit(geometry, anchors, workers)
        placed, k = chart.place(geometry, profiles, workers), min(n_neighbors, len(rows)) - 1
        if row_distances is None:
            neighbours = Neighbours.from_chart(geometry, placed, k, workers)
        else:
            neighbours = Neighbours.from_matrix(row_distances, k)

    return Metric(
        rows,
        problem.columns,
        row_distances,
        column_distances,
        neighbours,
        placed.coordinates,
        profiles,
        geometry,
        chart,
        problem,
        found,
        disagreement,
    )


def _column_side(problem: Problem, regularizer: Regularizer) -> tuple[np.ndarray, np.ndarray]:
    """Each column's histogram, and the point that gives its R."""
    histograms = problem.column_histograms
    return histograms, unit(problem.column_loadings) if regularizer == "spectral" else histograms


def _sides(problem: Problem, landmarks: Profiles, regularizer: Regularizer, workers: Workers) -> list[Side]:
    histograms = problem.profiler.histograms(landmarks)
    points = problem.profiler.directions(landmarks) if regularizer == "spectral" else histograms
    bins = np.isin(problem.columns, problem.bins)
    families = (histograms, points), (array[bins] for array in _column_side(problem, regularizer))
    return [Side(masses, regularizer_matrix(regularizer, where, workers)) for masses, where in families]


def _start(start: Any, bins: np.ndarray, n_columns: int) -> np.ndarray | None:
    if start is None:
        return None
    if np.shape(start) != (n_columns, n_columns):
        raise ValueError(
            f"start must have shape {(n_columns, n_columns)}, for all genes; not {np.shape(start)}."
        )
    cost = square_block(start, bins)
    if (missing := (~cost.any(axis=1)).sum()) > 0:
        raise ValueError(
            f"start has no distances for {missing} of the genes in use. Cover them, or mask them out."
        )
    return cost


def _check(
    method: Method,
    epsilon: float | None,
    tau: Any,
    regularizer: Regularizer,
    scale: Scale,
    transform: Transform,
    k: int,
) -> None:
    for name, value, options in (
        ("method", method, METHODS),
        ("regularizer", regularizer, get_args(Regularizer)),
        ("scale", scale, get_args(Scale)),
        ("transform", transform, ("auto", "log1p", None)),
    ):
        if value not in options:
            raise ValueError(f"{name} must be one of {options}, not {value!r}.")
    if epsilon is not None and not 0 < epsilon < np.inf and method != "exact":
        raise ValueError(
            f"epsilon must be positive and finite, not {epsilon}. For none, pass method='exact'."
        )
    if np.shape(tau) not in ((), (2,)):
        raise ValueError(f"tau must be one number, or one for cells and one for genes; not {tau}.")
    if k < 2:
        raise ValueError(f"n_neighbors counts the cell itself, so it must be at least 2, not {k}.")
