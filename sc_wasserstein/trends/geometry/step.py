"""The step of parallel trends: Log, parallel transport, Exp."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import sparse

from .fields import GradientField, as_cloud
from .gaussian import Gaussian
from .geodesics import N_STEPS, exp_map, geodesic

if TYPE_CHECKING:
    from collections.abc import Sequence

Motion = Literal["plans", "gaussian", "shift"]


@dataclass(frozen=True)
class Trend:
    """A reference's change, carried to a target."""

    #: The velocity of each target point.
    velocities: np.ndarray
    #: Gives the velocity anywhere. Without one, points only follow their matches.
    field: GradientField | None
    #: For each target point, the shares of its matches among the reference's points. Only plans have any.
    matches_before: sparse.csr_array
    matches_after: sparse.csr_array


def carry_trend(
    before: np.ndarray,
    after: np.ndarray,
    target: np.ndarray,
    geometry: Motion = "plans",
    *,
    masses: Sequence[np.ndarray | None] = (None, None, None),
    n_steps: int = N_STEPS,
    projection: bool = True,
) -> Trend:
    """Take Log from `before` to `after`, and transport it from `before` to `target`.

    The geometry is that of exact `"plans"`, its closed form between `"gaussian"` fits, or that of
    translations, which only `"shift"` the mean. `masses` weigh the three clouds.
    """
    before_mass, after_mass, target_mass = masses
    if geometry == "plans":
        change = geodesic(before, after, source_weights=before_mass, target_weights=after_mass)
        bridge = geodesic(before, target, source_weights=before_mass, target_weights=target_mass)
        origins = bridge.origins()
        arrivals = origins @ change.destinations()
        if bridge.keeps_gradients or not projection:
            return Trend(origins @ change.log(), None, origins, arrivals)
        field = bridge.transport(change.log(), n_steps)
        return Trend(field(target), field, origins, arrivals)

    start, end = Gaussian.fit(before, before_mass), Gaussian.fit(after, after_mass)
    if geometry == "gaussian":
        field = start.transport(start.log(end), Gaussian.fit(target, target_mass))
    else:
        field = GradientField(start.mean, end.mean - start.mean, np.zeros_like(start.covariance))
    no_matches = (sparse.csr_array((len(target), len(cloud))) for cloud in (before, after))
    return Trend(field(target), field, *no_matches)


def follow_trend(
    target: np.ndarray,
    reference: Sequence[np.ndarray],
    *,
    target_weights: np.ndarray | None = None,
    reference_weights: Sequence[np.ndarray] | None = None,
    n_steps: int = N_STEPS,
    projection: bool = True,
) -> list[np.ndarray]:
    """Advance `target` in parallel with a reference: μ′ = Exp(PT(Log(ν, ν′))) at each time.

    Parameters
    ----------
    target
        The target's points at the first time.
    reference
        The reference's points at each time. Their numbers may differ.
    target_weights, reference_weights
        Masses for the target, and for each of the reference's clouds.
    n_steps, projection
        As for `parallel_transport`.

    Returns
    -------
    list of numpy.ndarray
        The target's points at each later time.
    """
    masses = [None] * len(reference) if reference_weights is None else reference_weights
    points, _ = as_cloud(target)
    course = []
    for (before, before_mass), (after, after_mass) in pairwise(zip(reference, masses, strict=True)):
        weights = (before_mass, after_mass, target_weights)
        trend = carry_trend(before, after, points, masses=weights, n_steps=n_steps, projection=projection)
        points = exp_map(points, trend.velocities)
        course.append(points)
    return course
