"""Iterate between the landmarks and the bins, then extend the two costs to all cells and genes."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._matrices import square_block, unit
from .._report import ConvergenceWarning, warn
from .iteration.distance import Geometry
from .iteration.half_sweep import size
from .iteration.power import Side, SingularVectors, power_iteration, restart_disagreement
from .iteration.regularizers import Regularizer, regularizer_matrix

if TYPE_CHECKING:
    from .._workers import Workers
    from .problem import Problem
    from .profiles.model import Profiles
    from .settings import Settings

TRANSPORT_SHARE = 0.6
#: Distances that are computed after the iteration are at least this accurate.
ACCURACY = 2.5e-3


def learn_costs(
    problem: Problem, profiles: Profiles, settings: Settings, workers: Workers
) -> tuple[SingularVectors, float]:
    """Solve the equations between the iterated cells, which have these `profiles`, and the bins.

    Also returns the largest residual between a restart's costs and these, or NaN without restarts.
    """
    kind = settings.regularizer
    histograms = problem.model.histograms(profiles)
    points = problem.model.directions(profiles) if kind == "spectral" else histograms
    cells = Side(histograms, regularizer_matrix(kind, points, workers))

    is_bin = np.isin(problem.genes, problem.bins)
    points = _gene_points(problem, kind)[is_bin]
    genes = Side(problem.gene_histograms[is_bin], regularizer_matrix(kind, points, workers))

    options: dict[str, Any] = {
        "method": settings.method,
        "epsilon": settings.entropy,
        "tau": None if settings.tau is None else tuple(np.broadcast_to(settings.tau, 2).tolist()),
        "transport_share": TRANSPORT_SHARE,
        "scale": settings.scale,
        "max_iter": settings.max_iter,
        "tol": settings.tol,
        "workers": workers,
    }
    found = power_iteration(cells, genes, start=_start(settings.start, problem.bins), **options)
    if not settings.n_restarts:
        return found, np.nan
    disagreement = restart_disagreement(
        cells, genes, found, n_restarts=settings.n_restarts, random_state=settings.seed, **options
    )
    if disagreement > 10 * (found.tol or 0.01):
        warn(
            f"Restarts gave distances that differ by up to {disagreement:.0%}, so the answer depends on "
            "the starting cost. Raise tau.",
            ConvergenceWarning,
        )
    return found, disagreement


def cell_geometry(problem: Problem, found: SingularVectors, settings: Settings) -> Geometry:
    """The distance between any cells, under the learned cost between the bins."""
    return Geometry(
        problem.model,
        found.column_cost,
        settings.method,
        settings.entropy,
        settings.regularizer,
        tau=found.tau[0],
        divisor=found.row_singular_value,
        accuracy=min(found.tol / 4 or ACCURACY, ACCURACY),
    )


def all_cells(
    profiles: Profiles, geometry: Geometry, found: SingularVectors, settings: Settings, workers: Workers
) -> tuple[np.ndarray, Geometry]:
    """The distances between all `profiles`, of scale one, and the geometry on that same scale."""
    if profiles.shape[0] == len(found.row_cost):
        return found.row_cost, geometry
    distances = geometry.pairwise(profiles, workers)
    factor = size(distances, settings.scale)
    distances /= factor
    return distances, replace(geometry, divisor=geometry.divisor * factor)


def all_genes(
    problem: Problem, geometry: Geometry, found: SingularVectors, settings: Settings, workers: Workers
) -> np.ndarray:
    """The distances between all the problem's genes, of scale one."""
    if len(problem.genes) == len(problem.bins):
        return found.column_cost
    between_genes = replace(geometry, cost=found.row_cost, tau=found.tau[1])
    points = _gene_points(problem, settings.regularizer)
    distances = between_genes.between(problem.gene_histograms, points, workers)
    distances /= size(distances, settings.scale)
    return distances


def _gene_points(problem: Problem, kind: Regularizer) -> np.ndarray:
    """For each gene, the point that gives its R."""
    return unit(problem.gene_loadings) if kind == "spectral" else problem.gene_histograms


def _start(start: Any, bins: np.ndarray) -> np.ndarray | None:
    if start is None:
        return None
    cost = square_block(start, bins)
    if missing := (~cost.any(axis=1)).sum():
        raise ValueError(
            f"start has no distances for {missing} of the genes in use. Cover them, or mask them out."
        )
    return cost
