"""Put new cells among the cells of a learned geometry, which stays where it is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...matching.offsets import find_offset
from ..placing.neighbours import Neighbours
from ..placing.search import search
from .labels import among_unlabelled, classify
from .novelty import chance_of_unknown, novelty_of

if TYPE_CHECKING:
    from ..._workers import Workers
    from ...matching.batches import Batches
    from ..profiles.model import Profiles
    from .query import Query
    from .reference import Reference

#: Profiles that differ by less than this share of their length are of the same cell.
SAME_CELL = 1e-3


@dataclass(frozen=True)
class Transfer:
    """For each new cell: the reference's best code, the chance that it is right, and whether none is."""

    codes: np.ndarray
    confidence: np.ndarray
    is_unknown: np.ndarray


@dataclass(frozen=True)
class Mapped:
    """New cells in a reference's geometry."""

    reference: Reference
    profiles: Profiles
    coordinates: np.ndarray
    #: Among the new cells themselves.
    neighbours: Neighbours | None
    novelty: np.ndarray

    def transfer(self, codes: np.ndarray, workers: Workers) -> Transfer:
        """Label the new cells by the reference's `codes`, of which −1 is no label."""
        known, new = map(self.reference.geometry.model.directions, (self.reference.profiles, self.profiles))
        best, chance = classify(known, codes, new)
        unknown = np.maximum(chance_of_unknown(self.novelty), among_unlabelled(known, codes, new, workers))
        return Transfer(best, (chance * (1 - unknown)).astype(np.float32), unknown > 0.5)


def map_query(
    query: Query, batches: Batches, reference: Reference, n_neighbors: int, workers: Workers
) -> Mapped:
    """Take each batch's offset off the new cells, place them, and find their neighbours and their novelty."""
    originals = _originals(query.profiles, reference, workers)
    profiles = _corrected(query.profiles, originals, batches, reference)
    placed = reference.embedding.place(reference.geometry, profiles, workers)
    neighbours = None
    if len(originals) > 1:
        neighbours = Neighbours.from_placement(reference.geometry, placed, n_neighbors, workers)
    novelty = np.where(originals < 0, novelty_of(query, batches, workers), 0).astype(np.float32)
    return Mapped(reference, profiles, placed.coordinates, neighbours, novelty)


def _originals(profiles: Profiles, reference: Reference, workers: Workers) -> np.ndarray:
    """For each new cell, the position of that very cell in the reference, or −1."""
    model = reference.geometry.model
    new, known = (model.directions(p).astype(np.float32) for p in (profiles, reference.uncorrected))
    nearest = search(known, new, 1, workers)[:, 0]
    return np.where(np.linalg.norm(new - known[nearest], axis=1) < SAME_CELL, nearest, -1)


def _corrected(profiles: Profiles, originals: np.ndarray, batches: Batches, reference: Reference) -> Profiles:
    """The profiles less their batch's offset. The reference's own cells take their own places."""
    if reference.geometry.model.basis is None:  # histograms of the values themselves cannot be shifted
        return profiles
    corrected = profiles.copy() if reference.batch_weights is None else profiles @ reference.batch_weights
    is_new = originals < 0
    corrected[~is_new] = reference.profiles[originals[~is_new]]
    for members in batches[is_new].members().values():
        rows = np.flatnonzero(is_new)[members]
        corrected[rows] -= find_offset(corrected[rows], reference.profiles)
    return corrected
