"""Move a target's coordinates in parallel with several references, whatever their size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from .._workers import Workers, spans
from ._fields import GradientField
from ._gaussian import Gaussian
from ._geometry import geodesic
from ._limits import sample

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ._recipe import Recipe

# A projection costs the square of the dimension per point, and plans learn little from more.
MAX_DIMENSIONS = 50


@dataclass(frozen=True)
class Trend:
    """One reference's change from one state to the next, as felt by the target."""

    #: Gives the velocity anywhere. Without one, cells only follow their matches.
    field: GradientField | None
    #: For each sampled target cell, the shares of its matches among the reference's cells.
    before: sparse.csr_array
    after: sparse.csr_array

    def carry(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """How anything measured on the reference changes along the matches of each sampled target cell."""
        return self.after @ after - self.before @ before


@dataclass(frozen=True)
class Step:
    """The target's advance to the next state."""

    coordinates: np.ndarray
    #: One for each reference.
    trends: list[Trend]
    #: For each cell, the sampled cell whose matches it shares.
    proxies: np.ndarray
    #: The part of each cell's velocity that following its matches does not give.
    correction: np.ndarray


def advance(
    target: np.ndarray,
    references: Sequence[Sequence[np.ndarray]],
    weights: Sequence[float],
    recipe: Recipe,
    workers: Workers,
    label: str | None = None,
) -> Iterator[Step]:
    """Yield each later state: fit every reference's field on samples, and move all cells by the mean field."""
    axes = _leading_axes([target, *(state for course in references for state in course)])
    rows = sample(len(target), recipe.max_cells, recipe.seed)
    proxies = _nearest(target @ axes, rows)
    for state in range(1, len(references[0])):
        pairs = [(course[state - 1], course[state]) for course in references]
        points, tasks = target @ axes, [(before @ axes, after @ axes) for before, after in pairs]
        trends = list(workers.map(_fit_trend, tasks, _summarise(points, recipe), recipe, label=label))
        carried, velocity, shift = np.zeros_like(points), np.zeros_like(points), np.zeros(len(axes))
        for weight, trend, task, (before, after) in zip(weights, trends, tasks, pairs, strict=True):
            followed = trend.carry(*task)[proxies]
            carried += weight * followed
            velocity += weight * (followed if trend.field is None else trend.field(points))
            shift += weight * (after.mean(axis=0, dtype=np.float64) - before.mean(axis=0, dtype=np.float64))
        # Samples give the shape of the field, and all cells give its mean.
        target = target + shift + (velocity - velocity.mean(axis=0)) @ axes.T
        yield Step(target, trends, proxies, (velocity - carried) @ axes.T)


@dataclass(frozen=True)
class _Summary:
    """A population's moments, and a sample of it that has the same."""

    gaussian: Gaussian
    points: np.ndarray
    selection: sparse.csr_array


def _summarise(points: np.ndarray, recipe: Recipe) -> _Summary:
    rows, gaussian = sample(len(points), recipe.max_cells, recipe.seed), Gaussian.fit(points)
    chosen = points[rows]
    if len(rows) < len(points):
        chosen = chosen + Gaussian.fit(chosen).log(gaussian)(chosen)
    return _Summary(gaussian, chosen, sparse.eye_array(len(points), format="csr")[rows])


def _fit_trend(reference: tuple[np.ndarray, np.ndarray], target: _Summary, recipe: Recipe) -> Trend:
    before, after = (_summarise(points, recipe) for points in reference)
    if recipe.geometry == "plans":
        change, bridge = geodesic(before.points, after.points), geodesic(before.points, target.points)
        field = bridge.transport(change.log(), recipe.n_steps) if recipe.projection else None
        matches = bridge.origins()
        return Trend(field, matches @ before.selection, matches @ change.destinations() @ after.selection)
    field = None
    if recipe.geometry == "gaussian":
        field = before.gaussian.transport(before.gaussian.log(after.gaussian), target.gaussian)
    return Trend(field, *(sparse.csr_array((len(target.points), len(points))) for points in reference))


def _leading_axes(clouds: Sequence[np.ndarray]) -> np.ndarray:
    if clouds[0].shape[1] <= MAX_DIMENSIONS:
        return np.eye(clouds[0].shape[1])
    return np.linalg.eigh(Gaussian.fit(np.vstack(clouds)).covariance)[1][:, -MAX_DIMENSIONS:]


def _nearest(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if len(rows) == len(points):
        return rows
    return np.concatenate(
        [cdist(points[span], points[rows]).argmin(axis=1) for span in spans(len(points), 4096)]
    )
