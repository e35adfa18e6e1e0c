"""How unlike the reference each new cell is.

A new type's markers lie outside the reference's components. So the query is integrated with the
reference's examples, on components of both, and a cell is novel if it still has no match there.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._matrices import directions_of
from ...matching.batches import Batches
from ...matching.plans import costs_between
from ..batches.integration import CentresOfMass, fit_across_batches
from ..placing.search import search
from ..profiles.genes import count_detections

if TYPE_CHECKING:
    from ..._workers import Workers
    from .query import Query

#: The query's cells that take part in the integration. The others follow their neighbours among these.
SAMPLE_SIZE = 2000
#: A distance is the mean cost to this many nearest cells, plus a floor.
N_NEAREST, FLOOR = 5, 0.05
#: A cell's novelty is the mean over this many neighbours, if the query has ten cells for each.
N_NEIGHBOURS = 15
#: The log ratio at which a cell is as likely of an unknown type as not. It is one unit of novelty.
UNKNOWN = 1.72
#: The log odds of an unknown type grow by this much for each unit.
STEEPNESS = 6


def novelty_of(query: Query, batches: Batches, workers: Workers) -> np.ndarray:
    """For each cell: zero if it lies among the reference's cells, and above one if it is unknown there."""
    sampled, examples = batches.sample(SAMPLE_SIZE, seed=0), query.examples
    n_examples, n_known = examples.values.shape[0], examples.batches.n_batches
    batches = Batches(n_known + batches.codes, n_known + batches.n_batches)
    values = sparse.vstack([examples.values, *map(query.model.scaling, query.blocks(sampled))], format="csr")
    joint = Batches(np.r_[examples.batches.codes, batches.codes[sampled]], batches.n_batches)
    # Older results hold only some genes, and the query's others would set it apart.
    allowed = np.flatnonzero(query.is_measured & (count_detections(examples.values) > 0))
    components, correction = fit_across_batches(values, allowed, joint, workers.n_jobs, n_regions=1)

    def directions(scores: np.ndarray, of: Batches) -> np.ndarray:
        return directions_of(correction(scores.astype(np.float32), of))

    together = directions(components.scores(values), joint)
    known, new = np.split(CentresOfMass.of(components)(together), [n_examples])
    ratios = _log_ratios(new, known, correction.support[joint.codes[n_examples:]])

    scores = [components.scores(query.model.scaling(block)) for block in query.blocks()]
    n_neighbours = min(len(sampled) // 10 + 1, N_NEIGHBOURS)
    neighbours = search(together[n_examples:], directions(np.vstack(scores), batches), n_neighbours, workers)
    smoothed = ratios[neighbours[sampled]].mean(axis=1)
    return np.maximum(smoothed[neighbours].mean(axis=1) / UNKNOWN, 0)


def chance_of_unknown(novelty: np.ndarray) -> np.ndarray:
    return expit(STEEPNESS * (novelty - 1))


def _log_ratios(new: np.ndarray, known: np.ndarray, support: np.ndarray) -> np.ndarray:
    """How much farther each new cell is from the known cells than from its own, beyond its batch effect.

    What is left of a batch effect also keeps the nearest known cells far from all new ones. Near a new
    type they have partners of their own. That allowance counts as far as a batch effect has `support`.
    """
    across = costs_between(new, known)
    known_spacing = _spacing(known)
    left_of_batch = np.log(_to_nearest(across.T) / known_spacing)
    nearest = np.argsort(across, axis=1)[:, :N_NEAREST]
    # A few cells show neither their own spacing nor a batch effect, and borrow the reference's.
    own_weight = len(new) / (len(new) + N_NEIGHBOURS)
    spacing = _spacing(new) ** own_weight * known_spacing[nearest].mean(axis=1) ** (1 - own_weight)
    return np.log(_to_nearest(across) / spacing) - own_weight * support * left_of_batch[nearest].mean(axis=1)


def _spacing(points: np.ndarray) -> np.ndarray:
    costs = costs_between(points, points)
    np.fill_diagonal(costs, costs.max())
    return _to_nearest(costs)


def _to_nearest(costs: np.ndarray) -> np.ndarray:
    k = min(N_NEAREST, costs.shape[1])
    return FLOOR + np.partition(costs, k - 1, axis=1)[:, :k].mean(axis=1)
