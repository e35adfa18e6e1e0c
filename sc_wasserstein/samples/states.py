"""The cell states that all samples share: nested sets of cells, at several scales."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._kmeans import k_means, nearest_centre
from .._limits import even_sample
from .._matrices import squared_distances
from ..matching.batches import Batches

#: The number of states at each scale, and the scale whose states stand for the cells in plots and tables.
SCALES, MAIN_SCALE = (6, 12, 24, 48), 1
#: States are merged from this many seeds, which are found on this many cells.
N_SEEDS, N_CELLS = 300, 30_000
CELLS_PER_LEAF = 20


@dataclass(frozen=True)
class States:
    """Each cell lies in one *leaf*, and each state is a set of leaves."""

    leaves: np.ndarray
    #: Scales by leaves: the state that holds the leaf. A state that does not split lasts for several scales.
    paths: np.ndarray
    main_scale: int

    @classmethod
    def given(cls, labels: np.ndarray) -> States:
        """One scale, from codes that all occur."""
        return cls(labels, np.arange(labels.max() + 1)[None], main_scale=0)

    @classmethod
    def learn(cls, places: np.ndarray) -> States:
        """Cuts of Ward's tree. Its seeds start far apart, so that a rare kind of cell has its own."""
        places = places.astype(np.float32)
        chosen = places[np.argsort(places[:, 0], kind="stable")[even_sample(len(places), N_CELLS)]]
        seeds = _nearest(chosen, k_means(chosen, min(N_SEEDS, len(chosen))))
        n_leaves = int(np.clip(len(places) // CELLS_PER_LEAF, 2, SCALES[-1]))
        leaves = Batches.of(_ward_cuts(chosen, seeds, [n_leaves])[0][seeds.codes])
        for _ in range(2):
            leaves = _nearest(chosen, leaves.means(chosen))
        leaves = _nearest(places, leaves.means(chosen))
        return cls(
            leaves.codes, _numbered(_ward_cuts(places, leaves, list(SCALES)), leaves.sizes), MAIN_SCALE
        )

    def __len__(self) -> int:
        return int(self.paths.max()) + 1

    @property
    def members(self) -> np.ndarray:
        """Leaves by states: one where the state holds the leaf."""
        return np.eye(len(self))[self.paths].max(axis=0)

    @property
    def weights(self) -> np.ndarray:
        """Each state's share of the cells, times that of the scales which it lasts for. They sum to one."""
        return np.bincount(self.paths[:, self.leaves].ravel()) / (len(self.paths) * len(self.leaves))

    @property
    def priorities(self) -> np.ndarray:
        """How the tests share their error rate. By weight alone, a rare state could hardly show."""
        return np.sqrt(self.weights)

    @property
    def main(self) -> np.ndarray:
        """The states of the main scale."""
        return np.unique(self.paths[self.main_scale])

    @property
    def parents(self) -> np.ndarray:
        """For each state, the smallest that holds it, or −1."""
        parents = np.full(len(self), -1)
        for coarse, fine in pairwise(self.paths):
            parents[fine[fine != coarse]] = coarse[fine != coarse]
        return parents

    def cells(self, state: int) -> np.ndarray:
        return np.flatnonzero(self.members[self.leaves, state])


def _nearest(places: np.ndarray, centres: np.ndarray) -> Batches:
    """The cells by their nearest centre, numbered without gaps."""
    return Batches.of(np.unique(nearest_centre(places, centres.astype(np.float32)), return_inverse=True)[1])


def _ward_cuts(places: np.ndarray, parts: Batches, n_groups: list[int]) -> np.ndarray:
    """For each of `n_groups`, the group of each part once that many are left. SciPy's Ward has no masses."""
    centres, masses = parts.means(places).astype(np.float64), parts.sizes.astype(np.float64)
    owners = np.arange(parts.n_batches)
    cuts = {len(owners): owners}
    while len(masses) > min(n_groups):
        costs = squared_distances(centres, centres) / (1 / masses + 1 / masses[:, None])
        np.fill_diagonal(costs, np.inf)
        kept, merged = pair = sorted(np.unravel_index(costs.argmin(), costs.shape))
        centres[kept] = np.average(centres[pair], axis=0, weights=masses[pair])
        masses[kept] += masses[merged]
        centres, masses = np.delete(centres, merged, axis=0), np.delete(masses, merged)
        owners = np.where(owners == merged, kept, owners - (owners > merged))
        cuts[len(masses)] = owners
    return np.array([cuts[min(n, parts.n_batches)] for n in n_groups])


def _numbered(cuts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """One number for each distinct set of leaves: the main scale's first, and kin together."""
    # Leaves are listed along the tree, with the larger branch first. The last key counts most.
    keys = [key for cut in cuts[::-1] for key in (cut, -np.bincount(cut, sizes)[cut])]
    leaves = np.lexsort(keys)
    numbers: dict[bytes, int] = {}
    paths = np.empty_like(cuts)
    for scale in dict.fromkeys([MAIN_SCALE, *range(len(cuts))]):
        for leaf in leaves:
            members = (cuts[scale] == cuts[scale, leaf]).tobytes()
            paths[scale, leaf] = numbers.setdefault(members, len(numbers))
    return paths
