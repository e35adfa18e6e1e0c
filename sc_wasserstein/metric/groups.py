"""Distances between groups of cells, and the flow of mass between genes that sets two groups apart.

The overlap of two groups is the mean of exp(−distance / ε) between their members, and their distance is
−ε log of that overlap over the geometric mean of each group's overlap with itself. This is the
Cauchy–Schwarz divergence. No cell is paired with itself, so the overlaps do not depend on a group's size.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import transport
from .._limits import even_sample, sample
from .._matrices import squared_distances, unit
from .._workers import spans
from .profiles.model import stack

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._workers import Workers
    from .iteration.distance import Geometry
    from .profiles.model import Profiles

#: ε, as a share of the mean distance between cells, or between genes.
WIDTH = 0.18
#: A distance within this many standard errors of zero is noise. That noise has a long upper tail, and a
#: table holds many pairs.
N_ERRORS = 5
#: Beyond this many cells in all, the largest groups are sampled, but not below the second number.
CELLS_IN_ALL, CELLS_PER_GROUP = 20_000, 50
#: The cells from which the noise within a group is estimated.
CELLS_FOR_NOISE = 300
#: The noise among all cells counts in that estimate as much as this many of the group's own pairs.
PRIOR_PAIRS = 30


def sample_groups(groups: Sequence[np.ndarray], seed: int) -> list[np.ndarray]:
    """The members of each group, with the largest groups cut to one size so that all fit the budget."""
    sizes = np.sort([len(group) for group in groups])
    in_smaller_groups = np.cumsum(sizes) - sizes
    fair_shares = (CELLS_IN_ALL - in_smaller_groups) // np.arange(len(sizes), 0, -1)
    limit = max(fair_shares.max(), CELLS_PER_GROUP)
    return [group[sample(len(group), limit, seed)] for group in groups]


def cell_points(coordinates: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Points whose squared distance is the mean of two cosine distances: of coordinates and of profiles.

    The coordinates alone tell types apart so well that they say little of which are related. Their
    lengths are left out, since types too rare for an axis of their own lie near the centre.
    """
    return np.hstack([unit(coordinates.astype(np.float64)), directions]) / 2


def over_cells(groups: Sequence[np.ndarray], workers: Workers) -> np.ndarray:
    """Distances between groups of `cell_points`."""
    sizes = np.array([len(group) for group in groups])
    points = (np.vstack(groups) / np.sqrt(WIDTH)).astype(np.float32)
    starts = np.cumsum(sizes) - sizes

    tasks = [(group, rows) for group, size in enumerate(sizes) for rows in spans(size, 256)]
    sums = np.zeros((len(groups), len(groups)))
    strips = workers.map(_sum_to_later_groups, tasks, points, starts, label="Groups")
    for (group, _), strip in zip(tasks, strips, strict=True):
        sums[group, group:] += strip
    sums += np.triu(sums, 1).T

    samples = map(_evenly, [*np.split(points, starts[1:]), points])
    *within, overall = (_Within.of(_kernel(some, some)) for some in samples)
    return WIDTH * _divergences(sums / np.outer(sizes, sizes), sizes, within, overall)


def over_genes(geometry: Geometry, groups: Sequence[Profiles], workers: Workers) -> np.ndarray:
    """Distances between the groups' mean histograms, under the distances between genes."""
    epsilon = WIDTH * float(geometry.cost.mean())
    kernel = np.exp(-np.minimum(geometry.cost / epsilon, 60), dtype=np.float32)
    summaries = workers.map(_summarise_histograms, groups, geometry, kernel, label="Groups")
    means, within = zip(*summaries, strict=True)
    sizes = np.array([group.shape[0] for group in groups])
    _, overall = _summarise_histograms(_evenly(stack(groups)), geometry, kernel)
    return epsilon * _divergences(np.array(means) @ kernel @ np.array(means).T, sizes, within, overall)


def mean_histogram(geometry: Geometry, profiles: Profiles) -> np.ndarray:
    """A group's histogram: the mean of its cells'."""
    blocks = (geometry.model.histograms(profiles[rows]) for rows in spans(profiles.shape[0], 1024))
    total = np.sum([block.sum(axis=0, dtype=np.float64) for block in blocks], axis=0)
    return total / total.sum()


def net_flow(source: np.ndarray, target: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The optimal plan from what one histogram has in excess of another, to what it lacks.

    For a metric cost that is the plan between the two. For ours it also keeps mass from being relayed
    through genes that would then both give and receive.
    """
    excess, plan = source - target, np.zeros(cost.shape)
    gives, takes = excess > 1e-12, excess < -1e-12
    if gives.any() and takes.any():
        given, taken, block = excess[gives], excess[takes], np.ix_(gives, takes)
        plan[block] = transport.exact_plan(given, taken * given.sum() / taken.sum(), cost[block])
    return plan


@dataclass(frozen=True)
class _Within:
    """What the overlaps between the cells of one group show."""

    #: The mean overlap of a cell with itself.
    own: float
    #: The spread of the other overlaps, beyond what each of the two cells explains.
    spread: float
    #: The degrees of freedom of that estimate, of which there are none under four cells.
    freedom: int

    @classmethod
    def of(cls, overlaps: np.ndarray) -> _Within:
        n, own = len(overlaps), float(overlaps.diagonal().mean(dtype=np.float64))
        if n < 4:
            return cls(own, 0, 0)
        # Székely and Rizzo's U-centring, whose mean square is unbiased.
        others = overlaps.astype(np.float64)
        np.fill_diagonal(others, 0)
        totals = others.sum(axis=0) / (n - 2)
        others += totals.sum() / (n - 1) - totals - totals[:, None]
        np.fill_diagonal(others, 0)
        return cls(own, float(np.sqrt(np.vdot(others, others) / (n * (n - 3)))), n * (n - 3) // 2)


def _divergences(
    overlaps: np.ndarray, sizes: np.ndarray, within: Sequence[_Within], overall: _Within
) -> np.ndarray:
    """In units of ε, from mean overlaps whose diagonal still counts each cell with itself."""
    own, spread, freedom = np.array([(group.own, group.spread, group.freedom) for group in within]).T
    with_others = (sizes * overlaps.diagonal() - own) / np.where(sizes > 1, sizes - 1, np.nan)
    # A single cell is taken to stand for a group like the rest.
    cohesion = _filled(with_others.clip(min=1e-30), default=own)
    divergences = -np.log(overlaps / np.sqrt(np.outer(cohesion, cohesion)))
    if (sizes == 1).all():
        return divergences * (1 - np.eye(len(sizes)))

    # Two samples of one population share their noise. A few cells hardly show it, so all cells help.
    squares = np.add.outer(*[freedom * spread**2] * 2) + PRIOR_PAIRS * overall.spread**2
    pooled = np.sqrt(squares / (np.add.outer(freedom, freedom) + PRIOR_PAIRS))
    # But two alike cells in a small group look like a cluster, and only its own spread shows that.
    each = np.maximum(pooled, spread[:, None]) / sizes[:, None]
    error = (each + each.T) / np.sqrt(2)  # as for an unbiased energy distance
    gaps = (np.add.outer(cohesion, cohesion) / 2 - overlaps).clip(min=1e-30)
    # Zero within the noise, and untouched beyond twice that, or small groups would be near to everything.
    supported = np.triu(divergences.clip(min=0) * (2 - 2 * N_ERRORS * error / gaps).clip(0, 1), 1)
    return supported + supported.T


def _filled(values: np.ndarray, default: np.ndarray) -> np.ndarray:
    """`values`, with the median of those that are known in place of NaN."""
    is_known = ~np.isnan(values)
    return np.where(is_known, values, np.median(values[is_known]) if is_known.any() else default)


def _evenly(rows: Profiles) -> Profiles:
    return rows[even_sample(rows.shape[0], CELLS_FOR_NOISE)]


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """exp(−squared distance), kept above what float32 can hold."""
    exponents = np.minimum(squared_distances(first, second), 60)
    return np.exp(np.negative(exponents, out=exponents), out=exponents)


def _sum_to_later_groups(task: tuple[int, slice], points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The overlaps of some cells of a group, summed over that group and over each later one."""
    group, rows = task
    later = points[starts[group] :]
    totals = _kernel(later[rows], later).sum(axis=0, dtype=np.float64)
    return np.add.reduceat(totals, starts[group:] - starts[group])


def _summarise_histograms(
    profiles: Profiles, geometry: Geometry, kernel: np.ndarray
) -> tuple[np.ndarray, _Within]:
    some = geometry.model.histograms(_evenly(profiles))
    return mean_histogram(geometry, profiles), _Within.of(some @ kernel @ some.T)
