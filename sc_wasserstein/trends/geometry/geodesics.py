"""Log, Exp, geodesics and parallel transport between weighted point clouds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._limits import require_memory
from ..._matrices import squared_distances
from ...transport import exact_plan
from .fields import RANK_TOLERANCE, GradientField, as_cloud, as_velocities, place_knots, project

N_STEPS = 20
# The cost, the plan and the solver's own arcs.
PLAN_BYTES_PER_PAIR = 64


@dataclass(frozen=True)
class Geodesic:
    """The shortest path between two clouds: `mass[k]` goes from `source[rows[k]]` to `target[columns[k]]`."""

    source: np.ndarray
    target: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    mass: np.ndarray

    @property
    def length(self) -> float:
        """The distance W₂ between the ends."""
        return float(np.sqrt(self.mass @ ((self.at(1) - self.at(0)) ** 2).sum(axis=1)))

    @property
    def distortion(self) -> float:
        """The part of the squared length that is not a translation."""
        moves = self.at(1) - self.at(0)
        return float(np.sum(self.mass @ (moves - self.mass @ moves) ** 2))

    @property
    def keeps_gradients(self) -> bool:
        """Whether carrying alone is parallel transport, as it is on a line and along a translation."""
        return self.source.shape[1] == 1 or self.distortion <= RANK_TOLERANCE * self.source.var(axis=0).sum()

    def at(self, time: float) -> np.ndarray:
        """The cloud at `time`, from 0 to 1. Its points have the weights `mass`."""
        return (1 - time) * self.source[self.rows] + time * self.target[self.columns]

    def destinations(self) -> sparse.csr_array:
        """For each source point, the shares of its mass that reach each target point."""
        return _shares(self.mass, self.rows, self.columns, (len(self.source), len(self.target)))

    def origins(self) -> sparse.csr_array:
        """For each target point, the shares of its mass that come from each source point."""
        return _shares(self.mass, self.columns, self.rows, (len(self.target), len(self.source)))

    def log(self) -> np.ndarray:
        """The mean velocity of each source point; zero for one without mass."""
        shares = self.destinations()
        return shares @ self.target - shares.sum(axis=1)[:, None] * self.source

    def transport(
        self, velocities: np.ndarray, n_steps: int = N_STEPS, *, affine: bool = False
    ) -> GradientField:
        """Carry velocities at the source to the target, projecting after each of `n_steps` steps.

        With `affine`, the projection is on affine gradient fields only.
        """
        if n_steps < 1:
            raise ValueError(f"n_steps must be at least 1, not {n_steps}.")
        carried = as_velocities(velocities, self.source)[self.rows]
        first, last = self._knots(affine)
        for time in np.arange(1, n_steps + 1) / n_steps:
            points = self.at(time)
            field = project(points, carried, weights=self.mass, knots=first + time * (last - first))
            carried = field(points)
        return field

    def smooth(self, velocities: np.ndarray) -> np.ndarray:
        """The part of velocities at the source that the basis of `transport` can hold."""
        carried = as_velocities(velocities, self.source)[self.rows]
        return project(self.at(0), carried, weights=self.mass, knots=self._knots()[0])(self.source)

    def _knots(self, affine: bool = False) -> list[np.ndarray]:
        # Knots ride along with the mass. New knots at each step would lose some of the field each time.
        ends = np.hstack([self.at(0), self.at(1)])
        return np.hsplit(ends[:0] if affine else place_knots(ends, self.mass), 2)


def geodesic(
    source: np.ndarray,
    target: np.ndarray,
    *,
    source_weights: np.ndarray | None = None,
    target_weights: np.ndarray | None = None,
) -> Geodesic:
    """Match two clouds by the exact plan for the squared Euclidean cost.

    Parameters
    ----------
    source, target
        Points of shapes (n, d) and (m, d).
    source_weights, target_weights
        The mass of each point; equal by default. Each set is scaled to sum to one.

    Returns
    -------
    Geodesic
        The path, which gives its length, the clouds along it, Log and parallel transport.
    """
    (source, a), (target, b) = as_cloud(source, source_weights), as_cloud(target, target_weights)
    if source.shape[1] != target.shape[1]:
        raise ValueError(f"The clouds have {source.shape[1]} and {target.shape[1]} dimensions.")
    require_memory(
        PLAN_BYTES_PER_PAIR * len(a) * len(b),
        f"A plan between {len(a):,} and {len(b):,} points",
        "Match samples of them, by lowering max_cells where there is one.",
    )
    # Translation does not change the plan, and a long one would drown the costs that matter.
    plan = exact_plan(a, b, squared_distances(source - a @ source, target - b @ target))
    rows, columns = np.nonzero(plan)
    return Geodesic(source, target, rows, columns, plan[rows, columns])


def log_map(
    source: np.ndarray,
    target: np.ndarray,
    *,
    source_weights: np.ndarray | None = None,
    target_weights: np.ndarray | None = None,
) -> np.ndarray:
    """The velocities at `source` that lead to `target` in unit time.

    Where the plan splits a point, its velocity is the mean over the parts. Arguments are as for `geodesic`.
    """
    return geodesic(source, target, source_weights=source_weights, target_weights=target_weights).log()


def exp_map(points: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """The cloud that `velocities` lead to in unit time. Points keep their weights."""
    points, _ = as_cloud(points)
    return points + as_velocities(velocities, points)


def parallel_transport(
    source: np.ndarray,
    target: np.ndarray,
    velocities: np.ndarray,
    *,
    source_weights: np.ndarray | None = None,
    target_weights: np.ndarray | None = None,
    n_steps: int = N_STEPS,
    projection: bool = True,
) -> np.ndarray:
    """Move a velocity field from one cloud to another: match, carry and project.

    Parameters
    ----------
    source, target, source_weights, target_weights
        As for `geodesic`.
    velocities
        One for each source point.
    n_steps
        Steps along the geodesic. The error falls as 1 / `n_steps`.
    projection
        Whether to project on gradient fields after each step. Without it, vectors are only carried.

    Returns
    -------
    numpy.ndarray
        One velocity for each target point, with the same weighted mean as `velocities`.
    """
    path = geodesic(source, target, source_weights=source_weights, target_weights=target_weights)
    if projection:
        return path.transport(velocities, n_steps)(path.target)
    return path.origins() @ as_velocities(velocities, path.source)


def _shares(
    mass: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    return sparse.csr_array((mass / np.bincount(rows, mass)[rows], (rows, columns)), shape=shape)
