"""Move a target's coordinates in parallel with several references, whatever their size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._kmeans import nearest_centre
from ..._limits import sample
from ..axes import leading_axes
from ..geometry.gaussian import Gaussian
from ..geometry.geodesics import exp_map
from ..geometry.step import Trend, carry_trend
from ..populations import flatten

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ..._workers import Workers
    from ..geometry.fields import GradientField
    from ..recipe import Recipe

# A projection costs the square of the dimension per point, and plans learn little from more.
MAX_DIMENSIONS = 50


@dataclass(frozen=True)
class Step:
    """The target's advance to the next state."""

    coordinates: np.ndarray
    #: One for each reference, between samples of the populations.
    trends: list[Trend]
    #: For each cell, the sampled cell whose matches it shares.
    proxies: np.ndarray
    #: The part of each cell's velocity that following its matches does not give.
    correction: np.ndarray


def advance(
    target: np.ndarray,
    references: Sequence[Sequence[np.ndarray]],
    weights: Sequence[float] | np.ndarray,
    recipe: Recipe,
    workers: Workers,
) -> Iterator[Step]:
    """Yield each later state: carry each reference's trend between samples, and move by their mean.

    Beyond the leading axes, all cells move alike.
    """
    axes = leading_axes([target, *flatten(references)], MAX_DIMENSIONS)
    sampled = sampled_rows(target, recipe)
    proxies = sampled
    if len(sampled) < len(target):
        centred = (target - target.mean(axis=0)) @ axes
        proxies = nearest_centre(centred, centred[sampled])

    for state in range(1, len(references[0])):
        points = target @ axes
        pairs = [(course[state - 1] @ axes, course[state] @ axes) for course in references]
        trends = list(workers.map(_fit_trend, pairs, _sample(points, recipe), recipe, label="Matching"))
        along_matches, velocities = np.zeros_like(points), np.zeros_like(points)
        for weight, trend, (before, after) in zip(weights, trends, pairs, strict=True):
            followed = change_along(trend, before, after, recipe)[proxies]
            along_matches += weight * followed
            velocities += weight * (
                followed if trend.field is None else _extend(trend.field, points, sampled)
            )

        # Samples give the shape of the field, and all cells give its mean.
        shifts = [_mean(course[state]) - _mean(course[state - 1]) for course in references]
        target = exp_map(target, np.dot(weights, shifts) + (velocities - velocities.mean(axis=0)) @ axes.T)
        yield Step(target, trends, proxies, (velocities - along_matches) @ axes.T)


def change_along(trend: Trend, before: np.ndarray, after: np.ndarray, recipe: Recipe) -> np.ndarray:
    """How anything measured on a reference's cells changes along the matches of each sampled target cell."""
    start = trend.matches_before @ before[sampled_rows(before, recipe)]
    return trend.matches_after @ after[sampled_rows(after, recipe)] - start


def sampled_rows(cells: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The cells of a population that enter an exact plan."""
    return sample(cells.shape[0], recipe.max_cells, recipe.seed)


def _sample(points: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Those cells, adjusted to the mean and covariance of all."""
    chosen = points[sampled_rows(points, recipe)]
    if len(chosen) == len(points):
        return points
    return exp_map(chosen, Gaussian.fit(chosen).log(Gaussian.fit(points))(chosen))


def _fit_trend(reference: tuple[np.ndarray, np.ndarray], target: np.ndarray, recipe: Recipe) -> Trend:
    before, after = (_sample(points, recipe) for points in reference)
    return carry_trend(
        before, after, target, recipe.geometry, n_steps=recipe.n_steps, projection=recipe.projection
    )


def _extend(field: GradientField, points: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """The velocity of every cell. A curved field is not trusted beyond its range on the sample."""
    velocities = field(points)
    if field.knots is None:
        return velocities
    return velocities.clip(velocities[sampled].min(axis=0), velocities[sampled].max(axis=0))


def _mean(points: np.ndarray) -> np.ndarray:
    return points.mean(axis=0, dtype=np.float64)
